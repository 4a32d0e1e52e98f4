import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { button, expect, expectStatus, reachGate2, region, test } from "./fixtures";
import { ISSUE } from "./workshop";

test("a run outlives a killed server, and each gate a reload and a restart", async ({ page, workshop }) => {
  async function restart(signal: NodeJS.Signals, meanwhile?: () => Promise<void>) {
    await workshop.stop(signal);
    await expect(page.getByText("Disconnected.")).toBeVisible();
    await meanwhile?.();
    rmSync(join(workshop.folder, "hold"), { force: true });
    await workshop.serve();
    await expect(page.getByText("Disconnected.")).toBeHidden();
  }
  async function expectSameGate(status: string, signal: NodeJS.Signals) {
    await expectStatus(page, status);
    const decision = await region(page, "Decision").textContent();
    await page.reload();
    await expect(region(page, "Decision")).toHaveText(decision!);
    await restart(signal, async () => {
      await page.getByRole("button", { name: /^Approve/ }).click();
      await expect(region(page, "Decision")).toContainText("The server does not answer");
    });
    await expect(region(page, "Decision")).toHaveText(decision!);
  }
  writeFileSync(join(workshop.folder, "hold"), "");
  await page.goto(await workshop.start({ issue: `${ISSUE} (slow)` }));
  await expect(region(page, "Progress")).toContainText("pieces of evidence");

  await restart("SIGKILL");
  await expectSameGate("Review the plan", "SIGTERM");
  await button(page, "Approve the plan").click();
  await reachGate2(page);
  await expectSameGate("Review the patch", "SIGKILL");
  await button(page, "Approve the patch").click();

  await expect(page.getByRole("link", { name: "fix.patch" })).toBeVisible();
});

test("a stale tab keeps what it showed, and its approval is told what changed", async ({ page, context, workshop }) => {
  const [address, other] = [await workshop.start(), await context.newPage()];
  for (const tab of [page, other]) await tab.goto(address);
  await expectStatus(page, "Review the plan");

  await button(other, "Revise").click();
  await other.getByLabel("Feedback", { exact: true }).fill("Mind average too.");
  await button(other, "Revise the run").click();
  await expect(region(other, "Diagnosis")).toContainText("which average meets");

  await expect(region(page, "Decision")).toContainText(/moved on elsewhere.*Revision 2: Mind average too\./s);
  await expect(region(page, "Diagnosis")).not.toContainText("which average meets");
  for (const name of ["Reject", "Revise"]) await expect(button(page, name)).toBeDisabled();
  await button(page, "Approve the plan").click();
  await expect(region(page, "Decision")).toContainText("waits on the plan of revision 2");
  await button(page, "Show the current state").click();
  await expect(region(page, "Diagnosis")).toContainText("which average meets");
});

test("an open dialog does not act on a run that has moved on, and the trace follows the run", async ({
  page,
  context,
  workshop,
}) => {
  const [address, trace] = [await workshop.start(), await context.newPage()];
  await page.goto(address);
  await button(page, "Revise").click();
  await page.getByLabel("Feedback", { exact: true }).fill("Mind average too.");
  await trace.goto(`${address}/trace`);
  await expectStatus(trace, "Review the plan");

  await workshop.post(`${address.replace("runs", "tasks")}/pause`, {});

  await expectStatus(trace, "Paused");
  expect((await region(trace, "Audit trace").getByRole("listitem").last().boundingBox())!.height).toBeLessThan(80);
  await expect(page.getByRole("dialog")).toContainText("has moved on since you opened this");
  await expect(button(page, "Revise the run")).toBeDisabled();
  await button(page, "Take the current state").click();
  await button(page, "Revise the run").click();
  await expect(region(page, "Diagnosis")).toContainText("which average meets");
});

test("of two tabs that approve at once, one counts", async ({ page, context, workshop }) => {
  const [address, other] = [await workshop.start({ provider: "none", no_search: true }), await context.newPage()];
  const tabs = [page, other];
  for (const tab of tabs) await tab.goto(address);
  for (const tab of tabs) await expectStatus(tab, "Review the plan");

  const answers = tabs.map(async (tab) => (await tab.waitForResponse("**/approve")).status());
  await Promise.all(tabs.map((tab) => button(tab, "Approve the plan").click()));
  const statuses = await Promise.all(answers);

  expect(statuses.toSorted()).toEqual([202, 409]);
  await expect(region(tabs[statuses.indexOf(409)]!, "Decision")).toContainText(
    /moved on elsewhere.*approved the plan/s,
  );
  await expectStatus(tabs[statuses.indexOf(202)]!, "Needs your diff");
});
