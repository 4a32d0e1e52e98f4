"""Runs of pytest as a report shows them: one outcome for each test, and the tracebacks that matter."""

import re
from collections.abc import Iterable, Sequence

from repopilot.domain.report import Outcome, TestRun
from repopilot.runner.guest.names import CAPTURED
from repopilot.runner.results import EXIT, PASSING, SessionResult

MAX_TRACEBACKS = 100
LOG_CHARACTERS = 6000

_LONGEST_GIST = 300
_EXCEPTION = re.compile(r"[\w.]*(Error|Exception|Warning)\b|Failed: ")


def run_of(runs: Sequence[SessionResult], explain: Iterable[str], always: Iterable[str] = ()) -> TestRun:
    """Sum up some runs for a report, with the tracebacks of the tests in `explain` and `always`.

    The limit on tracebacks does not apply to those in `always`.
    """
    outcomes, texts = _outcomes_and_texts(runs)
    errors = []
    for seen in runs:
        errors += seen.collection_errors
    has_traceback = {test for test, text in texts.items() if text and outcomes[test] != "skipped"}
    to_explain = [test for test in dict.fromkeys(explain) if test in has_traceback]
    shown = [*errors, *always, *to_explain[:MAX_TRACEBACKS]]
    return TestRun(
        outcomes=dict(sorted(outcomes.items())),
        failures={test: texts[test] for test in shown if test in has_traceback},
        collection_errors=tuple(dict.fromkeys(errors)),
        log=tail("\n".join(seen.log for seen in runs if seen.log)),
        seconds=round(sum(seen.seconds for seen in runs), 2),
        timed_out=any(seen.timed_out for seen in runs),
    )


def _outcomes_and_texts(runs: Sequence[SessionResult]) -> tuple[dict[str, Outcome], dict[str, str]]:
    """Give each test one outcome and its text. A test that was in several runs passed only if it passed in all."""
    outcomes: dict[str, Outcome] = {}
    texts: dict[str, str] = {}
    for seen in runs:
        for test, result in seen.results.items():
            if outcomes.get(test, "passed") in PASSING:
                state = result.state
                outcomes[test] = "error" if state == "crashed" or state == "hung" else state
                texts[test] = result.text
        for path, found in seen.uncollected.items():
            outcomes[path] = "skipped" if found.state == "skipped" else "error"
            texts[path] = found.text
        for path, text in seen.run_apart.items():
            outcomes[path] = "error"
            texts[path] = text
        if seen.exit.state != "passed":
            outcomes[EXIT] = "error"
            texts[EXIT] = seen.exit.text
    return outcomes, texts


def gist(traceback: str) -> str:
    """Pick the line of a traceback that names the error."""
    before_output = traceback.partition(CAPTURED)[0]
    lines = [line.strip() for line in before_output.splitlines() if line.strip()]
    return _error_line(lines)[:_LONGEST_GIST].rstrip(".")


def _error_line(lines: list[str]) -> str:
    marked_by_pytest = [line[1:].strip() for line in lines if line.startswith("E ")]
    for line in reversed(marked_by_pytest):
        if _EXCEPTION.match(line) or "not found" in line:
            return line
    if marked_by_pytest:
        return marked_by_pytest[0]
    for line in reversed(lines):
        if _EXCEPTION.match(line):
            return line
    for line in reversed(lines):
        if "error" in line.lower():
            return line
    return lines[-1] if lines else "no output"


def tail(log: str, characters: int = LOG_CHARACTERS) -> str:
    """Keep the last whole lines of a long log."""
    if len(log) <= characters:
        return log
    return "[...]\n" + log[-characters:].partition("\n")[2]
