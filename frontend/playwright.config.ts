import { existsSync } from "node:fs";
import { delimiter, resolve } from "node:path";
import { defineConfig } from "@playwright/test";

const name = process.env.CHROMIUM ?? "chromium";
const chromium = (process.env.PATH ?? "")
  .split(delimiter)
  .map((folder) => resolve(folder, name))
  .find(existsSync);
if (!chromium) throw new Error(`${name} is not on PATH. Install Chromium, or set CHROMIUM to its path.`);

export default defineConfig({
  testDir: "e2e",
  workers: 1,
  forbidOnly: !!process.env.CI,
  reporter: "list",
  timeout: 240_000,
  expect: { timeout: 60_000 },
  use: { launchOptions: { executablePath: chromium }, screenshot: "only-on-failure", actionTimeout: 60_000 },
});
