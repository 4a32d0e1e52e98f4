// What the run is doing, or why it has stopped.
import { useQuery } from "@tanstack/react-query";
import { Ban, CirclePause, Eye } from "lucide-react";
import { answer, api, byId } from "../api/client";
import { Button } from "../ui/controls";
import { Explained, Failure, Working } from "../ui/states";
import { Banner } from "../ui/surfaces";
import { Plain, Words } from "../ui/text";
import { heldDiff, isVerdict, problemOf } from "./steps";
import { Timeline } from "./Timeline";
import { revise, useAction, useRun } from "./useRun";

const RECENT_EVENTS = 4;

export function Standing() {
  const { run, trace, progress, queued } = useRun();
  const problem = problemOf(run);
  // A verdict has a banner of its own.
  const why = problem && !isVerdict(run) && <Explained problem={problem} />;
  switch (run.status) {
    case "running":
      return (
        <section className="card" aria-label="Progress">
          <div className="card-body stack">
            <Working progress={progress} otherwise={queued ? "Waiting for other work to finish" : "Working"} />
            <Timeline events={trace.slice(-RECENT_EVENTS)} />
            <small>You can close this tab: the run goes on, and stops at the next gate.</small>
          </div>
        </section>
      );
    case "waiting":
      return !run.snapshot.ref && <Drift />;
    case "paused":
      if (heldDiff(run))
        return (
          <Banner tone="info" icon={Eye} title="This diff has not run yet">
            {run.environment.sandbox === "local" && "The local sandbox isolates nothing. "}
            Read it, then run the tests, edit it or ask for another.
          </Banner>
        );
      return (
        why && (
          <Banner
            tone={run.paused_for === "fault" ? "warn" : "neutral"}
            icon={CirclePause}
            title="Paused, with every finished step kept"
          >
            {why}
          </Banner>
        )
      );
    case "failed":
      return (
        why && (
          <Banner tone="bad" title="The run needs your help">
            {why}
          </Banner>
        )
      );
    case "rejected":
    case "cancelled":
      return (
        <Banner tone="neutral" icon={Ban} title={`This run was ${run.status}`}>
          {run.reason && <Words>{run.reason}</Words>}
        </Banner>
      );
    case "approved":
      return null;
  }
}

function Drift() {
  const { run } = useRun();
  const drift = useQuery({
    queryKey: ["run", run.id, "drift"],
    queryFn: () => answer(api.GET("/api/tasks/{id}/drift", byId(run.id))),
    gcTime: 0,
  });
  const refresh = useAction(() => revise(run, { refresh: true }));
  if (drift.data?.missing)
    return (
      <Banner tone="warn" title="The repository has been moved or deleted">
        Put it back at <Plain>{run.repository_path}</Plain> to approve this run, or start another where it now is.
      </Banner>
    );
  if (!drift.data?.files.length) return null;
  const action = (
    <Button kind="small" busy={refresh.busy} onClick={refresh.send}>
      Refresh the snapshot
    </Button>
  );
  return (
    <>
      <Banner tone="warn" title="The repository has changed since this run's snapshot" action={action}>
        <Plain>{drift.data.files.join(", ")}</Plain> changed, so an approval would be refused. A refresh carries the
        plan and the diff to the new code, with no model.
      </Banner>
      <Failure error={refresh.error} />
    </>
  );
}
