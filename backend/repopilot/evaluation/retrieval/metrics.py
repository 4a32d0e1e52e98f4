"""Scoring one ranking against what a fix changed, and summing up many."""

from collections.abc import Mapping, Sequence
from itertools import islice

from repopilot.domain.evidence import Chunk
from repopilot.domain.frozen import Frozen
from repopilot.evaluation.intervals import Estimate, mean, paired_difference, proportion
from repopilot.evaluation.retrieval.cases import RetrievalCase
from repopilot.retrieval.index import Index, Ranked
from repopilot.retrieval.packing import evidence_tokens, pack_ranked
from repopilot.retrieval.ranking import Ranking, measure, rank_lexically

Metrics = dict[str, float]
"""By name. Those about functions are absent for a case that expects no symbols."""

PACK_BUDGETS = (1500, 8000)
_SYMBOL_DEPTH = 10
_BASELINE = "lexical"
_DEPTHS = (5, 10)


class Scored(Frozen):
    retrieved_files: tuple[str, ...]
    retrieved_symbols: tuple[str, ...]
    metrics: Metrics


def score(index: Index, case: RetrievalCase, ranking: Ranking, k: int) -> Scored:
    corpus, expected = index.corpus, set(case.expected_files)
    files = [corpus.paths[file] for file in ranking.files.items[: max(k, 5)]]
    named = ((corpus.path(row), corpus.span(row).symbol) for row, _ in ranking.distinct(corpus))
    symbols = list(islice((f"{path}::{name}" for path, name in named if name), max(k, _SYMBOL_DEPTH)))
    context = [corpus.chunk(row) for row, _ in islice(ranking.distinct(corpus), k)]
    outside = [chunk for chunk in context if chunk.path not in expected]
    metrics = {
        "recall_at_k": len(expected.intersection(files[:k])) / len(expected),
        "mrr": next((1 / rank for rank, path in enumerate(files[:k], 1) if path in expected), 0),
        "hit_at_1": not expected.isdisjoint(files[:1]),
        "hit_at_5": not expected.isdisjoint(files[:5]),
        "file_accuracy_at_1": expected <= set(files[:1]),
        "file_accuracy_at_5": expected <= set(files[:5]),
        "context_precision": 1 - len(outside) / len(context) if context else 0,
        "tokens_outside_expected": sum(map(evidence_tokens, outside)),
    }
    if case.expected_symbols:
        metrics["function_accuracy_at_10"] = set(case.expected_symbols) <= set(symbols[:_SYMBOL_DEPTH])
    return Scored(retrieved_files=tuple(files[:k]), retrieved_symbols=tuple(symbols[:k]), metrics=metrics)


def score_packs(index: Index, case: RetrievalCase, ranked: Ranked) -> Metrics:
    """Whether a pack holds a symbol that the fix changes: some of it, and all of it."""
    metrics: Metrics = {}
    for budget in PACK_BUDGETS if case.expected_symbols else ():
        chunks = [evidence.chunk for evidence in pack_ranked(index, ranked, budget).evidence]
        held = [chunk for chunk in chunks if f"{chunk.path}::{chunk.symbol}" in case.expected_symbols]
        metrics[f"pack_{budget}_has_function"] = float(bool(held))
        metrics[f"pack_{budget}_has_whole_function"] = float(any(_is_whole(index, chunk, held) for chunk in held))
    return metrics


def summarise(cases: Sequence[Metrics]) -> dict[str, Estimate]:
    summary = {}
    for name in dict.fromkeys(name for metrics in cases for name in metrics):
        values = [metrics[name] for metrics in cases if name in metrics]
        is_count = set(values) <= {0, 1} and not name.startswith("tokens")
        summary[name] = proportion(round(sum(values)), len(values)) if is_count else mean(values)
    return summary


def _is_whole(index: Index, piece: Chunk, held: Sequence[Chunk]) -> bool:
    spans = map(index.corpus.span, index.corpus.rows(index.corpus.file_at[piece.path]))
    pieces = sum(span.symbol == piece.symbol for span in spans)
    return pieces == sum((chunk.path, chunk.symbol) == (piece.path, piece.symbol) for chunk in held)


class Variant(Frozen):
    name: str
    overall: dict[str, Estimate]
    change: dict[str, Estimate]
    """Against the lexical ranking."""


def score_variants(index: Index, case: RetrievalCase, k: int, *, dense: bool) -> dict[str, Metrics]:
    """A mode that fell back to lexical is left out, so that it is never reported under its name."""
    clues = index.clues(case.issue)
    measured = measure(clues)
    rankings = {_BASELINE: rank_lexically(index.corpus, measured)}
    if dense:
        tried = (index.rank(clues, "dense"), index.rank(clues, "hybrid"))
        rankings |= {ranked.mode: ranked.ranking for ranked in tried}
    for dropped in measured:
        others = {signal: strengths for signal, strengths in measured.items() if signal is not dropped}
        rankings[f"without {dropped.name}"] = rank_lexically(index.corpus, others)
    variants = {name: score(index, case, ranking, k).metrics for name, ranking in rankings.items()}
    return variants | {f"depth {depth}": score(index, case, rankings[_BASELINE], depth).metrics for depth in _DEPTHS}


def compare(cases: Sequence[Mapping[str, Metrics]]) -> tuple[Variant, ...]:
    variants = []
    for name in (name for name in cases[0] if all(name in case for case in cases)):
        overall = summarise([case[name] for case in cases])
        change = {metric: _change(cases, name, metric) for metric in overall}
        variants.append(Variant(name=name, overall=overall, change=change))
    return tuple(variants)


def _change(cases: Sequence[Mapping[str, Metrics]], name: str, metric: str) -> Estimate:
    scored = [case for case in cases if metric in case[name]]
    return paired_difference([case[name][metric] for case in scored], [case[_BASELINE][metric] for case in scored])
