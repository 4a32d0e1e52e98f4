import { defineConfig } from "@playwright/test";
import { executablePath } from "./scripts/chromium.js";

export default defineConfig({
  testDir: "e2e",
  workers: 2,
  forbidOnly: !!process.env.CI,
  reporter: "list",
  timeout: 240_000,
  expect: { timeout: 60_000 },
  use: {
    launchOptions: { executablePath },
    // Without a GPU, a turning spinner takes a whole core from the server.
    contextOptions: { reducedMotion: "reduce" },
    screenshot: "only-on-failure",
    actionTimeout: 60_000,
  },
});
