// Each test's outcome before and after the patch, and pytest's own output.
import { useVirtualizer } from "@tanstack/react-virtual";
import { ArrowRight, Search } from "lucide-react";
import { memo, useMemo, useRef, useState } from "react";
import type { Api } from "../api/client";
import { Log } from "../code/Code";
import { Button, Segments } from "../ui/controls";
import { duration, number } from "../ui/format";
import { Badge, Card, Dialog, type Tone } from "../ui/surfaces";
import { Plain } from "../ui/text";

type Report = Api["TestReport"];

const ROW_PIXELS = 36;
const TONES: Record<string, Tone> = { passed: "good", xpassed: "good", failed: "bad", error: "bad" };

function groupsOf(report: Report) {
  const all = [...new Set([...Object.keys(report.after.outcomes), ...Object.keys(report.before.outcomes)])];
  const groups: { name: string; tone: Tone; tests: string[]; rare?: boolean }[] = [
    { name: "Target failing", tone: "bad", tests: report.target_failing, rare: true },
    { name: "Broken", tone: "bad", tests: report.broken },
    { name: "Fixed", tone: "good", tests: report.fixed },
    { name: "Meant to change", tone: "warn", tests: report.expected_changes, rare: true },
    { name: "Flaky", tone: "warn", tests: report.flaky },
    { name: "Already failing", tone: "neutral", tests: report.already_failing },
    { name: "All", tone: "neutral", tests: all },
  ];
  return groups.filter(({ tests, rare }) => tests.length > 0 || !rare);
}

export function TestResults({ report }: { report: Report }) {
  const groups = useMemo(() => groupsOf(report), [report]);
  const [chosen, choose] = useState(groups.find(({ tests }) => tests.length > 0)?.name ?? "All");
  const [filter, setFilter] = useState("");
  const tests = useMemo(
    () =>
      groups.find(({ name }) => name === chosen)!.tests.filter((id) => id.toLowerCase().includes(filter.toLowerCase())),
    [groups, chosen, filter],
  );
  const search = (
    <label className="search small">
      <Search />
      <input
        type="search"
        aria-label="Filter tests"
        placeholder="Filter"
        value={filter}
        onChange={(event) => setFilter(event.target.value)}
      />
    </label>
  );
  return (
    <Card title="Tests" aside={search} flush>
      <div className="tallies">
        <Segments
          label="Tests to list"
          value={chosen}
          onChange={choose}
          options={groups.map(({ name, tone, tests }) => [
            name,
            <>
              {name} <Badge tone={tests.length ? tone : "neutral"}>{number(tests.length)}</Badge>
            </>,
          ])}
        />
      </div>
      {tests.length ? (
        <TestList key={chosen} report={report} tests={tests} />
      ) : (
        <p className="card-body muted">None.</p>
      )}
    </Card>
  );
}

function TestList({ report, tests }: { report: Report; tests: string[] }) {
  const box = useRef<HTMLDivElement>(null);
  const [opened, open] = useState<string>();
  // eslint-disable-next-line react-hooks/incompatible-library -- a caution for React Compiler, which is not in use
  const rows = useVirtualizer({
    count: tests.length,
    getScrollElement: () => box.current,
    estimateSize: () => ROW_PIXELS,
    overscan: 10,
  });
  return (
    <>
      <div ref={box} className="test-list" role="group" aria-label="Outcomes before and after the patch" tabIndex={0}>
        <ul style={{ height: rows.getTotalSize() }}>
          {rows.getVirtualItems().map(({ index, start }) => (
            <li
              key={index}
              ref={rows.measureElement}
              data-index={index}
              style={{ top: start }}
              aria-setsize={tests.length}
              aria-posinset={index + 1}
            >
              <TestRow report={report} test={tests[index]!} open={open} />
            </li>
          ))}
        </ul>
      </div>
      {opened && (
        <Dialog title={<Plain>{opened}</Plain>} onClose={() => open(undefined)} wide>
          <div className="card-body stack">
            {failuresOf(report, opened).map(([when, text]) => (
              <section key={when} className="part">
                <h3>{when}</h3>
                <Log label={when} text={text} />
              </section>
            ))}
          </div>
        </Dialog>
      )}
    </>
  );
}

interface RowProps {
  report: Report;
  test: string;
  open: (test: string) => void;
}

const TestRow = memo(function TestRow({ report, test, open }: RowProps) {
  const cause = report.causes[test];
  const after = cause ? cause.cause.replace("_", " ") : (report.after.outcomes[test] ?? "not run");
  const before = report.before.outcomes[test] ?? "absent";
  return (
    <>
      <span className="mono grow name">
        <Plain>{test}</Plain>
      </span>
      {failuresOf(report, test).length > 0 && (
        <Button kind="quiet small" onClick={() => open(test)}>
          Traceback
        </Button>
      )}
      {cause?.part && (
        <small>
          <Plain>{cause.part}</Plain>
        </small>
      )}
      {cause?.unsteady && <small>only sometimes</small>}
      {cause?.restored && <small>with the original tests</small>}
      <Badge tone={TONES[before]}>{before}</Badge>
      <ArrowRight className="muted" role="img" aria-label="then" />
      <Badge tone={cause ? "bad" : TONES[after]}>{after}</Badge>
    </>
  );
});

function runsOf({ after, before, restored }: Report): [string, Api["TestRun"]][] {
  const original: [string, Api["TestRun"]][] = restored ? [["After the patch, with the original tests", restored]] : [];
  return [["After the patch", after], ...original, ["Before the patch", before]];
}

/** A test in a file that could not be collected has that file's traceback. */
function failuresOf(report: Report, test: string) {
  return runsOf(report).flatMap(([when, run]) => {
    const holder = run.collection_errors.find(
      (path) => path === "." || test.startsWith(`${path}::`) || test.startsWith(`${path}/`),
    );
    const text = run.failures[test] ?? run.failures[holder ?? ""];
    return text ? [[when, text] as const] : [];
  });
}

export function Logs({ report }: { report: Report }) {
  return (
    <Card title="Logs" flush>
      {runsOf(report).map(([when, run]) => (
        <details key={when} className="file optional">
          <summary>
            <span className="grow">{when}</span>
            <small className="figure">{duration(run.seconds)}</small>
          </summary>
          <Log label={when} text={run.log || "pytest wrote nothing."} />
        </details>
      ))}
    </Card>
  );
}
