// The real server in its own process, with a scripted model and repositories to repair.
import { execFileSync, spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { checkout, python } from "../scripts/python.js";
import type { Api } from "../src/api/client";

export const ISSUE = "divide should raise a clear ValueError when right is zero";

interface Setup {
  variables: Record<string, string>;
  python: string;
  hostile: string;
}

async function firstLine(child: ChildProcess) {
  for await (const line of createInterface(child.stdout!)) return line;
  throw new Error(`${child.spawnargs.join(" ")} printed nothing`);
}

async function end(child: ChildProcess, signal: NodeJS.Signals) {
  if (child.kill(signal)) await once(child, "exit");
}

export class Workshop {
  readonly folder = realpathSync(mkdtempSync(join(tmpdir(), "repopilot-e2e-")));
  private readonly model = spawn(python, ["-m", "tests.api.workshop", this.folder], {
    cwd: checkout,
    stdio: ["pipe", "pipe", "inherit"],
  });
  private server!: ChildProcess;
  setup!: Setup;
  address!: URL;
  /** Over those of the set-up, for the next server that starts. */
  variables: Record<string, string | undefined> = {};

  async open() {
    this.setup = JSON.parse(await firstLine(this.model)) as Setup;
    await this.serve();
  }

  async close() {
    await this.stop();
    await end(this.model, "SIGTERM");
    rmSync(this.folder, { recursive: true });
  }

  /** On the same port as last time, so that open tabs find it again. */
  async serve() {
    const port = (this.address as URL | undefined)?.port ?? "0";
    this.server = spawn(python, ["-m", "repopilot", "serve", "--port", port], {
      env: this.environment,
      stdio: ["ignore", "pipe", "inherit"],
    });
    this.address = new URL((await firstLine(this.server)).replace("Open ", ""));
  }

  stop = (signal: NodeJS.Signals = "SIGTERM") => end(this.server, signal);

  command(...words: string[]) {
    return execFileSync(python, ["-m", "repopilot", ...words], {
      env: this.environment,
      encoding: "utf8",
      stdio: "pipe",
    });
  }

  async post<Answer = Api["RunView"]>(path: string, body: object) {
    const answer = await fetch(new URL(`/api${path}`, this.address), {
      method: "POST",
      headers: {
        Authorization: `Bearer ${this.address.searchParams.get("token")}`,
        "Content-Type": "application/json",
      },
      body: JSON.stringify(body),
    });
    if (!answer.ok) throw new Error(await answer.text());
    return (await answer.json()) as Answer;
  }

  async repository(name = "calculator") {
    return (await this.post<Api["IndexReport"]>("/repositories", { path: join(this.folder, name) })).id;
  }

  /** The address of a new run. */
  async start(task: Api["NewTask"] = {}, repository?: string) {
    const { id } = await this.post(`/repositories/${await this.repository(repository)}/tasks`, {
      issue: ISSUE,
      ...task,
    });
    return `/runs/${id}`;
  }

  private get environment() {
    const others = Object.entries(process.env).filter(([name]) => !/^REPOPILOT_|_API_KEY$|^GITHUB_TOKEN$/.test(name));
    return { ...Object.fromEntries(others), ...this.setup.variables, ...this.variables };
  }
}
