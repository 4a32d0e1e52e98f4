"""Running changed tests again on both trees, to tell what the patch did from what chance and order did.

A failure with the patch stands unless the old tree shows it too. A fix stands only if it repeats every time.
Tests are repeated alone, which is cheap. Where that does not bear a change out, the whole run is repeated, since a test
may build on earlier ones.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from repopilot.domain.monitor import Monitor
from repopilot.source.tree import Tree
from repopilot.testing.comparison import Change, Comparison, change_in
from repopilot.testing.ids import IdMap, Numbering, moved_tests, renamed_cases, unsettled_files
from repopilot.testing.plugin.names import function_of, holders_of
from repopilot.testing.request import RUN_NONE, PytestRequest
from repopilot.testing.results import EXIT, RED, SessionResult, TracedLines
from repopilot.testing.runner import Runner

FIX_ROUNDS = 2
CHEAP_SHARE = 0.1
"""Tests that were chosen to show the fix get only one round if it takes more than this share of the suite's time."""
REGRESSION_ROUNDS = 3
CHANCE_ROUNDS = 7
"""Where chance is known or likely to be at work."""
WARY_ROUNDS = 12
"""Before a test that failed only in some runs is held against the patch."""
RARE_SHARE = 0.25
ROUNDS_SECONDS = 60
"""No further round starts after this long."""
QUICK_SECONDS = 1.0
"""A suite that takes less is always run whole, since starting pytest costs as much."""


class Side(NamedTuple):
    """A tree, and the runner whose environment has its dependencies."""

    runner: Runner
    tree: Tree


@dataclass
class _Runs:
    """One selection of tests, as often as it has run on each tree."""

    request: PytestRequest
    old: list[SessionResult] = field(default_factory=list)
    new: list[SessionResult] = field(default_factory=list)
    traced: bool = False
    failed_while_traced: bool = False


def is_quick(seen: SessionResult) -> bool:
    return (
        not seen.endings
        and seen.startup_seconds + sum(result.seconds for result in seen.results.values()) < QUICK_SECONDS
    )


