// Picking a change to check, and following the check. The operation is in the address, so it outlives a reload.
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { Link, useLocation, useSearchParams } from "wouter";
import { answer, api, byId, useRequest, type Api } from "../api/client";
import { EnvironmentCard } from "../repositories/EnvironmentCard";
import { OperationLog } from "../repositories/OperationLog";
import { useEnvironment, useRepositories } from "../repositories/queries";
import { RepositoryField, useChosenRepository } from "../repositories/RepositoryField";
import { VerdictBadge } from "../run/labels";
import { Button, Checkbox, Field, Form, Segments } from "../ui/controls";
import { useDraft, type DraftForm } from "../ui/drafts";
import { Failure, Loaded } from "../ui/states";
import { Card } from "../ui/surfaces";
import { Plain } from "../ui/text";
import { Ago } from "../ui/time";
import { BLANK, changeName, CHECK_DRAFT, KINDS, requestOf } from "./change";

export function NewCheck() {
  const repositories = useRepositories();
  return (
    <div className="stack">
      <title>Check a change · RepoPilot</title>
      <header>
        <h1>Check a change</h1>
        <p className="muted">Runs the tests before and after someone's change. It needs no issue and no model.</p>
      </header>
      <Loaded query={repositories}>{(all) => <CheckForm repositories={all} />}</Loaded>
    </div>
  );
}

function CheckForm({ repositories }: { repositories: Api["RepositoryView"][] }) {
  const [, navigate] = useLocation();
  const [address, setAddress] = useSearchParams();
  const repository = useChosenRepository(repositories);
  const form = useDraft(CHECK_DRAFT, BLANK);
  const { draft, bind, isEdited, discard } = form;
  const unisolated = useEnvironment(repository?.id).data?.environment?.sandbox === "local";
  const operation = address.get("operation");
  const [ended, setEnded] = useState<string>();
  const start = useRequest(async (id: string) => {
    const begun = await answer(api.POST("/api/repositories/{id}/checks", { ...byId(id), body: requestOf(draft) }));
    setAddress({ repository: id, operation: begun.id }, { replace: true });
    // Consent to run with no isolation is for this change alone.
    discard("sandbox");
  });
  function finish({ id, result }: Api["OperationView"]) {
    setEnded(id);
    if (!result) return;
    discard();
    navigate(`/checks/${result}`, { replace: true });
  }
  return (
    <div className="columns roomy">
      <Form className="card" onSubmit={() => repository && start.send(repository.id)}>
        <div className="card-body stack">
          <RepositoryField all={repositories} />
          <Segments label="Kind of change" options={KINDS} value={draft.kind} onChange={bind("kind").onChange} />
          <ChangeFields {...form} repository={repository?.id} />
          <details open={isEdited("only") || isEdited("test_budget") || isEdited("environment") || undefined}>
            <summary>Options</summary>
            <div className="thirds">
              <Field label="Run only" hint="Files or tests, one on each line." rows={2} code {...bind("only")} />
              <Field label="Time budget in seconds" type="number" min={0.1} step="any" {...bind("test_budget")} />
              <Field label="Environment id" hint="One for both sides." code {...bind("environment")} />
            </div>
          </details>
          <Checkbox checked={draft.build_env} onChange={bind("build_env").onChange}>
            Build any environment that is missing, which installs packages
          </Checkbox>
          {(unisolated || draft.sandbox) && (
            <Checkbox checked={!!draft.sandbox} onChange={(on) => bind("sandbox").onChange(on ? "local" : "")}>
              I have read this change, and it may run with no isolation
            </Checkbox>
          )}
        </div>
        <div className="card-body stack ruled">
          <Failure error={start.error} />
          {operation && <OperationLog key={operation} id={operation} onEnd={finish} />}
          <div className="row wrap">
            <small className="grow">
              {repository ? "Your repository is only read." : "Choose a repository first."}
            </small>
            <Button
              type="submit"
              kind="primary"
              busy={start.busy}
              disabled={!repository || (!!operation && operation !== ended)}
            >
              Check it
            </Button>
          </div>
        </div>
      </Form>
      <div className="stack">
        {repository && <EnvironmentCard key={repository.id} repository={repository} />}
        <EarlierChecks />
      </div>
    </div>
  );
}

function ChangeFields({ draft: { kind, head }, bind, repository }: DraftForm<typeof BLANK> & { repository?: string }) {
  const { data: branches } = useQuery({
    queryKey: ["repositories", repository, "branches"],
    queryFn: () => answer(api.GET("/api/repositories/{id}/branches", byId(repository ?? ""))),
    enabled: repository !== undefined,
  });
  const usualBase = {
    tree: "The default branch",
    head: "The default branch",
    pr: "Its own base",
    patch: "The working tree",
  };
  return (
    <>
      {kind === "head" && (
        <Field
          label="Branch"
          hint="Or a range, as in v1.2..v1.3."
          suggestions={branches}
          code
          required
          {...bind("head")}
        />
      )}
      {kind === "commit" && (
        <Field
          label="Commit"
          hint="It is compared with its parent."
          placeholder="HEAD"
          code
          required
          {...bind("commit")}
        />
      )}
      {kind === "pr" && (
        <Field label="Pull request" hint="Its number, or its address on GitHub." code required {...bind("pr")} />
      )}
      {kind === "patch" && (
        <Field
          label="Diff"
          hint="As git diff or git format-patch writes it."
          rows={12}
          code
          fromFile
          required
          {...bind("patch")}
        />
      )}
      {kind !== "commit" && !(kind === "head" && head.includes("..")) && (
        <Field label="Base" placeholder={usualBase[kind]} suggestions={branches} code {...bind("base")} />
      )}
    </>
  );
}

function EarlierChecks() {
  const { data } = useQuery({
    queryKey: ["checks"],
    queryFn: () => answer(api.GET("/api/checks", { params: { query: { limit: 20 } } })),
  });
  if (!data?.items.length) return null;
  return (
    <Card title="Latest checks" flush>
      <ul className="list bounded">
        {data.items.map(({ id, change, verdict, checked_at }) => (
          <li key={id} className="row linked">
            <div className="grow">
              <Link href={`/checks/${id}`} className="title">
                <Plain>{changeName(change)}</Plain>
              </Link>
              <div className="meta">
                <Ago at={checked_at} />
              </div>
            </div>
            <VerdictBadge verdict={verdict} />
          </li>
        ))}
      </ul>
    </Card>
  );
}
