// The side column's notes that both gates show.
import { Fragment } from "react";
import type { Api } from "../api/client";
import { EnvironmentFacts } from "../repositories/EnvironmentCard";
import { count, duration, number } from "../ui/format";
import { Facts, Note, Warnings } from "../ui/surfaces";
import { Plain } from "../ui/text";
import { Ago } from "../ui/time";
import { modelName } from "./labels";
import { useRun } from "./useRun";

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

export function ScopeNote() {
  const { plan } = useRun().run;
  return (
    plan && (
      <Note title="Files that may change">
        <Names items={plan.files} />
        <Warnings items={plan.new_files.map((path) => `\`${path}\` does not exist, so the patch would create it.`)} />
      </Note>
    )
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
  const { model, tokens, max_tokens } = useRun().run;
  return (
    <Note title="Model">
      <p>{modelName(model)}</p>
      {model.provider !== "none" && (
        <p className={model.hosted ? "ink warn" : "muted"}>
          {model.hosted ? "Hosted: code leaves this machine" : "Code stays on this machine"}
        </p>
      )}
      {tokens.calls > 0 && (
        <p className="muted">
          {count(tokens.calls, "call")}, {count(tokens.input_tokens + tokens.output_tokens, "token")}
          {max_tokens && ` of ${number(max_tokens)}`}
        </p>
      )}
    </Note>
  );
}

const REPRODUCTIONS = { user: "Your reproduction", model: "The model's reproduction", issue: "The issue's example" };

export function ChecksNote({ checks }: { checks: Api["Checks"] }) {
  const { reproduction, failing, expect_change, only, budget_seconds } = checks;
  const targets = [
    reproduction && REPRODUCTIONS[reproduction.author],
    failing.length && (reproduction ? "existing tests" : "Existing tests"),
  ];
  const lists = [
    ["Must turn green", failing],
    ["Meant to change", expect_change],
    ["Only these run", only],
  ] as const;
  return (
    <Note title="How the patch is judged">
      <Facts
        items={[
          ["Target", targets.filter(Boolean).join(" and ") || "None"],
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
