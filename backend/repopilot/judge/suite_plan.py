"""Which tests of the suite run for one patch, in what order and under what limits, and their run without it."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from repopilot.domain.errors import about_field
from repopilot.domain.monitor import Monitor
from repopilot.domain.plan import Checks
from repopilot.domain.report import Omission
from repopilot.judge.baseline import (
    Schedule,
    all_tests,
    baseline,
    baseline_request,
    first_run_limits,
    generous_limit,
    hung_tests,
    limits_from,
    new_test_limit,
    require_matches,
    schedule,
)
from repopilot.judge.choosing import Choice, Chooser
from repopilot.judge.edits import Edits
from repopilot.judge.imports import IMPORTER, NAMESAKE, rank_files, watch_list
from repopilot.judge.policy import Policy
from repopilot.judge.repeats import Side
from repopilot.runner.deadline import Deadline
from repopilot.runner.guest.names import file_of, is_named
from repopilot.runner.pool import OutOfBudget
from repopilot.runner.request import Limits, Order, PytestRequest, Selection
from repopilot.runner.results import FAILING, SessionResult
from repopilot.source.paths import is_test_module

SHARE_FOR_BASELINE = 0.45
"""Of the time that is left, what the run without the patch may take, even if it is then in the middle of a test."""


class SuitePlan:
    """Making one chooses the tests and takes their baseline."""

    def __init__(
        self,
        old: Side,
        new: Side,
        checks: Checks,
        policy: Policy,
        monitor: Monitor,
        deadline: Deadline | None,
        known_baseline: SessionResult | None = None,
        known_choice: Choice | None = None,
    ) -> None:
        self.old, self.new = old, new
        self.checks = checks
        self.policy = policy
        self.monitor = monitor
        changed = old.tree.changed_paths(new.tree)
        self.ranks = rank_files(old.tree, changed)
        # The patch's own tests and the target's files run whatever narrows the suite.
        own = [*filter(is_test_module, changed), *Selection.named(checks.failing, old.tree).paths]
        self.asked = Selection.named([*checks.only, *own] if checks.only else [], new.tree)
        self.first_limits = first_run_limits(old.runner)
        self.choice = known_choice or self._choose(own)
        self.selection = self.choice.selection
        self.priorities = self.ranks | dict.fromkeys(own, NAMESAKE)
        self.baseline_order = Order()
        if checks.budget_seconds is not None and deadline:
            self.priorities = self.choice.order
            stop_after = deadline.left * SHARE_FOR_BASELINE
            self.baseline_order = Order(
                ranks=self.priorities, spared=NAMESAKE, budget=checks.budget_seconds, stop_after=stop_after
            )
        self.ranks = dict.fromkeys(self.choice.reaching_files, IMPORTER) | self.ranks
        self.baseline = known_baseline or self._take_baseline(changed)
        if not self.choice.omitted:
            only_in_unchanged_files = tuple(name for name in checks.only if file_of(name) not in changed)
            with about_field("only"):
                require_matches(only_in_unchanged_files, self.baseline)
        self.edits = Edits(old.tree, new.tree, [*self.baseline.collected, *self.baseline.uncollected])

    def fresh_baseline(self) -> SessionResult:
        """Run the suite on the base again, and put that in the cache."""
        runner, tree = self.old
        self.monitor.step("Running the tests without the patch again")
        request = baseline_request(runner, tree, self.selection).replace(order=self.baseline_order)
        generous = generous_limit(runner)
        request = request.replace(limits=Limits(startup=generous, usual=generous))
        seen = runner.run_through(tree, request, self.monitor)
        runner.remember(tree, request, seen)
        return seen

    def schedule(self) -> Schedule:
        """Choose the tests to run with the patch, and their time limits."""
        budget = None if self.choice.omitted else self.checks.budget_seconds
        if self.baseline.timed_out:  # The suite is too long to run whole, so part of it must do.
            budget = min(budget or float("inf"), self.old.runner.settings.test_timeout / 2)
        plan = schedule(self.baseline, self.selection, self.priorities, budget, self.edits.test_paths)
        limits = self._with_slow(plan.request.limits, self._cut_short())
        if self.policy.accepts_test_edits:
            limits = self._with_new(limits, self.edits.test_paths, self.baseline.slowest_seconds)
        limits = limits.replace(tests=limits.tests | self._limits_of_old_tests_in_edited_files())
        plan = replace(plan, request=plan.request.replace(limits=limits))
        if self.choice.omitted:
            return self._keeping_the_choice(plan)
        ran = plan.before.results
        reordered = budget is not None and list(ran) != [test for test in plan.before.collected if test in ran]
        if reordered and any(result.state in FAILING for result in ran.values()):
            # A failure that only the budget's order caused would hide a regression.
            doing = "Running the chosen tests without the patch"
            before = self.old.runner.run_cached(self.old.tree, plan.request, self.monitor, doing)
            return replace(plan, before=before.replace(halted=before.halted or bool(plan.omitted)))
        return plan

    def left_out(self) -> dict[str, Omission]:
        """The tests that were not selected, each with the reason."""
        return self._left_out_by_only() | self.choice.omitted

    def _left_out_by_only(self) -> dict[str, Omission]:
        """The tests that do not run because the user narrowed the suite to others."""
        if not self.asked.tests:
            return {}
        record = self.old.runner.reach_record() if self.choice.omitted else None
        everything = record.tests if record else all_tests(self.old.runner, self.old.tree, self.monitor)
        wanted = set(self.asked.tests)
        return {test: "only" for test in everything if not is_named(test, wanted)}

    def _choose(self, own: Collection[str]) -> Choice:
        """Narrow the suite to the tests that reach the change or fit the budget, where either is asked for."""
        runner, tree = self.old
        has_budget = self.checks.budget_seconds is not None
        if not has_budget and not self.checks.reaching_tests:
            return Choice(self.asked)
        record = runner.reach_record()
        if not has_budget and not self.checks.only and (record is None or record.is_sample):
            self.monitor.notice("The whole suite runs once without the change, to record what each test reaches.")
            whole = baseline_request(runner, tree, Selection())
            self.monitor.step("Recording what each test reaches")
            runner.remember(tree, whole, runner.recall(tree, whole) or runner.run_through(tree, whole, self.monitor))
            record = runner.reach_record()
        return Chooser(tree, self.new.tree, self.ranks, set(own), record).choose(self.checks, self.asked)

    def _take_baseline(self, changed: Collection[str]) -> SessionResult:
        """Run the suite without the patch, and meanwhile with it, unless the baseline is to choose what runs."""
        chooses_tests = self.checks.budget_seconds is not None and not self.choice.omitted
        if not chooses_tests and not self.policy.stops_at_first_failure:
            limits = self._with_slow(self.first_limits, self.first_limits.tests)
            slowest_seconds = self.old.runner.suite_times().slowest_seconds or 0
            limits = self._with_new(limits, filter(is_test_module, changed), slowest_seconds)
            watch = watch_list(changed, self.new.tree)
            request = PytestRequest(selection=self.selection, order=self._order, limits=limits, watch=watch)
            self.new.runner.start(self.new.tree, request)
        seen = baseline(self.old.runner, self.old.tree, self.selection, self.baseline_order, self.monitor)
        if seen.out_of_budget and not seen.results:
            raise OutOfBudget
        return seen

    @property
    def _order(self) -> Order:
        """The order of every run after the baseline. Tests that were chosen beforehand keep that of the baseline."""
        return Order(ranks=self.baseline_order.ranks) if self.choice.omitted else Order()

    def _with_slow(self, limits: Limits, names: Collection[str]) -> Limits:
        """Let these tests be as slow as any that a project may have."""
        return limits.replace(tests=limits.tests | dict.fromkeys(names, generous_limit(self.new.runner)))

    def _with_new(self, limits: Limits, files: Iterable[str], slowest_seconds: float) -> Limits:
        """Give the tests of these files the time of one that has never run."""
        seconds = max(limits.usual, new_test_limit(self.new.runner, slowest_seconds))
        return limits.replace(tests=limits.tests | dict.fromkeys(files, seconds))

    def _cut_short(self) -> list[str]:
        """The tests that may only be slow, since the baseline gave them a short time."""
        targets = Selection.named(self.checks.failing, self.old.tree).tests
        generous = generous_limit(self.old.runner)
        cut_short = [test for test in hung_tests(self.baseline) if self.first_limits.of(test) < generous]
        return [test for test in cut_short if not is_named(test, targets)]

    def _limits_of_old_tests_in_edited_files(self) -> dict[str, float]:
        """A test that the patch leaves as it is keeps the limit of its own time, whatever its new neighbours get."""
        if self.edits.changes_support:
            return {}
        timed, edited_files = limits_from(self.baseline), set(self.edits.test_paths)
        limits = {}
        for test, result in self.baseline.results.items():
            if file_of(test) in edited_files and result.state == "passed" and not self.edits.is_edited(test):
                limits[test] = timed.of(test)
        return limits

    def _keeping_the_choice(self, plan: Schedule) -> Schedule:
        """Have the patch run the chosen tests as the baseline did, without those that it had no time for."""
        request = plan.request.replace(order=self._order)
        missed = plan.omitted.keys() - self.choice.omitted.keys()
        if not missed:
            return replace(plan, request=request.replace(selection=self.selection))
        plan = replace(plan, request=request)
        if self.checks.budget_seconds is not None:
            plan = replace(plan, omitted=dict.fromkeys(plan.omitted, "budget"))
            if self._is_nearly_done_with_patch(missed):
                return replace(plan, under_way=self.selection)
        self.new.runner.cancel_started()
        return plan

    def _is_nearly_done_with_patch(self, missed: Collection[str]) -> bool:
        """Whether the run that began beside the baseline has less left to do than a new one without `missed` would."""
        began_beside = self.new.runner.cores_for(self.new.tree) > 1 and not self.policy.stops_at_first_failure
        record = self.old.runner.reach_record()
        if not began_beside or record is None or any(record.tests.get(test) is None for test in missed):
            return False
        seconds_left = sum(record.tests[test] or 0 for test in missed)
        seconds_done = sum(record.tests.get(test) or 0 for test in self.baseline.results)
        return seconds_left < seconds_done
