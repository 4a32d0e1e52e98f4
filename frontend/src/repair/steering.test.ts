import { expect, test } from "vitest";
import { BLANK, steeringOf, type Draft } from "./steering";

const shown = { ...BLANK, files: "a.py", test: "def test_a(): ...\n", keep_test: "test_a.py" };
const sent = (edits: Partial<Draft>) => steeringOf({ ...shown, ...edits }, shown);

test("what was only shown is not sent, so it asks for no new plan", () => {
  expect(sent({ files: "a.py\n" })).toEqual({});
  expect(sent({ test: "def test_b(): ..." })).toEqual({ test: "def test_b(): ..." });
});

test("a list has one item on each line, and an item may hold spaces and commas", () => {
  expect(sent({ failing: " t.py::test[a, b] \r\n\r\nu.py" })).toEqual({ failing: ["t.py::test[a, b]", "u.py"] });
});

test("a reproduction that was emptied or switched off is dropped", () => {
  expect(sent({ test: " " })).toEqual({ no_test: true });
  expect(sent({ no_test: true, test: "edited", keep_test: "other.py" })).toEqual({ no_test: true });
});

test("a diff keeps its trailing context line", () => {
  expect(sent({ patch: "+a\n \n" })).toEqual({ patch: "+a\n \n" });
});
