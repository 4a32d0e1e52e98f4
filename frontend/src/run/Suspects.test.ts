import { expect, test } from "vitest";
import { clusters } from "./Suspects";

test("suspects that lie together share an excerpt, and the likeliest excerpt comes first", () => {
  const at = (path: string, line: number) => ({ path, line, symbol: "", score: 0, text: "" });
  const [likeliest, near, far, other] = [at("b.py", 42), at("b.py", 40), at("b.py", 2), at("a.py", 41)];

  expect(clusters([likeliest, other, far, near])).toEqual([[near, likeliest], [other], [far]]);
});
