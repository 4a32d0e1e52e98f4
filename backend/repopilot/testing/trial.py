"""Running the same tests on two versions of the code, and believing only the changes that repeat."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from repopilot.domain.monitor import Monitor
from repopilot.source.tree import Tree
from repopilot.testing.changes import Change, Comparison, change_of
from repopilot.testing.plugin.names import function_of, holders_of
from repopilot.testing.request import RUN_NONE, Order, PytestRequest
from repopilot.testing.results import EXIT, FAILING, SessionResult
from repopilot.testing.runner import PytestRunner
from repopilot.testing.unstable import Numbering, suspect_files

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
