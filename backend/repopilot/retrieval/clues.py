"""What an issue points at in one snapshot. Each clue is worked out once, when a signal first asks for it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from repopilot.retrieval.corpus import Corpus, Scores
from repopilot.retrieval.graph import Graph, Symbol
from repopilot.retrieval.issue import Issue, Mention
from repopilot.retrieval.lexical import Lexicon, Query, View, query_of
from repopilot.retrieval.selection import Role
from repopilot.retrieval.terms import terms

_MOST_MENTIONS = 80
_MOST_NAMESAKES = 12
_MOST_PHRASES = 40


class Clues:
    def __init__(self, corpus: Corpus, lexicon: Lexicon, graph: Graph, issue: Issue) -> None:
        self.corpus, self.graph, self.issue = corpus, graph, issue
        self._lexicon = lexicon
        self.title = query_of(issue.title, 30)
        self.text: dict[str, float] = defaultdict(float)
        for text, most_terms, weight in ((issue.prose, 80, 1), (issue.code, 50, 0.5), (issue.trace, 30, 0.2)):
            for term, share in query_of(text, most_terms).items():
                self.text[term] += weight * share

    def match(self, view: View, query: Query) -> Scores:
        """BM25 for each chunk, as a share of the best that the project's own source reaches."""
        scores = self._lexicon.scores(view, query)
        return self.scaled(scores[self.corpus.file_of] if view in ("file", "path") else scores)

    def scaled(self, scores: Scores) -> Scores:
        best = max(scores.max(where=self.is_source, initial=0), scores.max(initial=0) / 2)
        return scores / best if best else scores

    def marking(self, strengths: Mapping[Symbol, float]) -> Scores:
        """Each symbol's strength on its chunks."""
        scores = np.zeros(len(self.corpus))
        for symbol, strength in strengths.items():
            rows = self.graph.rows(symbol)
            scores[rows] = np.maximum(scores[rows], strength)
        return scores

    def best_in_file(self, scores: Scores) -> Scores:
        best = np.zeros(len(self.corpus.paths))
        marked = np.flatnonzero(scores)
        np.maximum.at(best, self.corpus.file_of[marked], scores[marked])
        return best[self.corpus.file_of]

    @cached_property
    def roles(self) -> Scores:
        return self.corpus.roles[self.corpus.file_of]

    @cached_property
    def is_source(self):
        return self.roles == Role.SOURCE

    @cached_property
    def body(self) -> Scores:
        return self.match("chunk", self.text)

    @cached_property
    def named(self) -> dict[Symbol, float]:
        """The definitions that the issue names, each as strong as its mention is prominent and unambiguous."""
        mentions = sorted(filter(_prominence, self.issue.mentions), key=_prominence, reverse=True)[:_MOST_MENTIONS]
        names = {part for mention in mentions for part in mention.name.split(".")}
        files = self.corpus.files_defining(sorted(names))
        found: dict[Symbol, float] = {}
        for mention in mentions:
            for name in dict.fromkeys((mention.name, mention.name.rpartition(".")[0])):
                defining = files.get(name.rpartition(".")[2], [])
                own = [file for file in defining if self.corpus.roles[file] == Role.SOURCE] or defining
                symbols = self.graph.named(name, own if len(own) <= _MOST_NAMESAKES else ()) if name else []
                for symbol in symbols:
                    found[symbol] = max(found.get(symbol, 0), _prominence(mention) / len(symbols) ** 0.7)
        return found

    def named_of(self, *kinds: str) -> dict[Symbol, float]:
        return {symbol: strength for symbol, strength in self.named.items() if self.graph.kind(symbol) in kinds}

    def files_at(self, path: str) -> list[int]:
        """The files whose paths end most like this one, which may be absolute or from another machine."""
        parts = path.split("/")
        files = self.corpus.files_called(parts[-1])
        for depth in range(2, len(parts) + 1):
            ending = "/" + "/".join(parts[-depth:])
            closer = [file for file in files if f"/{self.corpus.paths[file]}".endswith(ending)]
            if not closer:
                # Another package's utils.py is not ours.
                whole = [file for file in files if self.corpus.paths[file].count("/") == depth - 2]
                return whole or (files if depth > 2 else [])
            files = closer
        return files

    @cached_property
    def frames(self) -> list[Symbol]:
        """The traceback's functions that are in this snapshot, innermost first."""
        found = []
        for frame in list(dict.fromkeys(reversed(self.issue.frames)))[:60]:
            for file in self.files_at(frame.path)[:2]:
                name = frame.function.rpartition(".")[2]
                places = [at for same in self.corpus.definitions(file).values() for at in same]
                called = [at for at in places if at.symbol.rpartition(".")[2] == name]
                if called:
                    nearest = min(called, key=lambda at: max(at.start_line - frame.line, frame.line - at.end_line))
                    found.append(Symbol(file, nearest.symbol))
                elif frame.line:
                    row = self.corpus.rows_between(file, frame.line, frame.line)[0]
                    found.append(self.graph.symbol_at(row))
        return [symbol for symbol in dict.fromkeys(found) if symbol.name]

    def phrases(self, texts: Iterable[str], length: int) -> Scores:
        """How much of the texts each chunk has word for word. A phrase that many chunks have counts for little."""
        runs = [terms(text) for text in texts]
        wanted = dict.fromkeys(" ".join(run[at : at + length]) for run in runs for at in range(len(run) - length + 1))
        scores = np.zeros(len(self.corpus))
        for rows in self.corpus.phrase_matches(list(wanted)[:_MOST_PHRASES]):
            scores[rows] += max(1, np.count_nonzero(self.is_source[rows])) ** -0.5
        return scores / (scores + 1)

    def calls_from(self, seeds: Mapping[int, float]) -> dict[Symbol, float]:
        reached: dict[Symbol, float] = {}
        for row, strength in seeds.items():
            for callee in self.graph.callees(row):
                reached[callee] = max(reached.get(callee, 0), strength)
        return reached


def strongest(scores: Scores, count: int) -> dict[int, float]:
    rows = np.flatnonzero(scores > 0)
    if len(rows) > count:
        rows = rows[scores[rows] >= np.partition(scores[rows], -count)[-count]]
    rows = rows[np.argsort(-scores[rows], kind="stable")[:count]]
    return dict(zip(rows.tolist(), scores[rows].tolist(), strict=True))


def _prominence(mention: Mention) -> float:
    if not mention.as_code:
        return 0.4 if mention.in_title else 0
    return 1 if mention.in_title else 0.6 if mention.in_prose else 0.35
