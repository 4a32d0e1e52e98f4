// Where a repository's tests would run, and making such a place.
import { useState } from "react";
import { answer, api, byId, useRequest, type Api } from "../api/client";
import { linesOf } from "../repair/steering";
import { Button, Checkbox, Field, Form, Hash, Segments } from "../ui/controls";
import { useDraft } from "../ui/drafts";
import { count, outcomes } from "../ui/format";
import { Failure, Loaded } from "../ui/states";
import { Badge, Card, Facts, Warnings } from "../ui/surfaces";
import { Plain, Words } from "../ui/text";
import { FailuresAndSkips } from "./FailuresAndSkips";
import { OperationLog } from "./OperationLog";
import { refreshRepositories, useEnvironment } from "./queries";
import { variablesOf } from "./variables";

const SANDBOXES = [
  ["", "The strongest that is here"],
  ["docker", "Docker"],
  ["bubblewrap", "bubblewrap"],
  ["local", "Local, with no isolation"],
] as const;
const ORIGINS = [
  ["build", "Build one"],
  ["adopt", "Use a virtualenv"],
] as const;

const FIRST = "Tests need the project's dependencies. A repair never installs any, so that is a step of its own.";

export const environmentDraftKey = (repository: string) => `environment/${repository}`;

interface Props {
  repository: Api["RepositoryView"];
  /** The commit whose tests are to run, in place of the working tree. */
  commit?: string;
}

/** The same on every page that shows the repository. With `asks` off, it waits to be asked. */
export function EnvironmentBadge({ repository, commit, asks = true }: Props & { asks?: boolean }) {
  const { data, isError } = useEnvironment(asks && !repository.missing ? repository.id : undefined, commit);
  if (repository.missing) return <Badge tone="bad">Folder is missing</Badge>;
  if (repository.operation) return <Badge tone="info">Building</Badge>;
  if (data?.environment) return <Badge tone="good">Ready</Badge>;
  if (repository.failed_operation) return <Badge tone="bad">Build failed</Badge>;
  return (data || isError) && <Badge tone="warn">Needs an environment</Badge>;
}

export function EnvironmentCard({ repository, commit }: Props) {
  const status = useEnvironment(repository.id, commit);
  const newest = repository.operation ?? repository.failed_operation;
  const [operation, setOperation] = useState(newest);
  if (newest && newest !== operation) setOperation(newest);
  return (
    <Card title="Environment" aside={<EnvironmentBadge repository={repository} commit={commit} />}>
      {commit && (
        <p className="muted">
          For the commit{" "}
          <code>
            <Plain>{commit}</Plain>
          </code>
          .
        </p>
      )}
      {!repository.operation && (
        <Loaded query={status}>
          {(current) => (
            <>
              {current.environment ? (
                <>
                  <EnvironmentFacts environment={current.environment} />
                  <FailuresAndSkips tests={current.environment.tests} sample={current.environment.sample} />
                  <Warnings items={current.environment.notices} />
                </>
              ) : (
                <p>
                  <Words>{current.problem?.message ?? FIRST}</Words>
                </p>
              )}
              <MakeEnvironment id={repository.id} commit={commit} status={current} onBegun={setOperation} />
            </>
          )}
        </Loaded>
      )}
      {operation && <OperationLog key={operation} id={operation} onEnd={() => void refreshRepositories()} />}
    </Card>
  );
}

export function EnvironmentFacts({ environment }: { environment: Api["EnvironmentDescription"] }) {
  const { id, sandbox, python, packages, tests, sample_of, image, as_of } = environment;
  return (
    <Facts
      items={[
        ["Sandbox", sandbox === "local" ? <span className="ink bad">local, with no isolation</span> : sandbox],
        ["Python", `${python}, ${count(Object.keys(packages).length, "package")}`],
        ["Image", image],
        ["As of", as_of],
        ["When made", tests && outcomes(tests) + (sample_of ? `, in a sample of ${count(sample_of, "test")}` : "")],
        ["Id", <Hash value={id} what="the environment's id" />],
      ]}
    />
  );
}

interface MakeProps {
  id: string;
  commit?: string;
  status: Api["EnvironmentStatus"];
  onBegun: (operation: string) => void;
}

