"""Whether an edited test file still checks all that it did, by its text: the old version cannot run."""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from copy import deepcopy
from pathlib import PurePosixPath

from repopilot.testing.edits import Edits, parse

_CONFIGURATION = {"pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.ini", "setup.cfg", "pyproject.toml"}
_SILENCERS = {"skip", "skipif", "skipIf", "skipUnless", "xfail", "expectedFailure", "importorskip", "__test__"}
_TOKEN = re.compile(r"\w+|[^\s\w()\[\]{}:,'\"]")
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def keeps_assertions(edits: Edits) -> bool:
    """Imports, decorators and syntax may be mended. No test, statement, case or expected value may change or go."""
    return all(_keeps(path, edits.original.get(path), edits.patched.get(path)) for path in edits.test_paths)


def _keeps(path: str, old: bytes | None, new: bytes | None) -> bool:
    if not path.endswith(".py"):
        return old is None or PurePosixPath(path).name in _CONFIGURATION
    before, after = parse(old or b""), parse(new or b"")
    if before is None or after is None:
        # Mending syntax adds or drops brackets, quotes, colons, commas and indentation, and at most a Python 3 `as`.
        old_tokens, new_tokens = (_TOKEN.findall((text or b"").decode(errors="replace")) for text in (old, new))
        return [token for token in old_tokens if token != "as"] == [token for token in new_tokens if token != "as"]
    renamed = _imported(before) ^ _imported(after)
    old_bodies, new_bodies = (dict(_bodies(module, renamed)) for module in (before, after))
    new_names = Counter(_bound(after)) - Counter(_bound(before))
    return (
        old_bodies.items() <= new_bodies.items()
        and _values(before) <= _values(after)
        and _silencers(after) <= _silencers(before)
        and new_names.keys().isdisjoint([*_bound(before), *_imported(before)])
        and not any(_acts_on_tests(node) and node.name in new_names for node in _functions(after))
    )


def _outside_functions(node: ast.AST) -> Iterator[ast.AST]:
    """What runs as the module is imported."""
    yield node
    for child in node.decorator_list if isinstance(node, _Function) else ast.iter_child_nodes(node):
        yield from _outside_functions(child)


def _functions(module: ast.Module) -> list[_Function]:
    return [node for node in _outside_functions(module) if isinstance(node, _Function)]


def _bodies(module: ast.Module, renamed: set[str]) -> Iterable[tuple[tuple[str, int], str]]:
    """A name that only one version imports is blanked, so that following a rename changes no body."""
    counts: Counter[str] = Counter()
    for function in _functions(module):
        statements = deepcopy([node for node in function.body if not isinstance(node, ast.Import | ast.ImportFrom)])
        for node in (node for statement in statements for node in ast.walk(statement)):
            if isinstance(node, ast.Name) and node.id in renamed:
                node.id = ""
        counts[function.name] += 1
        yield (function.name, counts[function.name]), "".join(map(ast.dump, statements))


def _values(module: ast.Module) -> Counter[str]:
    """The constants of tables and parameters."""
    nodes = list(_outside_functions(module))
    names_or_prose = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        match node:
            case ast.Call(func=ast.Attribute(attr="parametrize"), args=[names, *_]):
                names_or_prose.add(names)
    return Counter(repr(node.value) for node in nodes if isinstance(node, ast.Constant) and node not in names_or_prose)


def _silencers(module: ast.Module) -> int:
    return sum(getattr(node, "attr", getattr(node, "id", "")) in _SILENCERS for node in _outside_functions(module))


def _imported(module: ast.Module) -> set[str]:
    return {(node.asname or node.name).partition(".")[0] for node in ast.walk(module) if isinstance(node, ast.alias)}


def _bound(module: ast.Module) -> Iterator[str]:
    for node in _outside_functions(module):
        if isinstance(node, _Function | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id


def _acts_on_tests(function: _Function) -> bool:
    is_hook = function.name.startswith("pytest_") and function.name != "pytest_configure"
    return is_hook or any("autouse" in ast.dump(decorator) for decorator in function.decorator_list)
