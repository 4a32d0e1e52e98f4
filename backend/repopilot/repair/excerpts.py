"""What a model is shown of whole files: those in scope, and those that state the project's conventions."""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby

from repopilot.domain.errors import InputError, Refusal
from repopilot.domain.evidence import ContextPack
from repopilot.domain.plan import Plan
from repopilot.llm.profiles import CHARACTERS_PER_TOKEN, Profile, estimate_tokens
from repopilot.repair.conversation import Reading
from repopilot.repair.python_code import first_line, import_position, last_line, parse
from repopilot.repair.search_replace import source_of
from repopilot.retrieval.reading import read_lines
from repopilot.source.text import split_lines
from repopilot.source.tree import Tree

_AROUND_LINES = 12
_OPENING_LINES = 40
_CONVENTIONS = (
    (re.compile(r"(agents|claude)\.md"), None),
    (re.compile(r"(\.github/|docs/)?contributing(\.(md|rst|txt))?"), None),
    (re.compile(r"(docs/)?(change(s|log)|history|news)(\.(md|rst|txt))?"), _OPENING_LINES),
)
"""Each kind of file, and how many of its lines matter."""


@dataclass(frozen=True)
class FileShown:
    path: str
    line_count: int | None
    """None for a file that does not exist yet."""
    parts: tuple[tuple[int, int, str], ...] = ()
    """The first line, the last and the text of each."""

    @property
    def whole(self) -> bool:
        return sum(last - first + 1 for first, last, _ in self.parts) == self.line_count


def files_in_scope(tree: Tree, scope: Sequence[str], plan: Plan, context: ContextPack, room: int) -> list[FileShown]:
    """The shortest first, each within an equal share of the room that is left, so that none crowds another out."""
    shown = {path: FileShown(path, None) for path in scope}
    existing = sorted((path for path in scope if path in tree.files), key=lambda path: tree.files[path].size)
    for number, path in enumerate(existing):
        text, share = source_of(tree, path), room // (len(existing) - number)
        lines = split_lines(text)
        chosen: set[int] = set()
        for wanted in (range(len(lines)), *_needed(path, text, plan, context)):
            more = chosen | {at for at in wanted if 0 <= at < len(lines)}
            if estimate_tokens("".join(lines[at] for at in more)) <= share:
                chosen = more
        runs = [[at for _, at in run] for _, run in groupby(enumerate(sorted(chosen)), lambda pair: pair[1] - pair[0])]
        parts = tuple((run[0] + 1, run[-1] + 1, "".join(lines[at] for at in run)) for run in runs)
        shown[path] = FileShown(path, len(lines), parts)
        room -= sum(estimate_tokens(part) for _, _, part in parts)
    return list(shown.values())


def conventions(tree: Tree, profile: Profile) -> tuple[Reading, ...]:
    """The openings of the notes for agents, the guide for contributors and the changelog."""
    found = []
    for pattern, lines in _CONVENTIONS if profile.convention_tokens else ():
        for path in sorted((path for path in tree.files if pattern.fullmatch(path.lower())), key=len):
            with suppress(Refusal, InputError):  # It may be a symlink to the next one.
                found.append(Reading(path, read_lines(tree, path, 1, lines).text))
                break
    return tuple(one.cut_to(profile.convention_tokens * CHARACTERS_PER_TOKEN // len(found)) for one in found)


def _needed(path: str, text: str, plan: Plan, context: ContextPack) -> Iterator[range]:
    """Lines counted from 0, the most needed first. A new import or changelog entry goes at the start."""
    is_python, count = path.endswith(".py"), len(split_lines(text))
    yield range(import_position(text) if is_python else _AROUND_LINES)
    words = set(re.findall(r"\w+", " ".join([plan.diagnosis, *plan.steps])))
    definitions = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
    nodes = ast.walk((is_python and parse(text)) or ast.Module([], []))
    named = [(first_line(n), last_line(n)) for n in nodes if isinstance(n, definitions) and n.name in words]
    cited = [(one.start_line, one.end_line) for one in plan.citations if one.path == path]
    suspected = [(one.line - _AROUND_LINES, one.line + _AROUND_LINES) for one in plan.suspects if one.path == path]
    for first, last in (*cited, *sorted(named, key=lambda lines: lines[1] - lines[0]), *suspected):
        if not any(item.chunk.holds(path, first) and item.chunk.holds(path, last) for item in context.evidence):
            yield range(first - 1, last)
    yield range(_OPENING_LINES)
    yield range(count - _AROUND_LINES, count)
