"""What the author forgot to remove: backup files, reproduction scripts, breakpoints and calls of `print`."""

import ast
import re
import shlex
from collections.abc import Iterator
from pathlib import PurePosixPath

from repopilot.domain.proof import LintFinding
from repopilot.judge.findings.subject import Subject, finding, mentions
from repopilot.judge.strength.wording import code
from repopilot.runner.guest.names import file_of
from repopilot.source.paths import is_test, is_test_module
from repopilot.source.syntax import FunctionNode, parse, scopes_of

_BACKUP = re.compile(r"(?P<original>.+?)(\.(bak|backup|orig|rej|old|tmp|sw[op])|~)")
_SCRATCH_SCRIPT = re.compile(
    r"(test_|bug_|issue_)?(repro|reproduce|reproducer|reproduction|scratch|debug|tmp|temp"
    r"|(verify|check|test|replicate|simulate)_(fix|bug|issue))"
    r"([-_\d]\w*)?\.(py|sh)"
)
_BREAKPOINT = re.compile(r"breakpoint|(__import__\('\w*db'\)|i?pdb|pudb|pytest)\.set_trace")
_ABOUT_DEBUGGING = re.compile(r"debug|pdb|break_?point|trace", re.IGNORECASE)
_PRINT = re.compile(r"print|pprint|pprint\.pprint")
_ABOUT_OUTPUT = re.compile(
    r"debug|verbose|quiet|print|output|stdout|capsys|capfd|show|display|report|main|(?<![a-z])cli(?![a-z])|command",
    re.IGNORECASE,
)


def find_leftovers(subject: Subject) -> Iterator[LintFinding]:
    for path in subject.changed_paths:
        if path not in subject.head.files:
            continue
        what = None if path in subject.base.files else _kind_of_leftover(subject, path)
        if what:
            message = f"The change adds {code(path)}, which looks like {what}. Nothing else in the change names it."
            yield finding("leftover", path, 1, message, f"ls -l -- {shlex.quote(path)}")
        elif path.endswith(".py"):
            yield from _new_breakpoints(subject, path)
    yield from _new_prints(subject)


def _kind_of_leftover(subject: Subject, path: str) -> str | None:
    file = PurePosixPath(path)
    backup = _BACKUP.fullmatch(file.name)
    if backup:
        original = str(file.with_name(backup["original"].removeprefix(".") or file.name))
        # Among the tests' data, such a name may be the very point.
        is_data = is_test(path) and not original.endswith(".py")
        has_original = original in subject.base.files or original in subject.head.files
        if has_original and not is_data and not _is_used(subject, path, file.name):
            return f"a stray copy of {code(original)}"
    is_at_top = "/" not in path.removeprefix(subject.project_folder)
    if is_at_top and _SCRATCH_SCRIPT.fullmatch(file.name) and not _is_used(subject, path, file.stem):
        return "a script for trying the change out"
    return None


def _is_used(subject: Subject, path: str, name: str) -> bool:
    """Whether a file holds tests that ran, is used by a test, or is named by another part of the change."""
    if path in map(file_of, subject.report.after.outcomes):
        return True
    if not is_test_module(path) and subject.reach.tests_using(path):
        return True
    others = [other for other in subject.changed_paths if other != path]
    return any(mentions(subject.added_text(other), name) for other in others)


def _new_breakpoints(subject: Subject, path: str) -> Iterator[LintFinding]:
    source = subject.head.read(path)
    if (b"breakpoint" not in source and b"set_trace" not in source) or _ABOUT_DEBUGGING.search(path):
        return
    if any(_calls_of(_BREAKPOINT, parse(subject.base.get(path) or b""), _ABOUT_DEBUGGING)):
        return
    for call in _calls_of(_BREAKPOINT, parse(source), _ABOUT_DEBUGGING):
        yield _line_finding(path, call, "stops the program and waits for a debugger")


def _new_prints(subject: Subject) -> Iterator[LintFinding]:
    """Find a `print` in an old module that printed nothing, where the change's tests and documents speak of none."""
    changes = [change for change in subject.changes if change.old and b"print(" in change.new]
    changes = [change for change in changes if b"print(" not in change.old and not _ABOUT_OUTPUT.search(change.path)]
    if not changes:
        return
    added = [*subject.announcements, *map(subject.added_text, subject.edits.test_paths)]
    if any(map(_ABOUT_OUTPUT.search, added)):
        return
    for change in changes:
        for name, function in change.functions.items():
            if name not in scopes_of(change.old) or _ABOUT_OUTPUT.search(name):
                continue
            for call in _calls_of(_PRINT, function, _ABOUT_OUTPUT):
                if not call.keywords and _shows_a_value(call):
                    yield _line_finding(change.path, call, f"writes to standard output, as {code(name)} did not before")


def _shows_a_value(call: ast.Call) -> bool:
    """Whether a `print` is given a bare value, as in `print(token)`. One that has only text may be meant for users."""
    return any(not isinstance(argument, ast.Constant | ast.JoinedStr | ast.BinOp) for argument in call.args)


def _line_finding(path: str, call: ast.Call, effect: str) -> LintFinding:
    message = f"{code(ast.unparse(call))} {effect}."
    return finding("leftover", path, call.lineno, message, f"sed -n {call.lineno}p {shlex.quote(f'./{path}')}")


def _calls_of(callee: re.Pattern[str], scope: ast.AST | None, excuse: re.Pattern[str]) -> Iterator[ast.Call]:
    """Yield the statements that call `callee`, except under a function or a condition that matches `excuse`."""
    if scope is None:
        return
    for node in ast.iter_child_nodes(scope):
        if isinstance(node, FunctionNode | ast.ClassDef) and excuse.search(node.name):
            continue
        if isinstance(node, ast.If) and excuse.search(ast.unparse(node.test)):
            continue
        if isinstance(node, ast.Expr):
            if isinstance(node.value, ast.Call) and callee.fullmatch(ast.unparse(node.value.func)):
                yield node.value
        elif not isinstance(node, ast.expr):
            yield from _calls_of(callee, node, excuse)
