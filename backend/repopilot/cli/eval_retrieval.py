"""`repopilot eval retrieval`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from repopilot.cli.invocation import EnvFile, Json, invocation
from repopilot.cli.launch import Scheduler, Workers
from repopilot.cli.search import Depth, Mode

if TYPE_CHECKING:
    from repopilot.evaluation.intervals import Estimate
    from repopilot.evaluation.retrieval.suite import RetrievalReport

_CASE_COLUMNS = {"recall_at_k": "Recall", "mrr": "RR", "context_precision": "Precision"}
_ABLATION_COLUMNS = {
    "mrr": "MRR",
    "recall_at_k": "Recall",
    "function_accuracy_at_10": "Function@10",
}


def retrieval(
    cases: Annotated[Path, typer.Argument(metavar="CASES", help="JSONL, with id, issue and expected_files.")],
    repo: Annotated[
        str | None, typer.Option("--repo", help="A folder or a repository's id, for cases that name no release.")
    ] = None,
    k: Depth = 10,
    mode: Mode = "hybrid",
    ablation: Annotated[bool, typer.Option("--ablation", help="Also compare the modes, signals and depths.")] = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
    env_file: EnvFile = None,
) -> None:
    """Measure how well retrieval finds the files and functions that each case's fix changed."""
    from repopilot.evaluation.retrieval.cases import read_cases
    from repopilot.evaluation.retrieval.suite import RetrievalOptions, evaluate, named_tree

    with invocation(as_json, env_file) as call:
        suite, settings = read_cases(cases), call.source.load(Path(repo) if repo else None)
        tree = named_tree(call.store, settings, repo, call.monitor) if repo else None
        options = RetrievalOptions(k=k, mode=mode, ablation=ablation)
        report = evaluate(
            settings, suite, tree, options, workers=workers or 1, scheduler=scheduler, monitor=call.monitor
        )
        if degraded := [case.degraded for case in report.cases if case.degraded]:
            call.monitor.notice(f"In {len(degraded)} of {len(suite)} cases: {degraded[0]}")
        call.emit(report.document(), *_lines(report))


def _lines(report: "RetrievalReport") -> Iterator[str]:
    cases = [
        [case.id, *(f"{case.metrics[name]:.2f}" for name in _CASE_COLUMNS), *case.retrieved_files[:1]]
        for case in report.cases
    ]
    yield from _table(["Case", *_CASE_COLUMNS.values(), "Best file"], cases)
    modes = " and ".join(dict.fromkeys(case.mode for case in report.cases))
    yield f"\n{len(cases)} cases, {modes}, K = {report.k}, with 95% intervals"
    yield from _table(["Metric", "Mean"], [[name, _shown(mean)] for name, mean in report.overall.items()])
    if report.ablation:
        yield "\nEach variant's mean, and its change from lexical with a 95% interval"
        shown = {name: title for name, title in _ABLATION_COLUMNS.items() if name in report.overall}
        rows = [
            [
                variant.name,
                *(f"{variant.overall[name].value:.3f} {_shown(variant.change[name], '+')}" for name in shown),
                f"{variant.overall['tokens_outside_expected'].value:.0f}",
            ]
            for variant in report.ablation
        ]
        yield from _table(["Variant", *shown.values(), "Tokens outside"], rows)


def _shown(estimate: "Estimate", sign: str = "") -> str:
    form = f"{sign}.{0 if estimate.high > 1 else 3}f"
    return f"{estimate.value:{form}} [{estimate.low:{form}}, {estimate.high:{form}}]"


def _table(headings: list[str], rows: list[list[str]]) -> Iterator[str]:
    """Plain columns, which a narrow terminal wraps and never cuts."""
    widths = [max(len(row[at]) for row in (headings, *rows) if at < len(row)) for at in range(len(headings))]
    for row in (headings, *rows):
        yield "  ".join(map(str.ljust, row, widths)).rstrip()
