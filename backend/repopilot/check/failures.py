"""Failing tests as a reviewer reads them: one entry for each function, with its error and its edit."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from textwrap import dedent

from repopilot.check.result import FailingFunction
from repopilot.check.sides import Sides
from repopilot.diffs.alignment import Alignment
from repopilot.domain.report import TestReport
from repopilot.source.text import readable
from repopilot.source.tree import Tree
from repopilot.testing.edits import span
from repopilot.testing.plugin.names import file_of, function_of
from repopilot.testing.summaries import gist

_CONTEXT_LINES = 2
_MOST_EXPLAINED = 100
"""Each costs the parsing of its file, and a broken import can fail thousands of functions."""


def failing_functions(tests: Iterable[str], report: TestReport, sides: Sides) -> tuple[FailingFunction, ...]:
    cases = defaultdict(list)
    for test in tests:
        cases[function_of(test)].append(test)
    old_names = {function_of(new): function_of(old) for old, new in report.renamed.items()}
    found: list[FailingFunction] = []
    for name, ids in cases.items():
        traceback, in_full = next(filter(None, map(report.failure_of, ids)), ""), len(found) < _MOST_EXPLAINED
        line, new = _source(sides.head, name) if in_full else (1, [])
        _, old = _source(sides.base, old_names.get(name, name)) if in_full else (1, [])
        if in_full and old == new:  # What it uses has changed instead: a fixture, or its table of cases.
            old, new = (_lines(tree, file_of(name)) for tree in (sides.base, sides.head))
        found.append(
            FailingFunction(
                id=name if len(ids) > 1 else ids[0],
                cases=len(ids),
                path=file_of(name),
                line=line,
                how=str(report.causes.get(ids[0], "fails")),
                error=gist(traceback) if traceback else "",
                traceback=traceback if in_full else "",
                edit="\n".join(_old_beside_new(old, new)),
            )
        )
    return tuple(found)


def _source(tree: Tree, function: str) -> tuple[int, list[str]]:
    """Its first line's number, and its lines."""
    path, _, name = function.partition("::")
    if not (name and path in tree.files and (found := span(tree.read(path), name.replace("::", ".")))):
        return 1, []
    return found[0], dedent(readable(tree.text(path).excerpt(*found))).splitlines()


def _lines(tree: Tree, path: str) -> list[str]:
    return readable(tree.text(path).text).splitlines() if path in tree.files else []


def _old_beside_new(old: list[str], new: list[str]) -> Iterator[str]:
    for number, hunk in enumerate(Alignment(old, new).get_grouped_opcodes(_CONTEXT_LINES) if old != new else ()):
        yield from ["  ..."] if number else []
        for change, old_start, old_end, new_start, new_end in hunk:
            yield from (f"{' ' if change == 'equal' else '-'} {line}" for line in old[old_start:old_end])
            yield from (f"+ {line}" for line in new[new_start:new_end] if change != "equal")
