"""Judging a patch: the target, then the suite, each against the same tests on unpatched code."""

from collections.abc import Collection
from contextlib import suppress

from repopilot.domain.errors import SandboxFault
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.domain.plan import Checks
from repopilot.domain.report import Omission, ReproductionTrial, TestReport
from repopilot.source.paths import is_test_module
from repopilot.source.tree import Tree
from repopilot.testing.baseline import Schedule, all_tests, baseline, limits_from, require_matches, schedule
from repopilot.testing.comparison import Comparison, Trial
from repopilot.testing.edits import Edits
from repopilot.testing.findings import Findings, TargetRuns, is_excused, is_expected
from repopilot.testing.imports import IMPORTER, NAMESAKE, changed_lines, loaded_modules, rank_files, watch_list
from repopilot.testing.plugin.names import file_of, is_named
from repopilot.testing.request import Order, PytestRequest, Selection, heads_of, normalize_selector
from repopilot.testing.results import FAILING, PASSING
from repopilot.testing.runner import PytestRunner
from repopilot.testing.scrubbing import Scrubber
from repopilot.testing.summaries import counted, listed
from repopilot.testing.targets import Target, failing_target, reproduction_target, trial_of
from repopilot.testing.verdict import inconclusive, report_on

TRACE_SECONDS = 60
_TRACEABLE = ("passed", "xpassed", "failed")


def evaluate(
    base: Tree, candidate: Tree, policy: Checks, runner: PytestRunner, monitor: Monitor = SILENT
) -> TestReport:
    """The report holds no secret and no path of this machine."""
    if stale := runner.environment.stale_sources(base.files):
        return inconclusive(
            f"The environment was compiled from another version of {listed(stale)}, so tests would run stale code; "
            "build it again with `repopilot env build`."
        )
    if stale := runner.environment.stale_sources(candidate.files):
        return inconclusive(
            f"The patch changes {listed(stale)}, but a repair never compiles, so tests would run stale code; "
            "keep the patch to files that need no build."
        )
    try:
        return _Hearing(runner, base, candidate, policy, monitor).report()
    except SandboxFault as fault:
        return inconclusive(Scrubber(runner.settings)(f"The sandbox broke. {fault}"))


