"""What a cold run of pytest saw: each test's result, and how the process ended."""

from collections.abc import Callable, Collection, Container
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self, cast

from repopilot.domain.frozen import Frozen
from repopilot.domain.report import Cause, Outcome
from repopilot.runner.guest.names import EVERYTHING, SHARED_TEARDOWN, UNEXPECTED_PASS, holders_of, is_named
from repopilot.runner.reach import NOTHING_REACHED, Reach
from repopilot.sandbox.protocol import Limit

Ending = Literal["crashed", "hung"]
State = Outcome | Cause
OurLimit = Limit | Literal["time"]

EXIT = "(pytest's exit)"
"""Stands among the tests for the end of the process, which a patch can make fail or hang as well."""

PASSING: frozenset[State] = frozenset({"passed", "xpassed"})
FAILING: frozenset[State] = frozenset({"failed", "error", "crashed", "hung"})
ENDINGS: frozenset[State] = frozenset({"crashed", "hung"})
RED: frozenset[State] = FAILING | {"collection_error"}
"""What pytest itself shows as a failure or an error."""


class Result(NamedTuple):
    """What became of one test."""

    state: Outcome | Ending
    seconds: float = 0
    text: str = ""
    mistake: str | None = None
    """`fixture`, `name` or `import`, when the test asks for one that does not exist."""
    faults: tuple[str, ...] = ()
    """Each failure apart from its subtests', as in `setup`, `call` or `teardown of database`."""
    subtests: tuple[tuple[str, str], ...] = ()
    """The label and outcome of each, unless all passed."""


class Uncollected(NamedTuple):
    """Why a file, folder or class gave no tests."""

    state: Literal["collection_error", "skipped"] | Ending
    text: str


class Load(NamedTuple):
    """A watched module that was imported, with the hash of its file at that moment."""

    name: str
    file: str
    """Relative if it lies in the project."""
    sha256: str


class TracedLines(NamedTuple):
    executed: frozenset[int]
    code: frozenset[int]
    """The lines that could have run."""


