"""The suite on unpatched code, and what its timings decide: which tests run with the patch, and for how long."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from repopilot.domain.errors import InputError
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.domain.report import LeftOut, LoadedModule, Omission, TestRun
from repopilot.judge.imports import IMPORTER, NAMESAKE, loaded_modules, top_modules, watch_list
from repopilot.runner.cold import Runner
from repopilot.runner.guest.names import UNRELATED, file_of, is_named
from repopilot.runner.request import RUN_NONE, Limits, Order, PytestRequest, Selection, normalize_selector
from repopilot.runner.results import PASSING, SessionResult
from repopilot.runner.summaries import run_of
from repopilot.source.tree import Tree

SHARE_OF_TIMEOUT = 0.25
"""The share of a whole run's time that one unpatched test may take, before the others get their turn."""
LEAST_SHARE_OF_TIMEOUT = 1 / 60
"""The share that it gets in a suite of quick tests, so that raising `test_timeout` always gives a test longer."""
HANG_FACTOR = 10
HANG_SECONDS = 30.0
"""A test hangs once it has taken `HANG_FACTOR` times as long as it did without the patch, and at least this long."""
HANG_AGAIN_SECONDS = 10.0
"""The least limit for a test that has hung once already, and whose time on the other side is known."""
UNTIMED_SECONDS = 60.0
"""The least limit for a test that has never passed here, whose baseline says little of how long passing takes."""
WORTH_SPARING_SECONDS = 10
SHARE_FOR_RELATED = 0.2
"""Related tests get a run of their own first if the others take that long, and they take no more than this share."""


def run_suite(runner: Runner, tree: Tree, monitor: Monitor = SILENT) -> TestRun:
    """Run every test as it stands. The result is cached, which spares the first repair its baseline."""
    seen = baseline(runner, tree, Selection(), Order(), monitor)
    return run_of([seen], explain=[*seen.collection_errors, *seen.results])


def other_copies(runner: Runner, tree: Tree, monitor: Monitor = SILENT) -> tuple[LoadedModule, ...]:
    """The project's top-level modules that the suite imported from somewhere other than the snapshot."""
    seen = baseline(runner, tree, Selection(), Order(), monitor)
    loaded = loaded_modules(seen.loads, top_modules(tree), tree, tree)
    return tuple(module for module in loaded if module.origin)


def baseline(runner: Runner, tree: Tree, selection: Selection, order: Order, monitor: Monitor) -> SessionResult:
    """Give the cached run of the selected tests on unpatched code, or else run them in `order` and its budget."""
    request = baseline_request(runner, tree, selection)
    cached = runner.recall(tree, request)
    if cached:
        return cached
    return runner.run_cached(tree, request.replace(order=order), monitor, "Running the tests without the patch")


def baseline_request(runner: Runner, tree: Tree, selection: Selection) -> PytestRequest:
    """The request for a baseline, which is also its key in the cache."""
    watch = watch_list(top_modules(tree), tree)
    return PytestRequest(selection=selection, limits=first_run_limits(runner), watch=watch)


def all_tests(runner: Runner, tree: Tree, monitor: Monitor) -> tuple[str, ...]:
    """List the id of every test, without running any."""
    whole = baseline_request(runner, tree, Selection())
    listing = whole.replace(order=RUN_NONE, rewrites_asserts=False)
    seen = runner.recall(tree, whole) or runner.run_cached(tree, listing, monitor, "Counting the tests of the suite")
    return seen.collected


def first_run_limits(runner: Runner) -> Limits:
    """The time limits for a run with nothing to compare with, going by how long the suite's tests took last time."""
    generous = generous_limit(runner)
    times = runner.suite_times()
    short = min(generous, max(HANG_SECONDS, runner.settings.test_timeout * LEAST_SHARE_OF_TIMEOUT))
    usual = generous
    if times.slowest_seconds is not None:
        usual = min(generous, max(short, HANG_FACTOR * times.slowest_seconds))
    return Limits(startup=generous, usual=usual, tests=dict.fromkeys(times.hung, short))


def generous_limit(runner: Runner) -> float:
    """The time limit for a test of which nothing is known."""
    timeout = runner.settings.test_timeout
    least = min(timeout, 60)
    return max(timeout * SHARE_OF_TIMEOUT, least)


def target_limits(runner: Runner) -> Limits:
    """The time limits for tests that are said to fail. Such a test is likelier to hang than to be slow."""
    limits = first_run_limits(runner)
    return limits.replace(usual=min(limits.usual, _untimed_limit(runner)))


def new_test_limit(runner: Runner, slowest_seconds: float) -> float:
    """The time limit for a test that a change adds or edits, in a suite whose slowest test takes this long."""
    return min(generous_limit(runner), max(_untimed_limit(runner), HANG_FACTOR * slowest_seconds))


def _untimed_limit(runner: Runner) -> float:
    return max(UNTIMED_SECONDS, 2 * runner.settings.test_timeout * LEAST_SHARE_OF_TIMEOUT)


def hung_tests(seen: SessionResult) -> list[str]:
    return [test for test, result in seen.results.items() if result.state == "hung"]


def limits_for_repeats(limits: Limits, before: SessionResult, after: SessionResult) -> Limits:
    """Shorten the limit of each test that hung on one side and passed on the other, so that its repeats are quick."""
    shorter = {}
    for hanging, other in ((before, after), (after, before)):
        for test in hung_tests(hanging):
            if other.state(test) in PASSING:
                seconds = HANG_FACTOR * (other.results[test].seconds + other.fixture_seconds)
                shorter[test] = min(limits.of(test), max(HANG_AGAIN_SECONDS, seconds))
    return limits.replace(tests=limits.tests | shorter)


