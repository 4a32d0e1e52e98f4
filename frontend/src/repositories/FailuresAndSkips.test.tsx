import { renderToStaticMarkup } from "react-dom/server";
import { expect, test } from "vitest";
import { FailuresAndSkips } from "./FailuresAndSkips";

function shown(failed: number, failures: Record<string, string>, skips: Record<string, number> = {}) {
  const tests = { passed: 1, failed, skipped: 0 };
  return renderToStaticMarkup(<FailuresAndSkips tests={tests} sample={{ failures, skips }} />);
}

test("each failure has its error, and those left unnamed are counted", () => {
  expect(shown(3, { "t.py::test_a": "KeyError: <b>" })).toMatch(/t\.py::test_a.*KeyError: &lt;b&gt;.*and 2 more/);
});

test("each reason for a skip has its count", () => {
  expect(shown(0, {}, { "needs Windows": 4 })).toMatch(/needs Windows.*4 tests/);
});

test("nothing is shown where every test passed", () => {
  expect(shown(0, {})).toBe("");
});
