"""The modules that a repository's code takes from elsewhere."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from repopilot.source.paths import is_test
from repopilot.source.tree import Tree

# Only at the margin: an indented import is conditional, or is met when its test runs.
_IMPORT = re.compile(rb"^(?:from|import) +([A-Za-z_][\w.]*)", re.MULTILINE)
_IMPORT_OR_SKIP = re.compile(rb"""importorskip\(\s*["']([\w.]+)""")
_LOAD_TESTS = re.compile(rb"^def load_tests\(", re.MULTILINE)
_ASIDE = re.compile(r"(^|/)(docs?|examples?|runner\w*|scripts|data|fixtures|samples?)/|^setup\.py$")


@dataclass(frozen=True)
class Imports:
    required: set[str]
    optional: set[str]
    """Tests are skipped without these."""
    load_tests: list[str]
    """Files that build their suite in a way that only unittest follows."""


def read_imports(tree: Tree, *, tests_only: bool) -> Imports:
    paths = [path for path in tree.files if path.endswith(".py") and not _ASIDE.search(path)]
    sources = {path: tree.read(path) for path in paths if is_test(path) or not tests_only}

    def found(pattern: re.Pattern[bytes]) -> set[str]:
        return {name.decode() for source in sources.values() for name in pattern.findall(source)}

    return Imports(
        required=foreign(tree, found(_IMPORT)),
        optional=foreign(tree, found(_IMPORT_OR_SKIP)),
        load_tests=[path for path, source in sources.items() if _LOAD_TESTS.search(source)],
    )


def foreign(tree: Tree, modules: Iterable[str]) -> set[str]:
    """Those that the repository does not hold itself, at its top or beside its tests."""
    own = set()
    for path in (path for path in tree.files if path.endswith(".py")):
        parts = path.removesuffix(".py").split("/")
        inside = next((n for n in range(1, len(parts)) if f"{'/'.join(parts[:n])}/__init__.py" in tree.files), None)
        own.add(parts[-1] if inside is None else parts[inside - 1])
    return {module for module in modules if module.partition(".")[0] not in own}
