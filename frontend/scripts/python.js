// The interpreter that has RepoPilot installed: the checkout's virtualenv, or else the one on PATH.
import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";

export const checkout = fileURLToPath(new URL("../..", import.meta.url));
export const python =
  [`${checkout}.venv/bin/python`, `${checkout}.venv/Scripts/python.exe`].find(existsSync) ?? "python";
