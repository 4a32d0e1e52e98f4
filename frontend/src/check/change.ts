// Which change to check, as the form holds it and as the page names it.
import type { Api } from "../api/client";
import { fieldsOf, linesOf } from "../repair/steering";

export const CHECK_DRAFT = "check";

export const KINDS = [
  ["tree", "Working tree"],
  ["head", "Branch or range"],
  ["commit", "Commit"],
  ["pr", "Pull request"],
  ["patch", "Pasted diff"],
] as const;

export const BLANK = {
  kind: "tree" as (typeof KINDS)[number][0],
  base: "",
  head: "",
  commit: "",
  pr: "",
  patch: "",
  build_env: false,
  environment: "",
  sandbox: "",
  only: "",
  test_budget: "",
};

/** Only the kind in view is sent. */
export function requestOf(draft: typeof BLANK): Api["NewCheck"] {
  const { kind, build_env } = draft;
  const named = kind === "tree" ? {} : { [kind]: kind === "patch" ? draft.patch : draft[kind].trim() };
  // git's own spelling of a range holds both ends, and the server takes it as the base.
  const isRange = kind === "head" && draft.head.includes("..");
  return {
    ...(isRange
      ? { base: draft.head.trim() }
      : { base: (kind !== "commit" && draft.base.trim()) || undefined, ...named }),
    build_env,
    environment: draft.environment.trim() || undefined,
    sandbox: draft.sandbox === "local" ? "local" : undefined,
    only: linesOf(draft.only),
    test_budget: Number(draft.test_budget) || undefined,
  };
}

/** A step repeats the whole request but for a pasted diff, so one that names no change leaves the form's as it is. */
export function checkFieldsOf(step: Api["NextStep"]) {
  const given = fieldsOf(step);
  const kind = KINDS.find(([kind]) => kind in given || kind === step.asks)?.[0];
  const range = String(given.base).includes("..") && { kind: "head", head: given.base, base: "" };
  return { ...(kind && { kind }), base: "", build_env: false, environment: "", ...given, ...range };
}

export function changeName({ kind, base, head, title }: Api["CheckedChange"]) {
  const names = {
    working_tree: `The working tree, against ${base}`,
    range: `${head}, against ${base}`,
    commit: `Commit ${head}`,
    pull_request: `Pull request ${head}`,
    patch: `A diff, on ${base}`,
  };
  return title ? `${names[kind]}: ${title}` : names[kind];
}
