"""The runs that measure a proof: coverage, replay and near misses, in one warm session and within one budget."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice

from repopilot.domain.monitor import Monitor
from repopilot.domain.proof import SuspectPattern
from repopilot.judge.strength.behaviour import CallPair, Replayer
from repopilot.judge.strength.bounds import with_tripwire
from repopilot.judge.strength.callers import Callers
from repopilot.judge.strength.change import ChangedStatement, SourceChange, new_statements
from repopilot.judge.strength.coverage import DiffCoverage
from repopilot.judge.strength.near_misses import NearMiss, mutants, undone_hunks, with_another_value
from repopilot.judge.strength.patterns import new_constants
from repopilot.runner.guest.names import function_of
from repopilot.runner.warm import Deadline, WarmJob, WarmSession
from repopilot.runner.warm_pool import WarmPool
from repopilot.source.tree import Contents

FIRST_TESTS_SECONDS = 0.15
"""What a near miss's first tests may take together. Only one that passes them and is seen to differ gets the rest."""
QUICK_SUITE_SECONDS = 2
"""A near miss must pass the whole of a suite this quick to be reported, and not only the tests around it."""
REPLAYED_FIXES = 4
REPLAYED_OTHERS = 3
"""How many tests are replayed for each piece of changed code: of those that show the fix, and of the others."""
MOST_REPLAYED = 16
SLOWEST_REPLAYED_SECONDS = 1.0
MOST_CONSTANTS = 5
ROUNDS = 3
"""Each step keeps time back for the next. A further round spends what they did not need."""


@dataclass
class Observations:
    """What the experiments saw. It is filled in step by step, so that a fault loses nothing that came before it."""

    coverage_known: bool = False
    """Every changed statement is known to be run, or known not to be."""
    uncovered: list[ChangedStatement] = field(default_factory=list)
    run_by_failing_tests: list[ChangedStatement] = field(default_factory=list)
    """The uncovered statements that only failing tests run."""
    skipped: int = 0
    """How many tests that import the change were skipped. Where they do run, they may hold what the others do not."""
    only_reaching_tests: bool = False
    """The survivors met no test but those that were seen to reach the change."""
    special_cases: list[SuspectPattern] = field(default_factory=list)
    """New constants that the tests of the fix need to have exactly their value."""
    planned: list[NearMiss] = field(default_factory=list)
    caught: list[NearMiss] = field(default_factory=list)
    same_on_replay: list[NearMiss] = field(default_factory=list)
    """The near misses that passed their first tests, and did as the patch does on every replayed call."""
    survivors: dict[NearMiss, CallPair | None] = field(default_factory=dict)
    """The near misses that pass every test that could notice them, each with a call that differs, if one does."""
    untried_bound: NearMiss | None = None
    """A mutant that is the same on replay only because no test and no replayed call comes to the bound it moves."""
    fixed: Sequence[str] = ()
    """The tests that show the fix."""
    against_base: list[CallPair] = field(default_factory=list)
    """Every call that was replayed both with the patch and without it."""
    against_rivals: list[CallPair] = field(default_factory=list)
    """For each other patch that passes the same tests, one call on which it differs."""
    finished: bool = False

    @property
    def undecided(self) -> list[NearMiss]:
        """The planned near misses that are not yet known to be caught, to survive or to be harmless."""
        decided = {*self.caught, *self.survivors}
        for miss in self.same_on_replay:
            # Behaving the same clears a mutant only where the tests have shown, by catching another, that they check.
            if miss.edit and not self.nothing_caught_near(miss):
                decided.add(miss)
        return [miss for miss in self.planned if miss not in decided]

    def mutants_near(self, miss: NearMiss) -> list[NearMiss]:
        """The mutants of the same function, or of the same file's code outside functions."""
        return [one for one in self.planned if one.edit and (one.path, one.function) == (miss.path, miss.function)]

    def nothing_caught_near(self, miss: NearMiss) -> bool:
        """Whether the tests caught no mutant at all, or none of several in this one's function."""
        if not any(one.edit for one in self.caught):
            return True
        near = self.mutants_near(miss)
        return len(near) > 1 and set(near).isdisjoint(self.caught)


