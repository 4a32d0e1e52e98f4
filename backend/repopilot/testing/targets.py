"""What must turn green, tried on unpatched code: a reproduction, or existing tests that fail."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from repopilot.domain.errors import NextStep, Refusal
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.domain.plan import Reproduction
from repopilot.domain.report import ReproductionTrial
from repopilot.source.paths import is_test_module
from repopilot.source.tree import Tree
from repopilot.testing import baseline, edits
from repopilot.testing.baseline import baseline_request, patient_limits, require_matches, unmatched
from repopilot.testing.plugin.names import EVERYTHING, function_of, is_named
from repopilot.testing.request import Limits, PytestRequest, Selection
from repopilot.testing.results import FAILING, SessionResult
from repopilot.testing.runner import Runner
from repopilot.testing.scrubbing import Scrubber
from repopilot.testing.summaries import gist, listed

REPRODUCTION_NAME = "test_repopilot_reproduction.py"
MAX_FAILURES_SHOWN = 3
MAX_PACKAGES_SHOWN = 60


@dataclass(frozen=True)
class Target:
    selection: Selection
    before: SessionResult
    files: dict[str, bytes | None] = field(default_factory=dict)
    """What a tree needs for it to run."""
    in_suite: bool = False
    """It fails in the suite's own run and is judged there. Any other has a process to itself."""

    @property
    def failing(self) -> list[str]:
        """An xfail is a known failure: it is the target where nothing fails outright."""
        results = self.before.results
        outright = [test for test, result in results.items() if result.state in FAILING]
        known = [test for test, result in results.items() if result.state == "xfailed"]
        return [*outright, *self.before.collection_errors] or known

    def failure(self) -> str:
        return "\n\n".join(f"{test}\n{self.before.text(test)}" for test in self.failing[:MAX_FAILURES_SHOWN])


def try_reproduction(
    runner: Runner, tree: Tree, reproduction: Reproduction, monitor: Monitor = SILENT
) -> ReproductionTrial:
    """Its failure on unpatched code, or the reason why it is set aside."""
    return trial_of(reproduction_target(runner, tree, reproduction, monitor))


def run_failing(runner: Runner, tree: Tree, tests: Sequence[str], monitor: Monitor = SILENT) -> str:
    """The tracebacks and source of tests that fail here, as the text of an issue."""
    whole = baseline_request(runner, tree, Selection())
    target = failing_target(runner, tree, tests, monitor, runner.recall(tree, whole))
    if not target.failing:  # It may fail only after the tests before it.
        suite = runner.run_cached(tree, whole, monitor, "Running the tests without the patch")
        target = _target_in(suite, target.selection) or target
    if EVERYTHING in target.before.uncollected:
        raise Refusal(
            f"pytest cannot start in this environment ({gist(target.before.text(EVERYTHING))}), so "
            f"{listed(tests)} did not run. Mend the environment, or give an issue instead.",
            steps=[NextStep("Build the environment again", "env build", asks="path")],
        )
    if not target.failing:
        packages = [f"{name} {version}" for name, version in sorted(runner.environment.packages.items())]
        passed = any(result.state != "skipped" for result in target.before.results.values())
        raise Refusal(
            f"{listed(tests)} {'passes' if passed else 'is skipped'} here, so there is nothing to repair. It ran on "
            f"Python {runner.environment.python} with {listed(packages, MAX_PACKAGES_SHOWN) or 'no known packages'}. "
            "If it fails elsewhere, build the environment with the versions that are used there.",
            steps=[NextStep("Build with the newest versions", "env build", {"upgrade": True}, asks="path")],
        )
    functions = dict.fromkeys(map(function_of, target.failing[:MAX_FAILURES_SHOWN]))
    sources = filter(None, (_source_of(function, tree) for function in functions))
    text = "\n\n".join([f"{listed(target.failing)} fails.", target.failure(), *sources])
    return Scrubber(runner.settings, tree=tree)(text)


