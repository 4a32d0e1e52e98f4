"""Taking secrets and the paths of this machine out of text that is hashed, exported or shown to a model."""

import re
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path, PurePath

from repopilot.settings import Settings
from repopilot.source.paths import is_secret
from repopilot.source.text import is_binary, readable
from repopilot.source.tree import Tree

MIN_SECRET_LENGTH = 6
"""Shorter values, such as the 1 of DEBUG=1 in `test_env`, would be struck out of every line number."""
_MIN_FILE_SECRET_LENGTH = 8
_MAX_SECRETS_FILE_BYTES = 20_000
_ASSIGNMENT = re.compile(r"""^(?:export\s+)?["']?[\w.-]+["']?\s*(?:=(?!=*$)|:(?!//))\s*""")
_WORD = re.compile(r"""[^\s"',{}]+""")

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# What may stand before a path, and after one. Then any folders, absolute or climbing with "..".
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
# The path of a module outside the project, in a traceback. The group is its last folder and its name.
_OTHER_CODE = re.compile(
    rf"""{_START}(?:~|<tmp>|<data>)?{_FOLDERS}((?:[\w.-]+[/\\])?[\w.-]+\.(?:pyc?|so|pyd))(?=:\d|", line|'?\)|$)""",
    re.MULTILINE,
)


class Scrubber:
    """Puts labels in place of secrets and of this machine's paths: `Scrubber(settings, repository)(text)`.

    Paths under the `projects` folders become relative ones.
    With a `tree`, the values in its secrets files go too: tests can read them, and may print them.
    """

    def __init__(self, settings: Settings, *projects: PurePath | str, tree: Tree | None = None) -> None:
        known = list(settings.secrets())
        if tree:
            known += _secrets_in(tree)
        secrets = []
        for secret in known:
            secrets += [part for part in (secret, *secret.splitlines()) if len(part) >= MIN_SECRET_LENGTH]
        as_folder_names = [re.sub(r"\W", "_", secret) for secret in secrets]  # pytest names tmp_path after the test id.
        self._secrets = _spellings([*secrets, *as_folder_names])
        self._projects = [_folder_pattern(name) for name in _spellings(map(str, projects))]
        self._places = _patterns({str(settings.home): "<data>", sys.prefix: "<python>", str(Path.home()): "~"})
        self._temporary = _patterns({tempfile.gettempdir(): "<tmp>"})

    def __call__(self, text: str) -> str:
        return _substitute(self.exactly(text), (*self._temporary, *_ACCOUNTS))

    def exactly(self, text: str) -> str:
        """Scrub only what is known to be this machine's. In test ids, `/home/a` and `/home/b` must stay apart."""
        if not text:
            return text
        for secret in self._secrets:
            text = text.replace(secret, "<secret>")
        if "/" not in text and "\\" not in text:
            return text
        for project in self._projects:
            text = re.sub(rf"{project}[/\\]+(?=[\w.])", "", text)
            text = re.sub(project, ".", text)
        return _substitute(text, (*_LIBRARIES, *self._places))

    def output(self, text: str) -> str:
        """Scrub what tests print, whose tracebacks may pass through any other checkout on the machine."""
        if not text:
            return text
        text = self(_COLOUR.sub("", text))  # A colour code can hide the start of a path, or split a secret.
        if "..." in text:
            text = self._without_shortened_secrets(text)
        return _OTHER_CODE.sub(r"<elsewhere>/\1", text)

    def _without_shortened_secrets(self, text: str) -> str:
        """Scrub the two ends that pytest leaves of a long value, as in `'sk-abcdef...uvwxyz'`."""
        for secret in self._secrets:
            if secret[:MIN_SECRET_LENGTH] not in text and secret[-MIN_SECRET_LENGTH:] not in text:
                continue
            for length in range(len(secret) - 1, MIN_SECRET_LENGTH - 1, -1):
                text = text.replace(f"{secret[:length]}...", "<secret>...")
                text = text.replace(f"...{secret[-length:]}", "...<secret>")
        return text


def _secrets_in(tree: Tree) -> set[str]:
    """Find the values in a tree's secrets files.

    A value that names a file or folder, as in APP=storefront, is no secret, and tracebacks need it.
    """
    values = set()
    for path, entry in tree.files.items():
        if is_secret(path) and entry.size <= _MAX_SECRETS_FILE_BYTES and not is_binary(tree.read(path)):
            values |= _values_in(readable(tree.text(path).text))
    if values:
        for path in tree.files:
            values -= {name.partition(".")[0] for name in path.split("/")}
    return values


def _values_in(secrets_file: str) -> set[str]:
    """Give what each line assigns, both whole and word by word."""
    values = set()
    for line in map(str.strip, secrets_file.splitlines()):
        if not line.startswith("#"):
            value = _ASSIGNMENT.sub("", line)
            values.add(value.strip("\"',"))
            values.update(_WORD.findall(value))
    return {value for value in values if len(value) >= _MIN_FILE_SECRET_LENGTH}


def _substitute(text: str, patterns: Iterable[tuple[re.Pattern[str], str]]) -> str:
    for pattern, label in patterns:
        text = pattern.sub(label, text)
    return text


def _patterns(places: dict[str, str]) -> list[tuple[re.Pattern[str], str]]:
    """Pair a pattern for each folder with its label. The longest come first, since one may lie inside another."""
    folders = [place for place in places if PurePath(place).name]
    patterns = []
    for folder in sorted(folders, key=len, reverse=True):
        for spelling in _spellings([folder]):
            patterns.append((re.compile(_folder_pattern(spelling)), places[folder]))
    return patterns


def _folder_pattern(path: str) -> str:
    return rf"{_START}{re.escape(path)}{_END}"


def _spellings(values: Iterable[str]) -> list[str]:
    """List each value as it is, as `repr` writes it and as pytest escapes it in an id. The longest come first."""
    forms = set()
    for value in values:
        forms.update([value, repr(value)[1:-1], value.encode("unicode_escape").decode()])
    forms.discard("")
    return sorted(forms, key=len, reverse=True)
