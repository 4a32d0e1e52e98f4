"""Running again the tests whose outcome changed, by a plan that is data. flakes.py says what the runs show.

Tests are first repeated alone, which is cheap. Where that does not bear a change out, the whole run is repeated, since
a test may build on earlier ones.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from repopilot.domain.monitor import Monitor
from repopilot.judge.baseline import limits_for_repeats
from repopilot.judge.comparison import Comparison
from repopilot.judge.flakes import Group, Repeats, Runs, classify, varies
from repopilot.judge.ids import IdMap, Numbering
from repopilot.judge.questions import Question
from repopilot.runner.cold import Runner
from repopilot.runner.guest.names import file_of, function_of
from repopilot.runner.pool import OutOfBudget
from repopilot.runner.request import PytestRequest
from repopilot.runner.results import EXIT, SessionResult, TracedLines
from repopilot.source.tree import Tree

FIX_ROUNDS = 2
REGRESSION_ROUNDS = 3
CHANCE_ROUNDS = 7
"""The rounds where chance is known or likely to be at work."""
FLAKE_SEARCH_ROUNDS = 12
"""The rounds before a test that failed only in some runs is held against the patch."""
LUCK_ROUNDS = 20
"""The rounds for a fix whose test uses chance. At even odds, luck passes this many once in a million."""
STAGE_SECONDS = 60
"""No further round of a stage starts after this long."""
SAMPLE_OF_FAILURES = 20
"""Of more broken tests than this, only so many are repeated at first. If all of those hold, the verdict is settled."""
QUICK_SECONDS = 1.0
"""A suite that takes less is always run whole, since starting pytest costs as much."""


class Side(NamedTuple):
    """A tree, and the runner whose environment has its dependencies."""

    runner: Runner
    tree: Tree


class Stage(NamedTuple):
    """One step of the plan: a group of tests to repeat on both trees."""

    group: Group
    seeks_flake: bool = False
    """It seeks on the old tree a failure that has shown only in some runs with the patch."""


class Rounds(NamedTuple):
    """How often a stage runs its tests on each tree."""

    old: int
    new: int


PLAN = (Stage("alone"), Stage("whole"), Stage("unsteady", seeks_flake=True), Stage("whole", seeks_flake=True))


def is_quick(seen: SessionResult) -> bool:
    """Whether a run was so short that repeating all of it costs no more than repeating a part."""
    seconds = seen.startup_seconds + sum(result.seconds for result in seen.results.values())
    return not seen.endings and seconds < QUICK_SECONDS


def is_needed(stage: Stage, repeats: Repeats, *, whole_only: bool) -> bool:
    """Whether the runs so far leave open something that this stage can settle."""
    varying = repeats.varying_only_with_patch
    if stage.group == "alone":
        return not whole_only and bool(_tests_alone(repeats))
    if stage.group == "unsteady":
        return not whole_only and any(test != EXIT for test in varying)
    if stage.seeks_flake and whole_only:
        return bool(varying)
    if repeats.after.timed_out:
        return False
    if stage.seeks_flake:
        return not repeats.confirmed_changes.keys().isdisjoint(varying)
    return whole_only or (_depends_on_other_tests(repeats) and not _sample_settles_it(repeats))


def rounds_for(stage: Stage, repeats: Repeats) -> Rounds:
    """How many rounds the stage needs, going by the runs so far. It is asked again after each."""
    question, varying = repeats.question, repeats.varying_only_with_patch
    if stage.seeks_flake:
        # The old tree runs until it varies too. The new one runs only to learn how rare a failure is.
        may_be_forgiven = any(file_of(test) in question.forgiven_files for test in varying)
        old_rounds = FLAKE_SEARCH_ROUNDS if varying else 0
        new_rounds = FLAKE_SEARCH_ROUNDS if may_be_forgiven else 0
        return Rounds(old_rounds, new_rounds)

    claimed = set(repeats.claims.values())
    if claimed == {"repaired"} and question.fix_may_be_luck:
        return Rounds(CHANCE_ROUNDS, LUCK_ROUNDS)
    rounds = 0
    old_tree_varies = claimed and any(repeats.varies_without_patch(test) for test in repeats.suspects)
    if old_tree_varies or ("repaired" in claimed and varying):
        rounds = CHANCE_ROUNDS
    elif "broken" in claimed or any(repeats.differs_in(test, stage.group) for test in repeats.suspects):
        rounds = REGRESSION_ROUNDS
    elif claimed:
        rounds = FIX_ROUNDS
    at_risk_were_repeated = stage.group == "whole" and repeats.of("alone").new
    if question.at_risk and "broken" not in claimed and not at_risk_were_repeated:
        return Rounds(rounds, CHANCE_ROUNDS)
    return Rounds(rounds, rounds)


def _tests_alone(repeats: Repeats) -> set[str]:
    """The tests to repeat apart from the suite."""
    broken = _broken_tests(repeats)
    others = set(repeats.suspects).difference(broken)
    return {*others, *_sample_of(broken), *repeats.question.at_risk, *_target_of(repeats)} - {EXIT}


def _broken_tests(repeats: Repeats) -> list[str]:
    return [test for test, claim in repeats.claims.items() if claim == "broken" and test != EXIT]


def _repaired_tests(repeats: Repeats) -> list[str]:
    return [test for test, claim in repeats.claims.items() if claim == "repaired"]


def _sample_of(tests: list[str]) -> list[str]:
    """Pick tests evenly from all over the suite."""
    if len(tests) <= SAMPLE_OF_FAILURES:
        return tests
    return [tests[place * len(tests) // SAMPLE_OF_FAILURES] for place in range(SAMPLE_OF_FAILURES)]


def _sample_settles_it(repeats: Repeats) -> bool:
    """Whether only a sample of the broken tests was repeated, and all of it broke again, so that the rest need not."""
    broken = _broken_tests(repeats)
    sample = [test for test in broken if repeats.runs_with_patch(test) > 1]
    if len(sample) < SAMPLE_OF_FAILURES or len(sample) == len(broken):
        return False
    others = set(repeats.claims).difference(broken, [EXIT])
    return all(repeats.holds_alone(test, repeats.claims[test]) for test in (*sample, *others))


def _target_of(repeats: Repeats) -> list[str]:
    return [test for test in repeats.after.results if test in repeats.question.target]


def _depends_on_other_tests(repeats: Repeats) -> bool:
    """Whether some test did otherwise alone than it did in the suite."""
    for test in repeats.suspects:
        claim = repeats.claims.get(test)
        if claim is None and repeats.holds_alone(test, "broken"):
            return True
        if claim and not repeats.varies_with_patch(test) and not repeats.holds_alone(test, claim):
            return True
    return False


@dataclass(frozen=True)
class Pairing:
    """Two trees, and the run of pytest by which they are compared."""

    old: Side
    new: Side
    request: PytestRequest
    trace: tuple[str, ...] = ()
    """Files in which one repeat traces the lines that the target and the newly passing tests run."""
    indivisible: bool = False
    """Repeat only the whole run."""
    has_old_tests: bool = False
    """The new tree has the patch's edits to tests undone, so it may hold an xfail mark that the patch removes."""


