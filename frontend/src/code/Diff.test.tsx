import { render, screen } from "@testing-library/react";
import { expect, test } from "vitest";
import { Diff } from "./Diff";

const diff = {
  text: "--- a/a.py\n+++ b/a.py\n@@ -1 +1,4 @@\n x\n+ran\n+missed\n+# comment\n",
  sha256: "",
  files: ["a.py"],
};

test.each([false, true])("written lines are marked as run or not run (split: %s)", (split) => {
  render(<Diff diff={diff} split={split} lines={[{ path: "a.py", executed: [1, 2], not_executed: [3] }]} />);

  const marked = screen.getAllByRole("img").map((mark) => [mark.title, mark.parentElement!.textContent]);

  expect(marked).toEqual([
    ["Run by the tests", "ran"],
    ["Not run by the tests", "missed"],
  ]);
  expect(screen.queryByText("1 line not run")).not.toBeNull();
});