class SessionResult(Frozen):
    """All that one run of pytest saw, or several runs of different tests."""

    collected: tuple[str, ...] = ()
    deselected: tuple[str, ...] = ()
    results: dict[str, Result] = {}
    uncollected: dict[str, Uncollected] = {}
    """Files, folders and classes that gave no tests."""
    halted: bool = False
    """The run was cut short by us, so a test with no result was not reached."""
    timed_out: bool = False
    out_of_budget: bool = False
    """The run was stopped at its `Order.stop_after`."""
    exit: Result = Result("passed")
    """How pytest ended, apart from what its tests explain."""
    run_apart: dict[str, str] = {}
    """pytest's error for each file whose module name another has taken. Its tests ran in a process of their own."""
    loads: tuple[Load, ...] = ()
    lines: dict[str, TracedLines] = {}
    reach: Reach = NOTHING_REACHED
    limited: dict[str, OurLimit] = {}
    """Each test or file that one of our limits ended, with that limit."""
    startup_seconds: float = 0
    fixture_seconds: float = 0
    """The longest set-up and tear-down. In another order, any test may be the one that pays for it."""
    log: str = ""
    seconds: float = 0

    def state(self, test: str) -> State | None:
        """Say what became of a test or file, or None if the run did not reach it."""
        if test in self.results:
            return self.results[test].state
        if test == EXIT:
            return self.exit.state
        if test in self.run_apart:
            return "collection_error"
        if test in self._collected:
            return None if self.halted else "gone"
        holder = self._uncollected_holder(test)
        if holder:
            return holder.state
        if self.halted and not self.collected:  # It ended while collecting another file.
            return None
        return "deselected" if test in self._deselected else "gone"

    def result(self, test: str) -> Result | None:
        return self.exit if test == EXIT else self.results.get(test)

    def text(self, test: str) -> str:
        """Give a test's traceback or its reason to skip, or those of the uncollected file that holds it."""
        found = self.result(test) or self._uncollected_holder(test)
        return found.text if found else self.run_apart.get(test, "")

    @property
    def slowest_seconds(self) -> float:
        """The longest that one test may take, if it is also the one that pays for the shared fixtures."""
        return max((result.seconds for result in self.results.values()), default=0) + self.fixture_seconds

    @property
    def exit_hung(self) -> bool:
        return self.exit.state == "hung"

    @property
    def collection_errors(self) -> list[str]:
        return [path for path, found in self.uncollected.items() if found.state != "skipped"]

    @property
    def endings(self) -> list[str]:
        """The tests and files at which the process crashed or hung."""
        return [name for name in (*self.results, *self.uncollected) if self.state(name) in ENDINGS]

    @property
    def unreached(self) -> list[str]:
        return [test for test in self.collected if test not in self.results]

    @property
    def was_disturbed(self) -> bool:
        """Whether the machine may have decided an outcome: a process was killed, hung or met one of our limits."""
        ran_out_of_time = self.timed_out or self.out_of_budget or self.exit_hung
        return bool(self.limited or self.endings or ran_out_of_time or EVERYTHING in self.uncollected)

    def stopped_by_budget(self) -> "SessionResult":
        """Read a run that timed out as one that the test budget ended, which is no fault of the test under way."""
        return self.replace(
            results={test: result for test, result in self.results.items() if result.state != "hung"},
            uncollected={path: found for path, found in self.uncollected.items() if found.state != "hung"},
            limited={test: limit for test, limit in self.limited.items() if limit != "time"},
            exit=Result("passed"),
            timed_out=False,
            out_of_budget=True,
        )

    def followed_by(self, later: "SessionResult") -> "SessionResult":
        """Join this run and a later one of other tests."""
        return SessionResult(
            collected=tuple(dict.fromkeys(self.collected + later.collected)),
            deselected=tuple(dict.fromkeys(self.deselected + later.deselected)),
            results=later.results | self.results,
            uncollected=later.uncollected | self.uncollected,
            halted=later.halted,
            timed_out=self.timed_out or later.timed_out,
            out_of_budget=self.out_of_budget or later.out_of_budget,
            exit=later.exit if self.exit.state == "passed" else self.exit,
            run_apart=self.run_apart | later.run_apart,
            loads=tuple(dict.fromkeys(self.loads + later.loads)),
            lines=self.lines | later.lines,
            reach=self.reach.joined_with(later.reach),
            limited=self.limited | later.limited,
            startup_seconds=max(self.startup_seconds, later.startup_seconds),
            fixture_seconds=max(self.fixture_seconds, later.fixture_seconds),
            log="\n".join(log for log in (self.log, later.log) if log),
            seconds=self.seconds + later.seconds,
        )

    def renamed(self, name: Callable[[str], str]) -> "SessionResult":
        return self.replace(
            collected=tuple(map(name, self.collected)),
            results={name(test): result for test, result in self.results.items()},
            uncollected={name(path): found for path, found in self.uncollected.items()},
            reach=self.reach.renamed(name),
            limited={name(test): limit for test, limit in self.limited.items()},
        )

    def only(self, selectors: Collection[str]) -> "SessionResult":
        """Keep what concerns these tests."""
        wanted = set(selectors)
        holders = set()
        for selector in wanted:
            holders.update(holders_of(selector))
        return self.replace(
            collected=tuple(test for test in self.collected if is_named(test, wanted)),
            results={test: result for test, result in self.results.items() if is_named(test, wanted)},
            uncollected={
                path: found for path, found in self.uncollected.items() if path in holders or is_named(path, wanted)
            },
            exit=Result("passed"),
            run_apart={},
        )

    def without(self, tests: Container[str]) -> "SessionResult":
        """Read the run as if these tests had been left out of it."""
        return self.replace(results={test: result for test, result in self.results.items() if test not in tests})

    def with_result_of(self, test: str, other: "SessionResult") -> "SessionResult":
        """Take what another run saw of one test, in place of what this one did."""
        if test == EXIT:
            return self.replace(exit=other.exit)
        if test in other.results:
            return self.replace(results=self.results | {test: other.results[test]})
        uncollected_there = {path: other.uncollected[path] for path in holders_of(test) if path in other.uncollected}
        return self.replace(
            collected=tuple(name for name in self.collected if name != test),
            results={name: result for name, result in self.results.items() if name != test},
            uncollected=uncollected_there | self.uncollected,
        )

    def with_teardowns_as_in(self, first: "SessionResult") -> "SessionResult":
        """Charge each shared teardown that fails in both runs to the test that it was charged to in `first`.

        pytest charges it to the last test that uses the fixture, and a patch can make another test the last.
        """
        charged_in_first = first._shared_teardown_faults()
        if not charged_in_first:
            return self
        known_faults = {fault for fault, _ in charged_in_first}
        results = {test: _without_faults(result, known_faults) for test, result in self.results.items()}
        for fault, test in charged_in_first:
            charged_now = [result for result in self.results.values() if fault in result.faults]
            if charged_now and test in results:
                results[test] = _with_fault(results[test], fault, charged_now[0].text)
        return self.replace(results=results)

    def without_strict_xfail(self) -> "SessionResult":
        """Count as xpassed each test whose only fault is that it passed under a strict xfail mark."""
        passing = [test for test, result in self.results.items() if result.faults == (UNEXPECTED_PASS,)]
        return self.replace(results=self.results | dict.fromkeys(passing, Result("xpassed")))

    def replace(self, **changes: Any) -> Self:
        # Built afresh: a copy would carry the cached sets along.
        fields = {name: getattr(self, name) for name in type(self).model_fields}
        return cast(Self, self.model_construct(**fields | changes))

    def _uncollected_holder(self, test: str) -> Uncollected | None:
        for name in holders_of(test):
            if name in self.uncollected:
                return self.uncollected[name]
        return None

    def _shared_teardown_faults(self) -> list[tuple[str, str]]:
        """List each failed teardown of a shared fixture, with the test that it is charged to."""
        found = []
        for test, result in self.results.items():
            found += [(fault, test) for fault in result.faults if fault.startswith(SHARED_TEARDOWN)]
        return found

    @cached_property
    def _collected(self) -> frozenset[str]:
        return frozenset(self.collected)

    @cached_property
    def _deselected(self) -> frozenset[str]:
        return frozenset(self.deselected)


def _without_faults(result: Result, faults: set[str]) -> Result:
    if faults.isdisjoint(result.faults):
        return result
    remaining = tuple(fault for fault in result.faults if fault not in faults)
    state = "passed" if result.state == "error" and not remaining else result.state
    return result._replace(state=state, faults=remaining)


def _with_fault(result: Result, fault: str, text: str) -> Result:
    faults = (*result.faults, fault)
    if result.state in FAILING:
        return result._replace(faults=faults)
    return result._replace(state="error", text=text, faults=faults)
