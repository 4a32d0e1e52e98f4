"""Search-and-replace blocks: read out of a reply as exact replacements, of which all apply or none does."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from repopilot.diffs.rewriting import rewrite
from repopilot.domain.errors import Refusal
from repopilot.domain.patch import Replacement
from repopilot.repair.replies import without_thinking
from repopilot.source.paths import relative_path
from repopilot.source.text import SourceText, readable, split_lines
from repopilot.source.tree import Tree

_SEARCH = re.compile(r"^[ \t]*<{5,9} ?SEARCH[ \t]*\n", re.MULTILINE)
_REPLACE = re.compile(r"^[ \t]*>{5,9} ?REPLACE[ \t]*$", re.MULTILINE)
_DIVIDER = re.compile(r"^={7}[ \t]*\n", re.MULTILINE)
_DECORATION = re.compile(r"^[#*`\s]*(?:(?:file|path):\s*)?[*`]*|[*`:\s]*$", re.IGNORECASE)
_PATH = re.compile(r"\S*(/\S+|\.\w+)")


def has_blocks(reply: str) -> bool:
    return bool(_SEARCH.search(reply))


def read_blocks(reply: str, tree: Tree, scope: Sequence[str]) -> list[Replacement]:
    """A block that names no file belongs to the one before it, or to the only file in scope."""
    before, *blocks = _SEARCH.split(without_thinking(reply))
    if not blocks:
        raise Refusal("It holds no edit in the form <<<<<<< SEARCH, =======, >>>>>>> REPLACE.")
    path = scope[0] if len(scope) == 1 else None
    replacements = []
    for block in blocks:
        if not (path := _path_above(before, tree, scope) or path):
            raise Refusal("An edit names no file. Put its path on the line above <<<<<<< SEARCH.")
        if path not in scope:
            # Before the file is read, so that no refusal can tell the model what a secrets file holds.
            raise Refusal(f"It edits {path}, outside the approved scope ({', '.join(scope)}). Keep to those files.")
        body, *after = _REPLACE.split(block, maxsplit=1)
        dividers = list(_DIVIDER.finditer(body))
        if not after or not dividers:
            raise Refusal(f"An edit of {path} lacks its ======= or >>>>>>> REPLACE line.")
        text = source_of(tree, path)
        # A document may itself hold a line of equals signs: the divider is the last one that ends a quotation.
        divider = next((d for d in reversed(dividers) if body[: d.start()] in text), dividers[0])
        replacements.append(_aligned(path, text, body[: divider.start()], body[divider.end() :]))
        before = after[0]
    return replacements


def source_of(tree: Tree, path: str) -> str:
    return readable(tree.text(path).text) if path in tree.files else ""


def replace_lines(path: str, text: str, start: int, end: int, new: str) -> Replacement:
    """Lines `start` to `end`, counted from 0 and exclusive, with as many neighbours as make them unique."""
    lines = split_lines(text)
    old = "".join(lines[start:end])
    while (start > 0 or end < len(lines)) and (not old or text.find(old) != text.rfind(old)):
        above, below = "".join(lines[max(start - 1, 0) : start]), "".join(lines[end : end + 1])
        start, end = max(start - 1, 0), end + 1
        old, new = above + old + below, above + new + below
    return Replacement(path=path, old=old, new=new)


def indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]


def reindented(line: str, old: str, new: str) -> str:
    """The line of a block that began at the indentation `old`, in one that begins at `new`."""
    return new + line[len(old) :] if line.strip() and line.startswith(old) else line


def _path_above(text: str, tree: Tree, scope: Sequence[str]) -> str | None:
    lines = [line for line in text.split("\n") if line.strip() and not line.lstrip().startswith("```")]
    name = _DECORATION.sub("", lines[-1]) if lines else ""
    if name in scope or name in tree.files:
        return name
    return relative_path(name) if _PATH.fullmatch(name) else None


def _aligned(path: str, text: str, old: str, new: str) -> Replacement:
    """Mends a quotation that matches in one place but for its indentation as a whole, or trailing spaces."""
    quoted, lines = split_lines(old), split_lines(text)
    if not old.strip():
        return Replacement(path=path, old="", new=new)
    lead = next(number for number, line in enumerate(quoted) if line.strip())
    matches = []
    for start in range(len(lines) - len(quoted) + 1):
        if lines[start + lead].strip() == quoted[lead].strip():
            shift = indentation(quoted[lead]), indentation(lines[start + lead])
            found = lines[start : start + len(quoted)]
            if all(reindented(q, *shift).rstrip() == line.rstrip() for q, line in zip(quoted, found, strict=True)):
                matches.append((start, shift))
    matches = [(start, shift) for start, shift in matches if shift[0] == shift[1]] or matches
    if len(matches) != 1:
        return Replacement(path=path, old=old, new=new)
    start, shift = matches[0]
    moved = "".join(reindented(line, *shift) for line in split_lines(new))
    return replace_lines(path, text, start, start + len(quoted), moved)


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
