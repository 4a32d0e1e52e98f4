"""Time `repopilot check` on one real repository, as ratios to plain pytest in the same run.

    python evals/check/speed.py CLONE WORK (reaching | budget | planted | summary) [--cases N] [--budget SECONDS]

`reaching` and `budget` make a harmless edit to one function, drawn by lot from those that some test runs. `planted`
negates an `if`, drawn by lot from all the source, and asks whether the budget catches what the whole suite does.
CLONE is only read. Each result is saved in WORK as it is made, so a run that is cut short goes on where it stopped.
"""

import argparse
import ast
import json
import random
import re
import resource
import shlex
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from repopilot.domain.monitor import SILENT
from repopilot.environments.catalog import NoEnvironment, find_environment
from repopilot.judge.baseline import baseline_request
from repopilot.runner.cold import PytestRunner
from repopilot.runner.request import Selection
from repopilot.sandbox.workspace import open_workspace
from repopilot.settings import SettingsSource
from repopilot.source.paths import is_test
from repopilot.source.snapshots import take_snapshot
from repopilot.source.syntax import first_line, parse
from repopilot.store.home import Store

LONGEST_SUITE_SECONDS = 7200
NOT_THE_PRODUCT = re.compile(r"(docs?|examples?|benchmarks?|bin|scripts?|tools?|performance|release)/|[^/]*$")
FAILURE = re.compile(r"^(?:FAILED|ERROR) (.+?)(?: - .*)?$", re.MULTILINE)


def processor_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def timed_command(variables, *arguments):
    """Run the real command, and give what it printed with its wall and CPU seconds."""
    command = [sys.executable, "-m", "repopilot", *map(str, arguments), "--json", "--env-file", str(variables)]
    began, started = time.perf_counter(), processor_seconds()
    done = subprocess.run(command, capture_output=True, text=True)
    return json.loads(done.stdout), [time.perf_counter() - began, processor_seconds() - started]


class Project:
    """A copy of the clone, with an environment in which the whole suite's reach is recorded."""

    def __init__(self, clone, work):
        self.root = work / clone.name
        if not self.root.exists():
            subprocess.run(["git", "clone", "--quiet", clone, self.root], check=True)
        subprocess.run(["git", "checkout", "--quiet", "--", "."], cwd=self.root, check=True)
        self.variables = work / "benchmark.env"
        values = {"HOME": work / "home", "SANDBOX": "bubblewrap", "TEST_TIMEOUT": LONGEST_SUITE_SECONDS}
        self.variables.write_text("".join(f"REPOPILOT_{name}={value}\n" for name, value in values.items()))
        self.settings = SettingsSource(self.variables).load(self.root)
        if self.settings.home != work / "home":
            sys.exit("Unset REPOPILOT_HOME: the benchmark keeps its own data folder in WORK.")
        self.store = Store(self.settings.home)
        self.tree = take_snapshot(self.store, self.root)
        self.environment = self._environment()
        runner = PytestRunner(self.store, self.environment, self.settings)
        record = runner.reach_record()
        if record is None or record.is_sample:
            request = baseline_request(runner, self.tree, Selection())
            runner.remember(self.tree, request, runner.run_through(self.tree, request, SILENT))
        self.record = runner.reach_record()

    def _environment(self):
        try:
            return find_environment(self.root, self.tree, self.settings, self.store)
        except NoEnvironment:
            timed_command(self.variables, "env", "build", self.root)
            return find_environment(self.root, self.tree, self.settings, self.store)

    def pytest(self, tree, *, excused=None, timeout=LONGEST_SUITE_SECONDS):
        """The reference: the project's own runner with no plugin of ours, in a fresh copy.

        With a list of `excused` tests, it stops at the first failure of any other.
        """
        recipe = self.environment.recipe
        if recipe.test_command:
            arguments = shlex.split(recipe.test_command.removeprefix("python "))
            arguments += [] if excused is None else ["--failfast"]
        else:
            arguments = ["-m", "pytest", "-q", "-rfE", "--tb=no", *recipe.test_args]
            arguments += [] if excused is None else ["-x", *(f"--deselect={test}" for test in excused)]
        started = processor_seconds()
        with open_workspace(self.environment, tree, self.settings, self.store) as workspace:
            done = workspace.python(arguments, timeout=timeout)
        failed = sorted(set(FAILURE.findall(done.output)))
        return {"failed": failed, "ok": done.ok, "seconds": [done.seconds, processor_seconds() - started]}

    def check(self, path, data, *options):
        (self.root / path).write_bytes(data)
        try:
            result, seconds = timed_command(self.variables, "check", self.root, "--base", "HEAD", *options)
        finally:
            (self.root / path).write_bytes(self.tree.read(path))
        return {
            "verdict": result.get("verdict"),
            "summary": result.get("summary") or result["error"],
            "seconds": seconds,
        }

    def by_lot(self, kind):
        """List the source's nodes of one kind, in an order that is the same in every run."""
        found = []
        for path in self.tree.files:
            is_source = path.endswith(".py") and not is_test(path) and not NOT_THE_PRODUCT.match(path)
            module = parse(self.tree.read(path)) if is_source else None
            if module:
                found += [(path, node) for node in ast.walk(module) if isinstance(node, kind)]
        random.Random(self.root.name).shuffle(found)
        return found

    def edits(self):
        """Yield the source with a `pass` before the last statement of one function that a test runs."""
        for path, function in self.by_lot(ast.FunctionDef):
            last = function.body[-1]
            lines = self.tree.read(path).splitlines(keepends=True)
            indent = lines[last.lineno - 1][: last.col_offset]
            if indent.isspace() and not hasattr(last, "decorator_list"):
                lines.insert(last.lineno - 1, indent + b"pass\n")
                if self.record.reaching(path, {first_line(function)}):
                    yield f"{path}:{function.lineno}", path, b"".join(lines)

    def breaks(self):
        """Yield the source with one `if` negated."""
        for path, node in self.by_lot(ast.If):
            test = node.test
            if test.lineno == test.end_lineno:
                lines = self.tree.read(path).splitlines(keepends=True)
                line, start, end = lines[test.lineno - 1], test.col_offset, test.end_col_offset
                lines[test.lineno - 1] = b"%bnot (%b)%b" % (line[:start], line[start:end], line[end:])
                yield f"{path}:{test.lineno}", path, b"".join(lines)

    def planted(self, path, data, reference, budget):
        """Check a break under the budget. If that misses it, ask whether a test that passed before catches it."""
        row = self.check(path, data, f"--test-budget={budget}", "--proof-seconds=0")
        if row["verdict"] == "failed":
            return row
        broken = self.tree.with_files({path: data})
        if self.pytest(broken, excused=reference["failed"], timeout=3 * reference["seconds"][0])["ok"]:
            return {"verdict": "the suite misses it"}
        return row


