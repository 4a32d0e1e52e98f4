"""The suite on unpatched code, run once for each snapshot and environment."""

from repopilot.domain.errors import InputError
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.domain.report import LoadedModule, TestRun
from repopilot.source.tree import Tree
from repopilot.testing.evidence import loaded_modules, top_modules, watch_list
from repopilot.testing.plugin.names import is_named
from repopilot.testing.request import RUN_NONE, Limits, Order, PytestRequest, Selection, normalize_selector
from repopilot.testing.results import SessionResult
from repopilot.testing.runner import PytestRunner
from repopilot.testing.summaries import run_of

SHARE_OF_TIMEOUT = 0.25
"""Of the time for a whole run, what one unpatched test may take before the others get their turn."""


def run_suite(runner: PytestRunner, tree: Tree, monitor: Monitor = SILENT) -> TestRun:
    """Every test as it stands, which also spares the first repair its baseline."""
    seen = baseline(runner, tree, Selection(), Order(), monitor)
    return run_of([seen], explain=[*seen.collection_errors, *seen.results])


def other_copies(runner: PytestRunner, tree: Tree, monitor: Monitor = SILENT) -> tuple[LoadedModule, ...]:
    """The project's top-level modules that the suite imported from somewhere other than the snapshot."""
    seen = baseline(runner, tree, Selection(), Order(), monitor)
    return tuple(module for module in loaded_modules(seen.loads, top_modules(tree), tree, tree) if module.origin)


def baseline(runner: PytestRunner, tree: Tree, selection: Selection, hurried: Order, monitor: Monitor) -> SessionResult:
    """`hurried` is the order and budget for a suite that has never been run whole."""
    request = PytestRequest(
        selection=selection, limits=patient_limits(runner), watch=watch_list(top_modules(tree), tree)
    )
    doing = "Running the tests without the patch"
    return runner.recall(tree, request) or runner.run_cached(tree, request.replace(order=hurried), monitor, doing)


def all_tests(runner: PytestRunner, tree: Tree, monitor: Monitor) -> tuple[str, ...]:
    """The id of every test, without running any."""
    return baseline(runner, tree, Selection(), RUN_NONE, monitor).collected


def patient_limits(runner: PytestRunner) -> Limits:
    seconds = max(runner.settings.test_timeout * SHARE_OF_TIMEOUT, min(runner.settings.test_timeout, 60))
    return Limits(startup=seconds, usual=seconds)


def unmatched(selectors: tuple[str, ...], seen: SessionResult) -> list[str]:
    """The selectors that name no test, and no file whose tests could not be collected."""
    return [
        selector
        for selector in selectors
        if seen.state(name := normalize_selector(selector)) in ("gone", "deselected")
        and not any(is_named(test, {name}) for test in (*seen.collected, *seen.uncollected))
    ]


def require_matches(flag: str, selectors: tuple[str, ...], seen: SessionResult) -> None:
    if missing := unmatched(selectors, seen):
        raise InputError(
            f"{flag} {missing[0]} names no test that pytest collects here. Give a folder, a file or an id as "
            "`pytest --collect-only -q` prints it, relative to the project, such as tests/test_app.py::test_add."
        )
