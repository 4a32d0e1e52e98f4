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
  /** Where a renamed file was. */
  oldPath?: string;
  change: "new" | "deleted" | "renamed" | "edited";
  /** A change that has no lines to show. */
  note?: string;
  added: number;
  removed: number;
  /** Highlighting is the cost of a large diff, so it waits until a file is opened. */
  hunks: () => Hunk[];
}

/** `paths` are the project's names for the files, in order. The diff's own start at the git root. */
export function readDiff(text: string, paths: readonly string[]): FileDiff[] {
  return (text ? parsePatch(text) : []).map((file, index) => {
    const name = (file.isDelete ? file.oldFileName : file.newFileName) ?? "";
    // A file that becomes a symlink takes two parts of the diff, so the order alone does not name the rest.
    const isIts = (path?: string) => name.endsWith(`/${path}`);
    const path = (isIts(paths[index]) ? paths[index] : paths.findLast(isIts)) ?? paths[index] ?? name;
    const total = (sign: string) => file.hunks.flatMap((hunk) => hunk.lines).filter((it) => it[0] === sign).length;
    const isBinary = file.isBinary ?? (file.hunks.length === 0 && !file.isCreate && !file.isDelete && !file.isRename);
    const root = file.newFileName?.slice(0, -path.length) ?? "";
    const newMode = file.oldMode && file.newMode && file.oldMode !== file.newMode && `mode ${file.newMode}`;
    return {
      path,
      oldPath: file.isRename ? file.oldFileName?.slice(root.length) : undefined,
      change: file.isCreate ? "new" : file.isDelete ? "deleted" : file.isRename ? "renamed" : "edited",
      note: newMode || (isBinary ? "binary" : undefined),
      added: total("+"),
      removed: total("-"),
      hunks: () => file.hunks.map((hunk) => readHunk(hunk, path)),
    };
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
