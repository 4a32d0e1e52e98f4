import { renameSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { button, expect, expectAccessible, expectStatus, region, test } from "./fixtures";
import { ISSUE } from "./workshop";

test("runs that wait come first, and can be filtered and searched", async ({ page, workshop }) => {
  await workshop.start({ issue: `Older quokka: ${ISSUE}` });
  const newer = await workshop.start({ issue: `Newer quokka: ${ISSUE}` });
  await page.goto(newer);
  await expectStatus(page, "Review the plan");
  await workshop.post(`${newer.replace("runs", "tasks")}/reject`, {});
  const runs = page.getByRole("list", { name: "Runs and checks" }).getByRole("listitem");

  await page.getByRole("link", { name: "RepoPilot" }).click();
  await page.getByLabel("Search runs and checks").pressSequentially("quokka");
  await expect(runs).toHaveText([/Older.*Review the plan/, /Newer.*Rejected/]);
  await expect(region(page, "This machine")).toContainText(/Provider.*scripted.*Embedder.*Sandbox/s);
  await expectAccessible(page);
  await page.getByLabel("Closed").check();
  await page.reload();
  await expect(runs).toHaveText([/Newer/]);
});

test("a repository's page searches its code, and names the tests that did not pass", async ({ page }) => {
  await page.goto("/");
  await page.getByRole("link", { name: "Search the code of calculator" }).click();
  await page.getByLabel("Search the code").fill("average");
  await button(page, "Search").click();

  await expect(region(page, "Results").locator("details").first()).toContainText(/calculator\.py:9–10.*def average/s);
  await page.getByText("The tests that failed").click();
  await page.getByText("Why tests were skipped").click();
  await expect(region(page, "Environment").getByRole("listitem")).toHaveText([
    /fetched.*RATES_URL/,
    /Windows.*2 tests/,
  ]);
  await expectAccessible(page);
});

test("the form says before starting that code will leave the machine", async ({ page, workshop }) => {
  await page.goto(`/new?repository=${await workshop.repository()}`);
  await page.getByText("Model and search").click();
  await page.getByLabel("Provider").selectOption("gemini");

  await expect(page.getByText("Code will leave this machine")).toBeVisible();
});

test("a browser without the token is told how to get in, and an unknown run is named", async ({ page, workshop }) => {
  await page.goto("/");
  await page.evaluate(() => localStorage.clear());
  await page.reload();
  await expect(page.getByRole("heading", { name: "Open the address that the server printed" })).toBeVisible();
  await page.goto("/?token=wrong");
  await expect(page.getByRole("heading", { name: "That is not this server's token" })).toBeVisible();

  await page.goto(`/runs/unknown${workshop.address.search}`);
  await expect(page).toHaveURL("/runs/unknown");
  await expect(page.getByRole("alert")).toContainText("No run matches");
});

test("the first load is under 300 KB gzipped, and the theme is remembered", async ({ page }) => {
  const bodies: Promise<Buffer>[] = [];
  page.on("response", (response) => response.url().includes("/api/") || bodies.push(response.body()));
  await page.goto("/");
  await button(page, "Use the dark theme").click();
  expect((await Promise.all(bodies)).reduce((sum, body) => sum + gzipSync(body).length, 0)).toBeLessThan(300_000);

  page.removeAllListeners("response");
  await page.reload();
  await expect(page.locator("html")).toHaveCSS("color-scheme", "dark");
});

test("the API's documentation needs no other server", async ({ page }) => {
  await page.goto("/docs");

  await expect(page.getByRole("button", { name: /generate-patch Generate Patch/ })).toBeVisible();
});

test("a new repair outlives leaving its page and a reload, and a double click starts one run", async ({
  page,
  workshop,
}) => {
  const issue = page.getByLabel("Issue", { exact: true });
  await workshop.repository("hostile");
  await page.goto(`/repositories/${await workshop.repository()}`);
  await page.getByRole("link", { name: "New repair" }).click();
  await expect(page.getByLabel("Repository", { exact: true })).toHaveValue(await workshop.repository());
  await issue.fill(`Doubled wombat: ${ISSUE}`);

  await page.getByRole("link", { name: "Settings" }).click();
  await button(page, "Try it").click();
  await expect(page.getByText("The model answered")).toBeVisible();
  await expectAccessible(page);
  await page.reload();
  await page.getByRole("link", { name: "New repair" }).click();
  await expect(issue).toHaveValue(/Doubled wombat/);
  await button(page, "Start the repair").dblclick();

  await expectStatus(page, "Review the plan");
  await page.goto("/?q=wombat");
  await expect(page.getByRole("list", { name: "Runs and checks" }).getByRole("listitem")).toHaveCount(1);
});

test("a repository that has moved says so, and can be removed", async ({ page, workshop }) => {
  const id = await workshop.repository("moving");
  renameSync(join(workshop.folder, "moving"), join(workshop.folder, "moved"));
  await page.goto(`/repositories/${id}`);
  await expect(page.getByText("This folder has been moved or deleted")).toBeVisible();

  await button(page, "Remove").click();
  await button(page, "Remove the repository").click();

  await expect(region(page, "Repositories")).toContainText("calculator");
  await expect(region(page, "Repositories")).not.toContainText("moving");
});
