"""The same tests on two trees: what each change of outcome means, and whether it repeats."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Literal

from repopilot.domain.monitor import Monitor
from repopilot.domain.report import Cause
from repopilot.source.tree import Tree
from repopilot.testing.plugin.names import file_of, function_of, holders_of
from repopilot.testing.request import RUN_NONE, Order, PytestRequest
from repopilot.testing.results import ENDINGS, EXIT, FAILING, PASSING, SessionResult, State
from repopilot.testing.runner import PytestRunner

Change = Literal["broken", "repaired"]

_SILENCED: frozenset[State] = frozenset({"skipped", "deselected", "gone", "xfailed", "xpassed", "collection_error"})


@dataclass(frozen=True)
class Comparison:
    """The same tests on two versions of the code."""

    before: SessionResult
    after: SessionResult
    changes: dict[str, Change]
    """Those that repeated."""
    flaky: frozenset[str]

    def having(self, change: Change) -> list[str]:
        return [test for test, found in self.changes.items() if found == change]


def change_of(before: State | None, after: State | None, *, edited: bool = False) -> Change | None:
    """`edited` says that the patch adds or edits the test, which must then pass. None is a test never reached."""
    if before is None or after is None:
        return None
    if (before in FAILING and after == "passed") or (before == "xfailed" and after in PASSING):
        return "repaired"
    if after == "passed" or (before == after and after not in FAILING | {"collection_error"}):
        return None
    return "broken" if _is_broken(before, after, edited) else None


def _is_broken(before: State, after: State, edited: bool) -> bool:
    if before in PASSING:
        return True
    if before in FAILING:
        return edited or after in _SILENCED or (after in ENDINGS and before not in ENDINGS)
    if before == "collection_error":  # Its tests were never seen, so only the patch's own are held against it.
        return edited and after not in ("gone", "deselected", "xpassed")
    return after in FAILING or after == "collection_error" or (edited and after in ("skipped", "xfailed"))


def cause_of(state: State | None) -> Cause:
    match state:
        case "error" | "passed":
            return "failed"
        case "xpassed":
            return "xfailed"
        case None:
            return "gone"
        case _:
            return state


def suspect_files(before: SessionResult, after: SessionResult) -> list[str]:
    """Files that both lost and gained ids."""
    old, new = set(before.collected), set(after.collected)
    return sorted({file_of(test) for test in old - new} & {file_of(test) for test in new - old})


@dataclass(frozen=True)
class Numbering:
    """Names such tests by position, as in `test_a[#2]`, so that they are compared like any other."""

    functions: frozenset[str] = frozenset()
    """Functions whose parameters change."""
    files: frozenset[str] = frozenset()
    """Files in which the names of functions change, `steady` ones apart."""
    steady: frozenset[str] = frozenset()

    @classmethod
    def between(cls, first: SessionResult, second: SessionResult) -> "Numbering":
        """From two runs of the same code, of which the second may cover fewer files."""
        newcomers = {function_of(test) for test in set(second.collected) - set(first.collected)}
        steady = {function_of(test) for test in first.collected} & {function_of(test) for test in second.collected}
        files = {file_of(function) for function in newcomers - steady}
        return cls(frozenset(newcomers & steady), frozenset(files), frozenset(steady))

    def __call__(self, seen: SessionResult) -> SessionResult:
        if not self.functions and not self.files:
            return seen
        counts: Counter[str] = Counter()
        names = {}
        for test in seen.collected:
            if group := self._group(test):
                counts[group] += 1
                names[test] = f"{group}[#{counts[group]}]"
        return seen.renamed(lambda test: names.get(test, test))

    def _group(self, test: str) -> str | None:
        function = function_of(test)
        if function in self.functions:
            return function
        return f"{file_of(test)}::" if file_of(test) in self.files and function not in self.steady else None


ROUNDS = 2
WARY_ROUNDS = 6
"""Once one change has failed to repeat, chance is known to be at work, and may repeat another twice."""
ROUNDS_SECONDS = 60
"""No further round starts after this long."""


@dataclass
class Trial:
    runner: PytestRunner
    monitor: Monitor
    old: Tree
    new: Tree
    request: PytestRequest
    before: SessionResult
    is_edited: Callable[[str], bool] = lambda _: False
    """Whether the patch adds or edits a test."""
    matters: Callable[[str, Change], bool] = lambda *_: True
    """Whether a change is worth the runs that confirm it."""
    is_expected: Callable[[str], bool] = lambda _: False
    """Whether a test is meant to change, so that its breaking is no reason to stop."""
    indivisible: bool = False
    """Repeat every test, and not only those that changed: a target's tests may build on one another."""

    _after: SessionResult = field(default_factory=SessionResult)
    _changes: dict[str, Change] = field(default_factory=dict)
    _flaky: set[str] = field(default_factory=set)
    _numbering: Numbering = field(default_factory=Numbering)

    def run(self) -> Comparison:
        """A crash, a hang or an early stop ends the trial only if a regression is then confirmed."""
        seen = self.runner.run(self.new, self.request, self.monitor)
        self._weigh(seen)
        if seen.halted and all(self.is_expected(test) for test, change in self._changes.items() if change == "broken"):
            unhurried = self.request.replace(order=self.request.order.replace(stop_early=False))
            self._weigh(self.runner.resume(self.new, unhurried, seen, self.monitor))
        return Comparison(self.before, self._after, self._changes, frozenset(self._flaky))

    def _weigh(self, seen: SessionResult) -> None:
        """Confirm or dismiss each change that has not been weighed yet."""
        self._learn_unstable_ids(seen)
        self._after = self._numbering(seen)
        tests = dict.fromkeys([*self.before.results, *self._after.results, *self._new_collection_errors(), EXIT])
        unweighed = (test for test in tests if test not in self._changes and test not in self._flaky)
        found = {test: self._change(test, self.before, self._after) for test in unweighed}
        claims = {test: change for test, change in found.items() if change and self.matters(test, change)}
        if claims:
            self.monitor.step(f"Repeating what changed ({len(claims)}), with and without the patch")
            confirmed = self._confirm(claims)
            self._changes |= confirmed
            self._flaky |= claims.keys() - confirmed.keys()

    def _confirm(self, claims: dict[str, Change]) -> dict[str, Change]:
        confirmed = self._repeat({test: claims[test] for test in claims if test != EXIT}, self._alone, ROUNDS)
        if self._after.timed_out:
            return confirmed
        # A patch may break a test only through what earlier tests leave behind, so alone is not the last word.
        doubtful = {test: claims[test] for test in claims if claims[test] == "broken" and test not in confirmed}
        return confirmed | self._repeat(doubtful, lambda _: self.request.replace(order=Order()), WARY_ROUNDS)

    def _repeat(
        self, claims: dict[str, Change], request_for: Callable[[Collection[str]], PytestRequest], rounds: int
    ) -> dict[str, Change]:
        """The claims that hold on both sides in every round."""
        held, spent, done = claims, 0.0, 0
        while held and spent < ROUNDS_SECONDS and done < (rounds if held == claims else WARY_ROUNDS):
            after = self._numbering(self.runner.run_through(self.new, request_for(held), self.monitor))
            held = {test: claim for test, claim in held.items() if self._holds(test, claim, self.before, after)}
            if held:
                before = self._numbering(self.runner.run_through(self.old, request_for(held), self.monitor))
                held = {test: claim for test, claim in held.items() if self._holds(test, claim, before, after)}
                spent += before.seconds + after.seconds
            done += 1
        return held

    def _holds(self, test: str, claim: Change, before: SessionResult, after: SessionResult) -> bool:
        # Behind too many crashes a test is not reached again. That clears no patch, and shows no fix.
        if before.state(test) is None or after.state(test) is None:
            return claim == "broken"
        # A new test whose id does not recur is known only by its function.
        if self.before.state(test) == after.state(test) == "gone":
            kin = (other for other in after.results if function_of(other) == function_of(test))
            return any(after.state(other) in FAILING for other in kin)
        return self._change(test, before, after) == claim

    def _change(self, test: str, before: SessionResult, after: SessionResult) -> Change | None:
        return change_of(before.state(test), after.state(test), edited=self.is_edited(test))

    def _alone(self, tests: Collection[str]) -> PytestRequest:
        if self.indivisible:
            return self.request
        selection = self.request.selection.narrowed(tests, [*self.before.collected, *self._after.collected])
        return self.request.replace(selection=selection, order=Order())

    def _new_collection_errors(self) -> list[str]:
        """Those that hold no known test. For the others, their tests speak."""
        errors = self._after.collection_errors
        holders = {holder for test in self.before.results for holder in holders_of(test)} if errors else set()
        return [path for path in errors if path not in holders]

    def _learn_unstable_ids(self, seen: SessionResult) -> None:
        """Collect the old code's tests once more, and run none: ids that differ again were never the patch's doing."""
        if self._numbering == Numbering() and (files := suspect_files(self.before, seen)):
            selection = self.request.selection
            listing = selection if selection.tests else selection.replace(tests=tuple(files))
            request = self.request.replace(selection=listing, order=RUN_NONE)
            self._numbering = Numbering.between(self.before, self.runner.run(self.old, request, self.monitor))
            self.before = self._numbering(self.before)
