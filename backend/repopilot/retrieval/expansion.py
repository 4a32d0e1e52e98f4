"""One hop from a suspect chunk: the rest of it, its class or members, its imports, what it calls, and its tests."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, zip_longest

import numpy as np

from repopilot.retrieval.corpus import Corpus
from repopilot.retrieval.graph import Graph
from repopilot.retrieval.ranking import Ranking
from repopilot.retrieval.selection import Role
from repopilot.retrieval.terms import terms

_MOST_OF_A_KIND = 3
_TESTS_READ = 12


def neighbours(corpus: Corpus, graph: Graph, ranking: Ranking, seeds: Sequence[int]) -> Iterator[tuple[int, str]]:
    """Rows with the reason for each. The kinds take turns, and within a kind the better ranked come first."""
    ranks = np.full(len(corpus), len(corpus))
    ranks[ranking.chunks.items] = np.arange(len(ranking.chunks.items))

    def best_first(rows: Sequence[int]) -> list[int]:
        return sorted(rows, key=ranks.__getitem__)

    for seed in seeds:
        symbol, span = graph.symbol_at(seed), corpus.span(seed)
        label = symbol.name or corpus.path(seed)
        own = [row for row in best_first(graph.rows(symbol)) if row != seed] if symbol.name else []
        opening = corpus.rows(symbol.file)[0]
        kinds = {
            f"{'a member' if span.kind == 'class' else 'the rest'} of {label}": own,
            f"tests {label}": _tests(corpus, symbol.name, best_first(_test_rows(corpus, symbol.name))),
            f"the imports of {corpus.path(seed)}": [opening] if corpus.span(opening).kind == "module" else [],
            f"the class of {label}": graph.rows(symbol.parent)[:1] if symbol.parent.name else [],
            f"called by {label}": best_first([row for callee in graph.callees(seed) for row in graph.rows(callee)[:1]]),
        }
        for turn in zip_longest(*(rows[:_MOST_OF_A_KIND] for rows in kinds.values())):
            yield from ((row, reason) for row, reason in zip(turn, kinds, strict=True) if row is not None)


def _public_name(symbol: str) -> str:
    """Tests reach `Class.__init__` through `Class`."""
    return next((name for name in reversed(symbol.split(".")) if not name.startswith("__")), "")


def _test_rows(corpus: Corpus, symbol: str) -> list[int]:
    if not (spelled := terms(_public_name(symbol))):
        return []
    rows = np.sort(corpus.phrase_matches([" ".join(spelled)])[0])
    return list(rows[(corpus.roles[corpus.file_of[rows]] == Role.TEST) & (corpus.is_function[rows] == 1)].tolist())


def _tests(corpus: Corpus, symbol: str, rows: Sequence[int]) -> list[int]:
    """Terms ignore case and endings, so the text has the last word."""
    name = re.compile(rf"\b{re.escape(_public_name(symbol))}\b")
    return [row for row in islice(rows, _TESTS_READ) if name.search(corpus.chunk(row).text)]