function MakeEnvironment({ id, commit, status, onBegun }: MakeProps) {
  const { draft, bind, isEdited, discard } = useDraft(environmentDraftKey(id), {
    open: false,
    origin: "build" as "build" | "adopt",
    interpreter: "",
    sandbox: "" as (typeof SANDBOXES)[number][0],
    python: "",
    as_of: "",
    ref: "",
    requirements: "",
    upgrade: false,
    setup_commands: status.setup_commands.join("\n"),
    test_args: status.test_args,
    test_command: status.test_command ?? "",
  });
  // Not in the draft, which the browser stores: a variable may be a password.
  const [variables, setVariables] = useState("");
  const adopts = draft.origin === "adopt";
  function body(): Api["NewEnvironment"] {
    const test_args = isEdited("test_args") ? draft.test_args : null;
    const test_command = isEdited("test_command") ? draft.test_command.trim() : null;
    const shared = { sandbox: draft.sandbox || null, test_args, test_command, test_env: variablesOf(variables) };
    if (adopts) return { ...shared, interpreter: draft.interpreter, ref: commit || null };
    return {
      ...shared,
      python: draft.python || null,
      as_of: draft.as_of || null,
      ref: (commit ?? draft.ref.trim()) || null,
      requirements: linesOf(draft.requirements),
      upgrade: draft.upgrade,
      setup_commands: isEdited("setup_commands") ? linesOf(draft.setup_commands) : null,
      rebuild: !!status.environment,
    };
  }
  const make = useRequest(
    () => answer(api.POST("/api/repositories/{id}/environments", { ...byId(id), body: body() })),
    async (operation) => {
      await refreshRepositories();
      // The rest stays, so that a build that fails can be tried again with one thing changed.
      discard("open");
      onBegun(operation.id);
    },
  );
  const [optionsOpen] = useState(
    (["sandbox", "python", "as_of", "ref", "requirements", "upgrade"] as const).some(isEdited),
  );
  if (status.environment && !draft.open) {
    return (
      <Button kind="small start" onClick={() => bind("open").onChange(true)}>
        Make another
      </Button>
    );
  }
  return (
    <Form className="stack" onSubmit={make.send} error={make.error}>
      <Segments label="Kind of environment" value={draft.origin} options={ORIGINS} onChange={bind("origin").onChange} />
      {adopts && (
        <Field
          label="Interpreter"
          hint="It needs pytest and the project's dependencies."
          placeholder="~/code/my-project/.venv/bin/python"
          code
          required
          {...bind("interpreter")}
        />
      )}
      <details open={optionsOpen || draft.open}>
        <summary>Options</summary>
        <div className="stack">
          <Field label="Sandbox" options={SANDBOXES} {...bind("sandbox")} />
          {!adopts && (
            <>
              <div className="halves">
                <Field label="Python" placeholder="3.12" pattern="3\.\d{1,2}" {...bind("python")} />
                <Field label="Packages as of" type="date" {...bind("as_of")} />
              </div>
              {commit === undefined && (
                <Field label="For the commit" placeholder="The working tree" code {...bind("ref")} />
              )}
              <Field
                label="More packages"
                hint="One on each line, as pip takes them."
                rows={2}
                code
                {...bind("requirements")}
              />
              <Checkbox checked={draft.upgrade} onChange={bind("upgrade").onChange}>
                Take the newest versions, whatever the lock file says
              </Checkbox>
              <Field
                label="Set-up commands"
                hint="One on each line, run in the build. Saved for this repository if it works."
                rows={2}
                code
                {...bind("setup_commands")}
              />
            </>
          )}
          <Field
            label="Test command"
            hint="One that runs unittest, if the build does not find it. Saved for this repository if it works."
            placeholder="python manage.py test"
            code
            {...bind("test_command")}
          />
          <Field
            label="Test arguments"
            hint="Given to every pytest run. Saved for this repository if it works."
            placeholder='-m "not slow"'
            code
            {...bind("test_args")}
          />
          <Field
            label="Test variables"
            name="test_env"
            hint="NAME=value, one on each line. Added to those saved for this repository. NAME= removes one."
            rows={2}
            code
            value={variables}
            onChange={setVariables}
          />
        </div>
      </details>
      <Failure error={make.error} />
      <div className="row">
        <Button type="submit" busy={make.busy}>
          {adopts ? "Use this virtualenv" : "Build the environment"}
        </Button>
        {status.environment && (
          <Button kind="quiet" onClick={() => discard()}>
            Keep this one
          </Button>
        )}
      </div>
    </Form>
  );
}
