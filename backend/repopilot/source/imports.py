"""Which file of a project an import means."""

import codecs
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from repopilot.source.paths import is_test
from repopilot.source.tree import Tree

SOURCE_ROOTS = ("src", "lib")

_ROOT = "/"
"""Begins a dotted name that follows folders from the project's root, as a relative import's target does."""
_IMPORT = re.compile(rb"^([ \t]*)(?:from[ \t]+([.\w]+)[ \t]+)?import\b[ \t]*(\([^)]*\)|[^\n#;]*)", re.MULTILINE)
_IMPORTED = re.compile(r"(?:^|[(,])\s*([\w.]+)")


class ImportStatement(NamedTuple):
    origin: str
    """What follows `from`, if anything."""
    names: list[str]
    indented: bool

    @property
    def modules(self) -> list[str]:
        """Those that it surely imports. In `from a import b`, b may be a module too."""
        return [self.origin] if self.origin else self.names


class Modules:
    """Each of some Python files under every name by which it may be imported."""

    def __init__(self, paths: Iterable[str], files: Container[str]) -> None:
        self._paths: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            for name in (".".join((_ROOT, *_parts(path))), *module_names(path, files)):
                self._paths[name].append(path)

    def named(self, name: str) -> list[str]:
        """The files that an `absolute_name` may mean, in the order in which they were given."""
        return self._paths.get(name, [])


def module_names(path: str, files: Container[str]) -> tuple[str, ...]:
    """From its outermost package, from its innermost run of packages, and as a part of a namespace package."""
    folders = path.split("/")[:-1]
    is_package = [f"{'/'.join(folders[: depth + 1])}/__init__.py" in files for depth in range(len(folders))]
    outermost = [*is_package, True].index(True)
    innermost = len(folders) - [*reversed(is_package), False].index(False)
    # Pytest puts the folder of a test on the path, whatever lies above it.
    starts = [outermost, *[innermost] * (innermost < len(folders) or is_test(path))]
    starts.append(int(outermost > 0 and folders[0] in SOURCE_ROOTS))
    return tuple(dict.fromkeys(filter(None, (".".join(_parts(path)[start:]) for start in starts))))


def absolute_name(importer: str, target: str) -> str:
    """`target` as written in the file `importer`, in the form that `Modules` knows."""
    name = target.lstrip(".")
    if levels := len(target) - len(name):
        return ".".join((_ROOT, *importer.split("/")[:-levels], name)).rstrip(".")
    return name


def import_statements(source: bytes) -> Iterator[ImportStatement]:
    """Read by pattern, which is far quicker than a parser and takes any Python's syntax, but also reads strings."""
    for found in _IMPORT.finditer(source.removeprefix(codecs.BOM_UTF8)):
        indent, origin, names = (part.decode(errors="replace") for part in found.groups(b""))
        yield ImportStatement(origin, _IMPORTED.findall(names), bool(indent))


def importers(tree: Tree, also: Iterable[str] = ()) -> dict[str, set[str]]:
    """The files that import each Python file of the tree, and each of `also`, such as one that was deleted."""
    paths = [path for path in tree.files if path.endswith(".py")]
    modules = Modules({*paths, *also}, tree.files)
    found = defaultdict(set)
    for path in paths:
        for origin, names, _ in import_statements(tree.read(path)):
            base = absolute_name(path, origin)
            for name in (base, *(f"{base}.{name}" if base else name for name in names)):
                for imported in modules.named(name):
                    found[imported].add(path)
    return found


def foreign(tree: Tree, modules: Iterable[str]) -> set[str]:
    """Those that the project does not hold itself, at its top or beside its tests."""
    names = (module_names(path, tree.files) for path in tree.files if path.endswith(".py"))
    own = {spellings[0].partition(".")[0] for spellings in names if spellings}
    return {module for module in modules if module.partition(".")[0] not in own}


def _parts(path: str) -> list[str]:
    *folders, stem = path.rpartition(".")[0].split("/")
    return folders if stem == "__init__" else [*folders, stem]
