// The source that the plan rests on: why each piece was retrieved, and the budget that they took.
import { SearchX } from "lucide-react";
import { Excerpt } from "../../code/Excerpt";
import { number } from "../../ui/format";
import { Empty } from "../../ui/states";
import { Badge, Card } from "../../ui/surfaces";
import { Words } from "../../ui/text";
import { useRun } from "../useRun";

export const EvidenceStage = () => <EvidenceCard opened={3} />;

/** `opened` is how many pieces show their code at first. */
export function EvidenceCard({ opened }: { opened: number }) {
  const { context, plan } = useRun().run;
  if (!context) {
    return (
      <div className="card">
        <Empty icon={SearchX} title="No evidence has been retrieved yet" />
      </div>
    );
  }
  const used = context.evidence.reduce((sum, { tokens }) => sum + tokens, 0);
  const cited = new Set(plan?.citations.map((citation) => citation.evidence_id));
  const budget = (
    <label className="row">
      <small className="figure">
        {number(used)} of {number(context.budget_tokens)} tokens
      </small>
      <progress value={used} max={context.budget_tokens} />
    </label>
  );
  return (
    <Card
      title={
        <>
          Evidence <span className="muted">{context.mode} search</span>
        </>
      }
      aside={budget}
      flush
    >
      {context.evidence.length === 0 && <Empty icon={SearchX} title="No code matched the issue" />}
      {context.evidence.map(({ id, chunk, reasons, tokens }, rank) => (
        <Excerpt
          key={id}
          chunk={chunk}
          reasons={reasons}
          open={rank < opened}
          before={<Badge tone={cited.has(id) ? "info" : "neutral"}>{id}</Badge>}
          after={
            <small className="figure">
              {cited.has(id) && "cited · "}
              {number(tokens)} tokens
            </small>
          }
        />
      ))}
      {context.degraded && (
        <footer className="legend">
          <span>
            <Words>{context.degraded}</Words>
          </span>
        </footer>
      )}
    </Card>
  );
}
