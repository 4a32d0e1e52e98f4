// The six steps of a run, each with what came of it and how long it took.
import { Check, Minus, Pause, X } from "lucide-react";
import { Link } from "wouter";
import { capital, count, duration } from "../ui/format";
import { Spinner } from "../ui/states";
import { Elapsed } from "../ui/time";
import { VERDICTS } from "./labels";
import { approvalOf, currentStep, latestAttempt, secondsByStep, STEPS, type Run, type Step } from "./steps";
import { useRun } from "./useRun";

const GATES: Partial<Record<Step, string>> = { plan: "Gate 1", tests: "Gate 2" };
const MARKS = {
  done: <Check />,
  approved: <Check />,
  running: <Spinner />,
  paused: <Pause />,
  failed: <X />,
  rejected: <X />,
  cancelled: <Minus />,
  waiting: null,
  ahead: null,
};

/** What the step has to show, if anything. */
function outcome(run: Run, step: Step) {
  const attempt = latestAttempt(run);
  const earlier = run.attempts.length > 0 && !attempt && "Earlier revision";
  switch (step) {
    case "issue":
      return count(run.snapshot.files, "file");
    case "evidence":
      return run.context && count(run.context.evidence.length, "piece");
    case "plan":
      return run.plan && (approvalOf(run, "plan") ? "Approved" : `${count(run.plan.files.length, "file")} in scope`);
    case "patch":
      return attempt ? `Attempt ${attempt.number}` : earlier;
    case "tests":
      return attempt?.verdict ? VERDICTS[attempt.verdict][0] : run.attempts.some((it) => it.report) && earlier;
    case "export":
      return run.actions.includes("export") && "Ready";
  }
}

export function StageRail({ shown }: { shown: string }) {
  const { run, trace, progress } = useRun();
  const current = STEPS.indexOf(currentStep(run));
  const seconds = secondsByStep(trace);
  return (
    <nav aria-label="Stages">
      <ol className="rail">
        {STEPS.map((step, index) => {
          const state = index < current ? "done" : index === current ? run.status : "ahead";
          const said = outcome(run, step);
          const content = (
            <>
              <span className="mark" role="img" aria-label={state}>
                {MARKS[state]}
              </span>
              <span className="label">
                <strong>{capital(step)}</strong> {GATES[step] && <span className="gate">{GATES[step]}</span>}
                <small>
                  {state === "running" && progress ? (
                    <Elapsed since={progress.since} />
                  ) : (
                    said && [said, seconds[step] && duration(seconds[step])].filter(Boolean).join(" · ")
                  )}
                </small>
              </span>
            </>
          );
          return (
            <li key={step} className={state}>
              {state === "ahead" && !said ? (
                <span>{content}</span>
              ) : (
                <Link href={`/runs/${run.id}/${step}`} aria-current={step === shown ? "step" : undefined}>
                  {content}
                </Link>
              )}
            </li>
          );
        })}
      </ol>
    </nav>
  );
}
