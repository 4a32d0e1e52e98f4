"""A report as Markdown, whose tables also line up in a terminal."""

from collections.abc import Iterator, Sequence

from repopilot.evaluation.intervals import Estimate
from repopilot.evaluation.repair.report import RepairReport, Share, Summary
from repopilot.evaluation.repair.results import CaseResult, Results
from repopilot.store.blobs import write_atomically
from repopilot.testing.summaries import counted

_FIGURES = {
    "repaired": ("Repaired", ".0%"),
    "right_file": ("Right file", ".0%"),
    "right_function": ("Right function", ".0%"),
    "reached_gate_1": ("Reached gate 1", ".0%"),
    "grounded_plans": ("Grounded plans", ".0%"),
    "exact_citations": ("Exact citations, of plans", ".0%"),
    "reproductions": ("Reproductions written", ".0%"),
    "valid_reproductions": ("Valid reproductions", ".0%"),
    "fixed_precision": ("Precision of `fixed`", ".0%"),
    "fixed_recall": ("Recall of `fixed`", ".0%"),
    "timed_out": ("Out of time", ".0%"),
    "mean_attempts": ("Attempts, mean", ".2f"),
    "mean_input_tokens": ("Tokens in, mean", ".0f"),
    "mean_output_tokens": ("Tokens out, mean", ".0f"),
    "median_planner_seconds": ("Planner seconds, median", ".0f"),
    "median_workflow_seconds": ("Workflow seconds, median", ".0f"),
    "time_outside_model_and_pytest": ("Time outside the model and pytest", ".1%"),
}
_CASE_HEADINGS = ("Case", "Repaired", "File", "Function", "Tokens in", "Tokens out", "Seconds")
_WORKFLOW_HEADINGS = ("Planner seconds", "Grounded", "Exact", "Reproduction", "Verdict", "Attempts")


def write_report(results: Results, report: RepairReport) -> str:
    """Leaves report.json and report.md in the folder, and returns the Markdown."""
    text = "\n\n".join(_sections(report)) + "\n"
    write_atomically(results.folder / "report.json", report.model_dump_json(indent=2).encode())
    write_atomically(results.folder / "report.md", text.encode())
    return text


def _sections(report: RepairReport) -> Iterator[str]:
    yield f"# Repairs of {counted(report.cases, 'case')}"
    for summary in report.systems:
        yield f"## {summary.system}"
        headings = _CASE_HEADINGS + _WORKFLOW_HEADINGS * any(case.workflow for case in summary.cases)
        yield _table(headings, [*map(_case_row, summary.cases)])
    if report.systems:
        yield "## Overall, with 95% intervals"
        yield _table(["", *(summary.system for summary in report.systems)], [*_overall_rows(report.systems)])
    if report.comparisons:
        yield "## On the cases that both ran"
        rows = [
            [c.first, c.second, c.cases, len(c.only_first), len(c.only_second), _shown(c.difference, "+.0%")]
            for c in report.comparisons
        ]
        yield _table(["First", "Second", "Cases", "Only the first repaired", "Only the second", "Difference"], rows)
    if report.unfinished:
        yield "## Not yet run, and in no figure"
        yield "\n".join(f"- {one.system}, {one.id}{f': {one.error}' * bool(one.error)}" for one in report.unfinished)


def _overall_rows(systems: Sequence[Summary]) -> Iterator[list[str]]:
    for name, (title, form) in _FIGURES.items():
        yield [title, *(_shown(one.shares.get(name) or one.amounts.get(name), form) for one in systems)]
    yield [
        "Seconds per repair",
        *(f"{one.seconds_per_repair:.0f}" if one.seconds_per_repair else "-" for one in systems),
    ]


def _case_row(case: CaseResult) -> list[object]:
    judged, workflow = case.judgement, case.workflow
    row = [case.id, judged.repaired, judged.right_file, judged.right_function, case.input_tokens, case.output_tokens]
    row.append(f"{case.seconds:.0f}{' (limit)' * case.timed_out}")
    if workflow:
        reproduction = "valid" if workflow.valid_reproduction else "invalid" if workflow.has_reproduction else "none"
        planner = "-" if workflow.planner_seconds is None else f"{workflow.planner_seconds:.0f}"
        row += [
            planner,
            workflow.grounded,
            workflow.exact_citations,
            reproduction,
            workflow.verdict or "-",
            workflow.attempts,
        ]
    return row


def _shown(estimate: Estimate | None, form: str) -> str:
    if estimate is None:
        return "-"
    count = f"{estimate.count} of {estimate.of}, " if isinstance(estimate, Share) else ""
    return f"{count}{estimate.value:{form}} [{estimate.low:{form}}, {estimate.high:{form}}]"


def _table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    cells = [
        [("no", "yes")[cell] if isinstance(cell, bool) else str(cell) for cell in row] for row in (headings, *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)
