"""Hangs, samples, the end of a budget and runs that go on at once, with no process: each test is a script."""

import threading
from dataclasses import dataclass

import pytest

from repopilot.domain.monitor import SILENT
from repopilot.domain.plan import Checks
from repopilot.judge import baseline, repeats
from repopilot.judge.evaluate import deadline_for, evaluate
from repopilot.judge.policy import CHECK
from repopilot.runner.pool import PooledRunner, RunPool
from repopilot.runner.reach_record import ReachRecord, SuiteTimes
from repopilot.runner.request import Limits, PytestRequest
from repopilot.runner.results import Result, SessionResult
from tests.judge.cases import quick_environment
from tests.judge.runners import ScriptedRunner

OLD, NEW = "x = 1\n", "x = 2\n"
TEST = "tests/test_calc.py::test_a"


@dataclass
class Runner(ScriptedRunner):
    times: SuiteTimes | None = None
    cores: int = 1
    runs_in_budget: float = float("inf")

    def suite_times(self):
        return self.times or SuiteTimes()

    def cores_for(self, tree):
        return self.cores

    def run(self, tree, request, monitor):
        if len(self.requests) >= self.runs_in_budget:
            return SessionResult(halted=True, out_of_budget=True)
        return super().run(tree, request, monitor)


@pytest.fixture
def tree(make_tree):
    return make_tree({"calc.py": OLD, "tests/test_calc.py": "import calc\n"})


@pytest.fixture
def runner_of(settings):
    return lambda suite, **options: Runner(lambda _: suite, quick_environment(), settings, **options)


@pytest.fixture
def check(tree):
    head = tree.with_files({"calc.py": NEW.encode()})
    return lambda runner, **checks: evaluate(tree, head, Checks(**checks), runner, policy=CHECK)


def breaks(turn):
    return turn.source == OLD


def test_a_sample_settles_a_change_that_breaks_many_tests(runner_of, check):
    runner = runner_of({f"{TEST}[{number}]": breaks for number in range(200)})
    report = check(runner)
    repeated = [test for (test, source), turns in runner.turns.items() if source == NEW and turns > 1]
    assert len(report.broken) == 200
    assert len(repeated) == repeats.SAMPLE_OF_FAILURES
    assert report.notices[0].startswith("180 tests failed with the change and did not run again")


def test_a_sample_that_turns_out_flaky_excuses_no_other_test(runner_of, check):
    flaky = {f"{TEST}[{number}]": lambda turn: turn.source == OLD and turn.number == 1 for number in range(100)}
    report = check(runner_of(flaky | {f"{TEST}[last]": breaks}))
    assert report.broken == (f"{TEST}[last]",)


@pytest.mark.parametrize("slowest, limit", [(None, 450), (0.1, 30), (8, 80), (100, 450)])
def test_a_first_runs_limit_follows_the_suites_slowest_test(runner_of, slowest, limit):
    runner = runner_of({}, times=SuiteTimes(slowest_seconds=slowest))
    assert baseline.first_run_limits(runner).of(TEST) == limit


def test_a_test_that_hung_last_time_is_not_waited_for_long(runner_of):
    assert baseline.first_run_limits(runner_of({}, times=SuiteTimes(hung=(TEST,)))).of(TEST) == baseline.HANG_SECONDS


def test_the_fix_of_a_hang_is_repeated_under_a_short_limit(runner_of, check):
    runner = runner_of({TEST: lambda turn: Result("hung" if turn.source == OLD else "passed")})
    assert check(runner).verdict == "fixed"
    assert runner.requests[-1].limits.of(TEST) == baseline.HANG_AGAIN_SECONDS


def test_a_new_test_does_not_lengthen_the_limit_of_its_old_neighbours(runner_of, tree):
    runner = runner_of({TEST: lambda _: True})
    old = b"import calc\ndef test_a(): pass\n"
    base = tree.with_files({"tests/test_calc.py": old})
    head = base.with_files({"calc.py": NEW.encode(), "tests/test_calc.py": old + b"def test_b(): pass\n"})
    evaluate(base, head, Checks(), runner, policy=CHECK)
    assert runner.requests[1].limits.of(TEST) == baseline.HANG_SECONDS
    assert runner.requests[1].limits.of("tests/test_calc.py::test_b") == baseline.UNTIMED_SECONDS


@pytest.mark.parametrize("slowest, limit", [(0.1, 60), (8, 80), (100, 450)])
def test_a_new_tests_limit_follows_the_suites_slowest_test(runner_of, slowest, limit):
    assert baseline.new_test_limit(runner_of({}), slowest) == limit


def test_a_new_test_that_hangs_fails_the_change_with_a_word_on_its_limit(runner_of, tree):
    runner = runner_of({})
    new_test = b"import calc\ndef test_a(): pass\n"
    runner.suite = lambda of: {TEST: lambda _: Result("hung")} if of.read("tests/test_calc.py") == new_test else {}
    report = evaluate(tree, tree.with_files({"tests/test_calc.py": new_test}), Checks(), runner, policy=CHECK)
    assert report.verdict == "failed"
    assert any("test_timeout" in notice for notice in report.notices)


