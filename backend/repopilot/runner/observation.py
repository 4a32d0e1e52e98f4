"""Reading what the plugin wrote during one run of pytest."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath, PureWindowsPath

from pydantic import BaseModel, FiniteFloat, ValidationError

from repopilot.domain.report import Outcome
from repopilot.runner.guest.names import EVERYTHING, PROGRESS, exit_fault, file_of, function_of
from repopilot.runner.reach import read_reach
from repopilot.runner.results import (
    EXIT,
    FAILING,
    RED,
    Ending,
    Load,
    OurLimit,
    Result,
    SessionResult,
    TracedLines,
    Uncollected,
)
from repopilot.runner.scrubbing import Scrubber
from repopilot.runner.summaries import LOG_CHARACTERS, gist, tail
from repopilot.sandbox.protocol import Completed

PROGRESS_LINE = re.compile(rf"\n?{PROGRESS} (\d{{1,9}}) (\d{{1,9}})\n?")

_TESTS_FAILED = 1
_ERRORS_AT_A_LIMIT: dict[str, OurLimit] = {
    "MemoryError": "memory",
    "Cannot allocate memory": "memory",
    "No space left on device": "disk",
    "database or disk is full": "disk",
    "can't start new thread": "processes",
}
"""The kernel holds some limits by refusing a call, which a test then meets as an ordinary error."""
STACK_LINES = 12


class Event(BaseModel, defer_build=True):
    """A line of the plugin's journal. Each kind of `event` fills only a few of the fields."""

    event: str
    process: int
    test: str = ""
    tests: list[str] = []
    outcome: Outcome | None = None
    text: str = ""
    seconds: FiniteFloat = 0
    fixture_seconds: FiniteFloat = 0
    mistake: str | None = None
    faults: tuple[str, ...] = ()
    subtests: tuple[tuple[str, str], ...] = ()
    name: str = ""
    file: str = ""
    sha256: str = ""
    executed: frozenset[int] = frozenset()
    code: frozenset[int] = frozenset()


_EventsByKind = defaultdict[str, list[Event]]


def observe(journal: bytes, hangs: str, done: Completed, scrub: Scrubber, reach: bytes = b"") -> SessionResult:
    """Make a run's result from the plugin's journal, the stacks dumped at a hang, and how the process ended."""
    events = list(_parse(journal, scrub))
    by_kind: _EventsByKind = defaultdict(list)
    for event in events:
        by_kind[event.event].append(event)
    # Scrubbing is slow, and shortens paths, so it is given a little more than will be kept.
    log = tail(PROGRESS_LINE.sub("", done.output), 2 * LOG_CHARACTERS)
    log = tail(scrub.output(log))
    stack = "\n".join(scrub.output(hangs).splitlines()[:STACK_LINES])
    # These two stand for whatever the process began and did not finish.
    ending: Ending = "hung" if hangs or done.timed_out else "crashed"
    ending_text = stack or log

    unfinished = _unfinished(events)
    collected = _tests_in(by_kind["collected"])
    results = _results(by_kind["finished"])
    for event in unfinished:
        if event.event == "started":
            results[event.test] = Result(ending, text=ending_text)

    if unfinished or by_kind["halted"] or not results:
        exit = Result("passed")
    elif ending == "hung":
        tests_are_over = by_kind["exiting"] or results.keys() >= set(collected)
        exit = Result("hung", text=ending_text) if tests_are_over else Result("passed")
    else:
        exit = _exit_result(by_kind, done.exit_code, log)

    seen = SessionResult(
        collected=collected,
        deselected=_tests_in(by_kind["deselected"]),
        results=results,
        uncollected=_uncollected(by_kind, unfinished, ending, ending_text),
        halted=bool(by_kind["halted"] or unfinished or done.timed_out),
        timed_out=done.timed_out,
        exit=exit,
        loads=tuple(dict.fromkeys(Load(event.name, event.file, event.sha256) for event in by_kind["loaded"])),
        lines=_lines(by_kind["lines"]),
        reach=read_reach(reach, partial(_scrubbed_id, scrub=scrub)),
        startup_seconds=max((event.seconds for event in by_kind["collected"]), default=0),
        fixture_seconds=max((event.fixture_seconds for event in by_kind["finished"]), default=0),
        log=log,
        seconds=done.seconds,
    )
    return seen.replace(limited=_ended_by_limits(seen, done))


def _tests_in(events: list[Event]) -> tuple[str, ...]:
    """List each test once, though every xdist worker reports it."""
    tests = []
    for event in events:
        tests += event.tests
    return tuple(dict.fromkeys(tests))