def counted_rows(rows):
    return [row for row in rows.values() if row["verdict"] != "the suite misses it"]


def summarize(name, saved):
    print(name)
    if "pytest" in saved:
        wall, processor = saved["pytest"]["seconds"]
        print(f"  plain pytest takes {wall:.1f} s, and {processor:.1f} s of CPU")
    for step, rows in saved.items():
        rows = counted_rows(rows) if step != "pytest" else []
        if not rows:
            continue
        if step == "reaching":
            unit, unit_name = saved["pytest"]["seconds"][0], "plain pytest"
        else:
            unit, unit_name = float(step.split()[1]), "the budget"
        ratios = [row["seconds"][0] / unit for row in rows]
        verdicts = dict(Counter(row["verdict"] for row in rows))
        print(
            f"  {step}: median {statistics.median(ratios):.2f} and most {max(ratios):.2f} times {unit_name}; {verdicts}"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("clone", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("step", choices=("reaching", "budget", "planted", "summary"))
    parser.add_argument("--cases", type=int, default=20)
    parser.add_argument("--budget", type=float, default=30)
    options = parser.parse_args()
    clone, work = options.clone.resolve(), options.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    file = work / f"speed-{clone.name}.json"
    saved = json.loads(file.read_text()) if file.exists() else {}
    if options.step != "summary":
        project = Project(clone, work)
        if "pytest" not in saved and options.step != "budget":  # A budget is its own measure.
            saved["pytest"] = project.pytest(project.tree)
            file.write_text(json.dumps(saved, indent=1))
        name = options.step if options.step == "reaching" else f"{options.step} {options.budget:g}"
        rows = saved.setdefault(name, {})
        for place, path, data in project.breaks() if options.step == "planted" else project.edits():
            if len(counted_rows(rows)) >= options.cases:
                break
            if place in rows:
                continue
            if options.step == "planted":
                rows[place] = project.planted(path, data, saved["pytest"], options.budget)
            elif options.step == "budget":
                rows[place] = project.check(path, data, f"--test-budget={options.budget}")
            else:
                rows[place] = project.check(path, data, "--reaching-tests", "--proof-seconds=0")
            file.write_text(json.dumps(saved, indent=1))
            print(place, json.dumps(rows[place]), flush=True)
    summarize(clone.name, saved)


if __name__ == "__main__":
    main()
