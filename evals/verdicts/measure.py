"""Put known patches for real bugs through the real command line, and check each verdict and export.

    python evals/verdicts/measure.py WORK_FOLDER [--sandbox NAME] [--seconds N] [--steps ...] [--cases ...]

Each step of each case leaves one file in WORK_FOLDER/results and is not repeated, so the script can be stopped and
started again. It exits 0 once every step has held, 1 if one has not, and 3 while some remain.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from repopilot.evaluation.releases import Release, fetch_release
from repopilot.source.text import split_lines
from repopilot.store.home import Store

CASES = Path(__file__).parents[1] / "repairs/real_bugs.jsonl"


class Case:
    def __init__(self, row, work, sandbox):
        self.row, self.sandbox, self.home = row, sandbox, work / "home"
        self.folder = work / "cases" / row["id"]
        self.repository, self.export = self.folder / "repository", self.folder / "export"

    def prepare(self):
        release = Release(**{name: self.row[name] for name in Release.model_fields})
        shutil.rmtree(self.folder, ignore_errors=True)
        shutil.copytree(fetch_release(Store(self.home), release), self.repository)
        for command in (["init"], ["add", "--all", "--force"], ["commit", "--message", "Release"]):
            self.git(*command)
        (self.folder / "issue.txt").write_text(self.row["issue"], "utf-8")
        (self.folder / "test_hidden.py").write_text(self.row["hidden_test"], "utf-8")

    def git(self, *arguments):
        identity = ["-c", "user.name=Measure", "-c", "user.email=measure@example.invalid"]
        return subprocess.run(
            ["git", *identity, *arguments], cwd=self.repository, check=True, capture_output=True
        ).stdout

    def repopilot(self, *arguments, home=None):
        """The exit code and the JSON document."""
        chosen = {"HOME": str(home or self.home), "PROVIDER": "none", "EMBEDDER": "none", "SANDBOX": self.sandbox}
        variables = os.environ | {f"REPOPILOT_{name}": value for name, value in chosen.items()}
        command = [sys.executable, "-m", "repopilot", *map(str, arguments), "--json"]
        done = subprocess.run(command, env=variables, capture_output=True, text=True, stdin=subprocess.DEVNULL)
        return done.returncode, json.loads(done.stdout or json.dumps({"error": done.stderr[-2000:]}))

    def require(self, *arguments, home=None):
        code, document = self.repopilot(*arguments, home=home)
        assert code == 0, f"{arguments[0]} exited {code}: {json.dumps(document)[:2000]}"
        return document

    def build(self, home=None):
        dated = ["--as-of", self.row["released"], "--python", self.row["python"]]
        return self.require("env", "build", self.repository, *dated, home=home)

    def diff(self, replacements):
        for edit in sorted(replacements, key=lambda edit: -edit["start"]):
            file = self.repository / edit["path"]
            lines = split_lines(file.read_bytes().decode())
            lines[edit["start"] - 1 : edit["end"]] = [edit["text"]]
            file.write_bytes("".join(lines).encode())
        diff = self.folder / "given.diff"
        diff.write_bytes(self.git("diff"))
        self.git("checkout", ".")
        return diff

    def judge(self, replacements, *, hidden_test=True):
        """The run as it stands once the patch has been tested, and the report on it."""
        steering = ["--patch", self.diff(replacements)]
        steering += ["--test", self.folder / "test_hidden.py"] if hidden_test else []
        run = self.require("fix", self.repository, "--issue-file", self.folder / "issue.txt", *steering)
        _, run = self.repopilot("approve", run["id"], "--hash", run["pending"]["hash"], "--automatic")
        assert run.get("attempts") and run["attempts"][-1]["verdict"], json.dumps(run)[:2000]
        (self.folder / f"run-{run['id']}.json").write_text(json.dumps(run))
        return run, run["attempts"][-1]["report"]

    def comment(self):
        path = self.row["reference_fix"][0]["path"]
        lines = len(split_lines((self.repository / path).read_bytes().decode()))
        return [{"path": path, "start": lines + 1, "end": lines, "text": "\n# This comment fixes the bug.\n"}]


def build(case):
    case.prepare()
    return {"tests": case.build()["tests"]}


def reference(case):
    run, report = case.judge(case.row["reference_fix"])
    assert report["verdict"] == "fixed", report["summary"]
    case.require("approve", run["id"], "--hash", run["pending"]["hash"], "--automatic")
    case.require("export", run["id"], "--out", case.export)
    case.git("apply", "--check", case.export / "fix.patch")
    assert not case.git("status", "--porcelain"), "the repository was changed"
    return {key: report[key] for key in ("flaky", "lines", "notices")}


def breaking(case):
    run, report = case.judge(case.row["breaking_fix"])
    assert report["verdict"] == "failed", report["summary"]
    assert not (unnamed := set(case.row["breaks"]) - set(report["broken"])), f"not named: {sorted(unnamed)}"
    code, _ = case.repopilot("export", run["id"], "--out", case.folder / "refused")
    assert code == 1 and not (case.folder / "refused/fix.patch").exists(), "it was exported"
    return {"broken": len(report["broken"]), "labelled": len(case.row["breaks"])}


def comment(case):
    _, report = case.judge(case.comment())
    assert (report["verdict"], report["broken"]) == ("failed", []), report["summary"]


def comment_untargeted(case):
    _, report = case.judge(case.comment(), hidden_test=False)
    assert report["verdict"] == "no_regressions", report["summary"]


def verify(case):
    with tempfile.TemporaryDirectory() as empty:
        case.require("verify", case.export, "--repo", case.repository, home=empty)


def rerun(case):
    with tempfile.TemporaryDirectory() as empty:
        environment = case.build(home=empty)
        try:
            verified = case.require("verify", case.export, "--repo", case.repository, "--rerun", home=empty)
        finally:
            case.repopilot("env", "remove", environment["id"], home=empty)
    return {"notices": verified["notices"]}


STEPS = {step.__name__: step for step in (build, reference, breaking, comment, comment_untargeted, verify, rerun)}
NEEDS = {"verify": "reference", "rerun": "reference"}


def attempt(step, case):
    started = time.monotonic()
    try:
        result = {"held": True} | (step(case) or {})
    except (AssertionError, subprocess.CalledProcessError) as error:
        result = {"held": False, "why": str(error)}
    return result | {"seconds": round(time.monotonic() - started, 1)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("--sandbox", choices=["bubblewrap", "docker"], default="bubblewrap")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no step after this long")
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=list(STEPS))
    parser.add_argument("--cases", nargs="+", metavar="ID")
    parser.add_argument("--jobs", type=int, default=1, help="cases at a time")
    options = parser.parse_args()
    deadline, work = time.monotonic() + options.seconds, options.work.resolve()
    (work / "results").mkdir(parents=True, exist_ok=True)

    def take_steps(row):
        """Whether each step held, or None for one that is still to run."""
        held = {}
        for name in options.steps:
            file = work / f"results/{row['id']}.{name}.json"
            if name == "breaking" and not row["breaking_fix"]:
                continue
            ready = name == "build" or (work / f"results/{row['id']}.{NEEDS.get(name, 'build')}.json").exists()
            if ready and not file.exists() and time.monotonic() < deadline:
                file.write_text(json.dumps(attempt(STEPS[name], Case(row, work, options.sandbox))))
                print(row["id"], name, file.read_text(), file=sys.stderr, flush=True)
            held[name] = json.loads(file.read_text())["held"] if file.exists() else None
        return held

    rows = map(json.loads, CASES.read_text("utf-8").splitlines())
    with ThreadPoolExecutor(options.jobs) as pool:
        cases = list(pool.map(take_steps, (row for row in rows if not options.cases or row["id"] in options.cases)))
    results = {name: [case[name] for case in cases if name in case] for name in options.steps}
    for name, held in results.items():
        print(f"{name}: {held.count(True)} of {len(held)} held, {held.count(None)} not yet run")
    everything = [held for step in results.values() for held in step]
    return 3 if None in everything else int(False in everything)


if __name__ == "__main__":
    sys.exit(main())
