// The three ways to revise a run: plan again, judge by other tests, or give a diff.
import { useState } from "react";
import { api, byId, type Api } from "../api/client";
import { recount } from "../code/hunks";
import * as fields from "../repair/fields";
import { BLANK, draftOf, steeringOf } from "../repair/steering";
import { Button, Checkbox, Field, Form, Segments } from "../ui/controls";
import { Dialog } from "../ui/surfaces";
import { ActionFailure } from "./Standing";
import { latestAttempt } from "./steps";
import { useAction, useRun } from "./useRun";

const WAYS = [
  ["feedback", "Feedback and scope"],
  ["tests", "Tests"],
  ["diff", "Your own diff"],
] as const;

export type Way = (typeof WAYS)[number][0];

export function ReviseDialog({ way: first, onClose }: { way: Way; onClose: () => void }) {
  const { run } = useRun();
  const [way, setWay] = useState(first);
  const [feedback, setFeedback] = useState("");
  const [refresh, setRefresh] = useState(false);
  const before = { ...draftOf(run), patch: (latestAttempt(run)?.diff ?? run.proposed_diff)?.text ?? "" };
  const form = fields.useDraft(before);
  const { draft } = form;
  const otherModel = way !== "diff" && (draft.provider !== BLANK.provider || draft.model !== BLANK.model);
  const chosen = { ...draft, provider: draft.provider || run.model.provider };
  const { readiness, current } = fields.useDraftReadiness(otherModel ? run.repository_id : undefined, chosen);

  // Feedback and tests go together. A diff goes alone, so that within the approved scope it is tested at once.
  const { patch, ...steering } = steeringOf(draft, before);
  const change: Api["Revision"] =
    way === "diff"
      ? { patch: patch && before.patch ? recount(patch) : patch }
      : { ...steering, provider: otherModel ? chosen.provider : undefined, feedback: feedback.trim() || undefined };
  const body = { ...change, refresh: refresh || undefined };
  const revise = useAction(({ id }) => api.POST("/api/tasks/{id}/revise", { ...byId(id), body }), onClose);
  const replans = body.feedback ?? body.files ?? body.provider;

  return (
    <Dialog title="Revise this run" onClose={onClose} wide>
      <Form onSubmit={revise.send}>
        <div className="card-body stack">
          <Segments label="What to revise" value={way} options={WAYS} onChange={setWay} />
          {way === "feedback" && (
            <>
              <Field
                label="Feedback"
                hint="Files and symbols that you name are pinned into the evidence."
                placeholder="What is wrong with the plan or the patch, and where should it look?"
                rows={5}
                value={feedback}
                onChange={setFeedback}
              />
              <fields.ScopeField {...form} />
              <fields.ModelFields {...form} unchosen="Unchanged" />
            </>
          )}
          {way === "tests" && (
            <>
              <fields.ReproductionFields {...form} />
              <fields.FailingField {...form} />
              <fields.SuiteFields {...form} />
            </>
          )}
          {way === "diff" && (
            <Field
              label="Diff"
              hint={
                before.patch
                  ? "Start each line with +, - or a space. The @@ counts are corrected for you."
                  : "As git diff writes it."
              }
              rows={18}
              code
              fromFile
              {...form.bind("patch")}
            />
          )}
          {otherModel && <fields.Destination readiness={readiness} />}
          {!run.snapshot.ref && (
            <Checkbox checked={refresh} onChange={setRefresh}>
              Take a new snapshot of the repository first
            </Checkbox>
          )}
        </div>
        <footer>
          <ActionFailure error={revise.error} />
          <small className="grow">
            {way === "diff"
              ? "No model is called. Within an approved scope the diff is tested at once; otherwise gate 1 shows it."
              : replans || way === "feedback"
                ? "A new plan is made, and waits at gate 1."
                : "No model is called. The plan and any diff stay, and gate 1 shows the new tests."}
          </small>
          <Button onClick={onClose}>Cancel</Button>
          <Button
            type="submit"
            kind="primary"
            busy={revise.busy}
            disabled={!Object.values(body).some(Boolean) || (otherModel && !current)}
          >
            {way === "diff" ? "Test this diff" : "Revise the run"}
          </Button>
        </footer>
      </Form>
    </Dialog>
  );
}
