import { expect, test } from "vitest";
import { readDiff, sideBySide } from "./hunks";
import { highlight } from "./highlight";

const header = (path: string) => `diff --git a/${path} b/${path}\n--- a/${path}\n+++ b/${path}\n`;
const linesOf = (body: string) => readDiff(header("a.py") + body, ["a.py"])[0]!.hunks()[0]!.lines;

test("lines are numbered on each side, and named by the project's paths", () => {
  const [file] = readDiff(`${header("sub/a.py")}@@ -7,2 +7,3 @@\n keep\n-old\n+new\n+more\n`, ["a.py"]);

  expect(file).toMatchObject({ path: "a.py", change: "edited", added: 2, removed: 1 });
  expect(file!.hunks()[0]!.lines.map(({ before, after }) => [before, after])).toEqual([
    [7, 7],
    [8, undefined],
    [undefined, 8],
    [undefined, 9],
  ]);
});

test("new, empty and deleted files keep their places", () => {
  const text =
    "diff --git a/e.py b/e.py\nnew file mode 100644\n" +
    "diff --git a/m y.py b/m y.py\nnew file mode 100644\n--- /dev/null\n+++ b/m y.py\t\n@@ -0,0 +1 @@\n+x\n" +
    "diff --git a/z.py b/z.py\ndeleted file mode 100644\n--- a/z.py\n+++ /dev/null\n@@ -1 +0,0 @@\n-y\n";

  const files = readDiff(text, ["e.py", "m y.py", "z.py"]);

  expect(files.map(({ change, added, removed }) => [change, added, removed])).toEqual([
    ["new", 0, 0],
    ["new", 1, 0],
    ["deleted", 0, 1],
  ]);
  expect(files[1]!.hunks()[0]).toMatchObject({ header: "@@ -0,0 +1,1 @@", lines: [{ after: 1 }] });
});

test("code that looks like a diff's own lines is shown as code", () => {
  const lines = linesOf("@@ -1,2 +1,2 @@\n--- a/x\n-- \n+++ b/x\n+@@ -1 +1 @@\n\\ No newline at end of file\n");

  expect(lines.map(({ text }) => text)).toEqual(["-- a/x", "- ", "++ b/x", "@@ -1 +1 @@"]);
  expect(lines.at(-1)!.unterminated).toBe(true);
});

test("a split diff puts each removed line beside its replacement", () => {
  const pairs = sideBySide(linesOf("@@ -1,4 +1,4 @@\n-a\n-b\n+A\n c\n-d\n+D\n+E\n"));

  expect(pairs.map((pair) => pair.map((line) => line?.text ?? "").join("|"))).toEqual([
    "a|A",
    "b|",
    "c|c",
    "d|D",
    "|E",
  ]);
});

test("what changed within a line is marked", () => {
  const lines = linesOf("@@ -1 +1 @@\n-    return left / right\n+    return left // right + 0\n");
  const [, added] = linesOf("@@ -1 +1 @@\n-    return left / right\n+    return left * right\n");

  expect(added!.tokens.filter(({ changed }) => changed).map(({ text }) => text)).toEqual(["*"]);
  expect(lines.map(({ tokens }) => tokens.map(({ text }) => text).join(""))).toEqual(lines.map(({ text }) => text));
});

test("highlighting keeps every character on its line", () => {
  const lines = ['x = """one', "", 'two"""', "a\rb", "#".repeat(5000), "def f(): pass"];

  const tokens = highlight(lines, "a.py");

  expect(tokens.map((line) => line.map(({ text }) => text).join(""))).toEqual(lines);
  expect([tokens[2]![0]!.kind, tokens[5]![0]!.kind]).toEqual(["string", "keyword"]);
});

test("renames, modes and binary files are named, though they have no lines", () => {
  const text = [
    "diff --git a/sub/old.py b/sub/new.py\nsimilarity index 100%\nrename from sub/old.py\nrename to sub/new.py\n",
    "diff --git a/sub/run.sh b/sub/run.sh\nold mode 100644\nnew mode 100755\n",
    "diff --git a/sub/x.png b/sub/x.png\nindex 1111111..2222222 100644\nGIT binary patch\nliteral 1\nIcmZ?d000O8\n\n",
    `${header("sub/z.py")}@@ -1 +1 @@\n-a\n+b\n`,
  ].join("");

  expect(readDiff(text, ["new.py", "run.sh", "x.png", "z.py"])).toMatchObject([
    { path: "new.py", oldPath: "old.py", change: "renamed" },
    { path: "run.sh", note: "mode 100755" },
    { path: "x.png", note: "binary" },
    { path: "z.py", added: 1 },
  ]);
});
