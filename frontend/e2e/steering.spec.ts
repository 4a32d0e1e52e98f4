import { appendFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { button, expect, expectAccessible, expectStatus, region, test } from "./fixtures";
import { ISSUE } from "./workshop";

test("a rejected run keeps its reason and allows nothing more", async ({ page, workshop }) => {
  await page.goto(await workshop.start());
  await button(page, "Reject").press("Enter");
  expect(await page.evaluate(() => scrollY)).toBe(0);
  await page.getByLabel("Reason").fill("Not a bug.");
  await button(page, "Reject the run").click();

  await expectStatus(page, "Rejected");
  await expect(page.getByText("Not a bug.")).toBeVisible();
  await expect(region(page, "Decision")).toBeHidden();
});

test("feedback and a scope make a new plan, and an edited test keeps it", async ({ page, workshop }) => {
  await page.goto(await workshop.start());
  await button(page, "Revise").click();
  await expect(button(page, "Revise the run")).toBeDisabled();
  await page.getByLabel("Feedback", { exact: true }).fill("Mind average too.");
  await page.getByLabel("Scope", { exact: true }).fill("calculator.py\ntest_calculator.py");
  await expectAccessible(page);
  await button(page, "Revise the run").click();
  await expect(region(page, "Diagnosis")).toContainText("which average meets");
  await expect(region(page, "Files that may change")).toContainText("test_calculator.py");

  await button(page, "Revise").click();
  await page.getByRole("radio", { name: "Tests" }).check();
  const reproduction = page.getByRole("textbox", { name: "Reproduction" });
  await reproduction.fill((await reproduction.inputValue()).replace("divide(1, 0)", "divide(7, 0)"));
  await button(page, "Revise the run").click();

  await expect(region(page, "Reproduction")).toContainText(/Yours.*divide\(7, 0\)/s);
  await expect(region(page, "Diagnosis")).toContainText("which average meets");
});

test("a running run shows its progress, pauses, resumes and is cancelled", async ({ page, workshop }) => {
  const hold = join(workshop.folder, "hold");
  writeFileSync(hold, "");
  await page.goto(await workshop.start({ issue: `${ISSUE} (slow)` }));
  await expect(region(page, "Progress")).toContainText("pieces of evidence");
  await expectAccessible(page);

  await button(page, "Pause").click();
  await expectStatus(page, "Paused");
  rmSync(hold);
  await button(page, "Resume").click();
  await expectStatus(page, "Review the plan");

  await button(page, "Cancel run").click();
  await button(page, "Cancel the run").click();
  await expectStatus(page, "Cancelled");
});

test("an edit of a file in scope blocks approval until the snapshot is refreshed", async ({ page, workshop }) => {
  await page.goto(await workshop.start({}, "drifting"));
  await expectStatus(page, "Review the plan");
  appendFileSync(join(workshop.folder, "drifting/calculator.py"), "\nEDITED = True\n");

  await button(page, "Approve the plan").click();
  await expect(page.getByRole("alert")).toContainText("stale: calculator.py changed");
  await button(page, "Refresh the snapshot").click();

  await expect(page.getByText("revision 2", { exact: true })).toBeVisible();
  await expectStatus(page, "Review the plan");
  await expect(button(page, "Refresh the snapshot")).toBeHidden();
});

test("a run that its model fails says why, and can go on without one", async ({ page, workshop }) => {
  await page.goto(await workshop.start({ issue: `${ISSUE} (offline)` }));
  await expectStatus(page, "Paused");
  await expect(page.getByText("401")).toBeVisible();
  await expect(page.locator("main")).not.toContainText("repopilot ");
  await expectAccessible(page);

  await button(page, "Go on without a model").click();

  await expect(region(page, "Diagnosis")).toContainText("with no model");
});