@dataclass
class FlakeChecker:
    old: Side
    new: Side
    request: PytestRequest
    """The whole run."""
    baseline: SessionResult
    """The suite on the base, which says to which test each shared teardown is charged."""
    monitor: Monitor
    matters: Callable[[str, Change], bool] = lambda *_: True
    """Whether a change is worth the runs that confirm it."""
    is_edited: Callable[[str], bool] = lambda _: False
    """Whether the patch adds or edits a test, which must then pass."""
    is_target: Callable[[str], bool] = lambda _: False
    trace: tuple[str, ...] = ()
    """Files in which one re-run traces the target and the newly passing tests."""
    at_risk: Callable[[SessionResult], Collection[str]] = lambda _: ()
    """Tests that the patch may have made unsteady, which are repeated even if they pass."""
    indivisible: bool = False
    """Repeat only the whole run."""
    chosen: bool = False
    """The fix is to be shown by a target or by new tests, and not by whichever test happens to turn green."""
    lenient_xfail: bool = False
    """A pass under a strict xfail mark is a pass: for old tests, whose marks the patch may have removed."""
    tests_may_change: bool = False
    """Follow tests that moved, and mind only failures and errors."""
    is_unlikely_victim: Callable[[str], bool] = lambda _: False
    """Whether a test that fails only rarely is taken for flaky, though it was never seen to fail on the old tree."""

    _whole: _Runs = field(init=False)
    _alone: _Runs = field(init=False)
    _unsteady_alone: _Runs = field(init=False)
    _suspects: dict[str, None] = field(init=False)
    """Each test that has differed from the first run on the old tree."""
    _at_risk: set[str] = field(init=False)
    _targets: list[str] = field(init=False)
    _lines: dict[str, TracedLines] = field(init=False)
    _ids: IdMap = field(init=False)

    def compare(
        self, before: SessionResult, after: SessionResult, *, partial: Literal["before", "after"] | None = None
    ) -> Comparison:
        """`partial` names a run that was not of the whole request, and so cannot speak for the suite's own order."""
        self._ids = self._learn_ids(before, after)
        whole = self._whole = _Runs(self.request, [self._ids.old(before)], [self._ids.new(after)])
        self._suspects, self._lines = {}, {}
        self._notice(whole.new[0])
        self._at_risk = set(self.at_risk(whole.new[0]))
        self._targets = [test for test in whole.new[0].results if self.is_target(test)]
        self._alone = _Runs(self._narrowed({*self._suspects, *self._at_risk, *self._targets} - {EXIT}))
        self._unsteady_alone = _Runs(self.request, traced=True)

        always_whole = self.indivisible or (not partial and is_quick(before) and is_quick(after))
        if self._suspects:
            self.monitor.step(f"Repeating what changed ({len(self._suspects)}), with and without the patch")
        if self._alone.request.selection.tests and not always_whole:
            self._repeat(self._alone)
        if (always_whole or self._needs_whole_run()) and not after.timed_out:
            if partial == "before":
                whole.old = [self._run_old(whole)]
            if partial == "after":
                whole.new = [self._run_new(whole)]
                self._notice(whole.new[0])
            self._repeat(whole)
        if not always_whole and (tests := set(self._unsteady_with_patch()) - {EXIT}):
            selection = self.request.selection.narrowed(tests, ())
            self._unsteady_alone.request = self.request.replace(selection=selection)
            self._repeat(self._unsteady_alone, wary=True)
        unsteady = self._unsteady_with_patch()
        if (always_whole and unsteady) or (self._changes().keys() & unsteady and not after.timed_out):
            self._repeat(whole, wary=True)
        return self._comparison()

    # What the runs so far show.

    def _change(self, test: str, before: SessionResult, after: SessionResult) -> Change | None:
        change = change_in(test, before, after, edited=self.is_edited(test))
        return None if change == "broken" and self.tests_may_change and after.state(test) not in RED else change

    def _new_runs(self, test: str, runs: _Runs) -> list[SessionResult]:
        """Those that say something of this test. One that a re-run does not hold, as under another id, has not gone."""
        absent = (None,) if self._whole.new[0].state(test) == "gone" else (None, "gone")
        return [seen for seen in runs.new if seen.state(test) not in absent]

    def _old_runs(self, test: str, runs: _Runs) -> list[SessionResult]:
        absent = (None,) if self._whole.old[0].state(test) == "gone" else (None, "gone")
        return [seen for seen in runs.old if seen.state(test) not in absent]

    @property
    def _all_runs(self) -> tuple[_Runs, ...]:
        return self._whole, self._alone, self._unsteady_alone

    def _is_flaky(self, test: str) -> bool:
        return any(_varies(test, self._old_runs(test, runs)) for runs in self._all_runs)

    def _is_unsteady(self, test: str) -> bool:
        return any(_varies(test, self._new_runs(test, runs)) for runs in self._all_runs)

    def _breaking_runs(self, test: str) -> list[SessionResult]:
        """The runs with the patch in which the test did worse than in every like run without it.

        What a test does alone every time says only that it needs the others, or is harmed by them.
        """
        apart = self._all_runs[1:]
        olds = self._old_runs(test, self._whole)
        for runs in apart:
            if _varies(test, alone := self._old_runs(test, runs)):
                olds += alone
        found = self._worse(test, self._new_runs(test, self._whole), olds)
        for runs in apart:
            if _varies(test, news := self._new_runs(test, runs)):
                found += self._worse(test, news, olds + self._old_runs(test, runs))
        return found

    def _worse(self, test: str, news: list[SessionResult], olds: list[SessionResult]) -> list[SessionResult]:
        return [new for new in news if olds and all(self._change(test, old, new) == "broken" for old in olds)]

    def _repaired_in(self, test: str, runs: _Runs) -> bool:
        olds, news = self._old_runs(test, runs), self._new_runs(test, runs)
        return bool(olds and news) and all(self._change(test, old, new) == "repaired" for old in olds for new in news)

    def _claims(self) -> dict[str, Change]:
        claims: dict[str, Change] = {}
        for test in self._suspects:
            if self._breaking_runs(test):
                claims[test] = "broken"
            elif self._repaired_in(test, self._whole) and not (self._is_flaky(test) or self._is_unsteady(test)):
                claims[test] = "repaired"
        return {test: change for test, change in claims.items() if self.matters(test, change)}

    def _unsteady_with_patch(self) -> list[str]:
        """The tests that have varied on the new tree, and not yet on the old."""
        return [test for test in self._suspects if self._is_unsteady(test) and not self._is_flaky(test)]

    def _holds_alone(self, test: str, change: Change) -> bool:
        if change == "repaired":
            return self._repaired_in(test, self._alone)
        return test != EXIT and bool(
            self._worse(test, self._new_runs(test, self._alone), self._old_runs(test, self._alone))
        )

    def _needs_whole_run(self) -> bool:
        claims = self._claims()
        fails_only_alone = (test for test in self._suspects if test not in claims and self._holds_alone(test, "broken"))
        steady = (test for test in claims if not self._is_unsteady(test))
        return any(fails_only_alone) or not all(self._holds_alone(test, claims[test]) for test in steady)

    def _changes(self) -> dict[str, Change]:
        return {
            test: change
            for test, change in self._claims().items()
            if (self._was_repeated(test) if change == "repaired" else not self._is_probably_flaky(test))
        }

    def _comparison(self) -> Comparison:
        changes = self._changes()
        doubtful = (test for test in self._suspects if test not in changes)
        flaky = {test for test in doubtful if self._is_flaky(test) or self._is_probably_flaky(test)}
        unsteady = {test for test in self._suspects if test not in flaky and self._is_unsteady(test)}
        after = self._whole.new[0]
        for test in unsteady:
            failed = [seen for runs in self._all_runs for seen in runs.new if seen.state(test) in RED]
            after = after.with_result_of(test, next(iter(self._breaking_runs(test) + failed), after))
        return Comparison(
            self._whole.old[0], after, changes, frozenset(flaky), frozenset(unsteady), self._ids.renamed, self._lines
        )

    def _was_repeated(self, test: str) -> bool:
        again = min(len(self._old_runs(test, self._whole)), len(self._new_runs(test, self._whole))) > 1
        return again or self._repaired_in(test, self._alone)

    def _is_probably_flaky(self, test: str) -> bool:
        """A rare race may never show on the old tree in the runs that we can afford."""
        if not self._is_unsteady(test) or not (failures := len(self._breaking_runs(test))):
            return False
        function = function_of(test)
        if any(self._is_flaky(case) for case in self._whole.old[0].results if case.startswith(f"{function}[")):
            return True
        tries = sum(len(self._new_runs(test, runs)) for runs in self._all_runs)
        return self.is_unlikely_victim(test) and tries > CHANCE_ROUNDS and failures <= tries * RARE_SHARE

    # Which runs to make.

    def _repeat(self, runs: _Runs, *, wary: bool = False) -> None:
        first_old, first_new, spent = len(runs.old), len(runs.new), 0.0
        while spent < ROUNDS_SECONDS:
            old_rounds, new_rounds = self._wary_rounds() if wary else self._rounds_needed(runs)
            more_old, more_new = len(runs.old) - first_old < old_rounds, len(runs.new) - first_new < new_rounds
            if not more_old and not more_new:
                return
            if more_new:
                runs.new.append(self._run_traced(runs) or self._run_new(runs))
                self._notice(runs.new[-1])
                spent += runs.new[-1].seconds
            if more_old:
                runs.old.append(self._run_old(runs))
                spent += runs.old[-1].seconds

    def _rounds_needed(self, runs: _Runs) -> tuple[int, int]:
        """On the old tree and on the new."""
        claims = self._claims()
        broken = [test for test, change in claims.items() if change == "broken"]
        if broken or any(self._differs(test, runs) for test in self._suspects):
            rounds = REGRESSION_ROUNDS
        else:
            rounds = self._fix_rounds(runs) if claims else 0
        if claims and any(map(self._is_flaky, self._suspects)):
            rounds = CHANCE_ROUNDS
        if "repaired" in claims.values() and self._unsteady_with_patch():  # One lucky pass puts the others in doubt.
            rounds = CHANCE_ROUNDS
        if runs.failed_while_traced and not any(self._differs(test, runs) for test in self._traced_tests()):
            return rounds, WARY_ROUNDS
        if self._at_risk and not broken and (runs is self._alone or not self._alone.new):
            return rounds, CHANCE_ROUNDS
        return rounds, max(rounds, bool(self.trace and self._targets))

    def _wary_rounds(self) -> tuple[int, int]:
        """The old tree runs until it varies too. The new one runs only to learn how rare a failure is."""
        unsteady = self._unsteady_with_patch()
        return WARY_ROUNDS * bool(unsteady), WARY_ROUNDS * any(map(self.is_unlikely_victim, unsteady))

    def _fix_rounds(self, runs: _Runs) -> int:
        seconds = sum(side[-1].seconds for side in (runs.old, runs.new) if side)
        is_dear = not is_quick(self.baseline) and seconds > CHEAP_SHARE * self.baseline.seconds
        return 1 if self.chosen and is_dear and not self._at_risk else FIX_ROUNDS

    def _differs(self, test: str, runs: _Runs) -> bool:
        """Whether the test, steady as far as we know, does otherwise here than in the first run."""
        return not self._is_flaky(test) and _varies(test, [self._whole.new[0], *self._new_runs(test, runs)])

    def _notice(self, seen: SessionResult) -> None:
        """Any run may be the one in which a test goes wrong."""
        before, first = self._whole.old[0], self._whole.new[0]
        tests = [*seen.results, *_unexplained_errors(before, seen), EXIT]
        if seen is first:
            tests += before.results
        elif not any(seen is other for other in self._whole.new):
            tests = list(seen.results)
        for test in tests:
            known = seen is first or first.state(test) != "gone" or test in seen.uncollected
            if known and (change := self._change(test, before, seen)) and self.matters(test, change):
                self._suspects[test] = None

    def _narrowed(self, tests: Collection[str]) -> PytestRequest:
        # The two trees may know a function's cases by different ids, so all of those run.
        unsettled = {function_of(test) for test in self._ids.renamed.values()}
        known = (*self._whole.old[0].collected, *self._whole.new[0].collected)
        old_ids = (old for old, new in self._ids.renamed.items() if new in tests)
        among = (test for test in known if function_of(test) not in unsettled)
        return self.request.replace(selection=self.request.selection.narrowed({*tests, *old_ids}, among))

    def _traced_tests(self) -> list[str]:
        return [*self._targets, *(test for test, change in self._claims().items() if change == "repaired")]

    def _run_traced(self, runs: _Runs) -> SessionResult | None:
        """Tracing can change what a test does, so a traced run counts only if it agrees with the first."""
        if runs.traced or not self.trace or not (tests := self._traced_tests()):
            return None
        runs.traced = True
        selectors = runs.request.selection.narrowed(tests, ()).tests if self._ids.numbering != Numbering() else tests
        request = runs.request.replace(trace=self.trace, traced_tests=tuple(selectors))
        seen = self._ids.new(self.new.runner.run_through(self.new.tree, request, self.monitor))
        runs.failed_while_traced = any(_varies(test, [self._whole.new[0], seen]) for test in tests)
        if not (runs.failed_while_traced and self._lines):
            self._lines = seen.lines
        return None if runs.failed_while_traced else seen.replace(exit=self._whole.new[0].exit)

    def _run_old(self, runs: _Runs) -> SessionResult:
        return self._ids.old(self.old.runner.run_through(self.old.tree, runs.request, self.monitor))

    def _run_new(self, runs: _Runs) -> SessionResult:
        return self._ids.new(self.new.runner.run_through(self.new.tree, runs.request, self.monitor))

    def _learn_ids(self, before: SessionResult, after: SessionResult) -> IdMap:
        trees, numbering = (self.old.tree, self.new.tree), Numbering()
        if files := unsettled_files(before, after, *trees):
            # Ids that differ again in another collection of the old tree were never the patch's doing.
            selection = self.request.selection.replace(tests=self.request.selection.tests or tuple(files))
            listing = self.request.replace(selection=selection, order=RUN_NONE)
            numbering = Numbering.between(before, self.old.runner.run(self.old.tree, listing, self.monitor).only(files))
        before, after = numbering(before), numbering(after)
        cases = renamed_cases(before, after, *trees)
        renamed = {old: new for old, new in cases.items() if not self.is_edited(new)}
        if self.tests_may_change:
            renamed |= moved_tests(before.renamed(lambda test: cases.get(test, test)), after, *trees)
        return IdMap(numbering, renamed, self.baseline, self.lenient_xfail)


def _varies(test: str, runs: list[SessionResult]) -> bool:
    return any(change_in(test, runs[0], seen) or change_in(test, seen, runs[0]) for seen in runs[1:])


def _unexplained_errors(before: SessionResult, after: SessionResult) -> list[str]:
    """Collection errors for which no known test speaks."""
    errors = after.collection_errors
    holders = {holder for test in before.results for holder in holders_of(test)} if errors else set()
    return [*(path for path in errors if path not in holders), *after.run_apart]
