"""BM25 over chunks, whole files, qualified names and paths, with statistics from one snapshot alone."""

import threading
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from repopilot.retrieval.corpus import Corpus, Field, Integers, Scores
from repopilot.retrieval.terms import terms

View = Literal["chunk", "file", "name", "path"]

_SATURATION = 0.8
_LENGTH_DISCOUNT = 0.75
_MOST_REMEMBERED = 20_000


class _Postings(NamedTuple):
    """The chunks or files that have a term, and its BM25 weight in each."""

    holders: Integers
    weights: Scores


class Lexicon:
    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        self._lock = threading.Lock()
        self._path_holders: dict[str, list[int]] = {}
        path_terms = [terms(path.rpartition(".")[0] or path) for path in corpus.paths]
        for file, found in enumerate(path_terms):
            for term in found:
                self._path_holders.setdefault(term, []).append(file)
        lengths: dict[View, Integers | Scores] = {
            "chunk": corpus.lengths["body"],
            "name": corpus.lengths["name"],
            "file": np.bincount(corpus.file_of, corpus.lengths["body"]),
            "path": np.array([len(found) for found in path_terms]),
        }
        self._norms = {view: _norms(sizes) for view, sizes in lengths.items()}
        self._postings: dict[str, dict[View, _Postings]] = {}

    def scores(self, view: View, query: Mapping[str, float]) -> Scores:
        """One score for each chunk (the views `chunk` and `name`) or for each file."""
        scores = np.zeros(len(self._norms[view]))
        for postings, weight in zip(self._look_up(list(query)), query.values(), strict=True):
            scores[postings[view].holders] += weight * postings[view].weights
        return scores

    def _look_up(self, wanted: Sequence[str]) -> list[dict[View, _Postings]]:
        with self._lock:
            if len(self._postings) > _MOST_REMEMBERED:
                self._postings.clear()
            if new := [term for term in wanted if term not in self._postings]:
                fields: tuple[Field, Field] = ("body", "name")
                in_bodies, in_names = (self._corpus.occurrences(field, new) for field in fields)
                for term, rows, named in zip(new, in_bodies, in_names, strict=True):
                    self._postings[term] = {
                        "chunk": self._weigh("chunk", rows),
                        "file": self._weigh("file", self._corpus.file_of[rows]),
                        "name": self._weigh("name", named),
                        "path": self._weigh("path", np.array(self._path_holders.get(term, ()), np.int64)),
                    }
            return [self._postings[term] for term in wanted]

    def _weigh(self, view: View, occurrences: Integers) -> _Postings:
        """`occurrences` names a holder once for each time that it has the term, in one run."""
        if not len(occurrences):
            return _Postings(occurrences, np.zeros(0))
        edges = np.concatenate(([0], np.flatnonzero(occurrences[1:] != occurrences[:-1]) + 1, [len(occurrences)]))
        holders, counts, norms = occurrences[edges[:-1]], edges[1:] - edges[:-1], self._norms[view]
        rarity = np.log(1 + (len(norms) - len(holders) + 0.5) / (len(holders) + 0.5))
        return _Postings(holders, rarity * counts / (counts + norms[holders]))


def _norms(lengths: Integers | Scores) -> Scores:
    average = lengths.sum() / max(1, np.count_nonzero(lengths)) or 1
    return np.asarray(_SATURATION * (1 - _LENGTH_DISCOUNT + _LENGTH_DISCOUNT * np.maximum(lengths, 1) / average))