def _uncollected(
    by_kind: _EventsByKind, unfinished: list[Event], ending: Ending, ending_text: str
) -> dict[str, Uncollected]:
    """Say why each file or folder gave no tests: it was skipped, failed to import, or hung or crashed pytest.

    `ending` and `ending_text` tell how the process ended, and count only for what it left unfinished.
    """
    uncollected = {}
    for event in by_kind["collection_skipped"]:
        uncollected[event.test] = Uncollected("skipped", event.text)
    for event in by_kind["collection_failed"]:
        uncollected[event.test] = Uncollected("collection_error", event.text)
    for event in unfinished:
        if event.event == "collecting":
            uncollected[file_of(event.test)] = Uncollected(ending, ending_text)
    if not by_kind["collected"] and not unfinished:  # pytest did not get as far as collecting.
        uncollected[EVERYTHING] = Uncollected("hung" if ending == "hung" else "collection_error", ending_text)
    return uncollected


def _ended_by_limits(seen: SessionResult, done: Completed) -> dict[str, OurLimit]:
    """Find the tests and files that one of our limits ended."""
    limited: dict[str, OurLimit] = {}
    for name in (*seen.results, *seen.uncollected):
        state = seen.state(name)
        if state == "hung":
            limited[name] = "time"
        elif state == "crashed" and done.limit:
            limited[name] = done.limit
        elif state in RED:
            error = gist(seen.text(name))
            for words, limit in _ERRORS_AT_A_LIMIT.items():
                if words in error:
                    limited[name] = limit
    if done.limit and done.limit not in limited.values():
        limited[EXIT] = done.limit
    return limited


def _scrubbed_id(test: str, scrub: Scrubber) -> str:
    """Scrub the parameters of a test's id."""
    function = function_of(test)
    parameters = test[len(function) :]
    if not parameters:
        return test
    return function + scrub.exactly(parameters)


def _parse(journal: bytes, scrub: Scrubber) -> Iterator[Event]:
    for line in journal.splitlines():
        # A process that is killed may leave half a line.
        with suppress(ValidationError):
            event = Event.model_validate_json(line)
            event.test = _scrubbed_id(event.test, scrub)
            event.tests = [_scrubbed_id(test, scrub) for test in event.tests]
            event.text = scrub.output(event.text)
            event.subtests = tuple((scrub.output(label), outcome) for label, outcome in event.subtests)
            if event.file and _is_absolute(event.file):
                event.file = scrub.output(event.file)
            yield event


def _is_absolute(path: str) -> bool:
    return PurePosixPath(path).is_absolute() or PureWindowsPath(path).is_absolute()


def _exit_result(by_kind: _EventsByKind, code: int, log: str) -> Result:
    """Say how pytest itself ended. Its exit code counts only against a run, and only if no failed test explains it."""
    if by_kind["exit_fault"]:
        # A hook may set the same status twice.
        faults = dict.fromkeys((event.name, event.text) for event in by_kind["exit_fault"])
        return Result("error", text="\n".join(text for _, text in faults), faults=tuple(name for name, _ in faults))
    saw_failure = any(event.outcome in FAILING for event in by_kind["exiting"] + by_kind["finished"])
    if code == 0 or (code == _TESTS_FAILED and saw_failure):
        return Result("passed")
    return Result("error", text=f"pytest ended with {exit_fault(code)}.\n{log}", faults=(exit_fault(code),))


def _results(finished: list[Event]) -> dict[str, Result]:
    """Give each finished test's result. Where two tests share an id, a failure is the one that stands."""
    results: dict[str, Result] = {}
    for event in finished:
        has_failed_already = event.test in results and results[event.test].state in FAILING
        if event.outcome and not has_failed_already:
            seconds = round(event.seconds, 4)
            results[event.test] = Result(
                event.outcome, seconds, event.text, event.mistake, event.faults, event.subtests
            )
    return results


def _unfinished(events: list[Event]) -> list[Event]:
    """Find the test or collector that each process had begun and never finished."""
    begun: dict[int, Event] = {}
    for event in events:
        if event.event in ("collecting", "started"):
            begun[event.process] = event
        elif event.event in ("collected", "finished"):
            begun.pop(event.process, None)
    return list(begun.values())


def _lines(events: list[Event]) -> dict[str, TracedLines]:
    """Join the lines that each process ran."""
    lines: dict[str, TracedLines] = {}
    for event in events:
        earlier = lines[event.file].executed if event.file in lines else frozenset()
        lines[event.file] = TracedLines(event.executed | earlier, event.code)
    return lines
