// The side column's notes that both gates show.
import { TriangleAlert } from "lucide-react";
import { Fragment } from "react";
import type { Api } from "../api/client";
import { EnvironmentFacts } from "../repositories/EnvironmentCard";
import { duration } from "../ui/format";
import { Facts, Note } from "../ui/surfaces";
import { Plain, Words } from "../ui/text";
import { Ago } from "../ui/time";
import { modelName } from "./labels";
import { useRun } from "./useRun";

export function Warnings({ items }: { items: string[] }) {
  return (
    <ul className="warnings">
      {items.map((item) => (
        <li key={item}>
          <TriangleAlert className="ink warn" />
          <span className="grow">
            <Words>{item}</Words>
          </span>
        </li>
      ))}
    </ul>
  );
}

export function Names({ items }: { items: string[] }) {
  return (
    <ul className="names mono">
      {items.map((item) => (
        <li key={item}>
          <Plain>{item}</Plain>
        </li>
      ))}
    </ul>
  );
}

export function FallbacksNote() {
  const { fallbacks } = useRun().run;
  return (
    <Note title="Fallbacks" anchor="fallbacks">
      {fallbacks.length ? <Warnings items={fallbacks} /> : <p className="muted">None</p>}
    </Note>
  );
}

export function IsolationNote() {
  return (
    <Note title="Where the tests run">
      <EnvironmentFacts environment={useRun().run.environment} />
    </Note>
  );
}

export function ModelNote() {
  const { model } = useRun().run;
  return (
    <Note title="Model">
      <p>{modelName(model)}</p>
      {model.provider !== "none" && (
        <p className={model.hosted ? "ink warn" : "muted"}>
          {model.hosted ? "Hosted: code leaves this machine" : "Code stays on this machine"}
        </p>
      )}
    </Note>
  );
}

export function ChecksNote({ checks }: { checks: Api["Checks"] }) {
  const { reproduction, failing, expect_change, only, budget_seconds } = checks;
  const author = reproduction?.author === "user" ? "Your" : "The model's";
  const lists = [
    ["Must turn green", failing],
    ["Meant to change", expect_change],
    ["Only these run", only],
  ] as const;
  return (
    <Note title="How the patch is judged">
      <Facts
        items={[
          ["Target", reproduction ? `${author} reproduction` : failing.length ? "Existing tests" : "None"],
          ["Suite", only.length ? "Narrowed" : budget_seconds ? "" : "Every test, before and after"],
          ["Time budget", budget_seconds && duration(budget_seconds)],
        ]}
      />
      {lists.map(
        ([label, tests]) =>
          tests.length > 0 && (
            <Fragment key={label}>
              <p className="muted">{label}</p>
              <Names items={tests} />
            </Fragment>
          ),
      )}
    </Note>
  );
}

export function Approver({ approval }: { approval: Api["ApprovalRow"] }) {
  return (
    <>
      <Plain>{approval.by}</Plain>
      {approval.automatic && ", automatically"}, <Ago at={approval.at} />
    </>
  );
}
