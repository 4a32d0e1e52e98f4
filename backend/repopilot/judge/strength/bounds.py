"""Tripwires that show whether any input comes to the bound that a mutant moves. Pure.

With `len(items) > 20` for `len(items) >= 20`, every call does the same until one has 20 items. That replay finds no
difference therefore says nothing of such a mutant, unless some call was at the bound.
"""

import ast

from repopilot.judge.strength.change import SourceChange
from repopilot.judge.strength.near_misses import NearMiss
from repopilot.mutations.parsed import ParsedFile
from repopilot.source.syntax import parse
from repopilot.source.tree import Contents


def with_tripwire(change: SourceChange, mutant: NearMiss) -> Contents:
    """Give the patched file, made to raise where the mutant's bound gives another value. Empty if it moves none."""
    patched, mutated = ParsedFile.parse(change.new), parse(mutant.data)
    if patched is None or mutated is None:
        return {}
    own_bounds = _bounds_on(mutant.lines.start, patched.module)
    other_bounds = _bounds_on(mutant.lines.start, mutated)
    if len(own_bounds) != len(other_bounds):
        return {}
    for own, other in zip(own_bounds, other_bounds, strict=True):
        own_code, other_code = ast.unparse(own), ast.unparse(other)
        if own_code != other_code:
            tripwire = f"(({own_code}) if ({own_code}) == ({other_code}) else 1 / 0)"
            start, end = patched.span(own)
            text = patched.source.text
            return {change.path: patched.source.encode(text[:start] + tripwire + text[end:])}
    return {}


def _bounds_on(line: int, module: ast.Module) -> list[ast.expr]:
    """The bounds that hold part of this line, innermost first."""
    bounds = []
    for node in ast.walk(module):
        if isinstance(node, ast.expr) and _is_bound(node) and node.lineno <= line <= (node.end_lineno or line):
            bounds.append(node)
    return bounds[::-1]


def _is_bound(node: ast.expr) -> bool:
    """Whether an expression is like `a < b`, `text[:80]` or `min(size, 100)`."""
    match node:
        case ast.Compare(ops=operators):
            return all(isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for operator in operators)
        case ast.Subscript(slice=ast.Slice(), ctx=ast.Load()) | ast.Call(func=ast.Name(id="min" | "max")):
            return True
    return False