def were_only_slow(before: SessionResult, after: SessionResult, limits: Limits, generous: float) -> bool:
    """Whether a test that was called hung under a short limit passes with the patch, but not so much sooner."""
    passing = [test for test in hung_tests(before) if after.state(test) in PASSING and limits.of(test) < generous]
    return any(HANG_FACTOR * after.results[test].seconds > limits.of(test) for test in passing)


def unmatched(selectors: tuple[str, ...], seen: SessionResult) -> list[str]:
    """The selectors that name no test, and no file whose tests could not be collected."""
    known = (*seen.collected, *seen.uncollected)
    missing = []
    for selector in selectors:
        name = normalize_selector(selector)
        if seen.state(name) in ("gone", "deselected") and not any(is_named(test, {name}) for test in known):
            missing.append(selector)
    return missing


def require_matches(selectors: tuple[str, ...], seen: SessionResult) -> None:
    """Raise `InputError` if one of the selectors names no test."""
    missing = unmatched(selectors, seen)
    if missing:
        raise InputError(
            f"{missing[0]} names no test that pytest collects here. Give a folder, a file or an id as pytest prints "
            "it, relative to the project, such as tests/test_app.py::test_add."
        )


@dataclass(frozen=True)
class Schedule:
    """Which tests run with the patch, and under what time limits."""

    request: PytestRequest
    before: SessionResult
    """The baseline of the chosen tests."""
    omitted: dict[str, Omission]
    related: tuple[str, ...]
    """Tests that are worth a run before the whole suite's, since their failure would spare it."""
    under_way: Selection | None = None
    """The tests of a run with the patch that has a few omitted ones too, and will end sooner than a new run would."""


def schedule(
    baseline: SessionResult, selection: Selection, ranks: dict[str, int], budget: float | None, new_files: Iterable[str]
) -> Schedule:
    """Choose the tests to run with the patch, within `budget` seconds if there is one. They keep the suite's order."""
    omitted: dict[str, Omission]
    if budget is None:
        omitted = dict.fromkeys(baseline.unreached, "interrupted")
    else:
        omitted = dict.fromkeys([*baseline.unreached, *_tests_over_budget(baseline, ranks, budget)], "budget")
    chosen = {test: result for test, result in baseline.results.items() if test not in omitted}

    files = related_files(ranks, {file_of(test) for test in chosen})
    related = tuple(test for test in chosen if file_of(test) in files)
    related_seconds = sum(chosen[test].seconds for test in related)
    total_seconds = sum(result.seconds for result in chosen.values())
    spares_enough = total_seconds - related_seconds >= WORTH_SPARING_SECONDS
    costs_little = related_seconds <= total_seconds * SHARE_FOR_RELATED

    request = PytestRequest(
        selection=selection.without(omitted, baseline.collected), limits=limits_from(baseline, new_files)
    )
    before = baseline.replace(results=chosen, halted=baseline.halted or bool(omitted))
    return Schedule(request, before, omitted, related if spares_enough and costs_little else ())


def nearest_tests(seen: SessionResult, ranks: dict[str, int], seconds: float) -> list[str]:
    """Choose related tests that pass, nearest and quickest first, as many as fit in `seconds` together."""
    files = related_files(ranks, {file_of(test) for test in seen.results})
    candidates = []
    for test, result in seen.results.items():
        if file_of(test) in files and result.state == "passed":
            candidates.append((ranks.get(file_of(test), UNRELATED), result.seconds, test))
    tests = []
    for _rank, cost, test in sorted(candidates):
        if cost <= seconds:
            seconds -= cost
            tests.append(test)
    return tests


def limits_from(baseline: SessionResult, new_files: Iterable[str] = ()) -> Limits:
    """Work out how long each test may take before it counts as hung, from how long it took in the baseline."""
    usual = max(HANG_SECONDS, HANG_FACTOR * baseline.fixture_seconds)
    longer = dict.fromkeys(new_files, max(usual, UNTIMED_SECONDS))
    for test, result in baseline.results.items():
        limit = HANG_FACTOR * (result.seconds + baseline.fixture_seconds)
        if result.state not in PASSING and result.state != "skipped":
            limit = max(UNTIMED_SECONDS, limit)
        if limit > usual:
            longer[test] = limit
    return Limits(startup=max(HANG_SECONDS, HANG_FACTOR * baseline.startup_seconds), usual=usual, tests=longer)


def related_files(ranks: dict[str, int], test_files: Collection[str]) -> set[str]:
    """The test files that name or import a changed file; failing that the nearest, and failing that all."""
    rank_of = {path: ranks.get(path, UNRELATED) for path in test_files}
    nearest = min(rank_of.values(), default=0)
    return {path for path, rank in rank_of.items() if rank <= max(IMPORTER, nearest)}


def left_out(omitted: dict[str, Omission]) -> tuple[LeftOut, ...]:
    """Count the tests that did not run, by reason and by file."""
    counts = []
    for reason in sorted(set(omitted.values())):
        files = Counter(file_of(test) for test, why in omitted.items() if why == reason)
        counts.append(LeftOut(reason=reason, files=files))
    return tuple(counts)


def _tests_over_budget(baseline: SessionResult, ranks: dict[str, int], budget: float) -> list[str]:
    """The tests that do not fit once the nearer ones have run. Those of the first rank always run."""
    over = []
    for test in sorted(baseline.results, key=lambda test: ranks.get(file_of(test), UNRELATED)):
        result = baseline.results[test]
        cost = UNTIMED_SECONDS if result.state == "hung" else result.seconds
        if cost <= budget or ranks.get(file_of(test)) == NAMESAKE:
            budget -= cost
        else:
            over.append(test)
    return over