class FirstRuns(NamedTuple):
    before: SessionResult
    after: SessionResult
    narrowed: Literal["before", "after"] | None = None
    """Names a run that was not of the whole request, and so cannot speak for the suite's own order."""


def compare(pairing: Pairing, first: FirstRuns, question: Question, ids: IdMap, monitor: Monitor) -> Comparison:
    """Go through the plan of repeats, and classify what they show."""
    repeats = Repeats(question, {"whole": Runs((ids.old(first.before),), (ids.new(first.after),))})
    if repeats.suspects:
        monitor.step(f"Repeating what changed ({len(repeats.suspects)}), with and without the patch")
    is_cheap = not first.narrowed and is_quick(first.before) and is_quick(first.after)
    limits = limits_for_repeats(pairing.request.limits, first.before, first.after)
    repeater = _Repeater(replace(pairing, request=pairing.request.replace(limits=limits)), ids, monitor)
    for stage in PLAN:
        if not is_needed(stage, repeats, whole_only=pairing.indivisible or is_cheap):
            continue
        try:
            if stage == Stage("whole") and first.narrowed:
                repeats = repeater.with_whole_first_runs(repeats, first.narrowed)
            repeats = repeater.run_stage(stage, repeats)
        except OutOfBudget:
            if "broken" not in repeats.claims.values():
                raise
            break  # A failure stands unless the old tree shows it too.
    return replace(classify(repeats), renamed=ids.renamed, lines=repeater.lines)


