"""An environment is ready once its tests collect and a sample of them runs, offline and on the snapshot's code."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field

from repopilot.domain.environment import Environment, SampleDetails
from repopilot.domain.monitor import Forwarding, Monitor, Unit
from repopilot.domain.report import LoadedModule, TestRun
from repopilot.domain.wording import listed
from repopilot.environments.failures import cause_in
from repopilot.judge.baseline import baseline_request
from repopilot.judge.imports import loaded_modules, top_modules
from repopilot.runner.cold import PytestRunner
from repopilot.runner.guest.names import file_of
from repopilot.runner.request import Order, PytestRequest, Selection
from repopilot.runner.results import SessionResult
from repopilot.runner.summaries import gist, run_of
from repopilot.settings import Settings
from repopilot.source.paths import is_test
from repopilot.source.tree import Tree
from repopilot.store.home import Store

SAMPLE_SECONDS = 30.0
"""Tests start in the suite's own order for this long, so a small suite runs whole. No one test may take longer."""
LARGE_SUITE_FILES = 400
_SPREAD_FILES = 40
_MOST_DETAILS = 50
_LONGEST_REASON = 200
_TEST_MODULE = re.compile(r"(^|/)test[^/]*\.py$|_test\.py$")


@dataclass(frozen=True)
class EnvironmentCheck:
    """What a sample of the tests showed about an environment."""

    run: TestRun
    other_copies: tuple[LoadedModule, ...]
    """The repository's modules that the tests imported from somewhere else."""
    sample_of: int | None
    """How many tests were collected, if not all of them ran."""
    skips: dict[str, int] = field(default_factory=dict)
    """How many tests or files each reason skipped, the commonest first."""

    def counted_in(self, environment: Environment) -> Environment:
        red = [test for test, outcome in self.run.outcomes.items() if outcome in ("failed", "error")]
        explained = sorted(red, key=lambda test: test not in self.run.failures)[:_MOST_DETAILS]
        failures = {test: gist(self.run.failures.get(test, "")) for test in explained}
        sample = SampleDetails(failures=failures, skips=dict(list(self.skips.items())[:_MOST_DETAILS]))
        return environment.replace(tests=self.run.counts, sample_of=self.sample_of, sample=sample)

    @property
    def complaints(self) -> str:
        uncollected = [f"ERROR collecting {path}" for path in self.run.collection_errors]
        return "\n".join([*uncollected, self.run.log, *self.run.failures.values()])

    @property
    def problem(self) -> str | None:
        """Why the environment is not ready. Tests that run and fail are no reason: mending them is the job."""
        if self.other_copies:
            copy = self.other_copies[0]
            return f"the tests import {copy.path} from {copy.origin}, and not from the repository"
        outcomes = set(self.run.outcomes.values())
        if "error" in outcomes and outcomes <= {"error", "skipped"}:
            first = next(iter(self.run.failures.values()), "") or self.run.log
            return f"no test could run ({cause_in(first)})"
        return None

    @property
    def notices(self) -> list[str]:
        broken = self.run.collection_errors
        if broken:
            cause = cause_in(self.run.failures.get(broken[0], ""))
            return [f"pytest cannot collect {listed(broken, 1)} ({cause})."]
        if self.run.outcomes:
            return []
        if self.sample_of:
            return [f"The tests collect, but none ended in the {SAMPLE_SECONDS:g} s that a sample allows it."]
        return ["pytest found no tests, so only a reproduction can show a fix."]


class _WithoutCounts(Forwarding):
    """Keeps back how many tests have run. That would give the time left for the whole suite, and not for a sample."""

    def advance(self, done: int, total: int | None = None, unit: Unit = "items") -> None:
        pass


def verify(
    environment: Environment, tree: Tree, settings: Settings, store: Store, monitor: Monitor
) -> EnvironmentCheck:
    """Run a sample of the tests in an environment.

    A suite that runs whole is kept as the snapshot's baseline. For a longer one, the first repair takes that.
    """
    runner = PytestRunner(store, environment, settings)
    whole = baseline_request(runner, tree, Selection())
    seen = runner.recall(tree, whole) or _sample(runner, tree, whole, _WithoutCounts(monitor))
    loaded = loaded_modules(seen.loads, top_modules(tree), tree, tree)
    return EnvironmentCheck(
        run=run_of([seen], explain=[*seen.collection_errors, *seen.results]),
        other_copies=tuple(module for module in loaded if module.origin),
        sample_of=len(seen.collected) if seen.unreached else None,
        skips=_skip_reasons(seen),
    )


def _skip_reasons(seen: SessionResult) -> dict[str, int]:
    reasons: Counter[str] = Counter()
    for name in (*seen.results, *seen.uncollected):
        if seen.state(name) == "skipped":
            reason = " ".join(seen.text(name).split())[:_LONGEST_REASON]
            reasons[reason or "no reason is given"] += 1
    return dict(reasons.most_common())


def files_of_large_suite(tree: Tree) -> list[str]:
    """List the test files if they are so many that collecting them takes as long as a sample may, and else none."""
    files = [path for path in tree.files if is_test(path) and _TEST_MODULE.search(path)]
    return files if len(files) > LARGE_SUITE_FILES else []


def _sample(runner: PytestRunner, tree: Tree, whole: PytestRequest, monitor: Monitor) -> SessionResult:
    monitor.step("Running a sample of the tests")
    large_suite = files_of_large_suite(tree)
    if large_suite:
        order = Order(ranks=dict.fromkeys(_spread(large_suite), 1), budget=SAMPLE_SECONDS / 3)
    else:
        order = Order(budget=SAMPLE_SECONDS)
    limits = whole.limits.replace(usual=SAMPLE_SECONDS)
    request = whole.replace(order=order, limits=limits, rewrites_asserts=not large_suite)
    seen = runner.run(tree, request, monitor)
    if not (large_suite or seen.halted or seen.endings or seen.exit_hung):
        runner.remember(tree, whole, seen)
        return seen
    if "crashed" in map(seen.state, seen.endings):
        seen = runner.resume(tree, request, seen, monitor)
    if seen.unreached and not large_suite:
        one_test_per_file = {file_of(test): test for test in seen.unreached}
        later = Selection(tests=_spread(list(one_test_per_file.values())))
        rest = request.replace(selection=later, order=Order(budget=SAMPLE_SECONDS / 3))
        seen = seen.followed_by(runner.run(tree, rest, monitor))
    runner.record_reach(tree, seen, is_sample=True)
    # A test that was cut short may be only slow.
    return seen.replace(results={test: result for test, result in seen.results.items() if result.state != "hung"})


def _spread(names: list[str]) -> tuple[str, ...]:
    """Pick names evenly from all over the suite, whose needs its first files may not share."""
    step = math.ceil(len(names) / _SPREAD_FILES) or 1
    return tuple(names[::step])
