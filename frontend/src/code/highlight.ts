// Syntax highlighting, as tokens that React renders as text.
import { normalizeTokens, Prism } from "prism-react-renderer";

export interface Token {
  text: string;
  kind?: string;
  /** Part of what differs between a removed line and the line that replaces it. */
  changed?: boolean;
}

const LANGUAGES: Record<string, string> = { py: "python", pyi: "python", json: "json", yml: "yaml", yaml: "yaml" };
// Prism's patterns backtrack on very long lines, which are data and not code anyway.
const LONGEST_LINE = 2000;

/** One list of tokens for each line. The lines are read together, so a string that spans several is one string. */
export function highlight(lines: string[], path: string): Token[][] {
  const grammar = Prism.languages[LANGUAGES[path.split(".").pop() ?? ""] ?? ""];
  // Prism would break a line at a carriage return, and so renumber the rest.
  const isUsable = (line: string) => line.length <= LONGEST_LINE && !line.includes("\r");
  if (!grammar || lines.length === 0) return lines.map((text) => [{ text }]);
  const source = lines.map((line) => (isUsable(line) ? line : "")).join("\n");
  const tokenised = normalizeTokens(Prism.tokenize(source, grammar));
  return lines.map((line, index) =>
    line && isUsable(line)
      ? merged(tokenised[index]!.map(({ content, types }) => ({ text: content, kind: kindOf(types) })))
      : [{ text: line }],
  );
}

const KINDS: Record<string, string> = {
  comment: "comment",
  string: "string",
  "triple-quoted-string": "string",
  keyword: "keyword",
  number: "constant",
  boolean: "constant",
  builtin: "constant",
  property: "constant",
  key: "constant",
  function: "name",
  "class-name": "name",
  decorator: "name",
};

const kindOf = (types: string[]) => types.map((type) => KINDS[type]).findLast(Boolean);

/** Fewer tokens are fewer elements, which is what a long diff costs. */
function merged(tokens: Token[]) {
  const result: Token[] = [];
  for (const token of tokens) {
    const last = result.at(-1);
    if (last && last.kind === token.kind) last.text += token.text;
    else if (token.text) result.push(token);
  }
  return result;
}

/** The tokens with the characters from `start` up to `end` marked as changed. */
export function emphasised(tokens: Token[], start: number, end: number): Token[] {
  let offset = 0;
  return tokens.flatMap(({ text, kind }) => {
    const [from, to] = [Math.max(0, start - offset), Math.max(0, end - offset)];
    offset += text.length;
    const parts = [text.slice(0, from), text.slice(from, to), text.slice(to)];
    return parts.map((part, index) => ({ text: part, kind, changed: index === 1 })).filter((part) => part.text);
  });
}
