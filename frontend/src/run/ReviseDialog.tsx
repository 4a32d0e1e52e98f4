// Revising a run: plan again, judge by other tests, or write the patch. Every tab is sent together.
import { useState } from "react";
import type { Api } from "../api/client";
import * as fields from "../repair/fields";
import { asksForPlan, clashIn, draftOf, givesDiff, revisionOf, type RevisionDraft } from "../repair/steering";
import { Button, Checkbox, Field, Form, Segments } from "../ui/controls";
import { useDraft } from "../ui/drafts";
import { Failure } from "../ui/states";
import { Banner, Dialog } from "../ui/surfaces";
import { useRunAsOpened } from "./dialogs";
import { FileEditor } from "./FileEditor";
import { revise, revisionDraftKey, useAction, type ReviseTab } from "./useRun";

const TABS: Record<ReviseTab, { label: string; names: (keyof RevisionDraft)[] }> = {
  feedback: {
    label: "Feedback and scope",
    names: ["feedback", "files", "provider", "model", "max_tokens", "no_search", "search_seconds", "good"],
  },
  tests: {
    label: "Tests",
    names: ["test", "no_test", "keep_test", "failing", "expect_change", "only", "test_budget"],
  },
  edit: { label: "Edit the files", names: ["edits", "editsOf"] },
  paste: { label: "Paste a diff", names: ["patch"] },
};
const ORDER = Object.keys(TABS) as ReviseTab[];

export const tabOf = (field: string) => ORDER.find((tab) => TABS[tab].names.some((name) => name === field));

export function ReviseDialog({ tab: first, onClose }: { tab: ReviseTab; onClose: () => void }) {
  const { run, movedOn } = useRunAsOpened();
  const [tab, setTab] = useState(first);
  const shown = draftOf(run);
  const form = useDraft(revisionDraftKey(run), shown);
  const { draft, bind, isEdited, discard } = form;
  const hasEdits = (tab: ReviseTab) => TABS[tab].names.some(isEdited);

  const otherModel = isEdited("provider") || isEdited("model");
  const chosen = { ...draft, provider: otherModel ? draft.provider || run.model.provider : draft.provider };
  const { readiness, current } = fields.useDraftReadiness(otherModel ? run.repository_id : undefined, chosen);
  const body = revisionOf(chosen, shown);
  const clash = clashIn(body);
  const request = useAction(
    () => revise(run, body),
    () => [discard(), onClose()],
  );
  const tabs = ORDER.map(
    (it) =>
      [
        it,
        <>
          {TABS[it].label} {hasEdits(it) && <span className="edited" role="img" aria-label="edited" />}
        </>,
      ] as const,
  );

  return (
    <Dialog title="Revise this run" onClose={onClose} wide>
      <Form onSubmit={request.send}>
        <div className="card-body stack">
          <div className="row wrap spread">
            <Segments label="What to revise" value={tab} options={tabs} onChange={setTab} />
            <Button kind="quiet small" disabled={!hasEdits(tab)} onClick={() => discard(...TABS[tab].names)}>
              Discard this tab's edits
            </Button>
          </div>
          {tab === "feedback" && (
            <>
              <Field
                label="Feedback"
                hint="Files and symbols that you name are pinned into the evidence."
                placeholder="What is wrong with the plan or the patch, and where should it look?"
                rows={5}
                {...bind("feedback")}
              />
              <fields.ScopeField {...form} />
              <fields.ModelFields {...form} unchosen="Unchanged" />
              <fields.SearchFields {...form} />
            </>
          )}
          {tab === "tests" && (
            <>
              <fields.ReproductionFields {...form} />
              <fields.FailingField {...form} />
              <fields.SuiteFields {...form} />
            </>
          )}
          {tab === "edit" && <FileEditor run={run} form={form} />}
          {tab === "paste" && <fields.DiffField {...form} rows={18} />}
          {otherModel && <fields.Destination {...form} readiness={readiness} />}
          {!run.snapshot.ref && (
            <Checkbox checked={draft.refresh} onChange={bind("refresh").onChange}>
              Take a new snapshot of the repository first
            </Checkbox>
          )}
        </div>
        <footer>
          {movedOn || (clash ? <Banner tone="warn">{clash}</Banner> : <Failure error={request.error} />)}
          <small className="grow">{consequence(body)}</small>
          <Button onClick={onClose}>Later</Button>
          <Button
            type="submit"
            kind="primary"
            busy={request.busy}
            disabled={!!movedOn || !!clash || Object.values(body).every((it) => it === undefined) || !current}
          >
            {givesDiff(body) ? "Test this patch" : "Revise the run"}
          </Button>
        </footer>
      </Form>
    </Dialog>
  );
}

function consequence(body: Api["Revision"]) {
  if (Object.values(body).every((it) => it === undefined)) return "What you type here is kept until you send it.";
  if (givesDiff(body)) return "No model is called. Alone and within an approved scope, your patch is tested at once.";
  if (asksForPlan(body)) return "A new plan is made, and waits at gate 1.";
  return "The plan and any diff stay.";
}
