"""The suite on unpatched code, run once for each snapshot and environment."""

from repopilot.domain.errors import InputError
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.domain.report import LoadedModule, TestRun
from repopilot.source.tree import Tree
from repopilot.testing.bench import Bench
from repopilot.testing.evidence import loaded_modules, top_modules, watch_list
from repopilot.testing.observation import Observation
from repopilot.testing.plugin.names import is_named
from repopilot.testing.request import RUN_NONE, Limits, Order, Request, Selection, spelled
from repopilot.testing.summaries import run_of

SHARE_OF_TIMEOUT = 0.25
"""Of the time for a whole run, what one unpatched test may take before the others get their turn."""


def run_suite(bench: Bench, tree: Tree, monitor: Monitor = SILENT) -> TestRun:
    """Every test as it stands, which also spares the first repair its baseline."""
    seen = baseline(bench, tree, Selection(), Order(), monitor)
    return run_of([seen], explain=[*seen.collection_errors, *seen.results])


def other_copies(bench: Bench, tree: Tree, monitor: Monitor = SILENT) -> tuple[LoadedModule, ...]:
    """The project's top-level modules that the suite imported from somewhere other than the snapshot."""
    seen = baseline(bench, tree, Selection(), Order(), monitor)
    return tuple(module for module in loaded_modules(seen.loads, top_modules(tree), tree, tree) if module.origin)


def baseline(bench: Bench, tree: Tree, selection: Selection, hurried: Order, monitor: Monitor) -> Observation:
    """`hurried` is the order and budget for a suite that has never been run whole."""
    request = Request(selection=selection, limits=patient_limits(bench), watch=watch_list(top_modules(tree), tree))
    doing = "Running the tests without the patch"
    return bench.recall(tree, request) or bench.run_cached(tree, request.replace(order=hurried), monitor, doing)


def all_tests(bench: Bench, tree: Tree, monitor: Monitor) -> tuple[str, ...]:
    """The id of every test, without running any."""
    return baseline(bench, tree, Selection(), RUN_NONE, monitor).collected


def patient_limits(bench: Bench) -> Limits:
    seconds = max(bench.settings.test_timeout * SHARE_OF_TIMEOUT, min(bench.settings.test_timeout, 60))
    return Limits(startup=seconds, usual=seconds)


def unmatched(selectors: tuple[str, ...], seen: Observation) -> list[str]:
    """The selectors that name no test, and no file whose tests could not be collected."""
    return [
        selector
        for selector in selectors
        if seen.state(name := spelled(selector)) in ("gone", "deselected")
        and not any(is_named(test, {name}) for test in (*seen.collected, *seen.uncollected))
    ]


def require_matches(flag: str, selectors: tuple[str, ...], seen: Observation) -> None:
    if missing := unmatched(selectors, seen):
        raise InputError(
            f"{flag} {missing[0]} names no test that pytest collects here. Give a folder, a file or an id as "
            "`pytest --collect-only -q` prints it, relative to the project, such as tests/test_app.py::test_add."
        )
