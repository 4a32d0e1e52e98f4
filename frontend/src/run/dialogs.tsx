// The two ways to end a run for good, each of which asks first.
import { useState } from "react";
import { api, byId } from "../api/client";
import { Button, Field, Form } from "../ui/controls";
import { Dialog } from "../ui/surfaces";
import { ActionFailure } from "./Standing";
import { useAction } from "./useRun";

export function RejectDialog({ onClose }: { onClose: () => void }) {
  const [reason, setReason] = useState("");
  const reject = useAction(({ id }) => api.POST("/api/tasks/{id}/reject", { ...byId(id), body: { reason } }), onClose);
  return (
    <Dialog title="Reject this run?" onClose={onClose}>
      <Form onSubmit={reject.send}>
        <div className="card-body stack">
          <p>A rejected run stays readable, but cannot go on. To try another way, revise it instead.</p>
          <Field
            label="Reason"
            hint="Optional. It is kept in the trace."
            rows={3}
            value={reason}
            onChange={setReason}
          />
          <ActionFailure error={reject.error} />
        </div>
        <footer>
          <Button onClick={onClose}>Keep it</Button>
          <Button type="submit" kind="danger" busy={reject.busy}>
            Reject the run
          </Button>
        </footer>
      </Form>
    </Dialog>
  );
}

export function CancelDialog({ onClose }: { onClose: () => void }) {
  const cancel = useAction(({ id }) => api.POST("/api/tasks/{id}/cancel", byId(id)), onClose);
  return (
    <Dialog title="Cancel this run?" onClose={onClose}>
      <div className="card-body stack">
        <p>A cancelled run stays readable, but cannot go on. To come back to it later, pause it instead.</p>
        <ActionFailure error={cancel.error} />
      </div>
      <footer>
        <Button onClick={onClose}>Keep it</Button>
        <Button kind="danger" busy={cancel.busy} onClick={cancel.send}>
          Cancel the run
        </Button>
      </footer>
    </Dialog>
  );
}