@dataclass
class Experiments:
    session: WarmSession
    pool: WarmPool
    coverage: DiffCoverage
    replayer: Replayer
    callers: Callers
    changes: Sequence[SourceChange]
    deadline: Deadline
    monitor: Monitor
    seen: Observations
    _passed: dict[NearMiss, set[str]] = field(default_factory=dict)
    _differing: dict[NearMiss, CallPair | None] = field(default_factory=dict)
    """The near misses that are not known to do as the patch does, each with a call that shows it, if one does."""

    def run(
        self, base: Contents | None, rivals: Sequence[Contents], annotations: Sequence[NearMiss], *, shows_fix: bool
    ) -> None:
        """Run every experiment, and note the results in `seen`.

        `base` and each of the `rivals` are the files that turn the patched code into that version.
        """
        self.seen.fixed = self.coverage.fixed
        self._measure_coverage()
        if shows_fix:
            self._try_other_values()
        compared = self._compare_versions(base, rivals)
        self.seen.planned = self._plan_near_misses(annotations, shows_fix=shows_fix)
        for _ in range(ROUNDS):
            if self.seen.undecided and self.deadline.left:
                self._try_near_misses(self.seen.undecided)
        # A mutant that behaved the same has met only the first tests, so the count of those caught may be too low.
        untried = [miss for miss in self.seen.same_on_replay if miss not in self.seen.survivors]
        self._run_tests_on(untried, self._tests_for, self._share_of_time(0.3))
        tried_bounds = self._look_for_untried_bound()
        self.seen.finished = self.seen.coverage_known and compared and tried_bounds and not self.seen.undecided

    def _plan_near_misses(self, annotations: Sequence[NearMiss], *, shows_fix: bool) -> list[NearMiss]:
        """List the near misses that some test could notice."""
        unrun = {statement.node for _, statement in self.coverage.not_seen(self.changes)}
        run = [(change, statement) for change, statement in new_statements(self.changes) if statement.node not in unrun]
        misses = list(annotations)
        if shows_fix:
            misses += undone_hunks(self.changes)
        misses += mutants(run)
        return [miss for miss in misses if miss.is_annotation or self._tests_for(miss)]

    def _share_of_time(self, part: float) -> Deadline:
        """Give a step part of the time that is left, so that a slow one leaves some for the next."""
        return self.deadline.within(self.deadline.left * part)

    def _measure_coverage(self) -> None:
        self.monitor.step("Tracing which tests run the changed lines")
        self.coverage.start(self.deadline)
        if self.coverage.not_seen(self.changes):
            self.coverage.extend(self._share_of_time(0.9))
        looked_everywhere = self.coverage.probe(self.coverage.not_seen(self.changes), self._share_of_time(0.6))
        unseen = self.coverage.not_seen(self.changes)
        if looked_everywhere and self.coverage.complete:
            for change, statement in unseen:
                if self.coverage.is_in_doubt(change.path, statement.lines):
                    continue
                self.seen.uncovered.append((change, statement))
                if self.coverage.failing_tests_run(change.path, statement.lines):
                    self.seen.run_by_failing_tests.append((change, statement))
        self.seen.coverage_known = len(self.seen.uncovered) == len(unseen)

    def _try_other_values(self) -> None:
        """Change each new constant that looks like test data. If the fix's tests then fail, it was written for them."""
        deadline = self._share_of_time(0.3)
        for change, constant, pattern in islice(new_constants(self.changes), MOST_CONSTANTS):
            tests = self.session.steady(self.coverage.fixed[:MOST_REPLAYED], deadline.left)
            result = self.session.run_one(WarmJob(tests, with_another_value(change, constant)), deadline.left)
            if result and result.culprit:
                self.seen.special_cases.append(pattern)

    def _compare_versions(self, base: Contents | None, rivals: Sequence[Contents]) -> bool:
        """Replay calls on the base and on each rival beside the patch. Returns False if time ran out."""
        self.monitor.step("Replaying the changed code on the tests' inputs and their neighbours")
        tests_by_span = []
        for change in self.changes:
            tests_by_span += [self.coverage.tests_for(change.path, lines) for lines in change.spans]
        tests = self._tests_to_replay(tests_by_span)
        deadline = self._share_of_time(0.6)
        pairs = self.replayer.compare(base, tests, deadline) if base else []
        self.seen.against_base = pairs or []
        finished = pairs is not None
        for rival in rivals:
            pairs = self.replayer.compare(rival, tests, deadline)
            if pairs is None:
                finished = False
                continue
            differing = [pair for pair in pairs if pair.differs]
            crashes = [pair for pair in differing if pair.patched.crashed]
            self.seen.against_rivals += (crashes or differing)[:1]
        return finished

    def _try_near_misses(self, misses: Sequence[NearMiss]) -> None:
        """Try near misses on ever more tests: the quickest first, then all that run their lines, then wider ones."""
        self.monitor.step("Trying the tests on the patch's near misses")
        fresh = [miss for miss in misses if miss not in self._differing and miss not in self.seen.same_on_replay]
        for miss in self._run_tests_on(fresh, self._first_tests, self._share_of_time(0.6)):
            if not self._replay(miss):
                break
        if self._possible_survivors():
            self._run_tests_on(self._possible_survivors(), self._tests_for, self._share_of_time(0.3))
        if self._possible_survivors():
            self.coverage.extend(self._share_of_time(0.9))
        if not self.coverage.has_every_reaching_test:
            return
        self.seen.only_reaching_tests = not self.coverage.complete
        for miss in self._possible_survivors():
            if miss not in self.seen.undecided or not self._run_tests_on([miss], self._tests_for, self.deadline):
                continue
            if self._passes_wider_tests(miss) and self._passed_all_its_tests(miss):
                self.seen.survivors[miss] = self._differing.get(miss)

    def _possible_survivors(self) -> list[NearMiss]:
        """The near misses that would be reported if they passed every test, those seen to differ first."""
        undecided = self.seen.undecided
        return [miss for miss in (*self._differing, *self.seen.same_on_replay) if miss in undecided]

    def _replay(self, miss: NearMiss) -> bool:
        """Replay calls on a near miss, and note whether it behaves as the patch does. Returns False if time ran out."""
        if miss.is_annotation:  # Its effect lies in a library, whose calls are not replayed.
            self._differing[miss] = None
            return True
        tests = self._tests_to_replay([self._tests_for(miss)])
        pairs = self.replayer.compare(miss.contents, tests, self._share_of_time(0.6))
        if pairs is None:
            return False
        shown = [pair for pair in pairs if pair.differs and not pair.patched.crashed]
        if shown:
            self._differing[miss] = shown[0]
        elif not pairs or any(pair.leaves_other_state and not pair.patched.raised for pair in pairs):
            self._differing[miss] = None
        else:
            self.seen.same_on_replay.append(miss)
        return True

    def _look_for_untried_bound(self) -> bool:
        """Note the first mutant that looks harmless only for want of an input. Returns False if time ran out."""
        if self.seen.survivors or self.seen.uncovered:
            return True  # The proof is weak in any case.
        changes = {change.path: change for change in self.changes}
        for miss in self.seen.same_on_replay:
            is_uncaught_mutant = miss.edit and miss not in self.seen.caught
            tripwire = with_tripwire(changes[miss.path], miss) if is_uncaught_mutant else {}
            if not tripwire:
                continue
            tests = self.session.steady(self._tests_for(miss), self.deadline.left)
            result = self.session.run_one(WarmJob(tests, tripwire), self.deadline.left)
            if result is None:
                return False
            if not result.passed:
                continue
            pairs = self.replayer.compare(tripwire, self._tests_to_replay([self._tests_for(miss)]), self.deadline)
            if pairs is None:
                return False
            if not any(pair.differs for pair in pairs):
                self.seen.untried_bound = miss
                break
        return True

    def _passes_wider_tests(self, miss: NearMiss) -> bool:
        """Whether a near miss passes the tests that could get its result without running its line, as from a cache."""
        is_quick = sum(result.seconds for result in self.coverage.passing.values()) <= QUICK_SUITE_SECONDS
        callers = None if is_quick else self.callers.of(miss.function)
        wider = list(self.coverage.passing) if callers is None else self.coverage.tests_near(callers)
        if self._passed[miss].issuperset(wider):
            return True
        # Together with those that it has passed, since one of them may leave behind what another checks.
        tests = [*self._passed.pop(miss), *wider]
        return bool(self._run_tests_on([miss], lambda _: tests, self.deadline))

    def _passed_all_its_tests(self, miss: NearMiss) -> bool:
        """Whether a near miss passed every test of its lines, with none left out for failing in this session."""
        if self.coverage.is_in_doubt(miss.path, miss.reached_by):
            return False
        return self._passed[miss].issuperset(self._tests_for(miss))

    def _run_tests_on(
        self, misses: Sequence[NearMiss], tests_for: Callable[[NearMiss], Iterable[str]], deadline: Deadline
    ) -> list[NearMiss]:
        """Run each near miss on those of its tests that it has not passed yet, as far as time allows.

        Returns the near misses that pass. One that fails is noted as caught.
        """
        passing: list[NearMiss] = []
        waiting = [miss for miss in misses if miss not in self.seen.caught]
        while waiting:
            self.monitor.advance(len(misses) - len(waiting), len(misses))
            size = self.pool.batch_size
            batch, waiting = waiting[:size], waiting[size:]
            jobs = {}
            for miss in batch:
                passed = self._passed.setdefault(miss, set())
                untried = [test for test in tests_for(miss) if test not in passed]
                tests = self.session.steady(untried, deadline.left) if untried else ()
                if tests:
                    jobs[miss] = WarmJob(tests, miss.contents)
                elif deadline.left or not untried:
                    passing.append(miss)
            for miss, result in zip(jobs, self.pool.run(list(jobs.values()), deadline), strict=True):
                if result is None:
                    waiting = []
                elif result.invalid:
                    self.seen.planned = [other for other in self.seen.planned if other is not miss]
                elif not result.passed:
                    self.seen.caught.append(miss)
                else:
                    self._passed[miss].update(result.job.tests)
                    passing.append(miss)
        return [miss for miss in misses if miss in passing]

    def _tests_for(self, miss: NearMiss) -> list[str]:
        if miss.is_annotation:
            return list(self.coverage.passing)
        return self.coverage.tests_for(miss.path, miss.reached_by)

    def _first_tests(self, miss: NearMiss) -> Iterable[str]:
        """Yield the few tests that a near miss meets first: those that show the fix, and others while time allows."""
        spent = 0.0
        for test in self._tests_for(miss):
            if spent <= FIRST_TESTS_SECONDS or test in self.coverage.fixed[:MOST_REPLAYED]:
                spent += self.coverage.passing[test].seconds
                yield test

    def _tests_to_replay(self, tests_by_span: Iterable[Sequence[str]]) -> tuple[str, ...]:
        """Choose a few quick and varied tests for each piece of changed code, from the tests that reach it."""
        fixed = set(self.coverage.fixed)
        chosen: list[str] = []
        for tests in tests_by_span:
            quick = [test for test in tests if self.coverage.passing[test].seconds < SLOWEST_REPLAYED_SECONDS]
            chosen += _sample([test for test in quick if test in fixed], REPLAYED_FIXES)
            chosen += _sample([test for test in quick if test not in fixed], REPLAYED_OTHERS)
        distinct = list(dict.fromkeys(chosen))
        return tuple(self.session.in_order(distinct[:MOST_REPLAYED]))


def _sample(tests: Sequence[str], most: int) -> Sequence[str]:
    """Pick evenly spaced tests, of different test functions if there are enough."""
    by_function = {function_of(test): test for test in tests}
    if len(by_function) >= most:
        tests = list(by_function.values())
    if len(tests) <= most:
        return tests
    return [tests[place * len(tests) // most] for place in range(most)]
