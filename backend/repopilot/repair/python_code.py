"""What can be known of Python source without running it, and the imports that it plainly lacks."""

import ast
import sys
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from importlib import import_module
from importlib.util import find_spec

from repopilot.domain.errors import Refusal
from repopilot.source.text import split_lines

_NOT_PYTHON = (SyntaxError, ValueError, RecursionError, MemoryError)
_ACT_ON_IMPORT = {"antigravity", "idlelib", "this"}


def parse(source: str) -> ast.Module | None:
    if "\r" in source.replace("\r\n", ""):
        return None  # Python ends a line there and git does not, so the tree's line numbers would be wrong.
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except _NOT_PYTHON:
        return None


def syntax_error(source: str) -> str | None:
    """By `compile`, which also finds what the parser lets by, such as a `return` outside a function."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(source, "<source>", "exec", dont_inherit=True)
    except SyntaxError as error:
        line = "".join(split_lines(source)[(error.lineno or 1) - 1 :][:1]).strip()
        return f"{error.msg}, at {line[:120]!r}"
    except _NOT_PYTHON as error:
        return str(error) or "it is nested too deeply"
    return None


def undefined_names(source: str) -> Counter[str]:
    return Counter(name for name, _, _ in _undefined_uses(source))


def _undefined_uses(source: str) -> list[tuple[str, int, int]]:
    """Each with its line and column."""
    from pyflakes import checker, messages

    if not (module := parse(source)):
        return []
    try:
        found = checker.Checker(module, withDoctest=False).messages
    except RecursionError:
        return []
    kinds = (messages.UndefinedName, messages.UndefinedLocal)
    return [(use.message_args[0], use.lineno, use.col) for use in found if isinstance(use, kinds)]


def require_no_new_problems(path: str, before: str, after: str) -> None:
    """A file that our Python could not compile before is not judged: the project's Python may differ."""
    if syntax_error(before):
        return
    if error := syntax_error(after):
        raise Refusal(f"{path} would not compile: {error}.")
    if names := sorted(undefined_names(after) - undefined_names(before)):
        raise Refusal(f"{path} would use {', '.join(names)}, which it neither defines nor imports.")


def imports_in(module: ast.Module) -> dict[str, str]:
    """For each name that a top-level import binds, a statement that binds it alone."""
    statements = {}
    for node in module.body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                alone = (
                    ast.Import([alias])
                    if isinstance(node, ast.Import)
                    else ast.ImportFrom(node.module, [alias], node.level)
                )
                statements[(alias.asname or alias.name).partition(".")[0]] = ast.unparse(alone)
    return statements


def missing_imports(before: str, after: str, known: Mapping[str, str]) -> list[str]:
    """Statements for the newly undefined names that are `known`, or that are used as standard modules."""
    if not (module := parse(after)):
        return []
    attributes = {
        (node.value.lineno, node.value.col_offset): node.attr
        for node in ast.walk(module)
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name)
    }
    uses, statements = _undefined_uses(after), set()
    for name in undefined_names(after) - undefined_names(before):
        needed = {_module_with(name, attributes.get((line, column))) for used, line, column in uses if used == name}
        if name in known:
            statements.add(known[name])
        elif None not in needed:
            statements |= {f"import {found}" for found in needed}
    return sorted(statements)


def _module_with(name: str, attribute: str | None) -> str | None:
    """The standard module that makes `name.attribute` work: `token` for `token.NAME`, and none for `token.strip`."""
    if not attribute or name not in sys.stdlib_module_names - _ACT_ON_IMPORT or name.startswith("_"):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            module = import_module(name)
            if hasattr(module, "__path__") and find_spec(f"{name}.{attribute}"):
                return f"{name}.{attribute}"
            return name if hasattr(module, attribute) else None
    except ImportError:
        return None


def import_position(source: str) -> int:
    """How many lines precede a new import: the opening comments, the docstring and the first imports."""
    body = (parse(source) or ast.Module([], [])).body
    position = None
    for node in body:
        if not isinstance(node, ast.Import | ast.ImportFrom) and not (node is body[0] and is_docstring(node)):
            break
        position = node.end_lineno
    lines = split_lines(source)
    return position or next((n for n, line in enumerate(lines) if not line.startswith("#")), len(lines))


def is_docstring(node: ast.stmt) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)


def first_line(node: ast.stmt) -> int:
    """Counting its decorators."""
    decorators: Iterable[ast.expr] = getattr(node, "decorator_list", ())
    return min([node.lineno, *(decorator.lineno for decorator in decorators)])


def last_line(node: ast.stmt) -> int:
    return node.end_lineno or node.lineno
