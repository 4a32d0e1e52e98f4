"""How closely each file is related to the changed ones: by its name, then by the imports between them."""

import codecs
import re
from collections import defaultdict
from collections.abc import Collection, Container, Iterator
from pathlib import PurePosixPath

from repopilot.source.tree import Tree

NAMESAKE, IMPORTER = 0, 1
SOURCE_ROOTS = ("src", "lib")

_IMPORT = re.compile(rb"^[ \t]*(?:from[ \t]+([.\w]+)[ \t]+)?import[ \t]*(\([^)]*\)|[^\n#;]*)", re.MULTILINE)
_IMPORTED = re.compile(r"(?:^|[(,])\s*([\w.]+)")


def import_names(path: str, files: Container[str]) -> tuple[str, ...]:
    """The names under which a module may be imported: as its packages say, and as part of a namespace package."""
    parts = PurePosixPath(path).with_suffix("").parts
    top = len(parts) - 1
    while top and "/".join([*parts[:top], "__init__.py"]) in files:
        top -= 1
    named = parts[:-1] if parts[-1] == "__init__" else parts
    starts = dict.fromkeys([top, int(parts[0] in SOURCE_ROOTS and top > 0)])
    return tuple(".".join(named[start:]) for start in starts if named[start:])


def rank_files(tree: Tree, changed: Collection[str]) -> dict[str, int]:
    """NAMESAKE for the changed files and tests named after them, else the number of imports away. Absent if none."""
    importers = _importers(tree, changed)
    ranks = dict.fromkeys(changed, NAMESAKE)
    frontier, distance = set(changed), IMPORTER
    while frontier:
        frontier = {file for path in frontier for file in importers[path] if file not in ranks}
        ranks |= dict.fromkeys(frontier, distance)
        distance += 1
    if stems := "|".join(re.escape(_stem(path)) for path in changed if path.endswith((".py", ".pyx"))):
        namesake = re.compile(rf"(^|/)(test_+({stems})(_[^/]*)?|({stems})_tests?)\.py$")
        ranks |= dict.fromkeys(filter(namesake.search, tree.files), NAMESAKE)
    return dict(sorted(ranks.items()))


def _stem(path: str) -> str:
    file = PurePosixPath(path)
    return (file.parent.name if file.stem == "__init__" else file.stem).strip("_")


def _importers(tree: Tree, changed: Collection[str]) -> dict[str, set[str]]:
    """Read by pattern and not by parser: a missed import only changes the order of tests, and this is far quicker."""
    modules = [path for path in tree.files if path.endswith(".py")]
    named = defaultdict(list)
    for path in {*modules, *(path for path in changed if path.endswith((".py", ".pyx")))}:
        for name in import_names(path, tree.files):
            named[name].append(path)
    importers = defaultdict(set)
    for path in modules:
        for name in _imported_by(path, tree):
            for imported in named.get(name, ()):
                importers[imported].add(path)
    return importers


def _imported_by(path: str, tree: Tree) -> Iterator[str]:
    own = next(iter(import_names(path, tree.files)), "").split(".")
    package = own if path.endswith("__init__.py") else own[:-1]
    for found in _IMPORT.finditer(tree.read(path).removeprefix(codecs.BOM_UTF8)):
        origin, names = (part.decode(errors="replace") for part in found.groups(b""))
        if dots := len(origin) - len(origin.lstrip(".")):
            origin = ".".join(filter(None, [*package[: len(package) - dots + 1], origin[dots:]]))
        yield origin
        yield from (f"{origin}.{name}" if origin else name for name in _IMPORTED.findall(names))
