// Starting a repair.
import { useMutation } from "@tanstack/react-query";
import { Plus, ShieldCheck } from "lucide-react";
import { useState, type ReactNode } from "react";
import { useLocation, useSearchParams } from "wouter";
import { answer, api, byId, type Api } from "../api/client";
import { AddRepository } from "../repositories/AddRepository";
import { EnvironmentCard } from "../repositories/EnvironmentCard";
import { useReadiness, useRepositories } from "../repositories/queries";
import { Button, Field, Form } from "../ui/controls";
import { Failure, Loaded } from "../ui/states";
import { Banner } from "../ui/surfaces";
import * as fields from "./fields";
import { steeringOf } from "./steering";

export function NewRepair() {
  const repositories = useRepositories();
  return (
    <div className="stack">
      <title>New repair · RepoPilot</title>
      <h1>New repair</h1>
      <Loaded query={repositories}>{(all) => <RepairForm repositories={all} />}</Loaded>
    </div>
  );
}

function RepairForm({ repositories }: { repositories: Api["RepositoryView"][] }) {
  const [, navigate] = useLocation();
  const [address, setAddress] = useSearchParams();
  const repository = repositories.find(({ id }) => id === address.get("repository")) ?? repositories[0];
  const choose = (id: string) => setAddress({ repository: id }, { replace: true });
  const [adding, setAdding] = useState(false);
  const [issue, setIssue] = useState("");
  const [ref, setRef] = useState("");
  const form = fields.useDraft();
  const suited = useReadiness(repository?.id);
  const { readiness, current } = fields.useDraftReadiness(repository?.id, form.draft);
  const environment = suited.data?.environment;
  const unisolated = environment?.sandbox === "local";
  const start = useMutation({
    mutationFn(id: string) {
      const sandbox = unisolated ? ("local" as const) : null;
      const body = { ...steeringOf(form.draft), issue, ref: ref.trim() || null, sandbox };
      return answer(api.POST("/api/repositories/{id}/tasks", { ...byId(id), body }));
    },
    onSuccess: (run) => navigate(`/runs/${run.id}`),
  });
  const lacking = !repository
    ? "Add a repository first."
    : suited.data && !environment
      ? "The repository needs an environment first."
      : !issue.trim() && !form.draft.failing.trim() && "Give the issue, or name a failing test.";

  return (
    <div className="columns roomy">
      <Form className="card" onSubmit={() => repository && start.mutate(repository.id)}>
        <div className="card-body stack">
          <div className="row bottom">
            <div className="grow">
              <Field
                label="Repository"
                options={repository ? repositories.map((it) => [it.id, `${it.name} (${it.path})`]) : [["", "None yet"]]}
                value={repository?.id ?? ""}
                onChange={choose}
              />
            </div>
            <Button aria-label="Add a repository" onClick={() => setAdding(true)}>
              <Plus /> Add
            </Button>
          </div>
          <Field
            label="Issue"
            hint="Its text, or its address on GitHub. A traceback helps most."
            placeholder="What goes wrong, and what should happen instead?"
            rows={8}
            value={issue}
            onChange={setIssue}
            fromFile
          />
          <fields.FailingField {...form} />
        </div>
        <Optional title="Scope and commit" hint="By default the plan proposes the files">
          <fields.ScopeField {...form} />
          <Field
            label="Commit"
            hint="In place of the working tree with its uncommitted edits."
            placeholder="HEAD"
            value={ref}
            onChange={setRef}
            code
          />
        </Optional>
        <Optional title="Your own reproduction" hint="By default the model writes one">
          <fields.ReproductionFields {...form} />
        </Optional>
        <Optional title="Your own diff" hint="Have it tested, with no model">
          <Field label="Diff" hint="As git diff writes it." rows={10} code fromFile {...form.bind("patch")} />
        </Optional>
        <Optional title="Model and test suite" hint="By default as configured, with every test">
          <fields.ModelFields {...form} unchosen="As configured" />
          <fields.SuiteFields {...form} />
        </Optional>
        <div className="card-body stack ruled">
          {form.draft.patch.trim() ? (
            <Banner tone="good" icon={ShieldCheck} title="Your code stays on this machine" role="status">
              Your own diff calls no model.
            </Banner>
          ) : (
            repository && <fields.Destination readiness={readiness} />
          )}
          {unisolated && (
            <Banner tone="warn" title="The tests will run with no isolation">
              The repository's code can reach the network and your files. A model's diff is shown to you before it runs.
            </Banner>
          )}
          <Failure error={start.error} />
          <div className="row">
            <small className="grow">{lacking || "Nothing that a model writes runs until you approve its plan."}</small>
            <Button type="submit" kind="primary" busy={start.isPending} disabled={!!lacking || !current}>
              Start the repair
            </Button>
          </div>
        </div>
      </Form>
      {repository && <EnvironmentCard key={repository.id} repository={repository} readiness={suited} />}
      {adding && <AddRepository onClose={() => setAdding(false)} onAdded={choose} />}
    </div>
  );
}

function Optional({ title, hint, children }: { title: string; hint: string; children: ReactNode }) {
  return (
    <details className="file optional">
      <summary>
        <strong className="grow">{title}</strong>
        <small>{hint}</small>
      </summary>
      <div className="card-body stack">{children}</div>
    </details>
  );
}
