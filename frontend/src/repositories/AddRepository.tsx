import { useState } from "react";
import { Button, Field, Form } from "../ui/controls";
import { Failure } from "../ui/states";
import { Dialog } from "../ui/surfaces";
import { useIndexing } from "./queries";

export function AddRepository({ onClose, onAdded }: { onClose: () => void; onAdded?: (id: string) => void }) {
  const [path, setPath] = useState("");
  const indexing = useIndexing();
  function added({ id }: { id: string }) {
    onAdded?.(id);
    onClose();
  }
  return (
    <Dialog title="Add a repository" onClose={onClose}>
      <Form onSubmit={() => indexing.mutate(path, { onSuccess: added })}>
        <div className="card-body stack">
          <Field
            label="Folder"
            hint="Its full path on the machine where RepoPilot runs. It is only ever read."
            placeholder="~/code/my-project"
            value={path}
            onChange={setPath}
            code
            required
          />
          <Failure error={indexing.error} />
        </div>
        <footer>
          <Button type="submit" kind="primary" busy={indexing.isPending}>
            Add and index
          </Button>
        </footer>
      </Form>
    </Dialog>
  );
}
