"""Reporting what became of each file that is collected and each test that is run, and ending one that hangs."""

from __future__ import annotations

import faulthandler
import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from .journal import HANGS, Journal
from .names import EVERYTHING, STRICT_XPASS, holders_of

_SLACK = 0.05
"""Setting the timer starts a thread, which on a busy machine takes longer than most tests. Slack makes it rare."""


class Watchdog:
    """faulthandler's timer needs neither signals nor the GIL, so it also stops a loop in C or in a regex."""

    def __init__(self, folder: Path) -> None:
        self._stacks = os.open(folder / HANGS, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        # Held here because freezegun and its like replace the clock in every module.
        self._clock = time.monotonic
        self._deadline: float | None = None
        self._forked = False
        if hasattr(os, "register_at_fork"):
            # A child forked while the timer runs would wait for its thread for ever on exit.
            os.register_at_fork(
                before=faulthandler.cancel_dump_traceback_later, after_in_parent=self.resume, after_in_child=self._quit
            )

    def allow(self, seconds: float) -> None:
        """At least this long from now, and a little more."""
        due = self._clock() + seconds
        if self._deadline is None or not due <= self._deadline <= due + seconds * _SLACK:
            self._deadline = due + seconds * _SLACK
            self.resume()

    def rest(self) -> None:
        self._deadline = None
        faulthandler.cancel_dump_traceback_later()

    def resume(self) -> None:
        """Set the timer going again. There is one to a process, and pytest cancels it at every failure."""
        if self._deadline is not None and not self._forked:
            faulthandler.dump_traceback_later(max(self._deadline - self._clock(), 0.01), exit=True, file=self._stacks)

    def _quit(self) -> None:
        self._forked = True


_HEAD, _TAIL = 1000, 3000


class Recorder:
    def __init__(
        self, journal: Journal, watchdog: Watchdog, limits: dict[str, Any], concerns: Callable[[str], bool]
    ) -> None:
        self._journal = journal
        self._watchdog = watchdog
        self._limits = limits
        self._concerns = concerns
        self._reports: list[Any] = []
        self._started = 0.0
        self._rests = False

    def pytest_collectstart(self, collector: Any) -> None:
        self._journal.write("collecting", test=collector.nodeid or EVERYTHING)

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self._watchdog.resume()
        if not report.passed and self._concerns(report.nodeid):
            event = "uncollectable" if report.failed else "passed_over"
            self._journal.write(event, test=report.nodeid or EVERYTHING, text=trimmed(report.longreprtext))

    def pytest_collection_finish(self, session: Any) -> None:
        self._watchdog.rest()
        # An xdist worker may wait long between tests, and faulthandler_timeout takes the timer for each.
        self._rests = hasattr(session.config, "workerinput")
        with suppress(ValueError):
            self._rests |= bool(float(session.config.getini("faulthandler_timeout") or 0))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._reports, self._started = [], self._journal.age()
        self._journal.write("started", test=nodeid)
        limits = self._limits["tests"]
        self._watchdog.allow(
            next((limits[name] for name in holders_of(nodeid) if name in limits), self._limits["usual"])
        )

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> None:
        mistake = _mistake(item, call.excinfo) if call.excinfo else None
        if mistake:
            self._journal.write("mistake", test=item.nodeid, text=mistake)

    def pytest_runtest_logreport(self, report: Any) -> None:
        # A subtest (it has a context) can fail its test, but cannot skip or pass it.
        if report.failed or not hasattr(report, "context"):
            self._reports.append(report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self) -> None:
        if any(report.failed for report in self._reports):
            self._watchdog.resume()

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        if self._rests or any(report.failed for report in self._reports):
            self._watchdog.rest()
        seconds = self._journal.age() - self._started  # pytest's own durations may come from a frozen clock.
        fixtures = sum(getattr(report, "duration", 0) for report in self._reports if report.when != "call")
        self._journal.write(
            "finished",
            test=nodeid,
            outcome=_outcome(self._reports),
            text=trimmed("\n".join(report.longreprtext for report in self._reports if _explains(report))),
            seconds=seconds,
            fixture_seconds=min(fixtures, seconds),
        )


def _outcome(reports: list[Any]) -> str | None:
    """None if the test's body was never run, as under --setup-only."""
    failed = [report for report in reports if report.failed]
    faults = [report for report in failed if not report.longreprtext.startswith(STRICT_XPASS)]
    if faults:
        return "failed" if any(report.when == "call" for report in faults) else "error"
    if failed:
        return "xpassed"
    marked = any(hasattr(report, "wasxfail") for report in reports)
    if any(report.skipped for report in reports):
        return "xfailed" if marked else "skipped"
    if any(report.passed and report.when == "call" for report in reports):
        return "xpassed" if marked else "passed"
    return None


def _explains(report: Any) -> bool:
    return bool(report.failed or (report.skipped and hasattr(report, "wasxfail")))


def _mistake(item: Any, excinfo: Any) -> str | None:
    """A fault of the test itself, whatever the code under test does."""
    if excinfo.typename == "FixtureLookupError":
        return "fixture"
    innermost = excinfo.tb
    while innermost.tb_next:
        innermost = innermost.tb_next
    if innermost.tb_frame.f_globals is not getattr(getattr(item, "module", None), "__dict__", None):
        return None
    return "name" if excinfo.errisinstance(NameError) else "import" if excinfo.errisinstance(ImportError) else None


def trimmed(text: str) -> str:
    """Cut between lines, since the scrubber would not know half a path or half a secret."""
    if len(text) <= _HEAD + _TAIL:
        return text
    lines = [line if len(line) <= _HEAD else line[:_HEAD].rpartition(" ")[0] + " [...]" for line in text.split("\n")]
    text = "\n".join(lines)
    if len(text) <= _HEAD + _TAIL:
        return text
    return "\n".join([text[:_HEAD].rpartition("\n")[0], "[...]", text[-_TAIL:].partition("\n")[2]])
