// The steering of a repair as its form holds it, and the request that the form amounts to.
import type { Api } from "../api/client";

export const BLANK = {
  files: "",
  patch: "",
  provider: "" as Api["ModelChoice"]["provider"] | "",
  model: "",
  test: "",
  no_test: false,
  keep_test: "",
  failing: "",
  expect_change: "",
  only: "",
  test_budget: "",
};

export type Draft = typeof BLANK;

/** The run's steering as it stands, for the reviewer to edit. */
export function draftOf({ plan }: Api["RunView"]): Draft {
  if (!plan) return BLANK;
  const { reproduction, failing, expect_change, only, budget_seconds } = plan.checks;
  return {
    ...BLANK,
    files: plan.files.filter((path) => path !== reproduction?.keep_at).join("\n"),
    test: reproduction?.source ?? "",
    keep_test: reproduction?.keep_at ?? "",
    failing: failing.join("\n"),
    expect_change: expect_change.join("\n"),
    only: only.join("\n"),
    test_budget: budget_seconds?.toString() ?? "",
  };
}

/** Only what differs from `before`: a scope that was merely shown must not make the model plan again. */
export function steeringOf(draft: Draft, before: Draft = BLANK): Omit<Api["Revision"], "feedback" | "refresh"> {
  const changed = (name: Exclude<keyof Draft, "no_test">) =>
    (draft[name].trim() !== before[name].trim() && draft[name].trim()) || undefined;
  const list = (name: Exclude<keyof Draft, "no_test">) =>
    changed(name)
      ?.split("\n")
      .map((line) => line.trim())
      .filter(Boolean);
  const emptied = (name: "test" | "failing") => before[name] !== "" && draft[name].trim() === "";
  const no_test = draft.no_test || ((emptied("test") || emptied("failing")) && !changed("test") && !changed("failing"));
  return {
    files: list("files"),
    patch: changed("patch") && draft.patch,
    provider: draft.provider || undefined,
    model: changed("model"),
    no_test: no_test || undefined,
    test: no_test ? undefined : changed("test"),
    keep_test: no_test ? undefined : changed("keep_test"),
    failing: list("failing"),
    expect_change: list("expect_change"),
    only: list("only"),
    test_budget: Number(changed("test_budget")) || undefined,
  };
}
