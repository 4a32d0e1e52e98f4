"""Which file of a project an import means."""

import codecs
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from repopilot.source.paths import is_test
from repopilot.source.tree import Tree
from repopilot.store.blobs import Blobs

SOURCE_ROOTS = ("src", "lib")

_MOST_FILES_KEPT = 5000
_PROJECT_ROOT_MARKER = "/"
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
        """The modules that the statement surely imports. In `from a import b`, b may be a module too."""
        return [self.origin] if self.origin else self.names


class Modules:
    """An index of Python files by every name under which each may be imported."""

    def __init__(self, paths: Iterable[str], files: Container[str]) -> None:
        """Index the Python files at `paths`. The project's `files` show which folders have an `__init__.py`."""
        self._paths_by_name: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            # A relative import finds `src/shop/cart.py` as `/.src.shop.cart`, and an absolute one as `shop.cart`.
            from_root = ".".join((_PROJECT_ROOT_MARKER, *_name_parts(path)))
            for name in (from_root, *module_names(path, files)):
                self._paths_by_name[name].append(path)

    def named(self, name: str) -> list[str]:
        """The files that an `absolute_name` may mean, in the order in which they were given."""
        return self._paths_by_name.get(name, [])


def module_names(path: str, files: Container[str]) -> tuple[str, ...]:
    """List the dotted names by which a file may be imported, the likeliest first.

    A name may start at the outermost package, at the innermost unbroken run of packages, or at the source root, as
    in a namespace package. With only `src/acme/shop/__init__.py`, the file `src/acme/shop/cart.py` is `shop.cart`
    or `acme.shop.cart`.
    """
    folders = path.split("/")[:-1]
    is_package = [f"{'/'.join(folders[: depth + 1])}/__init__.py" in files for depth in range(len(folders))]
    outermost = is_package.index(True) if True in is_package else len(folders)
    innermost = len(folders)
    while innermost > 0 and is_package[innermost - 1]:
        innermost -= 1

    starts = [outermost]
    # Pytest puts the folder of a test on the path, whatever lies above it.
    if innermost < len(folders) or is_test(path):
        starts.append(innermost)
    is_under_source_root = outermost > 0 and folders[0] in SOURCE_ROOTS
    starts.append(1 if is_under_source_root else 0)

    parts = _name_parts(path)
    names = [".".join(parts[start:]) for start in starts]
    return tuple(dict.fromkeys(name for name in names if name))


def absolute_name(importer: str, target: str) -> str:
    """Resolve an import's target, as written in the file `importer`, to a name that `Modules` knows.

    In `shop/cart.py`, `.prices` becomes `/.shop.prices`. An absolute target stays as it is.
    """
    name = target.lstrip(".")
    levels = len(target) - len(name)
    if not levels:
        return name
    folders = importer.split("/")[:-levels]
    return ".".join((_PROJECT_ROOT_MARKER, *folders, name)).rstrip(".")


def import_statements(source: bytes) -> Iterator[ImportStatement]:
    """Find the import statements of a source file by pattern.

    That is far quicker than a parser and takes any Python's syntax, but it also finds imports inside strings.
    """
    for found in _IMPORT.finditer(source.removeprefix(codecs.BOM_UTF8)):
        indent, origin, names = (part.decode(errors="replace") for part in found.groups(b""))
        yield ImportStatement(origin, _IMPORTED.findall(names), bool(indent))


def importers(tree: Tree, also: Iterable[str] = ()) -> dict[str, set[str]]:
    """Map each Python file to the files that import it. `also` adds paths that the tree lacks, such as deleted ones."""
    paths = [path for path in tree.files if path.endswith(".py")]
    modules = Modules({*paths, *also}, tree.files)
    found = defaultdict(set)
    for path in paths:
        for name in _names_imported_by(path, tree.files[path].sha256, tree.blobs):
            for imported in modules.named(name):
                found[imported].add(path)
    return found


@lru_cache(maxsize=_MOST_FILES_KEPT)
def _names_imported_by(path: str, blob: str, blobs: Blobs) -> frozenset[str]:
    """The modules that one version of a file may load. A check asks for several trees that differ in a few files."""
    names: set[str] = set()
    for statement in import_statements(blobs.get(blob, path)):
        names.update(_possible_modules(path, statement))
    return frozenset(names)


def _possible_modules(importer: str, statement: ImportStatement) -> list[str]:
    """List the modules that a statement may load: `a` and `a.b` for `from a import b`."""
    origin = absolute_name(importer, statement.origin)
    if not origin:
        return [origin, *statement.names]
    return [origin, *(f"{origin}.{name}" for name in statement.names)]


def foreign(tree: Tree, modules: Iterable[str]) -> set[str]:
    """Pick the modules that the project does not hold itself, at its top or beside its tests."""
    own_top_levels = set()
    for path in tree.files:
        names = module_names(path, tree.files) if path.endswith(".py") else ()
        if names:
            own_top_levels.add(names[0].partition(".")[0])
    return {module for module in modules if module.partition(".")[0] not in own_top_levels}


def _name_parts(path: str) -> list[str]:
    """Split a path as its module's name is split: `a/b.py` and `a/b/__init__.py` both give `a`, `b`."""
    *folders, stem = path.rpartition(".")[0].split("/")
    return folders if stem == "__init__" else [*folders, stem]
