"""Which new errors the change means to raise, going by its own tests and documentation."""

import ast
import re
from collections.abc import Sequence
from functools import cached_property

from repopilot.judge.findings.subject import Subject, mentions
from repopilot.judge.findings.variations import Place, RaisedError, RecordedCall, Variation
from repopilot.judge.strength.change import SourceChange, lines_of, new_statements
from repopilot.runner.guest.names import function_of
from repopilot.source.syntax import scopes_of, source_of
from repopilot.source.tree import Contents

_TOO_GENERAL = ("Exception", "BaseException", "object")
_SPEAKS_OF_ERRORS = re.compile(r"\b(rais|reject|refus|error|no longer|disallow|forbid|requir|must)", re.IGNORECASE)
_SPEAKS_OF_RESULTS = re.compile(r"\b(now|instead)\b.*\b(return|yield)|\b(return|yield).*\b(now|instead)\b", re.DOTALL)


class Intent:
    def __init__(self, subject: Subject, calls: Sequence[RecordedCall]) -> None:
        self._subject = subject
        self._expected = {call.error.origin for call in calls if call.error}
        """The errors that the tests' own calls meet."""
        self._new_raises: dict[Place, ast.Raise | ast.Assert] = {}
        for change, statement in new_statements(subject.changes):
            if isinstance(statement.node, ast.Raise | ast.Assert):
                self._new_raises |= {(change.path, line): statement.node for line in lines_of(statement.node)}

    def new_raise(self, error: RaisedError) -> Place | None:
        """Give the first line of the new `raise` or `assert` that made an error, if one did."""
        if not error.is_deliberate or error.places[-1] not in self._new_raises:
            return None
        path, _ = error.places[-1]
        return path, self._new_raises[error.places[-1]].lineno

    def is_meant(self, variation: Variation, error: RaisedError) -> bool:
        if self._is_documented(variation, error):
            return True
        new_raise = self.new_raise(error)
        if new_raise:
            return new_raise not in self._untested_lines or self._is_named_by_new_tests(error)
        refuses_garbage = variation.garbles_text and "ValueError" in error.types
        is_crash = not (error.is_deliberate or error.is_from_tests or refuses_garbage)
        if is_crash:
            # An old test may meet the same crash on input that was always wrong, which says nothing of this input.
            return error.origin in self._expected and self._is_named_by_new_tests(error)
        if variation.keeps_meaning:
            return False
        if variation.operation:
            return self._is_named_by_new_tests(error)
        # A fix may rightly give other results, or send more input to an old `raise`. A change that shows no new
        # behaviour may not.
        report = self._subject.report
        return bool(report.fixed or report.changed_tests or report.new_name_tests or self._subject.announcements)

    def without_new_raises(self) -> Contents:
        """Give the changed files with `pass` for each new `raise`. Every line keeps its number."""
        contents: Contents = {}
        for change in self._subject.changes:
            lines = change.new.splitlines(keepends=True)
            for statement in change.statements:
                node = statement.node
                if isinstance(node, ast.Raise):
                    span = lines_of(node)
                    first = lines[node.lineno - 1][: node.col_offset] + b"pass\n"
                    lines[span.start - 1 : span.stop - 1] = [first, *(b"\n" for _ in span[1:])]
                    contents[change.path] = b"".join(lines)
        return contents

    @cached_property
    def _untested_lines(self) -> set[Place]:
        proof = self._subject.weighed_report().proof
        return {(line.path, line.line) for line in proof.uncovered} if proof else set()

    def _is_named_by_new_tests(self, error: RaisedError) -> bool:
        return _names_the_error(self._new_test_text, error)

    @cached_property
    def _new_test_text(self) -> str:
        """The functions of the tests that fail without the change, and all else that it adds to tests."""
        subject = self._subject
        paths = [path for path in subject.edits.test_paths if path.endswith(".py") and path in subject.head.files]
        written = []
        for path in paths:
            change = SourceChange(path, subject.base.get(path) or b"", subject.head.read(path))
            lines = change.new.splitlines()
            written += [lines[number - 1] for number in sorted(change.written_lines)]
        for test in subject.report.fixed:
            path, _, name = function_of(test).partition("::")
            written.append(source_of(subject.head.get(path) or b"", name.replace("::", ".")))
        return b"\n".join(written).decode(errors="replace")

    def _is_documented(self, variation: Variation, error: RaisedError) -> bool:
        function = variation.call.function.rpartition(".")[2]
        operation = variation.operation.word.removesuffix("e") if variation.operation else ""
        for paragraph in (*self._subject.announcements, *self._new_docstring_text):
            if operation and re.search(rf"\b(un)?{operation}(e|ed|es|able|eable|ing)?\b", paragraph, re.IGNORECASE):
                return True
            if operation and mentions(paragraph, function) and _SPEAKS_OF_RESULTS.search(paragraph):
                return True
            if _SPEAKS_OF_ERRORS.search(paragraph) and _names_the_error(paragraph, error):
                return True
            if error.is_deliberate and _SPEAKS_OF_ERRORS.search(paragraph) and mentions(paragraph, function):
                return True
        return False

    @cached_property
    def _new_docstring_text(self) -> list[str]:
        """What the change adds to each docstring, after the name of its function or class."""
        texts = []
        for change in self._subject.changes:
            old = change.old.decode(errors="replace")
            for name, scope in scopes_of(change.new).items():
                lines = (ast.get_docstring(scope) or "").splitlines()
                added = [line for line in lines if line.strip() not in old]
                if added:
                    texts.append(" ".join([name, *added]))
        return texts


def _names_the_error(text: str, error: RaisedError) -> bool:
    return any(mentions(text, name) for name in error.types if name not in _TOO_GENERAL)
