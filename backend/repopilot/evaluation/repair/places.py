"""Where a change or a citation lies, by file and by function."""

from collections.abc import Iterable
from typing import NamedTuple

from repopilot.diffs.alignment import Alignment
from repopilot.retrieval.chunking import outline_python
from repopilot.source.tree import Tree


class Place(NamedTuple):
    path: str
    symbol: str
    """The innermost function, class or assigned name. Empty for other lines."""


def places_of(tree: Tree, path: str, lines: Iterable[int]) -> set[Place]:
    """Lines count from 1. Blank ones lie nowhere."""
    if path not in tree.files:
        return set()
    source = tree.text(path)
    defined = outline_python(source.excerpt(1, len(source.lines))).definitions if path.endswith(".py") else []
    inner_first = sorted(defined, key=lambda one: one.end_line - one.start_line)
    return {
        Place(path, next((one.symbol for one in inner_first if one.start_line <= line <= one.end_line), ""))
        for line in lines
        if source.excerpt(line, line).strip()
    }


def changed_places(old: Tree, new: Tree) -> set[Place]:
    places: set[Place] = set()
    for path in old.files.keys() | new.files:
        if old.files.get(path) != new.files.get(path):
            before, after = (tree.text(path).lines if path in tree.files else [] for tree in (old, new))
            edits = [edit for edit in Alignment(before, after).get_opcodes() if edit[0] != "equal"]
            places |= places_of(old, path, (row + 1 for _, start, stop, _, _ in edits for row in range(start, stop)))
            places |= places_of(new, path, (row + 1 for _, _, _, start, stop in edits for row in range(start, stop)))
    return places


def hits(places: set[Place], fix: set[Place]) -> bool:
    """Whether any is a definition that the fix changes. An import beside such a change is not the fault's place."""
    return not places.isdisjoint({place for place in fix if place.symbol} or fix)
