// Long work that is not a run, with its live log.
import { useMutation } from "@tanstack/react-query";
import { useState } from "react";
import { answer, api, byId, type Api } from "../api/client";
import { useEvents } from "../api/useEvents";
import { Log } from "../code/Code";
import { Button } from "../ui/controls";
import { Failure, Working } from "../ui/states";
import { Banner } from "../ui/surfaces";
import { Words } from "../ui/text";

type Operation = Api["OperationView"];

const hasEnded = (operation?: Operation) => !!operation && !["queued", "running"].includes(operation.status);

export function OperationLog({ id, onEnd }: { id: string; onEnd: (operation: Operation) => void }) {
  const [operation, setOperation] = useState<Operation>();
  const cancel = useMutation({ mutationFn: () => answer(api.POST("/api/operations/{id}/cancel", byId(id))) });
  useEvents<Operation>(hasEnded(operation) ? null : `/api/operations/${id}/events`, (next) => {
    setOperation(next);
    if (hasEnded(next)) onEnd(next);
  });
  const log = !!operation?.log.length && <Log label="Build log" text={operation.log.join("\n")} follow />;
  if (operation?.status === "done") {
    return (
      <details>
        <summary>Build log</summary>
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
          <Button kind="small" busy={!cancel.isIdle && !cancel.isError} onClick={() => cancel.mutate()}>
            Cancel
          </Button>
        </div>
      )}
      {operation?.status === "cancelled" && <Banner tone="neutral">Cancelled.</Banner>}
      <Failure error={operation?.error ? { message: operation.error } : cancel.error} />
      {operation?.notices.map((notice) => (
        <Banner key={notice} tone="warn">
          <Words>{notice}</Words>
        </Banner>
      ))}
      {log}
    </div>
  );
}
