// A unified diff as numbered, highlighted lines.
import { parsePatch, type StructuredPatchHunk } from "diff";
import { emphasised, highlight, type Token } from "./highlight";

export interface Line {
  kind: "context" | "added" | "removed";
  before?: number;
  after?: number;
  text: string;
  tokens: Token[];
  /** The file ends here without a line break. */
  unterminated?: boolean;
}

export interface Hunk {
  header: string;
  lines: Line[];
}

export interface FileDiff {
  path: string;
  change: "new" | "deleted" | "edited";
  added: number;
  removed: number;
  hunks: Hunk[];
}

/** `paths` are the project's names for the files, in order. The diff's own start at the git root. */
export function readDiff(text: string, paths: readonly string[]): FileDiff[] {
  return parsePatch(text).map((file, index) => {
    const path = paths[index] ?? "";
    const hunks = file.hunks.map((hunk) => readHunk(hunk, path));
    const total = (kind: Line["kind"]) => hunks.flatMap((hunk) => hunk.lines).filter((it) => it.kind === kind).length;
    const change = file.isCreate ? "new" : file.isDelete ? "deleted" : "edited";
    return { path, change, added: total("added"), removed: total("removed"), hunks };
  });
}

function readHunk(hunk: StructuredPatchHunk, path: string): Hunk {
  const lines: Line[] = [];
  let { oldStart: before, newStart: after } = hunk;
  for (const raw of hunk.lines) {
    const line = { text: raw.slice(1), tokens: [] };
    if (raw.startsWith("\\")) lines.at(-1)!.unterminated = true;
    else if (raw.startsWith("+")) lines.push({ ...line, kind: "added", after: after++ });
    else if (raw.startsWith("-")) lines.push({ ...line, kind: "removed", before: before++ });
    else lines.push({ ...line, kind: "context", before: before++, after: after++ });
  }
  for (const other of ["added", "removed"]) {
    const side = lines.filter((line) => line.kind !== other);
    const tokens = highlight(
      side.map((line) => line.text),
      path,
    );
    side.forEach((line, index) => (line.tokens = tokens[index]!));
  }
  for (const [removed, added] of sideBySide(lines)) if (removed && added && removed !== added) compare(removed, added);
  const range = (start: number, length: number) => `${length ? start : start - 1},${length}`;
  return { header: `@@ -${range(hunk.oldStart, hunk.oldLines)} +${range(hunk.newStart, hunk.newLines)} @@`, lines };
}

/** Marks what lies between the two lines' common start and common end, unless they have little in common. */
function compare(removed: Line, added: Line) {
  const [old, next] = [removed.text, added.text];
  const shorter = Math.min(old.length, next.length);
  let [start, end] = [0, 0];
  while (start < shorter && old[start] === next[start]) start++;
  while (end < shorter - start && old.at(-1 - end) === next.at(-1 - end)) end++;
  const indent = old.length - old.trimStart().length;
  if (start + end - indent < (shorter - indent) / 2 || /[\ud800-\udfff]/.test(old + next)) return;
  for (const line of [removed, added]) line.tokens = emphasised(line.tokens, start, line.text.length - end);
}

export type Pair = [before: Line | undefined, after: Line | undefined];

/** Each removed line beside the line that takes its place. */
export function sideBySide(lines: Line[]): Pair[] {
  const pairs: Pair[] = [];
  let unmatched = 0;
  for (const line of lines) {
    if (line.kind === "context") unmatched = pairs.push([line, line]);
    else if (line.kind === "removed") pairs.push([line, undefined]);
    else (pairs[unmatched++] ??= [undefined, undefined])[1] = line;
  }
  return pairs;
}

/** Corrects the line counts of each hunk after an edit by hand, as `git apply --recount` does. */
export function recount(diff: string) {
  const lines = diff.replace(/\n+$/, "").split("\n");
  const startsFile = (at: number) =>
    lines[at]!.startsWith("diff ") ||
    (lines[at]!.startsWith("--- ") && !!lines[at + 1]?.startsWith("+++ ") && !!lines[at + 2]?.startsWith("@@ "));
  const counted = lines.map((line, at) => {
    const header = /^@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@/.exec(line);
    if (!header) return line;
    let [before, after] = [0, 0];
    for (let next = at + 1; next < lines.length && /^([-+ \\]|$)/.test(lines[next]!) && !startsFile(next); next++) {
      if (!/^[+\\]/.test(lines[next]!)) before++;
      if (!/^[-\\]/.test(lines[next]!)) after++;
    }
    return `@@ -${header[1]},${before} +${header[2]},${after} @@`;
  });
  return `${counted.join("\n")}\n`;
}
