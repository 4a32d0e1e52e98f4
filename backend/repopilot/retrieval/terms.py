"""Text as search terms: each identifier whole and in its parts, stemmed, without the words that say nothing."""

import re
import threading
from functools import lru_cache
from unicodedata import normalize

import Stemmer

_WORD_BYTES = bytes(byte if byte > 127 or chr(byte).isalnum() or chr(byte) == "_" else 32 for byte in range(256))
_WORD = re.compile(r"\w+")
_PART = re.compile(r"[A-Z]+(?![^\W\d_A-Z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_LONGEST_WORD = 80
_MOST_REMEMBERED = 200_000
_STOP_WORDS = frozenset(
    """about also am an and are as at be because been being but by can could did do does doesn don for from had has
    have here how however if in into is isn it its just like me might my no not of on or our should since so some such
    than that the their them then there these they this those to too us very was we were what when where which while
    who why will with would you your
    self cls def return import class else elif pass none true false""".split()  # noqa: SIM905
)


class _Expansions(dict[bytes, str]):
    """Source repeats its words so often that remembering them makes tokenising a dictionary look-up."""

    def __missing__(self, run: bytes) -> str:
        if len(self) > _MOST_REMEMBERED:
            self.clear()
        words = [run.decode()] if run.isascii() else _WORD.findall(normalize("NFKC", run.decode(errors="ignore")))
        expansion = self[run] = "".join(map(_expand, words))
        return expansion


def _expand(word: str) -> str:
    parts = _PART.findall(word) if len(word) <= _LONGEST_WORD else []
    return "".join(map(_term, ["".join(parts), *parts] if len(parts) > 1 else parts))


@lru_cache(maxsize=_MOST_REMEMBERED)
def _term(form: str) -> str:
    form = form.lower()
    if len(form) < 2 or form in _STOP_WORDS or form.isdigit():
        return ""
    with _stemming:
        return f"{_stemmer.stemWord(form)} "


_stemmer, _stemming = Stemmer.Stemmer("english", 0), threading.Lock()
_expansions = _Expansions()


def spaced_terms(text: str) -> str:
    """The terms in order, each followed by one space: `getUser` gives `getus get user `."""
    return "".join(map(_expansions.__getitem__, text.encode(errors="ignore").translate(_WORD_BYTES).split()))


def terms(text: str) -> list[str]:
    return spaced_terms(text).split()
