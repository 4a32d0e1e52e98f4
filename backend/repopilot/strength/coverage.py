"""Which tests run each changed statement. The tests nearest to the change go first, and the rest only if needed."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from repopilot.search.session import WarmResult, WarmSession
from repopilot.search.spectrum import Deadline
from repopilot.strength.change import CodeStatement, SourceChange
from repopilot.testing.plugin.names import UNRELATED, file_of, function_of

NEAR_SECONDS = 1.5
"""What the first round may spend on tests that do not show the fix."""


class DiffCoverage:
    def __init__(
        self,
        session: WarmSession,
        fixed: Collection[str],
        target: Collection[str],
        ranks: Mapping[str, int],
        left_out: Collection[str],
    ) -> None:
        """`left_out` names the files that the verdict did not run either."""
        self._session = session
        functions = set(map(function_of, [*fixed, *target]))  # An id with parameters may not recur.
        known = (*session.tests, *session.deselected)
        self.proving = session.in_order(test for test in known if function_of(test) in functions)
        self.fixed = [test for test in self.proving if test in fixed] or self.proving
        first = set(map(file_of, self.proving))
        others = (
            test for test in session.tests if function_of(test) not in functions and file_of(test) not in left_out
        )
        self._waiting = sorted(others, key=lambda t: -1 if file_of(t) in first else ranks.get(file_of(t), UNRELATED))
        self.passing: dict[str, WarmResult] = {}
        """A test that fails anyway holds no line in place."""
        self._tests_by_line: dict[str, dict[int, list[str]]] = {}

    @property
    def complete(self) -> bool:
        return not self._waiting

    def start(self, deadline: Deadline) -> None:
        self._waiting += self._trace(self.proving, deadline)
        self.extend(Deadline(min(NEAR_SECONDS, deadline.left)))

    def extend(self, deadline: Deadline) -> None:
        """As far as time allows. A file that was cut short starts again, since its tests may build on each other."""
        unreached = self._trace(self._waiting, deadline)
        files = set(map(file_of, unreached))
        self._waiting = [test for test in self._waiting if file_of(test) in files]

    def uncovered(self, changes: Iterable[SourceChange]) -> list[tuple[SourceChange, CodeStatement]]:
        return [
            (change, statement)
            for change in changes
            for statement in change.statements
            if statement.is_traced
            and not self._on_import(change.path, statement.lines)
            and self._tests_by_line.get(change.path, {}).keys().isdisjoint(statement.lines)
        ]

    def tests_for(self, path: str, lines: Collection[int]) -> list[str]:
        """Those that could notice a change of these lines. What ran on import may be read by any test."""
        if self._on_import(path, lines):
            return list(self.passing)
        by_line = self._tests_by_line.get(path, {})
        running = {test for line in lines for test in by_line.get(line, ())}
        return [test for test in self.passing if test in running]

    def _on_import(self, path: str, lines: Collection[int]) -> bool:
        return not self._session.imported.get(path, frozenset()).isdisjoint(lines)

    def _trace(self, tests: Sequence[str], deadline: Deadline) -> list[str]:
        """Returns those that had no turn."""
        seen = self._session.coverage(deadline.left, tests).tests
        for test, result in seen.items():
            if result.passed:
                self.passing[test] = result
                for path, lines in result.lines.items():
                    by_line = self._tests_by_line.setdefault(path, {})
                    for line in lines:
                        by_line.setdefault(line, []).append(test)
        return [test for test in tests if test not in seen]
