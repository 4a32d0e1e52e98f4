// The browser that Playwright drives: the one that CHROMIUM names, or `chromium` on PATH.
import { existsSync } from "node:fs";
import { delimiter, resolve } from "node:path";
import { env } from "node:process";

const name = env.CHROMIUM ?? "chromium";
export const executablePath = (env.PATH ?? "")
  .split(delimiter)
  .map((folder) => resolve(folder, name))
  .find(existsSync);
if (!executablePath) throw new Error(`${name} is not on PATH. Install Chromium, or set CHROMIUM to its path.`);
