"""The one way from a change to its report: `fix`, `check`, `verify --rerun` and the benchmarks all call `judge`."""

import re
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial

from repopilot.domain.gaps import Gap
from repopilot.domain.monitor import SILENT, Background, Monitor
from repopilot.domain.plan import Checks
from repopilot.domain.report import TestReport
from repopilot.judge.evaluate import deadline_for, run_and_decide
from repopilot.judge.policy import Policy
from repopilot.judge.repeats import Side
from repopilot.judge.report import unbuildable
from repopilot.runner.cold import PytestRunner
from repopilot.runner.deadline import Deadline
from repopilot.runner.reach import Reach
from repopilot.sandbox.copies import shared_copies
from repopilot.source.tree import Tree

SHARE_FOR_THE_PROOF = 0.7
"""Of what a test budget has left after the verdict. The findings get the rest."""
_CUT_SHORT = re.compile(
    r"could not (be measured|look for)|not measured in full: (?!some tests do not)|did not end within"
)
"""A proof that used up its seconds is not among these, since they count work and so would end it there again."""


@dataclass(frozen=True)
class Change:
    """Two trees, and where and how each is tested."""

    base: Tree
    head: Tree
    checks: Checks
    runner: PytestRunner
    base_runner: PytestRunner | None = None
    """For a base that needs another environment than the head."""
    gaps: Sequence[Gap] = ()
    """What could not be had when the trees were read and the environments were built."""
    build_failure: str | None = None
    """Why the head cannot be installed, as a sentence, where the base can and so the change is at fault."""
    rivals: Sequence[Tree] = ()
    """Other patches of the base that pass the same tests."""
    seconds_spent: float = 0
    """On reading the change and finding its environments, which a test budget covers too."""


def judge(change: Change, policy: Policy, monitor: Monitor = SILENT) -> TestReport:
    """Test both sides, decide the verdict, weigh its proof, and look for what the tests let pass.

    With the setting `proof_seconds` at 0 the report has the verdict alone: no proof, and no findings.
    """
    report, _ = judge_for_reuse(change, policy, monitor)
    return report


def judge_for_reuse(change: Change, policy: Policy, monitor: Monitor = SILENT) -> tuple[TestReport, bool]:
    """Judge a change, and say whether the report is settled: no limit, fault or chance had a part in it."""
    if change.build_failure:
        return unbuildable(change.build_failure, change.gaps), False
    with shared_copies() as copies, shared_copies() as base_copies:
        base_runner = replace(change.base_runner, copies=base_copies) if change.base_runner else None
        change = replace(change, runner=replace(change.runner, copies=copies), base_runner=base_runner)
        deadline = deadline_for(change.checks, change.seconds_spent)
        base = Side(change.base_runner or change.runner, change.base)
        head = Side(change.runner, change.head)
        decided = run_and_decide(base, head, change.checks, policy, change.gaps, monitor, deadline)
        change = replace(change, runner=replace(change.runner, deselected=decided.deselected))
        report = _weighed(change, decided.report, decided.reach, policy, monitor, deadline)
    has_chance = bool(report.flaky) or any(how.unsteady for how in report.causes.values())
    return report, not (decided.was_disturbed or has_chance or _was_cut_short(report))


def _weighed(
    change: Change, report: TestReport, reach: Reach, policy: Policy, monitor: Monitor, deadline: Deadline | None
) -> TestReport:
    if change.runner.settings.proof_seconds == 0:
        return report

    # Late, since these load pytest itself, and a verdict alone has no need of them.
    from repopilot.judge.findings.finding import with_findings
    from repopilot.judge.findings.subject import Subject
    from repopilot.judge.strength.measure import with_proof

    weigh = partial(
        with_proof,
        change.base,
        change.head,
        report,
        change.checks,
        change.runner,
        policy=policy,
        reach=reach,
        rivals=change.rivals,
        monitor=monitor,
        base_runner=change.base_runner,
        deadline=deadline and deadline.within(deadline.left * SHARE_FOR_THE_PROOF),
    )
    base_runner = change.base_runner or change.runner
    subject = Subject(change.base, change.head, report, reach, change.runner, base_runner, monitor, deadline)
    if change.runner.cores_for(change.head) == 1 or report.verdict == "failed":
        return with_findings(replace(subject, report=weigh()), policy)

    weighing: Future[TestReport] = Future()
    with ThreadPoolExecutor(1, "findings") as pool, Background() as background:
        finding = pool.submit(with_findings, replace(subject, monitor=background, weighing=weighing), policy)
        try:
            weighing.set_result(weigh())
        finally:
            weighing.cancel()  # If the proof was stopped, the finders must not wait for it.
        monitor.step("Looking for faults that the tests let pass")
        while wait([finding], timeout=0.1).not_done:
            monitor.check()
    return finding.result()


def _was_cut_short(report: TestReport) -> bool:
    """Whether a fault or the clock ended the proof or a linter, so that another try might say more."""
    unchecked_tool = any(finding.code == "not-checked" for finding in report.findings)
    return unchecked_tool or any(_CUT_SHORT.search(notice) for notice in report.notices)
