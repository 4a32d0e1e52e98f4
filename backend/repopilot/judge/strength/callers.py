"""Which code could hold the result of a function without running it, as when a cache has it."""

import ast
import re
from functools import cached_property

from repopilot.judge.strength.change import lines_of
from repopilot.source.syntax import FunctionNode, parse
from repopilot.source.tree import Tree

_LEVELS = 3
"""Callers, their callers, and theirs."""
_MOST_BYTES = 2_000_000
"""Of source to parse for one function, which takes seconds. Three levels soon take in most of a large project."""


class Callers:
    """Finds the callers of a function by its name alone, which gives too many and never too few."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._functions: dict[str, list[tuple[FunctionNode, set[str]]]] = {}
        self._found: dict[str, dict[str, set[int]] | None] = {}

    def of(self, function: str) -> dict[str, set[int]] | None:
        """Each file that names the function or one of its callers, with the lines of the functions that do.

        None if they are too many to look through.
        """
        if function not in self._found:
            self._found[function] = self._search(function)
        return self._found[function]

    def _search(self, function: str) -> dict[str, set[int]] | None:
        found: dict[str, set[int]] = {}
        names = {part for part in function.split(".") if not part.startswith("__")}
        for _ in range(_LEVELS):
            wanted = frozenset(names)
            paths = [path for path, words in self._words.items() if not wanted.isdisjoint(words)]
            if sum(self._tree.files[path].size for path in paths) > _MOST_BYTES:
                return None
            for path in paths:
                lines = found.setdefault(path, set())
                for node, used in self._functions_in(path):
                    if not wanted.isdisjoint(used):
                        # The first line runs on import, so it counts only in a function of one line.
                        lines.update(lines_of(node)[1:] or lines_of(node))
                        names.add(node.name)
        return found

    @cached_property
    def _words(self) -> dict[str, set[str]]:
        modules = (path for path in self._tree.files if path.endswith(".py"))
        return {path: set(re.findall(r"\w+", self._tree.text(path).text)) for path in modules}

    def _functions_in(self, path: str) -> list[tuple[FunctionNode, set[str]]]:
        if path not in self._functions:
            module = parse(self._tree.read(path))
            nodes = ast.walk(module) if module else ()
            self._functions[path] = [(node, _names_in(node)) for node in nodes if isinstance(node, FunctionNode)]
        return self._functions[path]


def _names_in(function: FunctionNode) -> set[str]:
    """Every name that a function uses. Its parameters count, since that is how a test names a fixture."""
    names = set()
    for node in ast.walk(function):
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.arg(arg=name):
                names.add(name)
    return names
