import { expect, test } from "vitest";
import { BLANK, checkFieldsOf, requestOf } from "./change";

const typed = { ...BLANK, base: "main", head: "topic", commit: "abc", patch: "+a\n \n" };

test("only the kind of change in view is sent", () => {
  const sent = (edits: Partial<typeof BLANK>) => {
    const { base, head, commit, patch } = requestOf({ ...typed, ...edits });
    return { base, head, commit, patch };
  };

  expect(sent({ kind: "tree" })).toEqual({ base: "main" });
  expect(sent({ kind: "head" })).toEqual({ base: "main", head: "topic" });
  expect(sent({ kind: "head", head: "v1..v2" })).toEqual({ base: "v1..v2" });
  expect(sent({ kind: "commit" })).toEqual({ commit: "abc" });
  expect(sent({ kind: "patch" })).toEqual({ base: "main", patch: "+a\n \n" });
});

test("a next step fills the form, and leaves a pasted diff as it is", () => {
  const after = (given: object) => ({
    ...typed,
    kind: "patch",
    ...checkFieldsOf({ label: "", command: "check", arguments: { path: "/x", ...given }, asks: null }),
  });

  expect(after({ commit: "HEAD" })).toMatchObject({ kind: "commit", commit: "HEAD", base: "" });
  expect(after({ build_env: true })).toMatchObject({
    kind: "patch",
    patch: typed.patch,
    build_env: true,
  });
});
