// The bar at the foot of the page: what is being decided, and the actions that the server allows.
import { Check, Pencil, Play, RefreshCw } from "lucide-react";
import { useState } from "react";
import { api, byId } from "../api/client";
import { Button, Checkbox } from "../ui/controls";
import { count } from "../ui/format";
import { Banner } from "../ui/surfaces";
import { Words } from "../ui/text";
import { RejectDialog } from "./dialogs";
import { statusName, withoutCommands } from "./labels";
import { ReviseDialog, type Way } from "./ReviseDialog";
import { ActionFailure } from "./Standing";
import { heldDiff, latestAttempt, type Run } from "./steps";
import { useAction, useRun } from "./useRun";

export function Decision() {
  const { run, newer } = useRun();
  const [dialog, setDialog] = useState<Way | "reject" | null>(null);
  const [hold, setHold] = useState(false);
  const { pending, actions } = run;
  const held = heldDiff(run);
  const goOn = useAction(({ id }) => {
    if (pending) return api.POST("/api/tasks/{id}/approve", { ...byId(id), body: { hash: pending.hash, hold } });
    if (held) return api.POST("/api/tasks/{id}/execute", { ...byId(id), body: { diff_sha256: held.sha256 } });
    return api.POST("/api/tasks/{id}/resume", byId(id));
  });
  if (!actions.includes("revise")) return null;

  const attempt = latestAttempt(run);
  const needsDiff = run.paused_for === "pasted_diff";
  const modelWillWrite = pending?.gate === "plan" && !run.proposed_diff && run.model.provider !== "none";
  const canGoOn = (actions.includes("approve") || actions.includes("resume")) && !needsDiff;
  const [title, meaning] = wording(run);
  // Approving names a hash, so the server refuses a stale one. The rest would act on a state that is not shown.
  const stale = !!newer;
  const close = () => setDialog(null);
  return (
    <section className="decision" aria-label="Decision">
      <Overtaken />
      <ActionFailure error={goOn.error} />
      <div className="row wrap">
        <div className="grow meaning">
          <strong>{title}</strong>{" "}
          {(pending ?? held) && (
            <code title={pending?.hash ?? held?.sha256}>{(pending?.hash ?? held?.sha256)?.slice(0, 12)}</code>
          )}
          <small>
            <Words>{meaning}</Words>{" "}
            {pending && run.fallbacks.length > 0 && (
              <a href="#fallbacks" className="ink warn">
                {count(run.fallbacks.length, "fallback")}
              </a>
            )}
          </small>
        </div>
        <div className="row wrap">
          {modelWillWrite && run.environment.sandbox !== "local" && (
            <Checkbox checked={hold} onChange={setHold}>
              Show me the diff before it runs
            </Checkbox>
          )}
          {actions.includes("reject") && (
            <Button kind="danger" disabled={stale} onClick={() => setDialog("reject")}>
              Reject
            </Button>
          )}
          <Button
            kind={canGoOn || needsDiff ? "" : "primary"}
            disabled={stale}
            onClick={() => setDialog(attempt?.report?.doubt_reproduction ? "tests" : "feedback")}
          >
            Revise
          </Button>
          {(attempt ?? needsDiff) && (
            <Button kind={needsDiff ? "primary" : ""} disabled={stale} onClick={() => setDialog("diff")}>
              <Pencil /> {needsDiff ? "Paste your diff" : "Edit the patch"}
            </Button>
          )}
          {canGoOn && (
            <Button kind={stale ? "" : "primary"} busy={goOn.busy} onClick={goOn.send}>
              {pending ? <Check /> : <Play />}
              {pending ? `Approve the ${pending.gate}` : held ? "Run the tests" : "Resume"}
            </Button>
          )}
        </div>
      </div>
      {dialog === "reject" ? <RejectDialog onClose={close} /> : dialog && <ReviseDialog way={dialog} onClose={close} />}
    </section>
  );
}

function wording(run: Run): [title: string, meaning: string] {
  const { pending, plan, environment } = run;
  const where = environment.sandbox === "local" ? "on this machine, with no isolation" : `in ${environment.sandbox}`;
  if (pending?.gate === "patch")
    return ["Gate 2", "Approves these exact bytes with this test report. Nothing is applied."];
  if (pending && plan) {
    const scope = plan.files.length === 1 ? `\`${plan.files[0]}\`` : count(plan.files.length, "file");
    if (run.proposed_diff) return ["Gate 1", `Lets this diff and the tests run ${where}.`];
    return ["Gate 1", `Allows a patch to ${scope} only, tested ${where}.`];
  }
  if (heldDiff(run)) return ["Held diff", `The tests would run it ${where}.`];
  if (run.paused_for === "pasted_diff") return ["Your turn", "No model is in use, so the run waits for your diff."];
  if (run.status === "failed") return ["Your turn", "Give feedback, change the tests, or write the patch yourself."];
  return ["Paused", "Resume whenever you like. No finished step is done again."];
}

/** Another tab or the command line has moved the run on while this one showed a decision. */
function Overtaken() {
  const { run, newer, trace, accept } = useRun();
  if (!newer) return null;
  const since = trace.filter(
    ({ at, kind }) => Date.parse(at) > Date.parse(run.updated_at) && ["run", "approval", "patch"].includes(kind),
  );
  const action = (
    <Button kind="primary" onClick={() => accept(newer)}>
      <RefreshCw /> Show the current state
    </Button>
  );
  return (
    <Banner
      tone="warn"
      role="alert"
      title={`This run has moved on elsewhere: ${statusName(newer).toLowerCase()}`}
      action={action}
    >
      <ul className="bullets">
        {since.slice(-3).map((event) => (
          <li key={event.id}>
            <Words>{withoutCommands(event.summary, run.id)}</Words>
          </li>
        ))}
      </ul>
    </Banner>
  );
}
