"""Parsing Python with tree-sitter, within bounds, and reading imports and calls off the result."""

import re
from functools import cache
from typing import NamedTuple

import tree_sitter_python
from tree_sitter import Language, Node, Parser, Query, QueryCursor

_PYTHON = Language(tree_sitter_python.language())
_INDENT = re.compile(rb"\n(?:[ \t]|\\\n)+")
_MOST_INDENTS = 200
_BLOCK_BYTES = 2048
_MOST_REREADS = 100
_DOTTED_TAIL = re.compile(r"(?:super\(\)|\.)?[\w.]*\w$")
IMPORTS = ("import_statement", "import_from_statement")


class Import(NamedTuple):
    """`from ..a import b as c` binds the alias `c` to the target `..a.b`. A star's alias is `*`."""

    alias: str
    target: str


class Call(NamedTuple):
    name: str
    """As written: `f`, `self.f` or `a.b.f`, and `.f` when the receiver is an expression."""
    row: int


class Syntax:
    def __init__(self, source: bytes, root: Node) -> None:
        self._source = source
        self.root = root

    @classmethod
    def parse(cls, text: str) -> "Syntax | None":
        """None for source that would crash or stall the parser. Syntax errors and Python 2 parse well enough."""
        source = text.encode()
        # The scanner overflows its state at 511 levels of indentation, and takes the process with it.
        may_be_deep = b"\t" in source or b"\\\n" in source or b" " * _MOST_INDENTS in source
        if may_be_deep and len(set(_INDENT.findall(source))) > _MOST_INDENTS:
            return None
        # It also rereads a run of comments once for each of them. Counting reads, not seconds, is repeatable.
        reads_left = (len(source) // _BLOCK_BYTES + 50) * _MOST_REREADS

        def read(offset: int, _: object) -> bytes:
            nonlocal reads_left
            reads_left -= 1
            return source[offset : offset + _BLOCK_BYTES] if reads_left > 0 else b""

        root = Parser(_PYTHON).parse(read).root_node
        return cls(source, root) if reads_left > 0 else None

    def text(self, node: Node | None) -> str:
        return self.between(node.start_byte, node.end_byte) if node else ""

    def between(self, start_byte: int, end_byte: int) -> str:
        return self._source[start_byte:end_byte].decode(errors="replace")

    def bindings(self, statement: Node) -> list[Import]:
        """The names that one import statement binds."""
        module = self.text(statement.child_by_field_name("module_name"))
        prefix = module if not module or module.endswith(".") else f"{module}."
        found = []
        for node in statement.children_by_field_name("name"):
            if node.type == "aliased_import":
                name, alias = (self.text(node.child_by_field_name(field)) for field in ("name", "alias"))
            else:
                name = alias = self.text(node).partition(".")[0]
            found.append(Import(alias, prefix + name))
        return found or [Import("*", module)]

    def uses(self) -> tuple[list[Call], list[Import]]:
        """Every call and every import, at any depth, in the order of the source."""
        captures = QueryCursor(_uses_query()).captures(self.root)
        callees, imports = (sorted(captures.get(name, ()), key=_position) for name in ("callee", "import"))
        calls = [Call(name, node.end_point.row) for node in callees if (name := self._dotted(node))]
        return calls, [binding for node in imports for binding in self.bindings(node)]

    def import_lines(self) -> set[int]:
        statements = QueryCursor(_uses_query()).captures(self.root).get("import", ())
        return {row + 1 for node in statements for row in range(node.start_point.row, node.end_point.row + 1)}

    def _dotted(self, node: Node) -> str:
        tail = _DOTTED_TAIL.search(self.between(max(node.start_byte, node.end_byte - 120), node.end_byte))
        return tail[0] if tail else ""


def _position(node: Node) -> int:
    return node.end_byte


@cache
def _uses_query() -> Query:
    return Query(
        _PYTHON,
        """(call function: [(identifier) (attribute)] @callee)
           (decorator [(identifier) (attribute)] @callee)
           [(import_statement) (import_from_statement)] @import""",
    )
