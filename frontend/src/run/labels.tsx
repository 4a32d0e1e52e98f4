// How statuses and verdicts are named and coloured, wherever they show.
import { Ban, CircleCheck, CircleDot, CirclePause, CircleX, type LucideIcon } from "lucide-react";
import type { Api } from "../api/client";
import { Spinner } from "../ui/states";
import { Badge, type Tone } from "../ui/surfaces";

type Summary = Api["RunSummary"];
type Verdict = Api["TestReport"]["verdict"];

const STATUSES: Record<Summary["status"], [string, Tone, LucideIcon | typeof Spinner]> = {
  running: ["Running", "info", Spinner],
  waiting: ["Waiting", "warn", CircleDot],
  paused: ["Paused", "neutral", CirclePause],
  failed: ["Failed", "bad", CircleX],
  approved: ["Approved", "done", CircleCheck],
  rejected: ["Rejected", "neutral", Ban],
  cancelled: ["Cancelled", "neutral", Ban],
};

export const VERDICTS: Record<Verdict, [string, Tone]> = {
  fixed: ["Fixed", "good"],
  no_regressions: ["No regressions", "warn"],
  changes_behaviour: ["Changes behaviour", "warn"],
  failed: ["Failed", "bad"],
  inconclusive: ["Inconclusive", "neutral"],
};

export function statusName(run: Summary) {
  if (run.stopping) return "Stopping";
  if (run.status === "waiting") return run.stage === "patch_gate" ? "Review the patch" : "Review the plan";
  if (run.paused_for === "held_diff") return "Diff held";
  if (run.paused_for === "pasted_diff") return "Needs your diff";
  return STATUSES[run.status][0];
}

export function StatusBadge({ run }: { run: Summary }) {
  const [, tone, Icon] = STATUSES[run.status];
  const needsReviewer = run.paused_for === "held_diff" || run.paused_for === "pasted_diff";
  return (
    <Badge tone={needsReviewer ? "warn" : tone}>
      <Icon /> {statusName(run)}
    </Badge>
  );
}

export function VerdictBadge({ verdict }: { verdict: Verdict | null }) {
  const [name, tone] = verdict ? VERDICTS[verdict] : (["Not tested", "neutral"] as const);
  return <Badge tone={tone}>{name}</Badge>;
}

export const modelName = ({ provider, model }: Api["ModelChoice"]) =>
  provider === "none" ? "None" : `${model || "no model named"} (${provider})`;
