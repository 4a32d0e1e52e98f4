// Source lines with their numbers, and console output.
import { useEffect, useMemo, useRef, type CSSProperties } from "react";
import { Plain } from "../ui/text";
import { highlight, type Token } from "./highlight";

export function Tokens({ tokens }: { tokens: Token[] }) {
  return tokens.map(({ text, kind, changed }, index) =>
    kind || changed ? (
      <span key={index} className={`${kind ?? ""}${changed ? " changed" : ""}`}>
        <Plain>{text}</Plain>
      </span>
    ) : (
      <Plain key={index}>{text}</Plain>
    ),
  );
}

interface CodeProps {
  text: string;
  path: string;
  firstLine?: number;
  marked?: { start_line: number; end_line: number };
  /** How suspect some lines are, and how dark to show them, both from 0 to 1. */
  scores?: Map<number, { score: number; shade: number }>;
}

export function Code({ text, path, firstLine = 1, marked, scores }: CodeProps) {
  const lines = useMemo(() => highlight(text.replace(/\n$/, "").split("\n"), path), [text, path]);
  return (
    <div className="code">
      {lines.map((tokens, index) => {
        const number = firstLine + index;
        const isMarked = marked && number >= marked.start_line && number <= marked.end_line;
        const suspect = scores?.get(number);
        const shade = suspect && ({ "--shade": suspect.shade } as CSSProperties);
        return (
          <div key={number} className={isMarked ? "line marked" : shade ? "line suspect" : "line"} style={shade}>
            <span className="number" data-number={number} />
            <span className="source">
              <Tokens tokens={tokens} />
            </span>
            {suspect && <span className="score">{suspect.score.toFixed(2)}</span>}
          </div>
        );
      })}
    </div>
  );
}

// eslint-disable-next-line no-control-regex
const COLOURS = /\x1b\[[0-9;]*m/g;

/** With `follow`, it shows its end, and keeps to it until the reader scrolls up. */
export function Log({ text, label, follow }: { text: string; label: string; follow?: boolean }) {
  const box = useRef<HTMLPreElement>(null);
  const atEnd = useRef(true);
  useEffect(() => {
    if (follow && atEnd.current) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [text, follow]);
  return (
    <pre
      ref={box}
      className="log"
      role="group"
      aria-label={label}
      tabIndex={0}
      onScroll={({ currentTarget: it }) => (atEnd.current = it.scrollHeight - it.scrollTop - it.clientHeight < 24)}
    >
      <Plain>{text.replace(COLOURS, "")}</Plain>
    </pre>
  );
}
