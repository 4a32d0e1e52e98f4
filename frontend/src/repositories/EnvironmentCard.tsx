// Where a repository's tests would run, and making such a place.
import { useMutation, type UseQueryResult } from "@tanstack/react-query";
import { useState } from "react";
import { answer, api, byId, type Api } from "../api/client";
import { withoutCommands } from "../run/labels";
import { Button, Field, Form, Hash, Segments } from "../ui/controls";
import { count, number } from "../ui/format";
import { Failure, Loaded } from "../ui/states";
import { Badge, Card, Facts } from "../ui/surfaces";
import { Words } from "../ui/text";
import { OperationLog } from "./OperationLog";
import { refreshRepositories } from "./queries";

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

interface Props {
  repository: Api["RepositoryView"];
  readiness: UseQueryResult<Api["Readiness"]>;
}

export function EnvironmentCard({ repository, readiness }: Props) {
  const [replacing, setReplacing] = useState(false);
  const [operation, setOperation] = useState(repository.operation);
  if (repository.operation && repository.operation !== operation) setOperation(repository.operation);
  const ready = readiness.data?.environment;
  const state = repository.operation ? (
    <Badge tone="info">Building</Badge>
  ) : (
    readiness.data && <Badge tone={ready ? "good" : "warn"}>{ready ? "Ready" : "Needed"}</Badge>
  );
  function begun(id: string) {
    setOperation(id);
    setReplacing(false);
  }
  return (
    <Card title="Environment" aside={state}>
      {!repository.operation && (
        <Loaded query={readiness}>
          {({ environment, obstacle }) => (
            <>
              {environment ? (
                <EnvironmentFacts environment={environment} />
              ) : (
                <p>
                  <Words>{obstacle ? withoutCommands(obstacle, "build") : FIRST}</Words>
                </p>
              )}
              {environment && !replacing ? (
                <Button kind="small start" onClick={() => setReplacing(true)}>
                  Make another
                </Button>
              ) : (
                <MakeEnvironment id={repository.id} rebuild={replacing} onBegun={begun} />
              )}
            </>
          )}
        </Loaded>
      )}
      {operation && <OperationLog key={operation} id={operation} onEnd={() => void refreshRepositories()} />}
    </Card>
  );
}

export function EnvironmentFacts({ environment }: { environment: Api["EnvironmentDescription"] }) {
  const { id, sandbox, python, packages, tests, image, as_of } = environment;
  return (
    <Facts
      items={[
        ["Sandbox", sandbox === "local" ? <span className="ink bad">local, with no isolation</span> : sandbox],
        ["Python", `${python}, ${count(Object.keys(packages).length, "package")}`],
        ["Image", image],
        ["As of", as_of],
        ["When made", tests && `${number(tests.passed)} passed, ${number(tests.failed)} failed`],
        ["Id", <Hash value={id} what="the environment's id" />],
      ]}
    />
  );
}

function MakeEnvironment({ id, rebuild, onBegun }: { id: string; rebuild: boolean; onBegun: (id: string) => void }) {
  const [origin, setOrigin] = useState<"build" | "adopt">("build");
  const [interpreter, setInterpreter] = useState("");
  const [python, setPython] = useState("");
  const [asOf, setAsOf] = useState("");
  const [sandbox, setSandbox] = useState("");
  const make = useMutation({
    mutationFn() {
      const how = origin === "adopt" ? { interpreter } : { python: python || null, as_of: asOf || null, rebuild };
      const body = { ...how, sandbox: SANDBOXES.find(([name]) => name === sandbox)?.[0] || null };
      return answer(api.POST("/api/repositories/{id}/environments", { ...byId(id), body }));
    },
    async onSuccess(operation) {
      await refreshRepositories();
      onBegun(operation.id);
    },
  });
  return (
    <Form className="stack" onSubmit={make.mutate}>
      <Segments label="Kind of environment" value={origin} options={ORIGINS} onChange={setOrigin} />
      {origin === "adopt" && (
        <Field
          label="Interpreter"
          hint="It needs pytest and the project's dependencies."
          placeholder="~/code/my-project/.venv/bin/python"
          value={interpreter}
          onChange={setInterpreter}
          code
          required
        />
      )}
      <details>
        <summary>Options</summary>
        <div className="stack">
          <Field label="Sandbox" options={SANDBOXES} value={sandbox} onChange={setSandbox} />
          {origin === "build" && (
            <div className="halves">
              <Field label="Python" placeholder="3.12" pattern="3\.\d{1,2}" value={python} onChange={setPython} />
              <Field label="Packages as of" type="date" value={asOf} onChange={setAsOf} />
            </div>
          )}
        </div>
      </details>
      <Failure error={make.error} />
      <Button type="submit" kind="start" busy={make.isPending}>
        {origin === "adopt" ? "Use this virtualenv" : "Build the environment"}
      </Button>
    </Form>
  );
}
