"""Where a repository keeps its importable code, and the sources of its extensions."""

import posixpath
import re
from collections.abc import Iterable

from repopilot.domain.snapshot import FileEntry
from repopilot.environments.recipe.documents import Documents, dig, items, strings, table
from repopilot.environments.recipe.project import read_setup
from repopilot.source.paths import is_test
from repopilot.source.tree import Tree

_USUAL_ROOTS = ("src", "lib", "Lib", "python")
_NATIVE_SOURCE = re.compile(r"\.(c|cc|cpp|cxx|h|hpp|pyx|pxd|pxi|rs|f|f90)$|(^|/)(meson\.build|Cargo\.toml)$")
_EXTENSION = re.compile(r"\.(so|pyd|dylib|dll)$")
_NOT_THE_PRODUCT = re.compile(r"(setup|conftest|noxfile|manage|tasks|docs?|examples?|scripts|tools|bench\w*|testing)$")


def import_roots(documents: Documents) -> tuple[str, ...]:
    """The folders from which the project's code is imported, with the project's own last."""
    setup, setuptools = read_setup(documents), documents.tool("setuptools")
    wheel = documents.tool("hatch", "build") | documents.tool("hatch", "build", "targets", "wheel")
    declared = [
        *strings(setup, "package_dir", ""),
        *(line[1:].strip() for line in strings(setup, "package_dir") if line.startswith("=")),
        *strings(setuptools, "package-dir", ""),
        *strings(setuptools, "packages", "find", "where"),
        *(str(dig(package, "from")) for package in items(documents.tool("poetry"), "packages")),
        *strings(documents.tool("maturin"), "python-source"),
        *strings(documents.tool("pdm", "build"), "package-dir"),
        *strings(documents.tool("uv", "build-backend"), "module-root"),
        *strings(wheel, "sources"),
        *map(posixpath.dirname, strings(wheel, "packages")),
        *(
            posixpath.dirname(str(folder))
            for name, folder in (table(setup, "package_dir") | table(setuptools, "package-dir")).items()
            if name == posixpath.basename(str(folder))
        ),
    ]
    usual = [folder for folder in _USUAL_ROOTS if f"{folder}/__init__.py" not in documents]
    django = [posixpath.dirname(path) for path in documents.tree.files if re.fullmatch(r"[^/]+/manage\.py", path)]
    candidates = dict.fromkeys(map(posixpath.normpath, [*declared, *usual, *django[:1]]))
    return (*(root for root in candidates if root != "." and _holds_python(documents.tree, root)), ".")


def search_path(projects: Iterable[Documents]) -> tuple[str, ...]:
    """The import roots of several projects, counted from the top. Only the first brings its tests and scripts."""
    first, *others = projects
    roots = [first.path_of(root) for root in import_roots(first)]
    roots += [each.path_of(root) for each in others for root in import_roots(each)[:-1] or (".",)]
    return tuple(dict.fromkeys(root or "." for root in roots))


def top_modules(tree: Tree, roots: Iterable[str]) -> list[str]:
    """The packages and modules that the project offers, its tests and scripts aside."""
    names = set()
    for root in roots:
        offered = re.compile(re.escape("" if root == "." else f"{root}/") + r"(\w+)(/__init__)?\.py")
        names |= {match[1] for path in tree.files if (match := offered.fullmatch(path)) and not is_test(path)}
    return sorted(name for name in names if not _NOT_THE_PRODUCT.match(name))


def native_sources(tree: Tree) -> list[str]:
    return [path for path in tree.files if _NATIVE_SOURCE.search(path) and not is_test(path)]


def is_extension(path: str) -> bool:
    return bool(_EXTENSION.search(path))


def compiled_from(tree: Tree, products: dict[str, FileEntry], *, elsewhere: bool = False) -> dict[str, str]:
    """Which sources went into which extension is the build's secret, so all that could have are named.

    `elsewhere` says that the build left an extension in the virtualenv, as maturin may, and not among the products.
    """
    extensions = [path for path in products if is_extension(path)]
    # Cython and mypyc compile plain modules too, and leave the extension beside the module.
    modules = [re.sub(r"\.[^/]*$", ".py", path) for path in extensions]
    sources = [*native_sources(tree), *modules] if extensions or elsewhere else []
    return {path: tree.files[path].sha256 for path in sources if path in tree.files}


def _holds_python(tree: Tree, folder: str) -> bool:
    return any(path.startswith(f"{folder}/") and path.endswith(".py") for path in tree.files)
