"""Reading the plugin's journal. The exit code and the console text decide nothing."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath, PureWindowsPath

from pydantic import BaseModel, FiniteFloat, ValidationError

from repopilot.domain.report import Outcome
from repopilot.sandbox.protocol import Completed
from repopilot.testing.plugin.names import EVERYTHING, file_of, function_of
from repopilot.testing.results import FAILING, Ending, Load, Result, SessionResult, TracedLines, Uncollected
from repopilot.testing.scrubbing import Scrubber

LOG_CHARACTERS = 6000
STACK_LINES = 12


class Event(BaseModel, defer_build=True):
    event: str
    process: int
    test: str = ""
    tests: list[str] = []
    outcome: Outcome | None = None
    text: str = ""
    seconds: FiniteFloat = 0
    fixture_seconds: FiniteFloat = 0
    name: str = ""
    file: str = ""
    sha256: str = ""
    executed: frozenset[int] = frozenset()
    code: frozenset[int] = frozenset()


def observe(journal: bytes, hangs: str, done: Completed, scrub: Scrubber) -> SessionResult:
    events = list(_parse(journal, scrub))
    of: dict[str, list[Event]] = defaultdict(list)
    for event in events:
        of[event.event].append(event)
    log = tail(scrub.output(done.output))
    ending: Ending = "hung" if hangs or done.timed_out else "crashed"
    last_words = "\n".join(scrub.output(hangs).splitlines()[:STACK_LINES]) or log

    results = _results(of["finished"], {event.test: event.text for event in of["mistake"]})
    cut_off = _cut_off(events)
    results |= {event.test: Result(ending, text=last_words) for event in cut_off if event.event == "started"}
    uncollected = {event.test: Uncollected("skipped", event.text) for event in of["passed_over"]}
    uncollected |= {event.test: Uncollected("collection_error", event.text) for event in of["uncollectable"]}
    uncollected |= {file_of(e.test): Uncollected(ending, last_words) for e in cut_off if e.event == "collecting"}
    if not of["collected"] and not cut_off:
        uncollected[EVERYTHING] = Uncollected("hung" if ending == "hung" else "collection_error", last_words)

    return SessionResult(
        collected=tuple(dict.fromkeys(test for event in of["collected"] for test in event.tests)),
        deselected=tuple(dict.fromkeys(test for event in of["deselected"] for test in event.tests)),
        results=results,
        uncollected=uncollected,
        halted=bool(of["halted"] or cut_off or done.timed_out),
        timed_out=done.timed_out,
        exit_hung=last_words if of["exiting"] and ending == "hung" and not cut_off else None,
        loads=tuple(dict.fromkeys(Load(event.name, event.file, event.sha256) for event in of["loaded"])),
        lines=_lines(of["lines"]),
        startup_seconds=max((event.seconds for event in of["collected"]), default=0),
        fixture_seconds=max((event.fixture_seconds for event in of["finished"]), default=0),
        log=log,
        seconds=done.seconds,
    )


def tail(log: str) -> str:
    return log if len(log) <= LOG_CHARACTERS else "[...]\n" + log[-LOG_CHARACTERS:].partition("\n")[2]


def _parse(journal: bytes, scrub: Scrubber) -> Iterator[Event]:
    def scrub_id(test: str) -> str:
        function = function_of(test)
        return function + scrub.exactly(test[len(function) :]) if len(test) > len(function) else test

    for line in journal.splitlines():
        # A process that is killed may leave half a line.
        with suppress(ValidationError):
            event = Event.model_validate_json(line)
            event.test, event.tests = scrub_id(event.test), [scrub_id(test) for test in event.tests]
            event.text = scrub.output(event.text)
            if PurePosixPath(event.file).is_absolute() or PureWindowsPath(event.file).is_absolute():
                event.file = scrub.output(event.file)
            yield event


def _results(finished: list[Event], mistakes: dict[str, str]) -> dict[str, Result]:
    """Where two tests share an id, a failure is the one that stands."""
    results: dict[str, Result] = {}
    for event in finished:
        if event.outcome and not (event.test in results and results[event.test].state in FAILING):
            mistake = mistakes.get(event.test) if event.outcome in FAILING else None
            results[event.test] = Result(event.outcome, round(event.seconds, 4), event.text, mistake)
    return results


def _cut_off(events: list[Event]) -> list[Event]:
    """What each process had begun and never finished."""
    begun: dict[int, Event] = {}
    for event in events:
        if event.event in ("collecting", "started"):
            begun[event.process] = event
        elif event.event in ("collected", "finished"):
            begun.pop(event.process, None)
    return list(begun.values())


def _lines(events: list[Event]) -> dict[str, TracedLines]:
    lines: dict[str, TracedLines] = {}
    for event in events:
        earlier = lines[event.file].executed if event.file in lines else frozenset()
        lines[event.file] = TracedLines(event.executed | earlier, event.code)
    return lines
