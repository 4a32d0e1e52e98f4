"""Summing up each system's results, and comparing systems on the cases that both have run."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Literal

from repopilot.domain.frozen import Frozen
from repopilot.evaluation.intervals import Estimate, mean, median, paired_difference, proportion, ratio
from repopilot.evaluation.repair.cases import RepairCase
from repopilot.evaluation.repair.results import CaseResult, Results, WorkflowResult


class Share(Estimate):
    count: int
    of: int


class Summary(Frozen):
    system: str
    shares: dict[str, Share]
    amounts: dict[str, Estimate]
    """A figure is left out where no case bears on it."""
    seconds_per_repair: float | None
    """The time of all cases, over the number repaired."""
    cases: tuple[CaseResult, ...]


class SystemComparison(Frozen):
    first: str
    second: str
    cases: int
    only_first: tuple[str, ...]
    only_second: tuple[str, ...]
    """The cases that one repaired and the other did not."""
    difference: Estimate
    """The first's share repaired, less the second's."""


class Unfinished(Frozen):
    system: str
    id: str
    error: str | None = None
    """None if its turn did not come."""


class RepairReport(Frozen):
    format: Literal[1] = 1
    cases: int
    systems: tuple[Summary, ...]
    comparisons: tuple[SystemComparison, ...]
    unfinished: tuple[Unfinished, ...]


def report_on(results: Results, cases: Sequence[RepairCase], unfinished: Iterable[Unfinished] = ()) -> RepairReport:
    """Of every system in the folder, on these cases."""
    systems = [summarise(system, found) for system in results.systems() if (found := results.of(system, cases))]
    comparisons = (compare(first, second) for first, second in combinations(systems, 2))
    return RepairReport(
        cases=len(cases),
        systems=tuple(systems),
        comparisons=tuple(comparison for comparison in comparisons if comparison.cases),
        unfinished=tuple(unfinished),
    )


def summarise(system: str, cases: Sequence[CaseResult]) -> Summary:
    ours = [(case, case.workflow) for case in cases if case.workflow]
    workflows = [workflow for _, workflow in ours]
    repaired = [case.judgement.repaired for case in cases]
    shares = {
        "repaired": repaired,
        "right_file": [case.judgement.right_file for case in cases],
        "right_function": [case.judgement.right_function for case in cases],
        "timed_out": [case.timed_out for case in cases],
        "reached_gate_1": [workflow.reached_gate_1 for workflow in workflows],
        "grounded_plans": [workflow.grounded for workflow in workflows],
        "exact_citations": [workflow.exact_citations for workflow in workflows if workflow.reached_gate_1],
        "reproductions": [workflow.has_reproduction for workflow in workflows],
        "valid_reproductions": [workflow.valid_reproduction for workflow in workflows],
        "fixed_precision": [case.judgement.repaired for case, workflow in ours if workflow.verdict == "fixed"],
        "fixed_recall": [workflow.verdict == "fixed" for case, workflow in ours if case.judgement.repaired],
    }
    planner_seconds = [workflow.planner_seconds for workflow in workflows if workflow.planner_seconds is not None]
    measured: dict[str, Sequence[float]] = {
        "mean_attempts": [workflow.attempts for workflow in workflows],
        "mean_input_tokens": [case.input_tokens for case in cases],
        "mean_output_tokens": [case.output_tokens for case in cases],
    }
    timed = {"median_planner_seconds": planner_seconds, "median_workflow_seconds": [case.seconds for case in cases]}
    return Summary(
        system=system,
        shares={name: _share(held) for name, held in shares.items() if held},
        amounts={name: mean(values) for name, values in measured.items() if values}
        | {name: median(values) for name, values in timed.items() if values}
        | _overhead(ours),
        seconds_per_repair=sum(case.seconds for case in cases) / sum(repaired) if any(repaired) else None,
        cases=tuple(cases),
    )


def compare(first: Summary, second: Summary) -> SystemComparison:
    ours, theirs = ({case.id: case.judgement.repaired for case in one.cases} for one in (first, second))
    common = [name for name in ours if name in theirs]
    return SystemComparison(
        first=first.system,
        second=second.system,
        cases=len(common),
        only_first=tuple(name for name in common if ours[name] > theirs[name]),
        only_second=tuple(name for name in common if ours[name] < theirs[name]),
        difference=paired_difference([ours[name] for name in common], [theirs[name] for name in common]),
    )


def _share(held: Sequence[bool]) -> Share:
    return Share(**dict(proportion(sum(held), len(held))), count=sum(held), of=len(held))


def _overhead(ours: Sequence[tuple[CaseResult, WorkflowResult]]) -> dict[str, Estimate]:
    """Without cases that ran out of time, whose last call or test run was never timed."""
    ended = [(case.seconds, workflow) for case, workflow in ours if not case.timed_out and case.seconds]
    outside = [max(0, seconds - workflow.model_seconds - workflow.pytest_seconds) for seconds, workflow in ended]
    return {"time_outside_model_and_pytest": ratio(outside, [seconds for seconds, _ in ended])} if ended else {}
