"""Taking secrets and the paths of this machine out of text that is hashed, exported or shown to a model."""

import re
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path, PurePath

from repopilot.settings import Settings

MIN_SECRET_LENGTH = 6
"""Shorter values, such as the 1 of DEBUG=1 in `test_env`, would be struck out of every line number."""

_START = r"(?:(?<![\w.~>/\\-])|(?<=file://)|(?<=\\[nt]))"
_END = r"(?![\w-]|\.\w)"
_FOLDERS = r"""(?:[A-Za-z]:|(?:\.\.[/\\])*\.\.)?(?:[/\\]+[^\s/\\'"`:,;()<>\[\]]+)*?[/\\]+"""
_LIBRARIES = (
    (re.compile(rf"{_START}{_FOLDERS}(?:site|dist)-packages{_END}"), "<site-packages>"),
    (re.compile(rf"{_START}{_FOLDERS}lib(?:64)?/(?:python|pypy)\d\.\d+t?{_END}"), "<stdlib>"),
    (re.compile(rf"{_START}{_FOLDERS}bin/python[\d.]*{_END}"), "<python>"),
)
_ACCOUNTS = (
    (re.compile(rf"""{_START}(?:/home/|/Users/|[A-Za-z]:\\+Users\\+)[^\s/\\'"`:,;()<>\[\]]+"""), "~"),
    (re.compile(r"pytest-of-[\w.-]+"), "pytest-of-user"),
)


class Scrubber:
    """`Scrubber(settings, repository)(text)`. Paths under the `projects` folders become relative ones."""

    def __init__(self, settings: Settings, *projects: PurePath | str) -> None:
        self._secrets = _spellings(secret for secret in settings.secrets() if len(secret) >= MIN_SECRET_LENGTH)
        self._projects = [_folder(name) for name in _spellings(map(str, projects))]
        places = {
            str(settings.home): "<data>",
            sys.prefix: "<python>",
            tempfile.gettempdir(): "<tmp>",
            str(Path.home()): "~",
        }
        self._places = [
            (re.compile(_folder(name)), places[place])
            for place in sorted(places, key=len, reverse=True)
            for name in _spellings([place])
            if PurePath(place).name
        ]

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "<secret>")
        if "/" not in text and "\\" not in text:
            return text
        for project in self._projects:
            text = re.sub(project, ".", re.sub(rf"{project}[/\\]+(?=[\w.])", "", text))
        for pattern, label in (*_LIBRARIES, *self._places, *_ACCOUNTS):
            text = pattern.sub(label, text)
        return text


def _folder(path: str) -> str:
    return rf"{_START}{re.escape(path)}{_END}"


def _spellings(values: Iterable[str]) -> list[str]:
    """Each value as it is, as `repr` writes it and as pytest escapes it in an id. Longest first."""
    forms = {form for value in values for form in (value, repr(value)[1:-1], value.encode("unicode_escape").decode())}
    return sorted(filter(None, forms), key=len, reverse=True)
