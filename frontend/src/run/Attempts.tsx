// The attempts side by side, each with its verdict and what the critic found.
import type { Api } from "../api/client";
import { Diff } from "../code/Diff";
import { Card } from "../ui/surfaces";
import { Words } from "../ui/text";
import { Citations } from "./Citations";
import { VerdictBadge } from "./labels";
import { Names } from "./notes";
import { useRun } from "./useRun";

const NAMED_FAILURES = 5;

export const authorOf = (attempt: Api["AttemptView"]) => (attempt.author === "model" ? "the model" : "you");

export function Attempts() {
  const { attempts, revision } = useRun().run;
  if (attempts.length < 2 && !attempts[0]?.critique) return null;
  return (
    <Card title="Attempts" flush>
      <div className="attempts">
        {attempts.map((attempt) => {
          const { number, verdict, report, critique, diff } = attempt;
          const failing = report ? [...report.target_failing, ...report.broken] : [];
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
                <Names items={[...new Set(failing)].slice(0, NAMED_FAILURES)} />
              </div>
              <Diff diff={diff} />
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
