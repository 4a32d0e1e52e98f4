import { expect, test } from "vitest";
import type { Api } from "../api/client";
import { BLANK, checkFieldsOf, fieldsOfChange, isAsSent, requestOf } from "./change";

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

test("the issue in view is sent, and a blank one is not", () => {
  const sent = (edits: Partial<typeof BLANK>) => requestOf({ ...typed, ...edits }).issue;

  expect(sent({ issue: " \n" })).toBeUndefined();
  expect(sent({ kind: "pr", issue: "Typed", issue_of_pr: true })).toBe(true);
  expect(sent({ kind: "head", issue: "Typed", issue_of_pr: true })).toBe("Typed");
});

test("the model in view goes with an issue, and none without", () => {
  const shown = { provider: "ollama", model: "gemma" } as Api["ModelChoice"];

  expect(requestOf({ ...typed, issue: "Typed" }, shown)).toMatchObject({ provider: "ollama", model: "gemma" });
  expect(requestOf({ ...typed, provider: "gemini" }, shown).provider).toBeUndefined();
});

test("a next step drops the issue only if it is meant to", () => {
  const issueAfter = (asks: string | null) =>
    ({ issue: "Long", ...checkFieldsOf({ label: "", command: "check", arguments: {}, asks }) }).issue;

  expect(issueAfter(null)).toBe("");
  expect(issueAfter("issue_file")).toBe("Long");
});

test("a draft is as it was sent until anything but the consent changes", () => {
  const sent = { ...typed, sandbox: "local" };

  expect(isAsSent(typed, sent)).toBe(true);
  expect(isAsSent({ ...typed, patch: "+another\n" }, sent)).toBe(false);
  expect(isAsSent(typed, undefined)).toBe(false);
});

test("checking again names the same change, and no base that was only described", () => {
  const again = (change: Partial<Api["CheckedChange"]>) =>
    requestOf({ ...BLANK, ...fieldsOfChange(change as Api["CheckedChange"]) });

  expect(again({ kind: "range", base: "main", head: "topic" })).toMatchObject({ base: "main", head: "topic" });
  expect(again({ kind: "working_tree", base: "the default branch" }).base).toBeUndefined();
});
