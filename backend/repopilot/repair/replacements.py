"""Exact-match replacements: all of them apply, or none does."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from repopilot.diffs.rewriting import rewrite
from repopilot.domain.errors import Refusal
from repopilot.domain.patch import Replacement
from repopilot.source.paths import relative_path
from repopilot.source.text import SourceText, readable
from repopilot.source.tree import Tree


def apply_replacements(tree: Tree, replacements: Sequence[Replacement]) -> dict[str, bytes | None]:
    """The new bytes of each file. Every `old` is looked for in the unchanged file, so order does not matter."""
    by_path: dict[str, list[Replacement]] = defaultdict(list)
    for replacement in replacements:
        by_path[relative_path(replacement.path)].append(replacement)
    sources = {path: tree.text(path) if path in tree.files else SourceText.decode(b"") for path in by_path}
    return {path: rewrite(path, source, _replaced(path, source, by_path[path])) for path, source in sources.items()}


def _replaced(path: str, source: SourceText, replacements: list[Replacement]) -> str:
    # Both forms have one character for each undecodable byte, so an offset means the same in each.
    shown, text = readable(source.text), source.text.replace("\r\n", "\n")
    spans = sorted((*_locate(path, shown, readable(item.old)), readable(item.new)) for item in replacements)
    for (start, end, _), (next_start, _, _) in pairwise(spans):
        if next_start < end or next_start == start:
            raise Refusal(
                f"Two replacements overlap at line {_line_at(shown, next_start)} of {path}. Join them into one."
            )
    for start, end, new in reversed(spans):
        text = text[:start] + new + text[end:]
    if not shown or not text or text.endswith("\n") == shown.endswith("\n"):
        return text
    return text + "\n" if shown.endswith("\n") else text.removesuffix("\n")


def _locate(path: str, text: str, old: str) -> tuple[int, int]:
    if not old and text:
        raise Refusal(f"{path} exists already. Quote the text to replace; an empty quotation creates a file.")
    # A last line is quoted with a line end whether or not the file has one.
    searched = text if text.endswith("\n") or not text else text + "\n"
    start = searched.find(old)
    if start < 0:
        raise Refusal(
            f"The text to replace is not in {path}: {old.strip()[:120]!r}. "
            "Quote the file exactly, with its indentation."
        )
    if old and (again := searched.find(old, start + 1)) >= 0:
        raise Refusal(
            f"The text to replace occurs more than once in {path}, at lines {_line_at(text, start)} and "
            f"{_line_at(text, again)}. Quote enough of the lines around it to tell them apart."
        )
    return start, start + len(old)


def _line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, offset) + 1