class _Hearing:
    """The runs for one patch, in the order in which they are made."""

    def __init__(self, runner: PytestRunner, tree: Tree, candidate: Tree, checks: Checks, monitor: Monitor) -> None:
        self.runner, self.checks, self.monitor = runner, checks, monitor
        self.ranks = rank_files(tree, tree.changed_paths(candidate))
        # The patch's own tests run whatever narrows the suite.
        own = [path for path in tree.changed_paths(candidate) if is_test_module(path)] if checks.only else []
        self.selection = Selection.named([*checks.only, *own], candidate)
        budget = checks.budget_seconds
        hurried = Order() if budget is None else Order(ranks=self.ranks, spared=NAMESAKE, budget=budget)
        self.baseline = baseline(runner, tree, self.selection, hurried, monitor)
        require_matches("--only", tuple(name for name in checks.only if file_of(name) not in own), self.baseline)
        self.edits = Edits(tree, candidate, self.baseline.collected)
        self.watch = watch_list(self.edits.source_paths, self.edits.patched)

    def report(self) -> TestReport:
        reproduction, candidates = self._targets()
        targets = tuple(self._run_target(target) for target in candidates if target.failing)
        plan = self._schedule(already_failed=any(runs.still_failing(self.checks) for runs in targets))
        proven = {test for runs in targets for test in runs.repaired}
        suite = self._run_suite(plan, proven)
        restored = advanced = None
        excused = all(is_excused(test, suite.after, self.edits, self.checks) for test in suite.having("broken"))
        if self.edits.test_paths and excused:
            restored = self._run_restored(plan, proven)
            advanced = self._run_advanced(plan, suite, proven)
        loads = [load for runs in (suite, *(runs.patched for runs in targets)) for load in runs.after.loads]
        loaded = loaded_modules(loads, self.watch, self.edits.original, self.edits.patched)
        omitted = self._outside_only() | plan.omitted
        found = Findings(
            self.checks, self.edits, self.ranks, reproduction, targets, suite, restored, advanced, omitted, loaded
        )
        return self._with_lines(report_on(found), found)

    def _targets(self) -> tuple[ReproductionTrial | None, list[Target]]:
        trial, targets = None, []
        if self.checks.reproduction:
            target = reproduction_target(self.runner, self.edits.original, self.checks.reproduction, self.monitor)
            trial = trial_of(target)
            targets += [] if trial.set_aside else [target]
        if self.checks.failing:
            targets.append(failing_target(self.runner, self.edits.original, self.checks.failing, self.monitor))
        return trial, targets

    def _run_target(self, target: Target) -> TargetRuns:
        old, patched, restored = (
            tree.with_files(target.files) for tree in (self.edits.original, self.edits.patched, self.edits.restored)
        )
        request = PytestRequest(selection=target.selection, limits=limits_from(target.before), watch=self.watch)

        def on(new: Tree, doing: str) -> Comparison:
            self.monitor.step(doing)
            return Trial(
                self.runner, self.monitor, old, new, request, target.before, is_expected=self._expects, indivisible=True
            ).run()

        runs = on(patched, "Running the target with the patch")
        again = None if restored.files == patched.files else on(restored, "Running the target with tests restored")
        return TargetRuns(target, runs, again)

    def _schedule(self, *, already_failed: bool) -> Schedule:
        budget = self.checks.budget_seconds
        if self.baseline.timed_out:  # The suite is too long to run whole, so part of it must do.
            budget = min(budget or float("inf"), self.runner.settings.test_timeout / 2)
        return schedule(
            self.baseline,
            self.selection,
            self.ranks,
            budget=budget,
            new_files=self.edits.test_paths,
            expected=map(normalize_selector, self.checks.expect_change),
            already_failed=already_failed,
        )

    def _outside_only(self) -> dict[str, Omission]:
        if not self.selection.tests:
            return {}
        everything = all_tests(self.runner, self.edits.original, self.monitor)
        wanted = set(self.selection.tests)
        return {test: "only" for test in everything if not is_named(test, wanted)}

    def _run_suite(self, plan: Schedule, proven: Collection[str]) -> Comparison:
        """Where tests were edited, a test that turns green here may owe it to the edit: the other runs settle that."""
        edits = self.edits
        self.monitor.step(f"Running {counted(len(plan.before.results))} with the patch")
        return Trial(
            self.runner,
            self.monitor,
            edits.original,
            edits.patched,
            plan.request.replace(watch=self.watch),
            plan.before,
            is_edited=edits.is_edited,
            matters=lambda test, change: change == "broken" or not (edits.test_paths or test in proven),
            is_expected=self._expects,
        ).run()

    def _run_restored(self, plan: Schedule, proven: Collection[str]) -> Comparison:
        if not self.edits.source_paths:  # Undoing the edits leaves the unpatched code.
            return Comparison(plan.before, plan.before, {}, frozenset())
        self.monitor.step("Running the tests with the patch's edits to them undone")
        return Trial(
            self.runner,
            self.monitor,
            self.edits.original,
            self.edits.restored,
            plan.request,
            plan.before,
            matters=lambda test, change: change == "broken" or test not in proven,
            is_expected=self._expects,
        ).run()

    def _run_advanced(self, plan: Schedule, suite: Comparison, proven: Collection[str]) -> Comparison | None:
        """The patch's version of each test that it may have changed, on the old source."""
        passing = (test for test, result in suite.after.results.items() if result.state in PASSING)
        tests = {test for test in passing if test not in proven and self._may_be_new(test, suite)}
        if not tests or not self.edits.changes_code:
            return None
        self.monitor.step("Running the patch's tests on the unpatched source")
        selection = plan.request.selection.narrowed(tests, suite.after.collected)
        request = plan.request.replace(selection=selection, order=Order())
        old, new = self.edits.advanced, self.edits.patched
        before = self.runner.run_through(old, request, self.monitor)
        if not any(result.state in FAILING or result.state == "xfailed" for result in before.results.values()):
            return None
        trial = Trial(
            self.runner, self.monitor, old, new, request, before, matters=lambda _, change: change == "repaired"
        )
        return trial.run()

    def _may_be_new(self, test: str, suite: Comparison) -> bool:
        if self.edits.is_edited(test) or self._expects(test):
            return True
        state = suite.before.state(test)
        if state not in PASSING:
            return state in ("gone", "skipped", "deselected")  # One that failed must pass under the old tests.
        near = self.ranks.get(file_of(test), IMPORTER + 1) <= IMPORTER
        return file_of(test) in self.edits.test_paths or (near and self.edits.changes_support)

    def _with_lines(self, report: TestReport, found: Findings) -> TestReport:
        """Tracing slows tests and can change how they behave, so it has a run of its own, which decides nothing."""
        tests = {test for test in (*report.target, *report.fixed) if report.after.outcomes.get(test) in _TRACEABLE}
        paths = tuple(path for path in self.watch if path.endswith(".py") and path in self.edits.patched.files)
        if not tests or not paths or report.verdict == "inconclusive":
            return report
        self.monitor.step("Tracing which changed lines those tests run")
        tree = self.edits.patched.with_files({k: v for runs in found.targets for k, v in runs.target.files.items()})
        selection = Selection(paths=heads_of(tests, tree), insist=True).narrowed(tests, report.after.outcomes)
        order = Order(budget=TRACE_SECONDS)
        request = PytestRequest(
            selection=selection, order=order, limits=limits_from(self.baseline, selection.paths), trace=paths
        )
        with suppress(SandboxFault):
            seen = self.runner.run(tree, request, self.monitor)
            if seen.results and not seen.halted:
                lines = {path: seen.lines[path] for path in paths if path in seen.lines}
                return report.replace(lines=changed_lines(lines, self.edits.original, self.edits.patched))
        return report.replace(notices=(*report.notices, "The run that traces changed lines did not finish."))

    def _expects(self, test: str) -> bool:
        return is_expected(test, self.checks)
