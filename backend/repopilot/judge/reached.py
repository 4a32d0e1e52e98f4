"""Which tests reach each part of a change, from the record of reach. Pure."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from repopilot.domain.gaps import FileReach, ReachState
from repopilot.judge.changed_parts import ChangedPart, changed_parts, is_prose
from repopilot.judge.imports import rank_files
from repopilot.judge.outcomes import Comparisons
from repopilot.judge.questions import imports_the_change
from repopilot.runner.guest.names import CALL, file_of, function_of, holders_of
from repopilot.runner.reach import MODULE_BODY, Reach
from repopilot.runner.results import EXIT, PASSING, SessionResult
from repopilot.source.syntax import source_of

_DECLARES_THE_ENVIRONMENT = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|Pipfile|[^/]*\.lock)$|(^|/)[^/]*(req|constraints).*\.(txt|in)$"
)


@dataclass(frozen=True)
class ReachedPart:
    part: ChangedPart
    passing: frozenset[str]
    """The tests that reach it and pass. For a part that the change removes, those that reached it on the base."""
    red: frozenset[str]
    """The tests that reach it, or might have but for their failure, and that fail on both sides."""


@dataclass(frozen=True)
class _Side:
    """The passing tests of one tree, and what each reached."""

    reach: Reach
    passing: frozenset[str]

    @classmethod
    def of(cls, runs: Iterable[SessionResult], flaky: Collection[str], fixed: Collection[str] = ()) -> "_Side":
        reach, passing = Reach(), set(fixed)
        for seen in runs:
            reach = reach.joined_with(seen.reach) if reach.places else seen.reach
            passing.update(test for test, result in seen.results.items() if result.state in PASSING)
        return cls(reach, frozenset(passing.difference(flaky)))

    def passing_among(self, ids: Collection[str]) -> frozenset[str]:
        """The passing tests among these ids. Failing that, those of the files and folders among them."""
        direct = self.passing.intersection(ids)
        if direct:
            return direct
        found: set[str] = set()
        for holder in ids:
            found.update(self._passing_by_holder.get(holder, ()))
        return frozenset(found)

    @cached_property
    def _passing_by_holder(self) -> dict[str, list[str]]:
        tests = defaultdict(list)
        for test in self.passing:
            for holder in holders_of(file_of(test)):
                tests[holder].append(test)
        return tests


class ChangeReach:
    """What the tests of both sides did with each part of one change."""

    def __init__(self, found: Comparisons) -> None:
        self._found, self._edits = found, found.edits
        apart = [comparison.after for comparison in found.targets_run_apart]
        self._head = _Side.of([found.suite.after, *apart], found.flaky)
        self._red = frozenset(found.already_failing) - {EXIT}
        self._importers: dict[str, Collection[str]] = {}
        self._by_file: dict[str, list[ReachedPart]] = {}
        for path, parts in changed_parts(self._edits.original, self._edits.patched, self._edits.source_paths).items():
            reached = [self._reached(part) for part in parts]
            if is_prose(path, self._edits.patched):  # Unless a test reads it.
                reached = [each for each in reached if each.passing]
            self._by_file[path] = reached

    @cached_property
    def _base(self) -> _Side:
        """The runs of the old source. A test that failed in a function, and passes once it is gone, counts for it."""
        on_old_source = [comparison.before for comparison in self._found.all]
        return _Side.of(on_old_source, self._found.flaky, self._found.fixed)

    @property
    def of_head(self) -> Reach:
        return self._head.reach

    @property
    def any_test_passes(self) -> bool:
        return bool(self._head.passing)

    @cached_property
    def parts(self) -> list[ReachedPart]:
        """Every part of the change but its tests and its prose."""
        parts = []
        for of_file in self._by_file.values():
            parts += of_file
        return parts

    @cached_property
    def red_tests(self) -> list[str]:
        """The tests that reach the change, and fail with it and without it."""
        tests: set[str] = set()
        for reached in self.parts:
            tests |= reached.red
        return sorted(tests)

    def files(self) -> tuple[FileReach, ...]:
        """What the passing tests did with each changed file, for the report."""
        files = {path: FileReach(path=path, state="test") for path in self._edits.test_paths}
        for path, parts in self._by_file.items():
            if parts or path not in files:
                files[path] = _reach_of_file(path, parts, is_built=self._is_built_from(path))
        return tuple(files[path] for path in sorted(files))

    def may_reach(self, test: str) -> bool:
        """Whether a test that did not get to its end could have reached the change."""
        if any(reached.part.kind == "file" for reached in self.parts):
            return True
        return bool(self.parts) and (test in self.red_tests or imports_the_change(file_of(test), self._found.ranks))

    def ran_in_subprocess(self, part: ChangedPart) -> bool:
        return bool(self._head.reach.tests_running_in_subprocess(part.path, {part.lines.start}))

    def _is_built_from(self, path: str) -> bool:
        """Whether the file declares the environment, which was built anew for the change."""
        return self._found.has_two_environments and bool(_DECLARES_THE_ENVIRONMENT.search(path))

    def _reached(self, part: ChangedPart) -> ReachedPart:
        if self._is_built_from(part.path):
            return ReachedPart(part, self._head.passing, frozenset())
        side = self._base if part.removed else self._head
        ids = _ids_reaching(part, side.reach)
        passing = side.passing_among(ids)
        if part.kind == "module" and not passing and side.reach.tests_running(part.path, {MODULE_BODY}):
            # A module's body runs once, for whichever test file imports it first.
            passing = side.passing_among([path for path in self._importers_of(part.path) if path.endswith(".py")])
        red = self._red.intersection(ids)
        if part.users:
            using = side.reach.tests_running(part.path, part.users)
            red = self._red.intersection(using)
            passing = side.passing_among(using) if red else passing
        if not passing:
            red |= {test for test in self._red if self._might_have_reached(test, part)}
        return ReachedPart(part, passing, red)

    def _might_have_reached(self, test: str, part: ChangedPart) -> bool:
        """Whether a failing test imports the part's file, and either never began its body or names the part."""
        if part.kind == "file":
            return PurePosixPath(part.path).name.encode() in self._source_of(test)
        if not imports_the_change(file_of(test), self._importers_of(part.path)):
            return False
        result = self._found.suite.after.result(test)
        if result is None or (result.state == "error" and CALL not in result.faults and "setup" in result.faults):
            return True
        names = [name for name in part.name.split(".") if not name.startswith("__")]
        return bool(names) and bool(re.search(rf"\b{re.escape(names[-1])}\b".encode(), self._source_of(test)))

    def _source_of(self, test: str) -> bytes:
        path, _, name = function_of(test).partition("::")
        source = self._edits.patched.get(path) or b""
        return source_of(source, name.replace("::", ".")) if name else source

    def _importers_of(self, path: str) -> Collection[str]:
        if path not in self._importers:
            self._importers[path] = rank_files(self._edits.patched, [path], self._edits.importers)
        return self._importers[path]


def _ids_reaching(part: ChangedPart, reach: Reach) -> set[str]:
    if part.kind == "function":
        return reach.tests_running(part.path, {part.lines.start})
    return reach.tests_using(part.path)


def _reach_of_file(path: str, parts: list[ReachedPart], *, is_built: bool) -> FileReach:
    """Sum up what the tests did with a file. Where its functions changed, importing it does not count as running it."""
    if not parts:
        return FileReach(path=path, state="prose")
    functions = [reached for reached in parts if reached.part.kind == "function"]
    tests: set[str] = set()
    for reached in functions or parts:
        tests |= reached.passing
    if is_built and tests:
        return FileReach(path=path, state="read")  # By the build, so no test is counted as its reader.
    state: ReachState = "run" if path.endswith(".py") else "read"
    return FileReach(path=path, state=state if tests else "unreached", tests=len(tests))