def reproduction_target(runner: Runner, tree: Tree, reproduction: Reproduction, monitor: Monitor) -> Target:
    path = reproduction.keep_at or _place_among_tests(tree)
    files: dict[str, bytes | None] = {path: reproduction.source.encode(errors="replace")}
    selection = Selection(tests=(path,), paths=(path,), insist=True)
    limits = Limits(startup=baseline.UNTIMED_SECONDS, usual=baseline.UNTIMED_SECONDS)
    request = PytestRequest(selection=selection, limits=limits)
    seen = runner.run_cached(tree.with_files(files), request, monitor, "Running the reproduction without the patch")
    return Target(selection, seen, files)


def failing_target(
    runner: Runner, tree: Tree, tests: Sequence[str], monitor: Monitor, suite: SessionResult | None = None
) -> Target:
    """`suite` is the baseline, if there is one."""
    selection = Selection.named(tests, tree, insist=True)
    if suite and (target := _target_in(suite, selection)):
        return target
    request = PytestRequest(selection=selection, limits=patient_limits(runner))
    seen = runner.run_cached(tree, request, monitor, f"Running {listed(tests)} without the patch")
    require_matches(tuple(tests), seen)
    if seen.results and not selection.paths:  # A bare name is sought in every file, broken ones included.
        seen = seen.replace(uncollected={})
    return Target(selection, seen)


def _target_in(suite: SessionResult, selection: Selection) -> Target | None:
    seen = suite.only(selection.tests or [EVERYTHING])
    left_out = seen.unreached or any(is_named(test, selection.tests) for test in suite.deselected)
    if left_out or EVERYTHING in seen.uncollected or unmatched(selection.tests, seen):
        return None
    target = Target(selection, seen, in_suite=True)
    return target if target.failing else None


def trial_of(reproduction: Target) -> ReproductionTrial:
    (path,) = reproduction.files
    flaw = _flaw_of(reproduction)
    failing = () if flaw else tuple(reproduction.failing)
    return ReproductionTrial(path=path, failing=failing, failure=reproduction.failure(), set_aside=flaw)


def _flaw_of(reproduction: Target) -> str | None:
    seen, failing = reproduction.before, reproduction.failing
    if EVERYTHING in seen.uncollected:
        return f"pytest cannot start without the patch ({gist(seen.text(EVERYTHING))})."
    for path in seen.collection_errors:
        why = f"it {seen.state(path)} on import" if path in seen.endings else gist(seen.text(path))
        return f"It cannot be collected ({why})."
    mistakes = {test: mistake for test in failing if (mistake := seen.results[test].mistake)}
    # Beside a sound failure, a name that cannot be imported may be one that the fix is meant to add.
    broken = [test for test in mistakes if mistakes[test] != "import" or len(mistakes) == len(failing)]
    if broken:
        return f"It is broken itself ({gist(seen.text(broken[0]))})."
    if failing:
        return None
    if any(result.state != "skipped" for result in seen.results.values()):
        return "It passes without the patch."
    return "It is skipped." if seen.results or seen.uncollected else "It holds no test that pytest collects."


def _place_among_tests(tree: Tree) -> str:
    """In the folder of tests that holds the most, whose conftest.py it may need."""
    homes = Counter(_test_home(PurePosixPath(path)) for path in tree.files if is_test_module(path))
    home = max(sorted(homes), key=homes.__getitem__, default=PurePosixPath())
    return str(home / REPRODUCTION_NAME)


def _test_home(module: PurePosixPath) -> PurePosixPath:
    return next((folder for folder in reversed(module.parents) if folder.name in ("tests", "test")), module.parent)


def _source_of(function: str, tree: Tree) -> str | None:
    path, *scopes = function.split("::")
    span = edits.span(tree.read(path), ".".join(scopes)) if scopes and path in tree.files else None
    return f"{path}:\n```python\n{tree.text(path).excerpt(*span).rstrip()}\n```" if span else None
