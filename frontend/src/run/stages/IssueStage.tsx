// What the run started from.
import { Hash } from "../../ui/controls";
import { count } from "../../ui/format";
import { Card, Facts, Note } from "../../ui/surfaces";
import { Prose } from "../../ui/text";
import { IsolationNote, ModelNote } from "../notes";
import { useRun } from "../useRun";

export function IssueStage() {
  const { issue, feedback, snapshot, title } = useRun().run;
  return (
    <div className="columns">
      <div className="stack">
        <Card title="Issue">
          <Prose>{issue || title}</Prose>
        </Card>
        {feedback && (
          <Card title="Your feedback">
            <Prose>{feedback}</Prose>
          </Card>
        )}
      </div>
      <div className="notes">
        <Note title="Snapshot">
          <Facts
            items={[
              ["Of", snapshot.ref ?? "The working tree"],
              ["Holds", count(snapshot.files, "file")],
              ["Commit", snapshot.base_commit && <Hash value={snapshot.base_commit} what="the commit" />],
              ["Uncommitted", snapshot.uncommitted && count(snapshot.uncommitted, "file")],
              ["Hash", <Hash value={snapshot.sha256} what="the snapshot's hash" />],
            ]}
          />
        </Note>
        <ModelNote />
        <IsolationNote />
      </div>
    </div>
  );
}