class _Repeater:
    """Makes the runs that a stage asks for."""

    def __init__(self, pairing: Pairing, ids: IdMap, monitor: Monitor) -> None:
        self._pairing = pairing
        self._ids = ids
        self._monitor = monitor
        self.lines: dict[str, TracedLines] = {}

    def with_whole_first_runs(self, repeats: Repeats, narrowed: Literal["before", "after"]) -> Repeats:
        """Replace the first run that was narrowed with a run of the whole request."""
        request = self._pairing.request
        if narrowed == "before":
            return repeats.with_runs("whole", Runs((self._run_old(request),), (repeats.after,)))
        return repeats.with_runs("whole", Runs((repeats.before,), (self._run_new(request),)))

    def run_stage(self, stage: Stage, repeats: Repeats) -> Repeats:
        """Repeat the stage's tests until it has the rounds that it needs, or its time is up."""
        request = self._request_for(stage.group, repeats)
        done, seconds, least_new = Rounds(0, 0), 0.0, 0
        traced_tests = [] if stage.seeks_flake else self._tests_to_trace(repeats)
        if traced_tests:
            if rounds_for(stage, repeats).old:
                self._start_old(request)
            traced = self._run_traced(request, traced_tests, repeats)
            if traced:
                runs = repeats.of(stage.group)
                repeats = repeats.with_runs(stage.group, runs._replace(new=(*runs.new, traced)))
                done, seconds = Rounds(0, 1), traced.seconds
            else:  # It may have been tracing that changed an outcome, or chance.
                least_new = FLAKE_SEARCH_ROUNDS

        while True:
            wanted = rounds_for(stage, repeats)
            if not any(repeats.differs_in(test, stage.group) for test in traced_tests):
                wanted = Rounds(wanted.old, max(wanted.new, least_new))
            is_first_round = done.old == 0 < wanted.old
            is_done = done.old >= wanted.old and done.new >= wanted.new
            if is_done or (seconds >= STAGE_SECONDS and not is_first_round):
                return repeats
            # The trees take turns, so that both have run about as often when the time is up.
            old_is_due = done.old < wanted.old
            new_is_due = done.new < wanted.new and (done.new <= done.old or not old_is_due)
            if old_is_due and new_is_due:
                self._start_old(request)
            news = (self._run_new(request),) if new_is_due else ()
            olds = (self._run_old(request),) if old_is_due else ()
            runs = repeats.of(stage.group)
            repeats = repeats.with_runs(stage.group, Runs(runs.old + olds, runs.new + news))
            done = Rounds(done.old + len(olds), done.new + len(news))
            seconds += sum(seen.seconds for seen in olds + news)

    def _request_for(self, group: Group, repeats: Repeats) -> PytestRequest:
        request = self._pairing.request
        if group == "unsteady":
            tests = set(repeats.varying_only_with_patch) - {EXIT}
            return request.replace(selection=request.selection.narrowed(tests, ()))
        if group == "alone":
            only_confirms_fixes = set(repeats.suspects) <= set(_repaired_tests(repeats))
            request = self._narrowed_to(_tests_alone(repeats), repeats)
            return request.replace(lightweight=only_confirms_fixes)
        return request

    def _narrowed_to(self, tests: Collection[str], repeats: Repeats) -> PytestRequest:
        # The two trees may know a function's cases by different ids, so all of those run.
        request, renamed = self._pairing.request, self._ids.renamed
        unsettled = set(map(function_of, renamed.values()))
        known = (*repeats.before.collected, *repeats.after.collected)
        old_ids = [old for old, new in renamed.items() if new in tests]
        among = [test for test in known if function_of(test) not in unsettled]
        return request.replace(selection=request.selection.narrowed({*tests, *old_ids}, among))

    def _tests_to_trace(self, repeats: Repeats) -> list[str]:
        if not self._pairing.trace:
            return []
        return [*_target_of(repeats), *_repaired_tests(repeats)]

    def _run_traced(self, request: PytestRequest, tests: list[str], repeats: Repeats) -> SessionResult | None:
        """Run on the new tree, noting lines. None if a test did otherwise than at first, as tracing can make it."""
        selectors = tuple(tests)
        if self._ids.numbering != Numbering():  # The plugin does not know a test by its number.
            selectors = request.selection.narrowed(tests, ()).tests
        seen = self._run_new(request.replace(trace=self._pairing.trace, traced_tests=selectors))
        agrees = not any(varies(test, [repeats.after, seen]) for test in tests)
        if agrees or not self.lines:
            self.lines = seen.lines
        return seen.replace(exit=repeats.after.exit) if agrees else None

    def _start_old(self, request: PytestRequest) -> None:
        runner, tree = self._pairing.old
        runner.start(tree, request)

    def _run_old(self, request: PytestRequest) -> SessionResult:
        runner, tree = self._pairing.old
        return self._ids.old(runner.run_through(tree, request, self._monitor))

    def _run_new(self, request: PytestRequest) -> SessionResult:
        runner, tree = self._pairing.new
        return self._ids.new(runner.run_through(tree, request, self._monitor))
