// The failing tests, and the lines that they run more than the passing ones do, shaded in the source.
import type { Api } from "../api/client";
import { Code } from "../code/Code";
import { Loaded } from "../ui/states";
import { Card } from "../ui/surfaces";
import { Plain } from "../ui/text";
import { useSource } from "./Citations";
import { Names } from "./notes";

const SURROUNDING_LINES = 3;
const OPEN_AT_FIRST = 2;

/** Suspects that lie close together share an excerpt. The likeliest excerpt comes first. */
export function clusters(suspects: Api["Suspect"][]) {
  const found: Api["Suspect"][][] = [];
  for (const suspect of suspects.toSorted((a, b) => a.path.localeCompare(b.path) || a.line - b.line)) {
    const last = found.at(-1)?.at(-1);
    const near = last?.path === suspect.path && suspect.line - last.line <= 2 * SURROUNDING_LINES + 1;
    if (near) found.at(-1)!.push(suspect);
    else found.push([suspect]);
  }
  const rank = (cluster: Api["Suspect"][]) => Math.min(...cluster.map((suspect) => suspects.indexOf(suspect)));
  return found.toSorted((a, b) => rank(a) - rank(b));
}

export function Suspects({ plan: { suspects, checks } }: { plan: Api["Plan"] }) {
  if (suspects.length === 0) return null;
  return (
    <Card title="Suspect lines" aside={<small>The darker, the more it is the failing tests that run it</small>} flush>
      {checks.failing.length > 0 && (
        <section className="card-body part">
          <h3>Failing tests</h3>
          <Names items={checks.failing} />
        </section>
      )}
      {clusters(suspects).map((cluster, rank) => (
        <Cluster
          top={Math.max(...suspects.map(({ score }) => score))}
          key={`${cluster[0]!.path}:${cluster[0]!.line}`}
          suspects={cluster}
          open={rank < OPEN_AT_FIRST}
        />
      ))}
    </Card>
  );
}

function Cluster({ suspects, top, open }: { suspects: Api["Suspect"][]; top: number; open: boolean }) {
  const { path, line } = suspects[0]!;
  const source = useSource(path, line - SURROUNDING_LINES, suspects.at(-1)!.line + SURROUNDING_LINES);
  // Scores lie close together, so the shade exaggerates each one's distance from the highest.
  const scores = new Map(suspects.map(({ line, score }) => [line, { score, shade: top ? (score / top) ** 6 : 0 }]));
  return (
    <details className="file excerpt" open={open}>
      <summary>
        <span className="grow">
          <span className="mono path">
            <Plain>{`${path}:${line}`}</Plain>
          </span>{" "}
          <span className="mono muted">
            <Plain>{[...new Set(suspects.map(({ symbol }) => symbol))].filter(Boolean).join(", ")}</Plain>
          </span>
        </span>
      </summary>
      <Loaded query={source}>
        {({ text, start_line }) => <Code text={text} path={path} firstLine={start_line} scores={scores} />}
      </Loaded>
    </details>
  );
}
