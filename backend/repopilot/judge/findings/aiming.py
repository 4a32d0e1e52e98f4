"""Where a change's new fault can be: the tests that reach it, and the lines, names and classes that it wrote."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator

from repopilot.judge.findings.subject import Subject
from repopilot.judge.findings.variations import Aim, Place, names_used
from repopilot.judge.strength.behaviour import compared_constants
from repopilot.judge.strength.change import SourceChange, lines_of, new_statements, own_nodes, same_meaning
from repopilot.runner.guest.names import file_of, function_of
from repopilot.runner.guest.replay import interleave
from repopilot.runner.reach_record import ReachRecord
from repopilot.source.paths import is_test
from repopilot.source.syntax import FunctionNode, first_line, parse, scopes_of

MOST_TESTS = 500
MOST_TEST_FILES = 10
MOST_CASES_OF_A_TEST = 4
SLOW_SECONDS = 0.2
_MOST_CONSTANTS = 8


def reaching_tests(subject: Subject) -> list[str]:
    """List the passing tests that reach the change: those that show its fix, and then some for each part in turn."""
    outcomes = subject.report.after.outcomes
    groups = []
    for change in subject.changes:
        for node in change.functions.values():
            groups.append(subject.reach.tests_running(change.path, lines_of(node)))
        if _changes_more_than_functions(change):
            groups.append(subject.reach.tests_running(change.path, watched_lines(change)))
    reaching = set().union(*groups)
    fixed = [test for test in subject.report.fixed if test in reaching]
    series = [_file_by_file(group) for group in groups]

    chosen: dict[str, None] = {}
    cases: dict[str, int] = defaultdict(int)
    files: set[str] = set()
    for test in (*fixed, *interleave(series)):
        path = file_of(test)
        is_usable = outcomes.get(test) == "passed" and path in subject.head.files and is_test(path)
        has_room = cases[function_of(test)] < MOST_CASES_OF_A_TEST and (path in files or len(files) < MOST_TEST_FILES)
        if is_usable and has_room and path.endswith(".py") and test not in chosen:
            chosen[test] = None
            cases[function_of(test)] += 1
            files.add(path)
    return _slow_ones_last(list(chosen), subject.runner.reach_record())[:MOST_TESTS]


def _slow_ones_last(tests: list[str], record: ReachRecord | None) -> list[str]:
    """Move back the slow tests, a few of which would use up the time for all."""
    seconds = record.tests if record else {}
    return sorted(tests, key=lambda test: (seconds.get(test) or 0) > SLOW_SECONDS)


def _file_by_file(tests: Iterable[str]) -> Iterator[str]:
    """Take a test of each file in turn, starting with the file that has most."""
    by_file = defaultdict(list)
    for test in sorted(tests):
        by_file[file_of(test)].append(test)
    largest_first = sorted(by_file.values(), key=len, reverse=True)
    return interleave(largest_first)


def _changes_more_than_functions(change: SourceChange) -> bool:
    """Whether a table, a constant or a class changes, which any function of the file may depend on."""
    for statement in (*change.statements, *change.removed_statements):
        if not statement.function and not statement.is_import and not isinstance(statement.node, FunctionNode):
            return True
    return False


def watched_lines(change: SourceChange) -> set[int]:
    """Give the lines on which a function starts whose behaviour the change may alter."""
    if _changes_more_than_functions(change):
        return {first_line(node) for node in scopes_of(change.new).values() if isinstance(node, FunctionNode)}
    lines: set[int] = set()
    for node in change.functions.values():
        lines.update(lines_of(node))
    return lines


def aim_of(subject: Subject) -> Aim:
    lines: set[Place] = set()
    for change, statement in new_statements(subject.changes):
        lines.update((change.path, line) for line in statement.lines)
    names = set()
    attributes = {}
    for change in subject.changes:
        for statement in (*change.added_statements, *change.removed_statements):
            names |= names_used(own_nodes(statement.node))
        old_scopes = scopes_of(change.old)
        for name, node in scopes_of(change.new).items():
            if isinstance(node, ast.ClassDef) and name in old_scopes and not same_meaning(old_scopes[name], node):
                attributes[f"{change.path}:{node.name}"] = _attributes_at_risk(old_scopes[name], node)
    constants = list(dict.fromkeys(compared_constants(subject.changes)))
    return Aim(
        lines,
        names,
        constants[:_MOST_CONSTANTS],
        classes=set(attributes),
        tests=set(subject.report.fixed),
        new_names=_new_names(subject),
        attributes=attributes,
    )


def _attributes_at_risk(old: ast.AST, new: ast.AST) -> list[str]:
    """List a class's public properties that changed, and the parameters that it no longer keeps as attributes."""
    parameters = {node.arg for node in ast.walk(old) if isinstance(node, ast.arg)}
    names = parameters & (_assigned_attributes(old) - _assigned_attributes(new))
    old_properties = _properties(old)
    for name, getter in _properties(new).items():
        if name in old_properties and not same_meaning(old_properties[name], getter):
            names.add(name)
    return sorted(name for name in names if not name.startswith("_"))


def _assigned_attributes(definition: ast.AST) -> set[str]:
    names = set()
    for node in ast.walk(definition):
        match node:
            case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()):
                names.add(name)
    return names


def _properties(definition: ast.AST) -> dict[str, ast.FunctionDef]:
    found = {}
    for node in ast.iter_child_nodes(definition):
        if isinstance(node, ast.FunctionDef) and any("property" in ast.unparse(each) for each in node.decorator_list):
            found[node.name] = node
    return found


def _new_names(subject: Subject) -> set[tuple[str, str]]:
    old = set()
    for path in subject.shipped_paths:
        old |= _defined_names(parse(subject.base.get(path) or b""))
    new = set()
    for change in subject.changes:
        new |= {(change.path, name) for name in _defined_names(change.module) - old}
    return new


def _defined_names(module: ast.Module | None) -> set[str]:
    names = set()
    for node in ast.walk(module) if module else ():
        match node:
            case ast.arg(arg=name) | ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                names.add(name)
    return names
