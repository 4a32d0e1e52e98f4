"""Time a warm test stage against bare pytest on the same suite, in the same sandbox and environment.

    python evals/verdicts/overhead.py WORK_FOLDER CASE [--rounds N]

WORK_FOLDER is that of measure.py, whose `build` step for CASE must have run. The stage judges the reference fix with
the hidden test as its reproduction. Bare pytest is timed from inside a sandbox that is already up.
"""

import argparse
import json
import statistics
import time
from pathlib import Path

from measure import CASES, Case

from repopilot.diffs.policy import PatchPolicy, make_patch
from repopilot.diffs.reading import read_diff
from repopilot.domain.monitor import Monitor
from repopilot.domain.plan import Checks, Reproduction
from repopilot.environments.catalog import find_environment
from repopilot.sandbox.workspace import open_workspace
from repopilot.settings import SettingsSource
from repopilot.source.snapshots import take_snapshot
from repopilot.store.home import Store
from repopilot.testing.baseline import run_suite
from repopilot.testing.evaluate import evaluate
from repopilot.testing.runner import PytestRunner
from repopilot.testing.targets import try_reproduction

ASIDE = ("Repeating", "Tracing")


class Stopwatch(Monitor):
    """Adds up the steps of a stage, with re-runs and line tracing apart."""

    def __init__(self):
        self.seconds = {"stage": 0.0, "aside": 0.0}
        self._kind, self._since = "stage", time.perf_counter()

    def step(self, doing):
        now = time.perf_counter()
        self.seconds[self._kind] += now - self._since
        self._kind, self._since = "aside" if doing.startswith(ASIDE) else "stage", now


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("work", type=Path)
    parser.add_argument("case")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    row = next(row for row in map(json.loads, CASES.read_text("utf-8").splitlines()) if row["id"] == options.case)
    case = Case(row, options.work.resolve())

    settings = SettingsSource(home=case.home, sandbox="docker").load()
    store = Store(settings.home)
    tree = take_snapshot(store, case.repository)
    runner = PytestRunner(store, find_environment(case.repository, tree, settings, store), settings)
    contents = read_diff(tree, case.diff(row["reference_fix"]).read_bytes())
    patch = make_patch(tree, contents, PatchPolicy(tuple(contents)))
    checks = Checks(reproduction=Reproduction(source=row["hidden_test"], author="user"))
    run_suite(runner, tree)
    try_reproduction(runner, tree, checks.reproduction)

    rounds = []
    for _ in range(options.rounds):
        with open_workspace(runner.environment, tree.patched(patch), settings, store) as workspace:
            command = ["-m", "pytest", *runner.environment.recipe.test_args]
            bare = workspace.python(command, timeout=settings.test_timeout).seconds
        stopwatch = Stopwatch()
        assert evaluate(tree, tree.patched(patch), checks, runner, stopwatch).verdict == "fixed"
        stopwatch.step("")
        rounds.append({"bare": bare} | stopwatch.seconds)
        print({name: round(seconds, 1) for name, seconds in rounds[-1].items()}, flush=True)

    bare, stage, aside = (statistics.median(times[name] for times in rounds) for name in ("bare", "stage", "aside"))
    print(f"bare pytest {bare:.1f} s; stage {stage:.1f} s ({stage / bare:.2f}x, allowed {1.3 * bare + 1:.1f} s)")
    print(f"re-runs and line tracing {aside:.1f} s")


if __name__ == "__main__":
    main()
