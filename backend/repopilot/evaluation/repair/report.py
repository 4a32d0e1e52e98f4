"""Summing up each system's results, and comparing systems on the cases that both have run."""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Literal

from repopilot.domain.frozen import Frozen
from repopilot.evaluation.intervals import Estimate, mean, median, paired_difference, proportion, ratio
from repopilot.evaluation.repair.cases import Case
from repopilot.evaluation.repair.results import CaseResult, Course, Results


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


class Comparison(Frozen):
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


class Report(Frozen):
    format: Literal[1] = 1
    cases: int
    systems: tuple[Summary, ...]
    comparisons: tuple[Comparison, ...]
    unfinished: tuple[Unfinished, ...]


def report_on(results: Results, cases: Sequence[Case], unfinished: Iterable[Unfinished] = ()) -> Report:
    """Of every system in the folder, on these cases."""
    systems = [summarise(system, found) for system in results.systems() if (found := results.of(system, cases))]
    comparisons = (compare(first, second) for first, second in combinations(systems, 2))
    return Report(
        cases=len(cases),
        systems=tuple(systems),
        comparisons=tuple(comparison for comparison in comparisons if comparison.cases),
        unfinished=tuple(unfinished),
    )


def summarise(system: str, cases: Sequence[CaseResult]) -> Summary:
    ours = [(case, case.workflow) for case in cases if case.workflow]
    courses = [course for _, course in ours]
    repaired = [case.judgement.repaired for case in cases]
    shares = {
        "repaired": repaired,
        "right_file": [case.judgement.right_file for case in cases],
        "right_function": [case.judgement.right_function for case in cases],
        "timed_out": [case.timed_out for case in cases],
        "reached_gate_1": [course.reached_gate_1 for course in courses],
        "grounded_plans": [course.grounded for course in courses],
        "exact_citations": [course.exact_citations for course in courses if course.reached_gate_1],
        "reproductions": [course.has_reproduction for course in courses],
        "valid_reproductions": [course.valid_reproduction for course in courses],
        "fixed_precision": [case.judgement.repaired for case, course in ours if course.verdict == "fixed"],
        "fixed_recall": [course.verdict == "fixed" for case, course in ours if case.judgement.repaired],
    }
    planner_seconds = [course.planner_seconds for course in courses if course.planner_seconds is not None]
    measured: dict[str, Sequence[float]] = {
        "mean_attempts": [course.attempts for course in courses],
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


def compare(first: Summary, second: Summary) -> Comparison:
    ours, theirs = ({case.id: case.judgement.repaired for case in one.cases} for one in (first, second))
    common = [name for name in ours if name in theirs]
    return Comparison(
        first=first.system,
        second=second.system,
        cases=len(common),
        only_first=tuple(name for name in common if ours[name] > theirs[name]),
        only_second=tuple(name for name in common if ours[name] < theirs[name]),
        difference=paired_difference([ours[name] for name in common], [theirs[name] for name in common]),
    )


def _share(held: Sequence[bool]) -> Share:
    return Share(**dict(proportion(sum(held), len(held))), count=sum(held), of=len(held))


def _overhead(ours: Sequence[tuple[CaseResult, Course]]) -> dict[str, Estimate]:
    """Without cases that ran out of time, whose last call or test run was never timed."""
    ended = [(case.seconds, course) for case, course in ours if not case.timed_out and case.seconds]
    outside = [max(0, seconds - course.model_seconds - course.pytest_seconds) for seconds, course in ended]
    return {"time_outside_model_and_pytest": ratio(outside, [seconds for seconds, _ in ended])} if ended else {}
