"""What an issue points at in one snapshot. Each clue is worked out once, when a signal first asks for it."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from repopilot.retrieval.corpus import Corpus, Scores
from repopilot.retrieval.graph import Graph, Symbol
from repopilot.retrieval.issue import Frame, Issue, Mention, weighted_terms
from repopilot.retrieval.lexical import Lexicon, View
from repopilot.retrieval.selection import Role
from repopilot.retrieval.terms import terms

_MOST_MENTIONS = 80
_MOST_NAMESAKES = 12
_MOST_PHRASES = 40
_MOST_FRAMES = 60


class Clues:
    def __init__(self, corpus: Corpus, lexicon: Lexicon, graph: Graph, issue: Issue) -> None:
        self.corpus, self.graph, self.issue = corpus, graph, issue
        self._lexicon = lexicon
        self._roles = corpus.roles[corpus.file_of]
        self.is_source: NDArray[np.bool_] = self._roles == Role.SOURCE
        self._is_test = self._roles == Role.TEST
        self._matches: dict[View, Scores] = {}

    def match(self, view: View) -> Scores:
        """The issue's BM25 score for each chunk, scaled."""
        if view not in self._matches:
            scores = self._lexicon.scores(view, self._query)
            self._matches[view] = self.scaled(scores[self.corpus.file_of] if view in ("file", "path") else scores)
        return self._matches[view]

    def scaled(self, scores: Scores) -> Scores:
        """The best of the project's own source gets 1. Other files may get 2, but not tests, which echo any issue."""
        scaled = scores / (max((scores * self.is_source).max(initial=0), scores.max(initial=0) / 2) or 1)
        return np.where(self._is_test, scaled / (scaled * self._is_test).max(initial=1), scaled)

    def phrases(self, texts: Iterable[str], length: int) -> Scores:
        """How much of the texts each chunk has word for word. A phrase that many chunks have counts for little."""
        runs = map(terms, texts)
        wanted = dict.fromkeys(" ".join(run[at : at + length]) for run in runs for at in range(len(run) - length + 1))
        scores = np.zeros(len(self.corpus))
        for rows in self.corpus.phrase_matches(list(wanted)[:_MOST_PHRASES]):
            scores[rows] += max(1, int(np.count_nonzero(self.is_source[rows]))) ** -0.5
        return scores / (scores + 1)

    @cached_property
    def named(self) -> dict[Symbol, float]:
        """The definitions that the issue names, each as strong as its mention is prominent and unambiguous."""
        mentions = sorted(filter(_prominence, self.issue.mentions), key=_prominence, reverse=True)[:_MOST_MENTIONS]
        files = self.corpus.files_defining(sorted({part for mention in mentions for part in mention.name.split(".")}))
        found: dict[Symbol, float] = {}
        for mention in mentions:
            for name in filter(None, (mention.name, mention.name.rpartition(".")[0])):
                defining = files[name.rpartition(".")[2]]
                own = [file for file in defining if self.corpus.roles[file] == Role.SOURCE] or defining
                symbols = self.graph.named(name, own if len(own) <= _MOST_NAMESAKES else ())
                for symbol in symbols:
                    found[symbol] = max(found.get(symbol, 0), _prominence(mention) / len(symbols) ** 0.7)
        return found

    @cached_property
    def _query(self) -> dict[str, float]:
        """Where the issue uses a public alias, the name behind it is searched for too."""
        behind = {
            term: strength for symbol, strength in self.named.items() for term in terms(symbol.name.rpartition(".")[2])
        }
        return behind | weighted_terms(self.issue)

    @cached_property
    def named_chunks(self) -> Scores:
        code = (symbol for symbol in self.named if self.graph.kind(symbol) not in ("module", "variable"))
        return self.on_symbols({symbol: self.named[symbol] for symbol in code})

    @cached_property
    def traceback(self) -> Scores:
        """The functions of this snapshot that a traceback passes through, the innermost strongest."""
        frames = list(dict.fromkeys(reversed(self.issue.frames)))[:_MOST_FRAMES]
        passed = (self._running(file, frame) for frame in frames for file in self.files_at(frame.path)[:2])
        return self.on_symbols(
            {symbol: 2 / (2 + depth) for depth, symbol in enumerate(dict.fromkeys(filter(None, passed)))}
        )

    @cached_property
    def first_guess(self) -> Scores:
        """A rough ranking, from which the signals that follow the code graph set out."""
        words = 4 * self.match("chunk") + 3 * self.match("file") + self.match("name") + 1.5 * self.match("path")
        return words + 2 * (self.named_chunks + self.traceback)

    def leads(self, role: Role, count: int) -> dict[int, float]:
        """The first guess's best rows of one role, in order, with strengths that fall from 1."""
        scores = self.first_guess * (self._roles == role)
        rows = np.flatnonzero(scores)
        if len(rows) > count:
            rows = rows[scores[rows] >= np.partition(scores[rows], -count)[-count]]
        rows = rows[np.argsort(-scores[rows], kind="stable")[:count]]
        return {int(row): float(np.exp((scores[row] - scores[rows[0]]) / 2)) for row in rows}

    def files_at(self, path: str) -> list[int]:
        """The files whose paths end most like this one, which may be absolute or from another machine."""
        parts = [part for part in path.split("/") if part not in ("", ".", "..")]
        files = self.corpus.files_called(parts[-1])
        for depth in range(2, len(parts) + 1):
            ending = "/" + "/".join(parts[-depth:])
            closer = [file for file in files if f"/{self.corpus.paths[file]}".endswith(ending)]
            if not closer:
                # Another package's utils.py is not ours: a folder must match too, unless ours is in none.
                whole = [file for file in files if self.corpus.paths[file].count("/") == depth - 2]
                return whole or (files if depth > 2 else [])
            files = closer
        return files

    def on_symbols(self, strengths: Mapping[Symbol, float]) -> Scores:
        scores = np.zeros(len(self.corpus))
        for symbol, strength in strengths.items():
            rows = self.graph.rows(symbol)
            scores[rows] = np.maximum(scores[rows], strength)
        return scores

    def on_files(self, strengths: Mapping[int, float]) -> Scores:
        scores = np.zeros(len(self.corpus.paths))
        scores[list(strengths)] = list(strengths.values())
        return scores[self.corpus.file_of]

    def _running(self, file: int, frame: Frame) -> Symbol | None:
        """By name first, since the reporter's version has other line numbers."""
        name = frame.function.rpartition(".")[2]
        places = [
            at for same in self.corpus.definitions(file).values() for at in same if f".{at.symbol}".endswith(f".{name}")
        ]
        if places:
            return Symbol(
                file, min(places, key=lambda at: max(at.start_line - frame.line, frame.line - at.end_line)).symbol
            )
        symbol = self.graph.symbol_at(self.corpus.rows_between(file, frame.line, frame.line)[0])
        return symbol if frame.line and symbol.name else None


def _prominence(mention: Mention) -> float:
    if not mention.as_code:
        return 0.4 if mention.in_title else 0
    return 1 if mention.in_title else 0.6 if mention.in_prose else 0.4
