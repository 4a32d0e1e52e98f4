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
    return tuple(_function(name, ids, report, sides) for name, ids in list(cases.items())[:_MOST_EXPLAINED])


def _function(name: str, cases: list[str], report: TestReport, sides: Sides) -> FailingFunction:
    traceback = next(filter(None, map(report.failure_of, cases)), "")
    old_name = next((function_of(old) for old, new in report.renamed.items() if new == cases[0]), name)
    (_, old), (line, new) = _source(sides.base, old_name), _source(sides.head, name)
    cause = report.causes.get(cases[0])
    return FailingFunction(
        id=name if len(cases) > 1 else cases[0],
        cases=len(cases),
        path=file_of(name),
        line=line,
        how=str(cause or "fails"),
        error=gist(traceback) if traceback else "",
        traceback=traceback,
        edit="\n".join(_old_beside_new(old, new)),
    )


def _source(tree: Tree, function: str) -> tuple[int, list[str]]:
    """Its first line's number, and its lines."""
    path, _, name = function.partition("::")
    if not (name and path in tree.files and (found := span(tree.read(path), name.replace("::", ".")))):
        return 1, []
    return found[0], dedent(readable(tree.text(path).excerpt(*found))).splitlines()


def _old_beside_new(old: list[str], new: list[str]) -> Iterator[str]:
    for number, hunk in enumerate(Alignment(old, new).get_grouped_opcodes(_CONTEXT_LINES) if old != new else ()):
        yield from ["  ..."] if number else []
        for change, old_start, old_end, new_start, new_end in hunk:
            yield from (f"{' ' if change == 'equal' else '-'} {line}" for line in old[old_start:old_end])
            yield from (f"+ {line}" for line in new[new_start:new_end] if change != "equal")
