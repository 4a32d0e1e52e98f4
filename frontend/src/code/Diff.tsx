// A diff, unified or split, with each line that it wrote marked as run or not run by the tests.
import { memo, useMemo, type ReactNode } from "react";
import type { Api } from "../api/client";
import { Segments } from "../ui/controls";
import { count } from "../ui/format";
import { Badge, Card } from "../ui/surfaces";
import { Plain } from "../ui/text";
import { usePreference } from "../ui/usePreference";
import { Tokens } from "./Code";
import { readDiff, sideBySide, type FileDiff, type Line } from "./hunks";

// The browser lays out only the blocks near the screen, yet finds text in all of them.
const BLOCK_ROWS = 25;
const SIGNS = { context: "", added: "+", removed: "−" };

type Ran = Map<number | undefined, boolean>;

interface DiffProps {
  diff: Api["DiffView"];
  lines?: Api["ChangedLines"][];
}

export function DiffCard({ title, diff, lines }: DiffProps & { title: string }) {
  const [layout, setLayout] = usePreference("diff", ["unified", "split"]);
  const options = [
    ["unified", "Unified"],
    ["split", "Split"],
  ] as const;
  return (
    <Card
      title={
        <>
          {title} <span className="muted">{count(diff.files.length, "file")}</span>
        </>
      }
      aside={<Segments label="Layout of the diff" value={layout} options={options} onChange={setLayout} />}
      flush
    >
      <Diff diff={diff} lines={lines} split={layout === "split"} />
      {!!lines?.length && (
        <footer className="legend">
          <span>
            <span className="ran yes" /> run by the tests that show the fix
          </span>
          <span>
            <span className="ran no" /> not run
          </span>
        </footer>
      )}
    </Card>
  );
}

export const Diff = memo(function Diff({ diff, lines, split = false }: DiffProps & { split?: boolean }) {
  const files = useMemo(() => readDiff(diff.text, diff.files), [diff]);
  return files.map((file) => (
    <File key={file.path} file={file} traced={lines?.find(({ path }) => path === file.path)} split={split} />
  ));
});

function File({ file, traced, split }: { file: FileDiff; traced?: Api["ChangedLines"]; split: boolean }) {
  const { executed = [], not_executed: missed = [] } = traced ?? {};
  const ran: Ran = new Map([...executed.map((n) => [n, true] as const), ...missed.map((n) => [n, false] as const)]);
  const rows = file.hunks.flatMap((hunk): ReactNode[] => [
    <div key={hunk.header} className="hunk">
      {hunk.header}
    </div>,
    ...(split
      ? sideBySide(hunk.lines).map(([before, after]) => (
          <div key={`${before?.before}-${after?.after}`} className="pair">
            <Row line={before} numbers={[before?.before]} ran={ran} />
            <Row line={after} numbers={[after?.after]} ran={ran} />
          </div>
        ))
      : hunk.lines.map((line) => (
          <Row key={`${line.before}-${line.after}`} line={line} numbers={[line.before, line.after]} ran={ran} />
        ))),
  ]);
  return (
    <details className="file" open>
      <summary>
        <span className="mono path">
          <Plain>{file.path}</Plain>
        </span>
        {file.change !== "edited" && <Badge>{file.change}</Badge>}
        <span className="grow" />
        {missed.length > 0 && <Badge tone="warn">{count(missed.length, "line")} not run</Badge>}
        <span className="ink good figure">+{file.added}</span>
        <span className="ink bad figure">−{file.removed}</span>
      </summary>
      <div className="code diff">
        {Array.from({ length: Math.ceil(rows.length / BLOCK_ROWS) }, (_, block) => (
          <div key={block} className={block ? "block" : undefined}>
            {rows.slice(block * BLOCK_ROWS, (block + 1) * BLOCK_ROWS)}
          </div>
        ))}
      </div>
    </details>
  );
}

function Row({ line, numbers, ran }: { line?: Line; numbers: (number | undefined)[]; ran: Ran }) {
  if (!line) return <div className="line absent" />;
  const wasRun = line.kind === "added" ? ran.get(line.after) : undefined;
  const Source = line.kind === "added" ? "ins" : line.kind === "removed" ? "del" : "span";
  const said = wasRun ? "Run by the tests" : "Not run by the tests";
  return (
    <div className={`line ${line.kind}`}>
      {numbers.map((number, index) => (
        <span key={index} className="number" data-number={number} />
      ))}
      {wasRun !== undefined && (
        <span className={wasRun ? "ran yes" : "ran no"} role="img" aria-label={said} title={said} />
      )}
      <Source className="source" data-sign={SIGNS[line.kind]}>
        <Tokens tokens={line.tokens} />
        {line.unterminated && <span className="hidden-character">no newline</span>}
      </Source>
    </div>
  );
}
