// What the run is doing, or why it has stopped.
import { useQuery } from "@tanstack/react-query";
import { Ban, CirclePause, Eye } from "lucide-react";
import type { ReactNode } from "react";
import { answer, api, byId } from "../api/client";
import { Button } from "../ui/controls";
import { Failure, Working } from "../ui/states";
import { Banner } from "../ui/surfaces";
import { Plain, Words } from "../ui/text";
import { withoutCommands } from "./labels";
import { heldDiff, latestAttempt } from "./steps";
import { Timeline } from "./Timeline";
import { useAction, useRun } from "./useRun";

const RECENT_EVENTS = 4;

export function Standing() {
  const { run, trace, progress, queued } = useRun();
  const said = withoutCommands(run.reason ?? "", run.id);
  const reason = said && <Words>{said}</Words>;
  const summary = latestAttempt(run)?.report?.summary;
  // The verdict has a banner of its own.
  const isVerdict = run.stage === "test" && summary && run.reason?.startsWith(summary);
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
      return !isVerdict && <Paused>{reason}</Paused>;
    case "failed":
      return (
        !isVerdict && (
          <Banner tone="bad" title="The run needs your help">
            {reason}
          </Banner>
        )
      );
    case "rejected":
    case "cancelled":
      return (
        <Banner tone="neutral" icon={Ban} title={`This run was ${run.status}`}>
          {reason}
        </Banner>
      );
    case "approved":
      return null;
  }
}

function Paused({ children }: { children: ReactNode }) {
  const { run } = useRun();
  const unaided = useAction(({ id }) =>
    api.POST("/api/tasks/{id}/revise", { ...byId(id), body: { provider: "none" } }),
  );
  const action = run.reason?.includes("--provider none") && (
    <Button kind="small" busy={unaided.busy} onClick={unaided.send}>
      Go on without a model
    </Button>
  );
  const tone = run.paused_for === "fault" ? "warn" : "neutral";
  return (
    <>
      <Banner tone={tone} icon={CirclePause} title="Paused, with every finished step kept" action={action}>
        {children}
      </Banner>
      <ActionFailure error={unaided.error} />
    </>
  );
}

function Drift() {
  const { run } = useRun();
  const drift = useQuery({
    queryKey: ["run", run.id, "drift"],
    queryFn: () => answer(api.GET("/api/tasks/{id}/drift", byId(run.id))),
    gcTime: 0,
  });
  const refresh = useAction(({ id }) => api.POST("/api/tasks/{id}/revise", { ...byId(id), body: { refresh: true } }));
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
      <ActionFailure error={refresh.error} />
    </>
  );
}

export function ActionFailure({ error }: { error: Error | null }) {
  const { run } = useRun();
  return <Failure error={error && { message: withoutCommands(error.message, run.id) || error.message }} />;
}
