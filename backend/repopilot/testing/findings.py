"""Everything that was run for one patch, and what it shows of each test. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from repopilot.domain.plan import Checks
from repopilot.domain.report import Breakage, LoadedModule, Omission, ReproductionTrial
from repopilot.testing.baseline import related_files
from repopilot.testing.comparison import Comparison, cause_of
from repopilot.testing.edits import Edits
from repopilot.testing.plugin.names import file_of, is_named
from repopilot.testing.request import normalize_selector
from repopilot.testing.results import FAILING, PASSING, SessionResult
from repopilot.testing.targets import Target

_RAN = {"passed", "failed", "xfailed", "xpassed", "crashed", "hung"}
_RED = FAILING | {"collection_error"}


def is_expected(test: str, checks: Checks) -> bool:
    return is_named(test, set(map(normalize_selector, checks.expect_change)))


@dataclass(frozen=True)
class TargetRuns:
    target: Target
    patched: Comparison
    restored: Comparison | None
    """With the patch's edits to tests undone, where it has any."""

    @property
    def tests(self) -> list[str]:
        return list(dict.fromkeys([*self.patched.before.results, *self.patched.after.results]))

    @property
    def repaired(self) -> list[str]:
        return [test for test in self.patched.having("repaired") if self._repaired_when_restored(test)]

    def still_failing(self, checks: Checks) -> dict[str, Breakage]:
        found = {}
        for runs in filter(None, (self.restored, self.patched)):
            restored = runs is self.restored
            for test in self._not_green(runs):
                if not (is_expected(test, checks) and (restored or runs.before.state(test) in PASSING)):
                    found[test] = Breakage(cause=cause_of(runs.after.state(test)), restored=restored)
        return found

    def _repaired_when_restored(self, test: str) -> bool:
        return self.restored is None or self.restored.changes.get(test) == "repaired"

    def _not_green(self, runs: Comparison) -> Iterator[str]:
        """Tests that were skipped all along are excused, as are xfails beside a real failure."""
        before, after = runs.before, runs.after
        outright = any(result.state in FAILING for result in before.results.values()) or before.collection_errors
        excused = ("skipped", "xfailed") if outright else ("skipped",)
        errors = [path for path in after.collection_errors if path in before.uncollected or not before.results]
        for test in dict.fromkeys([*before.results, *after.results, *errors]):
            state = after.state(test)
            idle = state in excused and before.state(test) in (state, "collection_error")
            unknown = state is None and (runs.having("broken") or after.endings)  # Whatever stopped the run speaks.
            if runs.changes.get(test) == "broken" or not (state in PASSING or idle or unknown or test in runs.flaky):
                yield test


@dataclass(frozen=True)
class Findings:
    checks: Checks
    edits: Edits
    ranks: dict[str, int]
    reproduction: ReproductionTrial | None
    targets: tuple[TargetRuns, ...]
    """Those that fail unpatched."""
    suite: Comparison
    """Old source and tests against new source and tests."""
    restored: Comparison | None
    """Old source against new, both under the old tests."""
    advanced: Comparison | None
    """Old source against new, both under the new tests."""
    omitted: dict[str, Omission]
    loaded: tuple[LoadedModule, ...]

    @cached_property
    def target_failing(self) -> dict[str, Breakage]:
        return {test: how for runs in self.targets for test, how in runs.still_failing(self.checks).items()}

    @cached_property
    def regressions(self) -> dict[str, Breakage]:
        """The expected ones included. One that fails in the target and never passed is only the target's."""
        found = {}
        for runs in filter(None, (self.restored, self.suite)):
            for test in runs.having("broken"):
                passed, restored = runs.before.state(test) in PASSING, runs is self.restored
                added = not passed and not restored and runs.after.state(test) != "gone" and self.edits.is_edited(test)
                if passed or test not in self.target_failing:
                    found[test] = Breakage(cause=cause_of(runs.after.state(test)), restored=restored, added=added)
        return dict(sorted(found.items()))

    @cached_property
    def broken(self) -> list[str]:
        return [test for test in self.regressions if not is_excused(test, self.suite.after, self.edits, self.checks)]

    @cached_property
    def turned_green(self) -> list[str]:
        """Tests of which one and the same version fails on the old source and passes on the new."""
        found = {test for runs in self.targets for test in runs.repaired}
        if not self.edits.test_paths:
            found.update(self.suite.having("repaired"))
        if self.restored:
            found.update(
                test
                for test in self.restored.having("repaired")
                if self.suite.after.state(test) in PASSING and not self.edits.is_edited(test)
            )
        if self.advanced:
            found.update(self.advanced.having("repaired"))
        discredited = {*self.flaky, *self.broken, *self.target_failing}
        set_aside = self.reproduction.path if self.reproduction and self.reproduction.set_aside else None
        return sorted(test for test in found - discredited if file_of(test) != set_aside)

    @cached_property
    def fixed(self) -> list[str]:
        if not self.edits.changes_code:
            return []
        return [test for test in self.turned_green if not self.edits.may_hide_edit(test)]

    @cached_property
    def flaky(self) -> list[str]:
        unsteady = {test for runs in self.comparisons for test in runs.flaky}
        return sorted(unsteady - self.regressions.keys() - self.target_failing.keys())

    @cached_property
    def already_failing(self) -> list[str]:
        before, after = self.suite.before, self.suite.after
        judged = {*self.flaky, *self.regressions, *self.target_failing}
        tests = {*before.results, *before.uncollected, *after.results} - judged
        return sorted(test for test in tests if before.state(test) in _RED and after.state(test) in _RED)

    @property
    def comparisons(self) -> list[Comparison]:
        of_targets = (runs for target in self.targets for runs in (target.patched, target.restored))
        return [runs for runs in (*of_targets, self.suite, self.restored, self.advanced) if runs]

    @cached_property
    def related(self) -> set[str]:
        sides = self.suite.before, self.suite.after
        files = {file_of(test) for seen in sides for test in (*seen.collected, *seen.uncollected)}
        return related_files(self.ranks, files)

    @property
    def can_run(self) -> bool:
        """Whether the target or a related test got as far as its body, on either side."""
        targets = [seen for runs in self.targets for seen in (runs.patched.before, runs.patched.after)]
        flaky = set(self.flaky)
        return any(result.state in _RAN for seen in targets for result in seen.results.values()) or any(
            result.state in _RAN and file_of(test) in self.related and test not in flaky
            for seen in (self.suite.before, self.suite.after)
            for test, result in seen.results.items()
        )


def is_excused(test: str, patched: SessionResult, edits: Edits, checks: Checks) -> bool:
    """A test that is meant to change may break or go, but the patch's own version of it must not fail."""
    return is_expected(test, checks) and not (edits.is_edited(test) and patched.state(test) in _RED)
