"""The arguments of `setup()` in setup.py, as far as they can be told without running it."""

import ast
import warnings
from typing import Any

from repopilot.environments.recipe.documents import Table

_DEEPEST = 12


def setup_arguments(source: str) -> Table:
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}
    names: dict[str, ast.expr] = {}
    calls = []
    for node in ast.walk(module):
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                names.setdefault(name, value)
            case ast.Call(func=ast.Name(id="setup") | ast.Attribute(attr="setup")):
                calls.append(node)
    return next((found for call in calls if (found := _keywords(call, names, _DEEPEST))), {})


def _keywords(call: ast.Call, names: dict[str, ast.expr], depth: int) -> Table:
    found = {}
    for keyword in call.keywords:
        value = _value(keyword.value, names, depth - 1)
        if keyword.arg:
            found[keyword.arg] = value
        elif isinstance(value, dict):
            found |= value
    return found


def _value(node: ast.expr | None, names: dict[str, ast.expr], depth: int) -> Any:
    """None for whatever would have to be computed."""

    def of(part: ast.expr | None) -> Any:
        return _value(part, names, depth - 1) if depth > 0 else None

    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name(id=name):
            return of(names.get(name))
        case ast.List(elts=parts) | ast.Tuple(elts=parts):
            return [of(part) for part in parts]
        case ast.Dict(keys=keys, values=values):
            return {
                name: of(value) for key, value in zip(keys, values, strict=True) if isinstance(name := of(key), str)
            }
        case ast.Call(func=ast.Name(id="dict")):
            return _keywords(node, names, depth)
        case ast.BinOp(op=ast.Add(), left=left, right=right):
            return [each for side in (of(left), of(right)) if isinstance(side, list) for each in side]
    return None
