"""A repository's configuration files as plain values. One that cannot be read is empty, and is noted."""

import configparser
import posixpath
import tomllib
from typing import Any

from repopilot.source.tree import Tree

Table = dict[str, Any]


def dig(value: object, *keys: str) -> Any:
    """What lies under these keys, or None. A stranger's file may hold anything anywhere."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def table(value: object, *keys: str) -> Table:
    found = dig(value, *keys)
    return found if isinstance(found, dict) else {}


def items(value: object, *keys: str) -> list[Any]:
    found = dig(value, *keys)
    return list(found) if isinstance(found, list | tuple) else []


def strings(value: object, *keys: str) -> list[str]:
    """The strings of a list, or the lines of a string."""
    found = dig(value, *keys)
    lines = found.splitlines() if isinstance(found, str) else items(found)
    return [line.strip() for line in lines if isinstance(line, str) and line.strip()]


class Documents:
    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.unreadable: dict[str, str] = {}
        """Why, by path."""
        self._tables: dict[str, Table] = {}

    def __contains__(self, path: str) -> bool:
        return path in self.tree.files

    def text(self, path: str) -> str:
        if path in self and self.tree.files[path].kind == "symlink":
            path = posixpath.normpath(posixpath.join(posixpath.dirname(path), self.tree.text(path).text))
        text = self.tree.read(path).decode("utf-8-sig", "replace") if path in self else ""
        if "\0" in text:
            self.unreadable[path] = "it is not UTF-8 text"
            return ""
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def toml(self, path: str) -> Table:
        if path not in self._tables:
            try:
                self._tables[path] = tomllib.loads(self.text(path))
            except (ValueError, RecursionError) as error:
                self._tables[path], self.unreadable[path] = {}, str(error)
        return self._tables[path]

    def ini(self, path: str, text: str | None = None) -> Table:
        """Its sections. `text` is for one that lies inside another file."""
        parser = configparser.ConfigParser(interpolation=None, strict=False, allow_no_value=True)
        try:
            parser.read_string(self.text(path) if text is None else text, path)
        except (configparser.Error, AttributeError) as error:  # The latter is an indented line after a bare key.
            self.unreadable[path] = " ".join(str(error).split())
            return {}
        return {name: dict(parser[name]) for name in parser.sections()}

    @property
    def pyproject(self) -> Table:
        return self.toml("pyproject.toml")

    def tool(self, *keys: str) -> Table:
        return table(self.pyproject, "tool", *keys)
