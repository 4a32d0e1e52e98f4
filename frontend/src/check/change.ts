// Which change to check, as the form holds it and as the page names it.
import type { Api } from "../api/client";
import { fieldsOf, linesOf } from "../repair/steering";

export const checkDraftKey = (repository: string) => `check/${repository}`;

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
  issue: "",
  issue_of_pr: false,
  provider: "" as Api["ModelChoice"]["provider"] | "",
  model: "",
  reaching_tests: false,
  build_env: false,
  environment: "",
  sandbox: "",
  only: "",
  test_budget: "",
};

export type CheckDraft = typeof BLANK;

export const usesDescription = (draft: CheckDraft) => draft.kind === "pr" && draft.issue_of_pr;

/** As the issue, `true` stands for the pull request's own description. */
export function issueOf(draft: CheckDraft) {
  if (usesDescription(draft)) return true;
  return draft.issue.trim() || undefined;
}

/** Whether the form still holds just what was sent. Consent is left out, since sending uses it up. */
export function isAsSent(draft: CheckDraft, sent: CheckDraft | undefined) {
  return !!sent && JSON.stringify({ ...draft, sandbox: "" }) === JSON.stringify({ ...sent, sandbox: "" });
}

/** git's own spelling of a range holds both ends. It is typed as the branch, and the server takes it as the base. */
export const isRange = (draft: CheckDraft) => draft.kind === "head" && draft.head.includes("..");

/** Only the kind in view is sent. With an issue goes the model that the form names, so that no other is asked. */
export function requestOf(draft: CheckDraft, shown?: Api["ModelChoice"]): Api["NewCheck"] {
  const { kind, build_env, reaching_tests } = draft;
  const issue = issueOf(draft);
  const named = kind === "tree" ? {} : { [kind]: kind === "patch" ? draft.patch : draft[kind].trim() };
  return {
    ...(isRange(draft)
      ? { base: draft.head.trim() }
      : { base: (kind !== "commit" && draft.base.trim()) || undefined, ...named }),
    ...(issue && { issue, provider: shown?.provider, model: shown?.model || undefined }),
    reaching_tests,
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
  return {
    ...(kind && { kind }),
    base: "",
    build_env: false,
    reaching_tests: false,
    environment: "",
    ...given,
    ...range,
    ...issueFieldsOf(step),
  };
}

function issueFieldsOf(step: Api["NextStep"]) {
  // A step cannot repeat a long issue, and asks for its file. The form still has the text.
  if (step.asks === "issue_file") return {};
  const issue = step.arguments.issue ?? "";
  return issue === true ? { issue: "", issue_of_pr: true } : { issue: String(issue), issue_of_pr: false };
}

/** The fields that name an earlier check's change again. A diff has to be pasted anew. */
export function fieldsOfChange({ kind, base, head }: Api["CheckedChange"]): Partial<CheckDraft> {
  // A base that nobody named is described, as in "the default branch", and no ref holds a space.
  const named = base.includes(" ") ? "" : base;
  switch (kind) {
    case "working_tree":
      return { kind: "tree", base: named };
    case "range":
      return { kind: "head", head, base: named };
    case "commit":
      return { kind: "commit", commit: head, base: "" };
    case "pull_request":
      // Its branch's name is that of the remote, and would be read as a local one.
      return { kind: "pr", pr: head, base: "" };
    case "patch":
      return { kind: "patch", base: named };
  }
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
