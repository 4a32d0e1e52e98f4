"""A function with its suspect expression left blank.

A small model that can see a faulty expression copies it, or makes it worse. One that cannot has to work it out.
"""

import ast
from dataclasses import dataclass, replace

from repopilot.domain.errors import Refusal
from repopilot.repair.fences import code_blocks
from repopilot.repair.whole_function import Function
from repopilot.source.text import split_lines

BLANK = "???"
_LEAD_IN_LINES = 3


@dataclass(frozen=True)
class Blank:
    function: Function
    line: int
    before: str
    after: str
    """What stands on the line on either side of the blank."""

    @property
    def shown(self) -> str:
        return self._holding(BLANK)

    @property
    def excerpt(self) -> str:
        """What a model is asked to write. Having copied the lines that lead up to the blank, it goes on from them."""
        lines = split_lines(self.shown)
        at = next(n for n, line in enumerate(lines) if line.strip() == f"{self.before}{BLANK}{self.after}".strip())
        return "".join(lines[max(at - _LEAD_IN_LINES, 0) : at + 1])

    def filled(self, reply: str) -> str:
        """The function with the reply's first new line of this form, and none of the other changes that it may make."""
        known = {_code(line) for line in split_lines(self.shown)}
        start, end = self.before.strip(), _code(self.after)
        for line in (_code(line) for block in code_blocks(reply) for line in split_lines(block)):
            if line not in known and line.startswith(start) and line.endswith(end):
                return self._holding(line.removeprefix(start).removesuffix(end).strip())
        raise Refusal(f"It puts nothing new in place of {BLANK}.")

    def _holding(self, expression: str) -> str:
        lines = self.function.lines.copy()
        lines[self.line - 1] = f"{self.before}{expression}{self.after}"
        return replace(self.function, lines=lines).shown


def blank_at(function: Function, line: int) -> Blank | None:
    """In place of the widest expression on that line, if it computes anything."""
    nodes = list(ast.walk(function.node))
    hints = (getattr(node, field, None) for node in nodes for field in ("annotation", "returns"))
    targets = (node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store))
    # Before Python 3.12 the parts of an f-string do not know their own places.
    pieces = (piece for node in nodes if isinstance(node, ast.JoinedStr) for piece in node.values)
    roots = filter(None, (*hints, *targets, *pieces, *function.node.decorator_list))
    kept = {part for root in roots for part in ast.walk(root)}
    spans = [
        (node.col_offset, node.end_col_offset or 0)
        for node in nodes
        if isinstance(node, ast.expr) and node.lineno == node.end_lineno == line and node not in kept
    ]
    if not spans or line in function.docstring:
        return None
    start, end = max(spans, key=lambda span: span[1] - span[0])
    text = function.lines[line - 1].encode()  # The offsets count bytes.
    return Blank(function, line, text[:start].decode(), text[end:].decode())


def _code(line: str) -> str:
    return f"  {line.strip()}".partition("  #")[0].strip()
