// Long work that is not a run, with its live log.
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { answer, api, byId, useRequest, type Api } from "../api/client";
import { useEvents } from "../api/useEvents";
import { Log } from "../code/Code";
import { Button } from "../ui/controls";
import { Failure, Working } from "../ui/states";
import { Banner } from "../ui/surfaces";
import { Words } from "../ui/text";

type Operation = Api["OperationView"];

const hasEnded = (operation?: Operation) => !!operation && !["queued", "running"].includes(operation.status);

export function OperationLog({ id, onEnd }: { id: string; onEnd?: (operation: Operation) => void }) {
  const [operation, setOperation] = useState<Operation>();
  const cancel = useRequest(() => answer(api.POST("/api/operations/{id}/cancel", byId(id))));
  // A stream cannot say why it was refused, as for an operation that the server no longer knows.
  const known = useQuery({
    queryKey: ["operation", id],
    queryFn: () => answer(api.GET("/api/operations/{id}", byId(id))),
  });
  useEvents<Operation>(hasEnded(operation) || !known.data ? null : `/api/operations/${id}/events`, (next) => {
    setOperation(next);
    if (hasEnded(next)) onEnd?.(next);
  });
  if (known.error && !known.data) return <Failure error={known.error} />;
  const log = !!operation?.log.length && <Log label="Log" text={operation.log.join("\n")} follow />;
  if (operation?.status === "done") {
    return (
      <details>
        <summary>Log</summary>
        {log}
      </details>
    );
  }
  return (
    <div className="stack">
      {!hasEnded(operation) && (
        <div className="row">
          <Working
            progress={operation?.progress ?? null}
            otherwise={operation?.status === "queued" ? "Waiting for its turn" : "Starting"}
          />
          <Button kind="small" busy={cancel.busy || !!cancel.data} onClick={() => cancel.send()}>
            Cancel
          </Button>
        </div>
      )}
      {operation?.status === "cancelled" && <Banner tone="neutral">Cancelled.</Banner>}
      <Failure error={operation?.problem ?? cancel.error} />
      {operation?.notices.map((notice) => (
        <Banner key={notice} tone="warn">
          <Words>{notice}</Words>
        </Banner>
      ))}
      {log}
    </div>
  );
}
