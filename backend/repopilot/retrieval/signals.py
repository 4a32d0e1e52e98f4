"""The reasons to suspect a chunk, and what each is worth.

evals/retrieval/fit.py fits the weights, and `repopilot eval retrieval --ablation` measures what each signal adds.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from repopilot.retrieval.clues import Clues
from repopilot.retrieval.corpus import Corpus, Scores
from repopilot.retrieval.graph import Symbol
from repopilot.retrieval.selection import Role

_TEST_AFFIX = re.compile(r"^tests?_|_tests?(?=\.py)")


class Signal(NamedTuple):
    measure: Callable[[Clues], Scores]
    """A strength for every chunk, mostly from 0 to 1."""
    weight: float
    reason: str = ""
    """In a reviewer's words. A signal with none only reorders what the others found."""
    spreads: bool = False
    """Whether the whole file shares the suspicion, since a fault is often beside the place where it shows."""

    @property
    def name(self) -> str:
        return self.measure.__name__

    def feature(self, corpus: Corpus, strengths: Scores) -> Scores:
        """What the weight multiplies."""
        if not self.spreads:
            return strengths
        best, marked = np.zeros(len(corpus.paths)), np.flatnonzero(strengths)
        np.maximum.at(best, corpus.file_of[marked], strengths[marked])
        return strengths + best[corpus.file_of]


def chunk_words(clues: Clues) -> Scores:
    return clues.match("chunk")


def file_words(clues: Clues) -> Scores:
    return clues.match("file")


def name_words(clues: Clues) -> Scores:
    return clues.match("name")


def path_words(clues: Clues) -> Scores:
    return clues.match("path")


def title_phrases(clues: Clues) -> Scores:
    return clues.phrases([clues.issue.title], 2)


def quoted_messages(clues: Clues) -> Scores:
    return clues.phrases(clues.issue.messages, 3)


def named_definitions(clues: Clues) -> Scores:
    return clues.named_chunks


def named_paths(clues: Clues) -> Scores:
    namesakes = sorted(map(clues.files_at, clues.issue.paths), key=len, reverse=True)
    return clues.on_files({file: 1 / len(files) for files in namesakes for file in files})


def traceback(clues: Clues) -> Scores:
    return clues.traceback


def callees(clues: Clues) -> Scores:
    """An issue names what its reporter called, and the fault is often in what that calls."""
    reached: dict[Symbol, float] = {}
    for row, strength in clues.leads(Role.SOURCE, 8).items():
        for callee in clues.graph.callees(row):
            if clues.graph.kind(callee) in ("function", "method"):
                reached.setdefault(callee, strength)
    return clues.on_symbols(reached)


def tested_files(clues: Clues) -> Scores:
    """Tests speak the reporter's language. Those that match lead to the modules they import and are named for."""
    corpus = clues.corpus
    imported: dict[int, float] = defaultdict(float)
    namesakes: dict[int, float] = {}
    for row, strength in clues.leads(Role.TEST, 8).items():
        files = clues.graph.imported_files(int(corpus.file_of[row]))
        for file in files:
            imported[file] += strength / len(files) ** 0.5
        for file in (files := _modules_named_by(corpus, corpus.path(row))):
            namesakes.setdefault(file, strength / len(files))
    return (clues.scaled(clues.on_files(imported)) + clues.on_files(namesakes)) / 2


def _modules_named_by(corpus: Corpus, test: str) -> list[int]:
    *folders, name = test.split("/")
    name = _TEST_AFFIX.sub("", name)
    files = [
        file
        for file in corpus.files_called(name) + corpus.files_called(f"_{name}")
        if corpus.roles[file] == Role.SOURCE
    ]
    shared = {file: len(set(folders) & set(corpus.paths[file].split("/"))) for file in files}
    return [file for file in files if shared[file] == max(shared.values())]


def busy_folder(clues: Clues) -> Scores:
    """Many fair matches in one folder outweigh a lone one elsewhere."""
    folders, guess = clues.corpus.folder_of, clues.first_guess
    mass = np.bincount(folders, np.exp((guess - guess.max(initial=0)) / 1.5) * clues.is_source)
    return np.asarray(np.sqrt(mass / (mass.max(initial=0) or 1))[folders] * clues.is_source)


def not_source(clues: Clues) -> Scores:
    return np.where(clues.is_source, 0.0, 1.0)


def is_function(clues: Clues) -> Scores:
    return clues.corpus.is_function.astype(float)


def chunk_length(clues: Clues) -> Scores:
    return np.log(clues.corpus.characters + 50) / 4


def file_length(clues: Clues) -> Scores:
    """Keeps a long file from winning by the number of its chunks alone."""
    return (np.log(np.bincount(clues.corpus.file_of)) / 4)[clues.corpus.file_of]


SIGNALS = (
    Signal(traceback, 2.2, "in the traceback", spreads=True),
    Signal(named_definitions, 0.6, "named in the issue", spreads=True),
    Signal(quoted_messages, 1.7, "has text that the issue quotes", spreads=True),
    Signal(named_paths, 3.1, "its file is named in the issue"),
    Signal(callees, 1.4, "called by code that matches"),
    Signal(title_phrases, 1.5, "has a phrase of the title", spreads=True),
    Signal(name_words, 2.6, "its name matches"),
    Signal(chunk_words, 3.5, "shares words with the issue"),
    Signal(path_words, 1.3, "its path matches"),
    Signal(tested_files, 2.0, "tests that match use its file"),
    Signal(file_words, 2.6, "its file shares words with the issue"),
    Signal(busy_folder, 2.0),
    Signal(not_source, -1.5),
    Signal(is_function, 0.6),
    Signal(chunk_length, 1.7),
    Signal(file_length, -1.0),
)
"""The most particular first, which is the order in which reasons are given."""
