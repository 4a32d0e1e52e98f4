"""Judging a patch: which runs of pytest are made, on which trees and in what order."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from repopilot.domain.errors import SandboxFault
from repopilot.domain.gaps import Gap
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.domain.plan import Checks
from repopilot.domain.report import ReproductionTrial, TestReport
from repopilot.domain.wording import counted, listed
from repopilot.judge.baseline import (
    generous_limit,
    limits_from,
    were_only_slow,
)
from repopilot.judge.comparison import Comparison, change_in
from repopilot.judge.gaps import find_gaps
from repopilot.judge.ids import IdMap, Numbering, moved_tests, renamed_cases, unsettled_files
from repopilot.judge.imports import IMPORTER, loaded_modules, rank_files, watch_list
from repopilot.judge.outcomes import Comparisons, TargetRuns, is_excused
from repopilot.judge.policy import REPAIR, Policy
from repopilot.judge.questions import Question, Questions
from repopilot.judge.reached import ChangeReach
from repopilot.judge.repeats import FirstRuns, Pairing, Side, compare, is_quick
from repopilot.judge.report import inconclusive, report_on
from repopilot.judge.second_look import RedTests, look_at_red_tests, tests_held_up_by_hooks
from repopilot.judge.suite_plan import SuitePlan
from repopilot.judge.targets import Target, failing_target, reproduction_target, trial_of
from repopilot.runner.cold import Runner
from repopilot.runner.deadline import Deadline
from repopilot.runner.guest.names import EVERYTHING, file_of, function_of, is_named
from repopilot.runner.pool import OutOfBudget, PooledRunner, RunPool
from repopilot.runner.reach import NOTHING_REACHED, Reach
from repopilot.runner.request import RUN_NONE, PytestRequest, Selection
from repopilot.runner.results import FAILING, PASSING, SessionResult
from repopilot.runner.scrubbing import Scrubber
from repopilot.source.paths import is_test_module
from repopilot.source.tree import Tree

BUDGETS_FOR_THE_COMMAND = 3
LEAST_COMMAND_SECONDS = 30
"""A test budget bounds all the runs and the proof together: to this many times itself, or to this long if more."""
SHARE_FOR_RUNS = 0.9
"""The rest of that time is for starting RepoPilot, ending the runs and writing the report."""
MOST_SHARE_SPENT = 0.25
"""No more than this counts of the time before the first run, in which an environment may have been built."""

Ask = Callable[[SessionResult, SessionResult], Question]
"""A method of `Questions`, which waits for the first run on each tree."""


class Decided(NamedTuple):
    report: TestReport
    reach: Reach = NOTHING_REACHED
    """What each test reached with the patch."""
    was_disturbed: bool = True
    """Whether the machine or one of our limits may have decided an outcome."""
    deselected: frozenset[str] = frozenset()
    """The test functions of which the project's own options let no case run."""


def deadline_for(checks: Checks, seconds_spent: float = 0) -> Deadline | None:
    """The moment at which the test budget ends all testing, if there is one."""
    if checks.budget_seconds is None:
        return None
    seconds = max(LEAST_COMMAND_SECONDS, BUDGETS_FOR_THE_COMMAND * checks.budget_seconds)
    return Deadline(SHARE_FOR_RUNS * seconds - min(seconds_spent, MOST_SHARE_SPENT * seconds))


def evaluate(
    base: Tree,
    candidate: Tree,
    checks: Checks,
    runner: Runner,
    monitor: Monitor = SILENT,
    base_runner: Runner | None = None,
    policy: Policy = REPAIR,
) -> TestReport:
    """Judge a patch without weighing its proof. `base_runner` is for a base with other dependencies."""
    old, new = Side(base_runner or runner, base), Side(runner, candidate)
    return run_and_decide(old, new, checks, policy, (), monitor, deadline_for(checks)).report


