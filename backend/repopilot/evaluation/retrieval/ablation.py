"""What each part of retrieval adds: the same cases with one thing changed, compared case by case."""

from collections.abc import Mapping, Sequence

from repopilot.domain.frozen import Frozen
from repopilot.evaluation.intervals import Estimate, paired_difference
from repopilot.evaluation.retrieval.cases import RetrievalCase
from repopilot.evaluation.retrieval.metrics import Metrics, score, summarise
from repopilot.retrieval.index import Index
from repopilot.retrieval.ranking import measure, rank_lexically

_BASELINE = "lexical"
_DEPTHS = (5, 10)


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
