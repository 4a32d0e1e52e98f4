// The newest diff, which a held run shows before anything has run it.
import { DiffCard } from "../../code/Diff";
import { Hash } from "../../ui/controls";
import { Facts, Note } from "../../ui/surfaces";
import { Attempts, authorOf } from "../Attempts";
import { VerdictBadge } from "../labels";
import { FallbacksNote, IsolationNote, ScopeNote } from "../notes";
import { currentStep, latestAttempt } from "../steps";
import { useRun } from "../useRun";

export function PatchStage() {
  const { run } = useRun();
  const attempt = currentStep(run) === "patch" ? latestAttempt(run) : run.attempts.at(-1);
  if (!attempt) return null;
  return (
    <div className="columns">
      <div className="stack">
        <DiffCard title={`Attempt ${attempt.number}`} diff={attempt.diff} lines={attempt.report?.lines} />
        <Attempts />
      </div>
      <div className="notes">
        <Note title="This attempt">
          <Facts
            items={[
              ["Written by", authorOf(attempt)],
              ["Revision", run.revision > 1 && attempt.revision],
              ["Verdict", <VerdictBadge verdict={attempt.verdict} />],
              ["Diff", <Hash value={attempt.diff.sha256} what="the diff's hash" />],
            ]}
          />
        </Note>
        <ScopeNote />
        <FallbacksNote />
        <IsolationNote />
      </div>
    </div>
  );
}
