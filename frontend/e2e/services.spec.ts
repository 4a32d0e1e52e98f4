// Flows on real services, for `make test-services`. They need OLLAMA_HOST and a Docker engine.
import type { Page } from "@playwright/test";
import { button, expect, expectStatus, OWN_DIFF, region, test } from "./fixtures";
import { ISSUE, type Workshop } from "./workshop";

const SLOW_REPRODUCTION = `import time

import pytest

from calculator import divide


def test_zero():
    time.sleep(2)
    with pytest.raises(ValueError):
        divide(1, 0)
`;

test.describe.configure({ timeout: 480_000 });
const patiently = expect.configure({ timeout: 300_000 });

async function serveWith(workshop: Workshop, variables: Record<string, string | undefined>) {
  await workshop.stop();
  workshop.variables = variables;
  await workshop.serve();
}

async function pauseRestartAndResume(page: Page, workshop: Workshop) {
  await button(page, "Pause").click();
  await expectStatus(page, "Paused");
  await workshop.stop("SIGKILL");
  await expect(page.getByText("Disconnected.")).toBeVisible();
  await workshop.serve();
  await expect(page.getByText("Disconnected.")).toBeHidden();
  await expectStatus(page, "Paused");
  await button(page, "Resume").click();
}

test("a repair with Ollama's model and embedder outlives a pause and a restart @services", async ({
  page,
  workshop,
}) => {
  await serveWith(workshop, {
    OLLAMA_HOST: process.env.OLLAMA_HOST,
    REPOPILOT_PROVIDER: "ollama",
    REPOPILOT_LLM_MODEL: "smollm2:135m",
    REPOPILOT_LLM_BASE_URL: undefined,
    REPOPILOT_LLM_API_KEY: undefined,
    REPOPILOT_LLM_PROFILE: undefined,
    REPOPILOT_LLM_CONTEXT_TOKENS: undefined,
    REPOPILOT_EMBEDDER: "ollama",
    REPOPILOT_EMBED_MODEL: "all-minilm",
  });
  await page.goto(`/new?repository=${await workshop.repository()}`);
  await page.getByLabel("Issue", { exact: true }).fill(ISSUE);
  await expect(page.getByText("The model is smollm2:135m (ollama).")).toBeVisible();
  await button(page, "Start the repair").click();

  await pauseRestartAndResume(page, workshop);

  // So small a model may give no usable plan. The reviewer's own diff goes on from either end.
  await patiently(page.getByRole("status", { name: "Status" })).toHaveText(/Review the plan|Failed/);
  await page.getByRole("navigation", { name: "Stages" }).getByRole("link", { name: "Evidence" }).click();
  await expect(region(page, "Evidence")).toContainText("hybrid search");
  await page.getByRole("link", { name: "Trace" }).click();
  await expect(region(page, "Audit trace")).toContainText(/Asked smollm2:135m.*[1-9][\d,]* tokens in/s);
  await page.getByRole("link", { name: "where the run stands" }).click();
  await button(page, "Revise").click();
  await page.getByRole("radio", { name: "Tests" }).check();
  await page.getByLabel("Use no reproduction").check();
  await page.getByRole("radio", { name: "Paste a diff" }).check();
  await page.getByLabel("Diff", { exact: true }).fill(OWN_DIFF);
  await button(page, "Test this patch").click();
  await expect(region(page, "The diff to be tested")).toBeVisible();
  await button(page, "Approve the plan").click();
  await expect(region(page, "Verdict")).toContainText("No regressions");
});

test("a repair in Docker outlives a pause and a restart @services", async ({ page, workshop }) => {
  const { DOCKER_HOST, REPOPILOT_BUILD_NETWORK } = process.env;
  await serveWith(workshop, { DOCKER_HOST, REPOPILOT_BUILD_NETWORK, REPOPILOT_SANDBOX: "docker" });
  const repository = await workshop.repository("unprepared");
  await page.goto(`/new?repository=${repository}`);
  await button(page, "Build the environment").click();
  await patiently(region(page, "Environment")).toContainText(/Ready.*docker.*\d passed/s);
  const id = await region(page, "Environment").locator(".hash code").getAttribute("title");
  try {
    await page.goto(await workshop.start({ test: SLOW_REPRODUCTION, no_search: true }, "unprepared"));
    await button(page, "Approve the plan").click();
    await expect(region(page, "Progress").getByRole("status").first()).toContainText(/test|reproduction/i);

    await pauseRestartAndResume(page, workshop);

    await patiently(region(page, "Verdict")).toContainText("Fixed");
    await expect(region(page, "Where the tests run")).toContainText("docker");
    await button(page, "Approve the patch").click();
    await expect(page.getByRole("link", { name: "fix.patch" })).toBeVisible();
  } finally {
    workshop.command("env", "remove", id!);
  }
});