@pytest.mark.parametrize("fails_on, lightweight", [(OLD, True), (NEW, False)])
def test_only_the_repeats_of_a_fix_use_earlier_bytecode(runner_of, check, fails_on, lightweight):
    runner = runner_of({TEST: lambda turn: Result("failed" if turn.source == fails_on else "passed", 2)})
    check(runner)
    assert {request.lightweight for request in runner.requests[2:]} == {lightweight}


def test_a_slow_test_that_a_short_limit_ended_shows_no_fix(runner_of, check):
    def slow(turn):
        return Result("passed", 40) if runner.requests[-1].limits.of(TEST) > 40 else Result("hung")

    runner = runner_of({TEST: slow}, times=SuiteTimes(slowest_seconds=0.1))
    assert check(runner).verdict == "no_regressions"


@pytest.mark.parametrize("runs", [0, 1])
def test_a_budget_that_ends_before_both_sides_have_run_passes_nothing(runner_of, check, runs):
    report = check(runner_of({TEST: lambda _: True}, runs_in_budget=runs), budget_seconds=5)
    assert report.inconclusive_reason == "budget_too_small"


def test_a_failure_stands_if_the_budget_ends_before_its_repeats(runner_of, check):
    assert check(runner_of({TEST: breaks}, runs_in_budget=2), budget_seconds=5).broken == (TEST,)


def stopping(runner, source, after):
    """Have the budget end the first run on this source, once some tests have had their turn."""
    run, sources = runner.run, []

    def run_until_stopped(tree, request, monitor):
        seen = run(tree, request, monitor)
        sources.append(tree.read("calc.py").decode())
        if tree.read("calc.py").decode() != source or sources.count(source) > 1:
            return seen
        return seen.without(seen.collected[after:]).replace(halted=True, out_of_budget=True)

    runner.run = run_until_stopped
    return runner


@pytest.mark.parametrize("first, verdict", [(breaks, "failed"), (lambda _: True, "inconclusive")])
def test_half_a_run_with_the_change_can_fail_it_and_cannot_pass_it(runner_of, check, first, verdict):
    runner = stopping(runner_of({TEST: first, f"{TEST}2": lambda _: True}), NEW, after=1)
    assert check(runner, budget_seconds=5).verdict == verdict


@pytest.mark.parametrize("reached, runs_with_change", [(3, 1), (1, 2)])
def test_a_run_with_the_change_that_is_nearly_done_is_not_begun_again(
    runner_of, tree, check, reached, runs_with_change
):
    suite = {f"{TEST}{number}": lambda _: True for number in range(5)}
    runner = stopping(runner_of(suite, cores=2), OLD, after=reached)
    recorded = SessionResult(collected=tuple(suite), results=dict.fromkeys(suite, Result("passed", 1)))
    runner.reach_record = lambda: ReachRecord.of(tree, recorded)
    report = check(runner, budget_seconds=5)
    assert str(report.extent).endswith(f"{reached} of 5 tests")
    assert runner.turns[f"{TEST}0", NEW] == runs_with_change


def test_every_run_is_told_when_the_budget_ends(runner_of, check):
    runner = runner_of({TEST: breaks})
    check(runner, budget_seconds=20)
    assert max(request.order.stop_after for request in runner.requests) < 60


@pytest.mark.parametrize("spent, seconds", [(0, 81), (6, 75), (600, 58.5)])
def test_a_budget_covers_the_time_before_the_first_run_but_not_a_long_build(spent, seconds):
    assert deadline_for(Checks(budget_seconds=30), spent).seconds == seconds


def test_the_test_that_a_budget_stops_has_not_hung():
    seen = SessionResult(collected=(TEST,), results={TEST: Result("hung")}, halted=True, timed_out=True)
    assert seen.stopped_by_budget().state(TEST) is None


def test_the_two_sides_run_at_once_and_neither_twice(runner_of, check):
    both_sides = threading.Barrier(2, timeout=30)
    runner = runner_of({TEST: lambda _: both_sides.wait() >= 0}, cores=2)
    assert check(runner).verdict == "no_regressions"
    assert len(runner.requests) == 2


@pytest.mark.parametrize("state, runs", [("passed", 1), ("hung", 2)])
def test_a_run_that_began_early_is_not_used_if_its_shorter_limit_ended_a_test(runner_of, tree, state, runs):
    runner = runner_of({TEST: lambda _: Result(state)})
    with RunPool(2) as pool:
        pooled = PooledRunner(runner, pool)
        pooled.start(tree, PytestRequest(limits=Limits(startup=30, usual=30)))
        pooled.run(tree, PytestRequest(limits=Limits(startup=30, usual=60)), SILENT)
    assert len(runner.requests) == runs


def test_runs_with_no_isolation_never_go_on_at_once(runner, tree):
    many_cores = runner.settings.model_copy(update={"cores": 8})
    assert type(runner)(runner.store, runner.environment, many_cores).cores_for(tree) == 1
