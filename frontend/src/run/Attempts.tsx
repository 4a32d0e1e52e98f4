// The attempts side by side, each with its verdict and what the critic found.
import type { Api } from "../api/client";
import { Diff } from "../code/Diff";
import { Card } from "../ui/surfaces";
import { Words } from "../ui/text";
import { Citations } from "./Citations";
import { VerdictBadge } from "./labels";
import { useRun } from "./useRun";

export const authorOf = (attempt: Api["AttemptView"]) => (attempt.author === "model" ? "the model" : "you");

export function Attempts() {
  const { attempts, revision } = useRun().run;
  if (attempts.length < 2 && !attempts[0]?.critique) return null;
  return (
    <Card title="Attempts" flush>
      <div className="attempts">
        {attempts.map((attempt) => {
          const { number, verdict, report, critique, diff } = attempt;
          return (
            <article key={number} aria-label={`Attempt ${number}`}>
              <div className="card-body stack tight">
                <div className="row">
                  <h3>Attempt {number}</h3>
                  <small className="grow">
                    by {authorOf(attempt)}
                    {revision > 1 && `, revision ${attempt.revision}`}
                  </small>
                  <VerdictBadge verdict={verdict} />
                </div>
                {report && (
                  <p>
                    <Words>{report.summary}</Words>
                  </p>
                )}
              </div>
              <div className="ruled">
                <Diff diff={diff} />
              </div>
              {critique && (
                <div className="card-body stack tight ruled">
                  <h4>The critic's finding</h4>
                  <p>
                    <Words>{critique.finding}</Words>
                  </p>
                  <p className="muted">
                    <Words>{critique.advice}</Words>
                  </p>
                  <Citations citations={critique.citations} />
                </div>
              )}
            </article>
          );
        })}
      </div>
    </Card>
  );
}
