"""The reasons to suspect a chunk, and what each is worth."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from repopilot.retrieval.clues import Clues, strongest
from repopilot.retrieval.corpus import Scores
from repopilot.retrieval.selection import Role


class Signal(NamedTuple):
    measure: Callable[[Clues], Scores]
    weight: float
    reason: str = ""

    @property
    def name(self) -> str:
        return self.measure.__name__


def body(clues):
    return clues.body


def title(clues):
    return clues.match("chunk", clues.title)


def whole_file(clues):
    return clues.match("file", clues.text)


def names(clues):
    return clues.match("name", clues.text)


def path_words(clues):
    return clues.match("path", clues.text)


def named_function(clues):
    return clues.marking(clues.named_of("function", "method"))


def traceback(clues):
    return clues.marking({s: 1 / (1 + n / 2) for n, s in enumerate(clues.frames)})


def not_source(clues):
    return 1.0 * ~clues.is_source


SIGNALS = (
    Signal(body, 4, "shares words with the issue"),
    Signal(title, 2, "matches the title"),
    Signal(whole_file, 3),
    Signal(names, 1, "its name matches"),
    Signal(path_words, 1, "its path matches"),
    Signal(named_function, 2, "named in the issue"),
    Signal(traceback, 2, "in the traceback"),
    Signal(not_source, -5),
)
