"""Comparing two versions of a file by what they mean: code, one test's definition, doctest examples."""

import ast
import doctest
import warnings
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate

from repopilot.source.text import SourceText

_Scope = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


@lru_cache(maxsize=32)
def parse(source: bytes) -> ast.Module | None:
    """None for bad syntax, or syntax newer than our own Python's."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def same_code(old: bytes, new: bytes) -> bool:
    """Whether only comments and layout differ."""
    before, after = parse(old), parse(new)
    return old == new or (before is not None and after is not None and ast.dump(before) == ast.dump(after))


def definition(source: bytes, name: str) -> str | None:
    """A function with its decorators, by dotted name, in a form that ignores comments and layout."""
    node = _scopes(source).get(name)
    return ast.dump(node) if node else None


def span(source: bytes, name: str) -> tuple[int, int] | None:
    """The first and last line of a function or class, decorators included."""
    node = _scopes(source).get(name)
    if node is None or isinstance(node, ast.Module):
        return None
    return min(part.lineno for part in (node, *node.decorator_list)), node.end_lineno or node.lineno


def examples(text: str) -> list[tuple[str, str, dict[int, bool]]] | str:
    """What a doctest checks. Where it has no example that can be read, the text itself."""
    try:
        found = doctest.DocTestParser().get_examples(text)
    except ValueError:
        return text
    return [(example.source, example.want, example.options) for example in found] or text


def changed_doctests(old: bytes, new: bytes) -> set[str]:
    """The dotted names of docstrings whose examples differ. The module's own is the empty name."""
    before, after = _docstrings(old), _docstrings(new)
    pairs = {name: (str(before[name].value), str(after[name].value)) for name in before.keys() & after.keys()}
    return {name for name, (a, b) in pairs.items() if ">>>" in a + b and examples(a) != examples(b)}


def with_doctests_of(donor: bytes, source: bytes) -> bytes:
    """`source`, with the docstrings of `donor` wherever their examples differ."""
    decoded = SourceText.decode(source)
    data = decoded.text.encode(errors="surrogateescape")  # The parser counts columns in UTF-8.
    starts = [0, *accumulate(map(len, data.splitlines(keepends=True)))]
    ours, theirs = _docstrings(source), _docstrings(donor)
    for name in sorted(changed_doctests(donor, source), key=lambda name: -ours[name].lineno):
        node = ours[name]
        start = starts[node.lineno - 1] + node.col_offset
        end = starts[(node.end_lineno or node.lineno) - 1] + (node.end_col_offset or 0)
        data = data[:start] + ascii(theirs[name].value).encode() + data[end:]
    return decoded.encode(data.decode(errors="surrogateescape"))


def _docstrings(source: bytes) -> dict[str, ast.Constant]:
    found = {}
    for name, scope in _scopes(source).items():
        match scope.body:
            case [ast.Expr(value=ast.Constant(value=str()) as constant), *_]:
                found[name] = constant
    return found


@lru_cache(maxsize=32)
def _scopes(source: bytes) -> dict[str, _Scope]:
    def walk(node: ast.AST, prefix: str) -> Iterator[tuple[str, _Scope]]:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
                yield prefix + child.name, child
                yield from walk(child, f"{prefix}{child.name}.")
            elif not isinstance(child, ast.expr):
                yield from walk(child, prefix)

    module = parse(source)
    return {"": module, **dict(walk(module, ""))} if module else {}