def run_and_decide(
    old: Side,
    new: Side,
    checks: Checks,
    policy: Policy,
    gaps: Sequence[Gap],
    monitor: Monitor,
    deadline: Deadline | None,
) -> Decided:
    """Run the tests of both sides, and give the report and what each test reached with the patch.

    The report holds no secret and no path of this machine. `gaps` are those that were found before any test ran.
    """
    stale = old.runner.environment.stale_sources(old.tree.files)
    if stale:
        summary = (
            f"The environment was compiled from another version of {listed(stale)}, so tests would run stale code."
        )
        return Decided(inconclusive("stale_build", summary, gaps))
    stale = new.runner.environment.stale_sources(new.tree.files)
    if stale:
        summary = f"The patch changes {listed(stale)}, but a test run never compiles, so tests would run stale code."
        return Decided(inconclusive("needs_build", summary, gaps))
    try:
        with RunPool(min(side.runner.cores_for(side.tree) for side in (old, new)), deadline) as pool:
            new_runner = PooledRunner(new.runner, pool)
            old_runner = new_runner if old.runner is new.runner else PooledRunner(old.runner, pool)
            found, reach, red = _run(
                Side(old_runner, old.tree), Side(new_runner, new.tree), checks, policy, monitor, deadline
            )
    except SandboxFault as fault:
        summary = Scrubber(new.runner.settings)(f"The sandbox broke. {fault.explanation.message}")
        return Decided(inconclusive("sandbox_broke", summary, gaps))
    except OutOfBudget:
        summary = "The time that the test budget allows ended before the runs that a verdict needs. Raise the budget."
        return Decided(inconclusive("budget_too_small", summary, gaps))
    all_gaps = find_gaps(found, reach, red, new.runner.environment, gaps)
    report = report_on(found, reach.files(), all_gaps)
    ran = (*found.suite.after.collected, *report.target, *report.fixed)
    deselected = frozenset(map(function_of, found.suite.after.deselected)).difference(map(function_of, ran))
    return Decided(report, reach.of_head, pool.was_disturbed, deselected)


def _run(
    old: Side, new: Side, checks: Checks, policy: Policy, monitor: Monitor, deadline: Deadline | None
) -> tuple[Comparisons, ChangeReach, RedTests]:
    """Make every run. Where a test that was red on the base may pass there after all, the baseline is taken again."""
    suite = SuitePlan(old, new, checks, policy, monitor, deadline)
    found, reach, red = _Evaluation(suite).run()
    may_be_slow = were_only_slow(found.suite.before, found.suite.after, suite.first_limits, generous_limit(old.runner))
    if not red.better_afresh and not may_be_slow:
        return found, reach, red
    fresh = suite.fresh_baseline()
    if not any(change_in(test, fresh, suite.baseline) == "broken" for test in fresh.results):
        return found, reach, red  # They fail only after the tests before them.
    return _Evaluation(SuitePlan(old, new, checks, policy, monitor, deadline, fresh, suite.choice)).run()


