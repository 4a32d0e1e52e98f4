"""Cutting a file into chunks along its syntax. Every line that is not blank lands in exactly one."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

from tree_sitter import Node

from repopilot.retrieval.syntax import IMPORTS, Import, Syntax
from repopilot.source.text import split_lines

if TYPE_CHECKING:
    from repopilot.domain.evidence import ChunkKind

MAX_CHUNK_CHARACTERS = 3000
"""About 1,000 tokens, so that any chunk fits the smallest context."""

_MAX_SIGNATURE = 300
_MAX_NESTING = 20
_DEFINITIONS = ("function_definition", "class_definition")
_COMPOUND = frozenset(
    {"block", "if_statement", "elif_clause", "else_clause", "try_statement", "except_clause", "with_statement", "ERROR"}
)
_ASSIGNED = re.compile(r"(\w+)\s*(?::[^=\n]+)?=")


class Span(NamedTuple):
    start_line: int
    end_line: int
    kind: "ChunkKind"
    symbol: str = ""
    signature: str = ""


class Defined(NamedTuple):
    """A function, a class or an assigned name, with all its lines however it was chunked."""

    symbol: str
    kind: str
    start_line: int
    end_line: int
    signature: str
    bases: Sequence[str] = ()


class Outline(NamedTuple):
    spans: list[Span]
    definitions: list[Defined]
    imports: list[Import]


def outline_text(text: str) -> Outline:
    """Plain text is cut between paragraphs."""
    lines = split_lines(text)
    paragraphs = [row + 1 for row, line in enumerate(lines) if line.isspace()]
    pieces = _Cutter(lines).cut(0, len(lines), paragraphs)
    return Outline([Span(first + 1, last, "text") for first, last in pieces], [], [])


def outline_python(text: str) -> Outline:
    syntax = Syntax.parse(text)
    return _Outliner(syntax, split_lines(text)).outline() if syntax else outline_text(text)


class _Cutter:
    """Works in rows, which count from 0; a range excludes its stop."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._offsets = [0, *accumulate(map(len, lines))]

    def size(self, start: int, stop: int) -> int:
        return self._offsets[stop] - self._offsets[start]

    def cut(self, start: int, stop: int, breaks: Sequence[int]) -> Iterator[tuple[int, int]]:
        """The longest pieces that fit, each ending at one of the sorted `breaks` if it can, less blank edges."""
        while start < stop:
            if self._lines[start].isspace():
                start += 1
                continue
            end = min(
                stop, max(start + 1, bisect_right(self._offsets, self._offsets[start] + MAX_CHUNK_CHARACTERS) - 1)
            )
            if end < stop and (fitting := bisect_right(breaks, end)) and breaks[fitting - 1] > start:
                end = breaks[fitting - 1]
            while self._lines[end - 1].isspace():
                end -= 1
            yield start, end
            start = end


class _Outliner:
    def __init__(self, syntax: Syntax, lines: list[str]) -> None:
        self._syntax = syntax
        self._rows = len(lines)
        self._cutter = _Cutter(lines)
        self._found = Outline([], [], [])
        self._next_row = 0

    def outline(self) -> Outline:
        module = Span(0, 0, "module")
        self._visit(self._syntax.root, module, self._syntax.root, 0)
        self._emit(self._rows, module, self._syntax.root)
        return self._found

    def _visit(self, parent: Node, owner: Span, scope: Node, depth: int) -> None:
        """`owner` describes the module or class, `scope`, that gets the lines between definitions."""
        for node in parent.named_children if depth < _MAX_NESTING else ():
            kind = node.type
            inner = node.child_by_field_name("definition") if kind == "decorated_definition" else node
            if inner and inner.type in _DEFINITIONS:
                self._emit(node.start_point.row, owner, scope)
                self._define(node, inner, owner, depth)
            elif kind == "expression_statement":
                self._note_assignment(node, owner)
            elif kind in IMPORTS:
                self._found.imports.extend(self._syntax.bindings(node))
            elif kind in _COMPOUND:
                self._visit(node, owner, scope, depth + 1)

    def _define(self, decorated: Node, node: Node, owner: Span, depth: int) -> None:
        name, body = node.child_by_field_name("name") or node, node.child_by_field_name("body") or node
        symbol = f"{owner.symbol}.{self._syntax.text(name)}".lstrip(".")
        kind: ChunkKind = "class" if node.type == "class_definition" else "method" if owner.symbol else "function"
        superclasses = node.child_by_field_name("superclasses")
        last = node.child_by_field_name("return_type") or node.child_by_field_name("parameters") or superclasses or name
        signature = " ".join(self._syntax.between(node.start_byte, last.end_byte).split())[:_MAX_SIGNATURE]
        span, stop = Span(0, 0, kind, symbol, signature), self._stop(node)
        bases = (
            [self._syntax.text(base).partition("[")[0] for base in superclasses.named_children] if superclasses else ()
        )
        self._found.definitions.append(Defined(symbol, kind, decorated.start_point.row + 1, stop, signature, bases))
        if kind == "class":
            self._visit(body, span, body, depth + 1)
        elif self._cutter.size(self._next_row, stop) > MAX_CHUNK_CHARACTERS:
            self._set_docstring_apart(body, span)
        self._emit(stop, span, body)

    def _set_docstring_apart(self, body: Node, span: Span) -> None:
        """A long docstring would otherwise push the code that it describes into two pieces."""
        first = body.named_child(0) if body.named_child_count else body
        is_string = first.named_child_count == 1 and first.named_child(0).type == "string"
        if is_string and first.end_byte - first.start_byte > MAX_CHUNK_CHARACTERS // 4:
            self._emit(self._stop(first), span, first)

    def _note_assignment(self, node: Node, owner: Span) -> None:
        opening = self._syntax.between(node.start_byte, min(node.end_byte, node.start_byte + 120))
        if assigned := _ASSIGNED.match(opening):
            symbol = f"{owner.symbol}.{assigned[1]}".lstrip(".")
            first_line = opening.partition("\n")[0]
            self._found.definitions.append(
                Defined(symbol, "variable", node.start_point.row + 1, self._stop(node), first_line)
            )

    def _emit(self, stop: int, span: Span, scope: Node) -> None:
        """Chunk the rows before `stop` that are not chunked yet."""
        start, self._next_row = self._next_row, max(stop, self._next_row)
        if start >= stop:
            return
        oversized = self._cutter.size(start, stop) > MAX_CHUNK_CHARACTERS
        for first, last in self._cutter.cut(start, stop, _breaks(scope, start, stop) if oversized else ()):
            self._found.spans.append(Span(first + 1, last, *span[2:]))

    def _stop(self, node: Node) -> int:
        row, column = node.end_point
        return min(self._rows, row + 1 if column else row)


def _breaks(scope: Node, start: int, stop: int) -> list[int]:
    """Rows at which a statement begins, or a part of one that is itself too long."""
    rows, pending = set(), [scope]
    while pending:
        previous = None
        for node in pending.pop().named_children:
            if node.end_point.row >= start and node.start_point.row < stop:
                if previous and previous.type != "comment" and node.type != "block":
                    rows.add(node.start_point.row)
                if node.end_byte - node.start_byte > MAX_CHUNK_CHARACTERS // 2:
                    pending.append(node)
            previous = node
    return sorted(rows)
