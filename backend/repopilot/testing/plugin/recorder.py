"""Reporting what became of each file that is collected and each test that is run."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pytest

from .journal import Journal
from .names import EVERYTHING, STRICT_XPASS, holders_of
from .watchdog import Watchdog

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
