"""Text as search terms: each identifier whole and in its parts, stemmed, without the words that say nothing."""

import re
import unicodedata

import Stemmer

_WORD_BYTES = bytes(byte if byte > 127 or chr(byte).isalnum() or chr(byte) == "_" else 32 for byte in range(256))
_WORD = re.compile(r"\w+")
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W_A-Za-z0-9]+")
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
        words = _WORD.findall(unicodedata.normalize("NFKC", run.decode(errors="ignore")))
        # A stemmer may not be shared between threads, and is cheap to make without its own cache.
        stems = Stemmer.Stemmer("english", 0).stemWords([form for word in words for form in _forms(word)])
        expansion = self[run] = "".join(f"{stem} " for stem in stems)
        return expansion


def _forms(word: str) -> list[str]:
    if len(word) > _LONGEST_WORD:
        return []
    parts = [part.lower() for part in _PART.findall(word)]
    forms = ["".join(parts), *parts] if len(parts) > 1 else parts
    return [form for form in forms if len(form) > 1 and form not in _STOP_WORDS and not form.isdigit()]


_expansions = _Expansions()


def spaced_terms(text: str) -> str:
    """The terms in order, each followed by one space: `getUser` gives `getus get user `."""
    return "".join(map(_expansions.__getitem__, text.encode(errors="ignore").translate(_WORD_BYTES).split()))


def terms(text: str) -> list[str]:
    return spaced_terms(text).split()