class _Evaluation:
    """The runs for one patch, once its baseline has been taken."""

    def __init__(self, suite: SuitePlan) -> None:
        old, new, policy = suite.old, suite.new, suite.policy
        self.old, self.new, self.policy = old, new, policy
        self.checks, self.monitor = suite.checks, suite.monitor
        self.suite_plan = suite
        self._listings: dict[Selection, SessionResult] = {}
        self._base_numbering = Numbering()
        self.ranks, self.edits, self.baseline = suite.ranks, suite.edits, suite.baseline
        self.plan = suite.schedule()
        self.watch = watch_list(self.edits.source_paths, new.tree)
        self.questions = Questions(self.edits, self.ranks, policy)
        traced = tuple(path for path in self.watch if path.endswith(".py") and path in new.tree.files)
        self.pairing = Pairing(old, new, self.plan.request.replace(watch=self.watch), traced)

    def run(self) -> tuple[Comparisons, ChangeReach, RedTests]:
        """Compare the trees, and then look again at whatever a green verdict would rest on."""
        found = self._compare_trees()
        found = replace(found, held_up_by_hooks=tests_held_up_by_hooks(found, self.pairing, self.monitor))
        reach = ChangeReach(found)
        if found.broken or found.target_failing or found.timed_out:
            return found, reach, RedTests()
        return found, reach, look_at_red_tests(found, reach, self.pairing, self.monitor)

    def _compare_trees(self) -> Comparisons:
        """Run the targets, the suite, the old tests on the new source, and the new tests on the old source."""
        reproduction, targets = self._targets()
        apart = [self._run_target(target) for target in targets if not target.in_suite]
        in_suite = [target for target in targets if target.in_suite]
        target_selectors: set[str] = set()
        for target in in_suite:
            target_selectors.update(target.selection.tests or [EVERYTHING])
        proven: set[str] = set()
        for runs in apart:
            proven.update(runs.repaired)
        omitted = self.plan.omitted | self.suite_plan.left_out()

        restored = new_tests = None
        target_has_failed = any(runs.still_failing(self.checks) for runs in apart)
        suite = self._run_related_first(already_failed=target_has_failed)
        if suite:
            spared = self.plan.before.results.keys() - set(self.plan.related)
            omitted |= dict.fromkeys(spared, "stopped_early")
        else:
            self._start_runs()
            suite = self._run_suite(target_selectors, proven)
            if suite.after.out_of_budget:
                omitted |= dict.fromkeys(suite.after.unreached, "budget")
            if self.edits.test_paths and not self._has_regressed(suite):
                restored = self._run_restored(suite, proven)
                has_fix = bool(proven or restored.having("repaired"))
                new_tests = self._run_new_tests(suite, proven, has_fix=has_fix)

        self.old.runner.cancel_started()
        self.new.runner.cancel_started()
        restored_target = restored.only(target_selectors) if restored else None
        within = [TargetRuns(target, suite.only(target_selectors), restored_target, self.edits) for target in in_suite]
        loads = list(suite.after.loads)
        for runs in apart:
            loads += runs.patched.after.loads
        return Comparisons(
            checks=self.checks,
            policy=self.policy,
            edits=self.edits,
            ranks=self.ranks,
            reproduction=reproduction,
            targets=(*apart, *within),
            suite=suite,
            restored=restored,
            new_tests=new_tests,
            omitted=omitted,
            loaded=loaded_modules(loads, self.watch, self.old.tree, self.new.tree),
            has_two_environments=self.old.runner is not self.new.runner,
        )

    def _start_runs(self) -> None:
        """Begin the first run of each comparison that is likely to be needed, so that spare cores have work."""
        edits = self.edits
        self.new.runner.start(self.new.tree, self._first_request_with_patch())
        if not edits.test_paths:
            return
        restored = self._request_for_old_tests(now_differing=())
        if restored:
            self.new.runner.start(edits.restored, restored)
        new_files = [path for path in edits.test_paths if is_test_module(path) and path in edits.patched.files]
        if new_files and edits.changes_code and not edits.changes_support:
            request = self._request_for_new_tests(self.baseline)
            if not is_quick(self.plan.before):
                request = _for_files(request, new_files)
            self.old.runner.start(edits.new_tests_on_base, request)

    def _targets(self) -> tuple[ReproductionTrial | None, list[Target]]:
        """Try the reproduction, and give its trial with the targets that do fail without the patch."""
        runner, tree = self.old
        trial = None
        targets = []
        if self.checks.reproduction:
            target = reproduction_target(runner, tree, self.checks.reproduction, self.monitor)
            trial = trial_of(target)
            if not trial.set_aside:
                targets.append(target)
        if self.checks.failing:
            targets.append(failing_target(runner, tree, self.checks.failing, self.monitor, self.plan.before))
        return trial, [target for target in targets if target.failing]

    def _run_target(self, target: Target) -> TargetRuns:
        """Run a target in a process of its own: with the patch, and again with its edits to tests undone."""
        patched = self.new.tree.with_files(target.files)
        restored = self.edits.restored.with_files(target.files)
        pairing = replace(
            self.pairing,
            old=self.old._replace(tree=self.old.tree.with_files(target.files)),
            new=self.new._replace(tree=patched),
            request=PytestRequest(selection=target.selection, limits=limits_from(target.before), watch=self.watch),
            indivisible=True,
        )
        self.monitor.step("Running the target with the patch")
        with_patch = self._run_and_compare(pairing, target.before, self.questions.of_target)
        if restored.files == patched.files:
            return TargetRuns(target, with_patch, None, self.edits)
        self.monitor.step("Running the target with tests restored")
        pairing = replace(pairing, new=self.new._replace(tree=restored), trace=(), has_old_tests=True)
        with_old_tests = self._run_and_compare(pairing, target.before, self.questions.of_target)
        return TargetRuns(target, with_patch, with_old_tests, self.edits)

    def _run_related_first(self, *, already_failed: bool) -> Comparison | None:
        """Run the related tests of a long suite. They are returned only if they or the target fail the patch."""
        related, before = set(self.plan.related), self.plan.before
        if not related or not self.policy.stops_at_first_failure:
            return None
        self.monitor.step(f"Running {counted(len(related), 'related test')} with the patch")
        selection = self.plan.request.selection.narrowed(related, before.collected)
        pairing = replace(self.pairing, request=self.pairing.request.replace(selection=selection))
        after = self.new.runner.run(self.new.tree, pairing.request, self.monitor)
        first = FirstRuns(before.only(related), after, narrowed="before")
        comparison = self._compare(pairing, first, self.questions.of_related_tests)
        return comparison if already_failed or self._has_regressed(comparison) else None

    def _run_suite(self, target: Collection[str], proven: Collection[str]) -> Comparison:
        self.monitor.step(f"Running {counted(len(self.plan.before.results))} with the patch")
        ask = partial(self.questions.of_suite, target=target, proven=proven)
        before = self.plan.before
        try:
            seen = self.new.runner.run(self.new.tree, self._first_request_with_patch(), self.monitor)
        except OutOfBudget as ended:
            # Half a run passes nothing, but the failures in it stand.
            first = FirstRuns(before, ended.seen.without(self.plan.omitted))
            comparison = self._compare(self.pairing, first, ask)
            if self._has_regressed(comparison):
                return comparison
            raise
        if self.plan.under_way:
            seen = seen.without(self.plan.omitted)
        return self._finish_and_compare(self.pairing, FirstRuns(before, seen), ask)

    def _first_request_with_patch(self) -> PytestRequest:
        request = self.pairing.request
        return request.replace(selection=self.plan.under_way or request.selection)

    def _run_restored(self, suite: Comparison, proven: Collection[str]) -> Comparison:
        """Run the old tests on the new source."""
        before, edits = self.plan.before, self.edits
        request = self._request_for_old_tests(_red_tests_that_now_differ(suite))
        if request is None:
            return Comparison(before, before)
        self.monitor.step("Running the tests with the patch's edits to them undone")
        pairing = replace(
            self.pairing,
            new=self.new._replace(tree=edits.restored),
            request=self.plan.request.replace(coverage=False),  # The new code has lost its tests.
            has_old_tests=True,
        )
        if request == pairing.request:
            ask = partial(self.questions.of_old_tests, selectors={EVERYTHING}, proven=proven)
            return self._run_and_compare(pairing, before, ask)
        after = self.new.runner.run_through(edits.restored, request, self.monitor)
        ask = partial(self.questions.of_old_tests, selectors=request.selection.tests, proven=())
        return self._compare(pairing, FirstRuns(before, after, narrowed="after"), ask)

    def _request_for_old_tests(self, now_differing: Collection[str]) -> PytestRequest | None:
        """The first run of the old tests on the new source, or None if it could show nothing."""
        edits = self.edits
        if not edits.source_paths and self.old.runner is self.new.runner:  # Undoing the edits leaves the base.
            return None
        request = self.plan.request.replace(coverage=False)
        needs_every_test = not self.policy.accepts_test_edits or self.checks.failing or edits.changes_support
        if needs_every_test or is_quick(self.plan.before):
            return request
        files = self._files_that_restoring_affects(now_differing)
        return _for_files(request, files) if files else None

    def _files_that_restoring_affects(self, now_differing: Collection[str]) -> set[str]:
        """The edited test files and those that import them, and related ones with a test that the patch may fix."""
        results = self.plan.before.results
        edited = [path for path in self.edits.test_paths if not self.edits.only_adds_tests(path)]
        affected = rank_files(self.old.tree, edited).keys() & map(file_of, results)
        return affected | (self.ranks.keys() & map(file_of, now_differing))

    def _run_new_tests(self, suite: Comparison, proven: Collection[str], *, has_fix: bool) -> Comparison | None:
        """Run the patch's version of each test that it may have changed on the old source."""
        passing = (test for test, result in suite.after.results.items() if result.state in PASSING)
        tests = {test for test in passing if test not in proven and self._may_be_new(test, suite)}
        if not tests or not self.edits.changes_code:
            return None
        self.monitor.step("Running the patch's tests on the unpatched source")
        pairing = replace(
            self.pairing,
            old=self.old._replace(tree=self.edits.new_tests_on_base),
            request=self._request_for_new_tests(suite.after),
        )
        ask = partial(self.questions.of_new_tests, tests=tests)
        if not is_quick(suite.after):
            request = _for_files(pairing.request, set(map(file_of, tests)))
            before = self.old.runner.run_through(pairing.old.tree, request, self.monitor)
            comparison = self._compare(pairing, FirstRuns(before, suite.after, narrowed="before"), ask)
            # A new test may show the fault only after tests of other files. A repair is worth the run that finds out.
            if has_fix or comparison.changes or comparison.unsteady or not self.policy.must_show_fix:
                return comparison
        before = self.old.runner.run_through(pairing.old.tree, pairing.request, self.monitor)
        return self._compare(pairing, FirstRuns(before, suite.after), ask)

    def _request_for_new_tests(self, timed: SessionResult) -> PytestRequest:
        return self.plan.request.replace(coverage=False, limits=limits_from(timed))

    def _may_be_new(self, test: str, suite: Comparison) -> bool:
        """Whether the patch may have changed what a passing test checks."""
        if self.edits.is_edited(test):
            return True
        if is_named(test, Selection.named(self.checks.expect_change, self.new.tree).tests):
            return True
        state = suite.before.state(test)
        if state not in PASSING:
            return state in ("gone", "skipped", "deselected")  # One that failed must pass under the old tests.
        path = file_of(test)
        is_near = path in self.ranks and self.ranks[path] <= IMPORTER
        return path in self.edits.test_paths or (is_near and self.edits.changes_support)

    def _run_and_compare(self, pairing: Pairing, before: SessionResult, ask: Ask) -> Comparison:
        """Make the first run on the new tree, and compare."""
        runner, tree = pairing.new
        seen = runner.run(tree, pairing.request, self.monitor)
        return self._finish_and_compare(pairing, FirstRuns(before, seen), ask)

    def _finish_and_compare(self, pairing: Pairing, first: FirstRuns, ask: Ask) -> Comparison:
        """Compare two first runs. A crash or hang ends that on the new tree only if it is the patch's doing."""
        runner, tree = pairing.new
        before, seen = first.before, first.after
        only_reports = pairing.has_old_tests and self.policy.accepts_test_edits
        endings = [name for name in seen.endings if seen.limited.get(name, "time") == "time"]
        if not only_reports and any(change_in(name, before, seen) == "broken" for name in endings):
            comparison = self._compare(pairing, FirstRuns(before, seen), ask)
            if self._has_regressed(comparison):
                return comparison
        seen = runner.finish(tree, pairing.request, seen, self.monitor)
        return self._compare(pairing, FirstRuns(before, seen), ask)

    def _compare(self, pairing: Pairing, first: FirstRuns, ask: Ask) -> Comparison:
        """Match up the ids of two first runs, and repeat what differs between them."""
        question = ask(first.before, first.after)
        return compare(pairing, first, question, self._learn_ids(pairing, first, question), self.monitor)

    def _learn_ids(self, pairing: Pairing, first: FirstRuns, question: Question) -> IdMap:
        """Find out which test of the new tree is which of the old."""
        trees = (pairing.old.tree, pairing.new.tree)
        numbering = self._numbering(pairing, first)
        before, after = numbering(first.before), numbering(first.after)
        cases = renamed_cases(before, after, *trees)
        renamed = {old: new for old, new in cases.items() if function_of(new) not in question.must_pass}
        if question.allows_removal:
            renamed |= moved_tests(before.renamed(lambda test: cases.get(test, test)), after, *trees)
        return IdMap(numbering, renamed, self.plan.before, lenient_xfail=pairing.has_old_tests)

    def _numbering(self, pairing: Pairing, first: FirstRuns) -> Numbering:
        """Find the ids that differ again in another collection of the old tree, and so were never the patch's doing."""
        trees, request = (pairing.old.tree, pairing.new.tree), pairing.request
        files = unsettled_files(first.before, first.after, *trees)
        if not files:
            return Numbering()
        known = self._base_numbering
        if not known.files and not unsettled_files(known(first.before), known(first.after), *trees):
            return known
        selection = request.selection.replace(tests=request.selection.tests or tuple(files))
        listing = request.replace(selection=selection, order=RUN_NONE, lightweight=True)
        again = self._collected_again(pairing.old, listing)
        numbering = Numbering.between(first.before, again.only(files))
        if pairing.old.tree is self.old.tree:
            self._base_numbering = numbering
        return numbering

    def _collected_again(self, side: Side, listing: PytestRequest) -> SessionResult:
        """Collect some tests once more. Several comparisons have the base as their old tree, and share its listing."""
        if side.tree is not self.old.tree:
            return side.runner.run(side.tree, listing, self.monitor)
        if listing.selection not in self._listings:
            self._listings[listing.selection] = side.runner.run(side.tree, listing, self.monitor)
        return self._listings[listing.selection]

    def _has_regressed(self, comparison: Comparison) -> bool:
        return not all(is_excused(test, comparison, self.edits, self.checks) for test in comparison.having("broken"))


def _red_tests_that_now_differ(suite: Comparison) -> list[str]:
    """The tests that failed on the base, as expected or not, and do otherwise with the patch."""
    red = [test for test, result in suite.before.results.items() if result.state in (*FAILING, "xfailed")]
    return [test for test in red if suite.after.state(test) != suite.before.state(test)]


def _for_files(request: PytestRequest, files: Collection[str]) -> PytestRequest:
    return request.replace(selection=request.selection.replace(tests=tuple(sorted(files))))
