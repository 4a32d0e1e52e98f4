// The steps of the stage rail, and where a run stands among them.
import type { Api } from "../api/client";

export type Run = Api["RunView"];

export const STEPS = ["issue", "evidence", "plan", "patch", "tests", "export"] as const;
export type Step = (typeof STEPS)[number];

const STEP_OF_STAGE: Record<Run["stage"], Step> = {
  snapshot: "issue",
  retrieve: "evidence",
  plan: "plan",
  plan_gate: "plan",
  patch: "patch",
  critic: "patch",
  test: "tests",
  patch_gate: "tests",
  export: "export",
};

export function currentStep(run: Run): Step {
  if (run.status === "approved") return "export";
  if (heldDiff(run)) return "patch";
  const step = STEP_OF_STAGE[run.stage];
  // A run that goes on after an approval or a new diff passes through its finished stages again.
  return approvalOf(run, "plan") && STEPS.indexOf(step) <= STEPS.indexOf("plan") ? "patch" : step;
}

/** The last attempt, if it belongs to the current revision. */
export function latestAttempt(run: Run) {
  const last = run.attempts.at(-1);
  return last?.revision === run.revision ? last : undefined;
}

export function heldDiff(run: Run) {
  const attempt = latestAttempt(run);
  return attempt?.held && run.actions.includes("resume") ? attempt.diff : undefined;
}

/** Why the run has stopped, without the step that the decision bar already has a button for. */
export function problemOf({ problem }: Run) {
  return problem && { ...problem, steps: problem.steps.filter(({ command }) => !["resume", "show"].includes(command)) };
}

/** The run has stopped because of the verdict that it shows. */
export const isVerdict = (run: Run) =>
  ["tests_failed", "inconclusive"].includes(run.problem?.cause ?? "") &&
  currentStep(run) === "tests" &&
  !!latestAttempt(run)?.report;

export const approvalOf = (run: Run, gate: Api["Pending"]["gate"]) =>
  run.approvals.find((approval) => approval.gate === gate && approval.revision === run.revision);

export const figure = (event: Api["TraceEvent"], name: string) => Number(event.details[name] ?? 0);

/** The seconds of work in each step, through every revision. Time spent waiting for the reviewer is not counted. */
export function secondsByStep(trace: Api["TraceEvent"][]) {
  const seconds: Partial<Record<Step, number>> = {};
  for (const event of trace) {
    const patching = event.details.purpose === "patch" || event.details.purpose === "critique";
    const steps: Partial<Record<typeof event.kind, Step>> = {
      search: "patch",
      retrieval: "evidence",
      model: patching ? "patch" : "plan",
      test: "verdict" in event.details ? "tests" : "evidence",
    };
    const step = steps[event.kind];
    if (step) seconds[step] = (seconds[step] ?? 0) + figure(event, "seconds");
  }
  return seconds;
}
