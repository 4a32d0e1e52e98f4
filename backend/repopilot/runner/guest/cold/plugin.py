"""The module that `pytest -p` loads, which sets the plugin's parts to work. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import json
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from ..names import EVERYTHING, is_named
from ..options import COLD_OPTIONS
from .evidence import ImportRecorder, LineRecorder
from .journal import REQUEST, Journal
from .reach import ReachRecorder
from .recorder import ResultRecorder
from .selector import Selector
from .session import SessionRecorder, has_coverage_threshold
from .watchdog import Watchdog

_EXIT_SECONDS = 30

# All this is set up on import, which comes before conftest.py and other plugins can import the project.
_folder = Path(__file__).parents[2]  # The sandbox's scratch folder.
_root = Path.cwd().resolve()
_request = json.loads((_folder / REQUEST).read_bytes())
_journal = Journal(_folder)
_watchdog = Watchdog(_folder)
_watchdog.set_timeout(_request["limits"]["startup"])
_imports = ImportRecorder(_journal, _root, _request["watch"])
_lines = LineRecorder(_journal, _root, _request["trace"])
_lines.start()
_reach = ReachRecorder(str(_root), EVERYTHING)
if not _request["lightweight"]:
    _reach.start()
_traced_tests = set(_request["traced_tests"])
_selector = Selector(_journal, _root, _request)
_session = SessionRecorder(_journal, _folder)


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: Any) -> Generator[None, None, None]:
    _disable_needless_coverage(early_config.known_args_namespace)
    _pause_reach_while_rewriting()
    yield


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_cmdline_main(config: Any) -> Generator[None, Any, None]:
    """Report what is raised after the last test, such as an unraisable warning that the project makes an error."""
    outcome = yield
    if outcome.excinfo and not _is_xdist_worker(config):
        _session.report_exception(outcome.excinfo[1])


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: Any) -> None:
    vars(config.option).update(COLD_OPTIONS)
    _disable_needless_coverage(config.option)
    if _request["selection"]["insist"]:
        vars(config.option).update(keyword="", markexpr="")


def pytest_sessionstart(session: Any) -> None:
    plugins = session.config.pluginmanager
    if not _is_xdist_worker(session.config):
        _session.begin(session)
        plugins.register(_session, "repopilot-session")
    if plugins.has_plugin("dsession"):  # xdist's controller, which only hears what its workers report themselves.
        _watchdog.cancel()
        return
    if not _request["lightweight"]:
        _reach.trace_subprocesses()
    plugins.register(_selector, "repopilot-selector")
    plugins.register(ResultRecorder(_journal, _watchdog, _request["limits"], _selector), "repopilot-recorder")


def pytest_collectstart(collector: Any) -> None:
    _reach.switch_to(collector.nodeid or EVERYTHING)


def pytest_collection_modifyitems() -> None:
    _reach.switch_to(EVERYTHING)


def pytest_runtest_logstart(nodeid: str) -> None:
    test = _selector.id_of(nodeid)
    _reach.switch_to(test)
    _reach.pause()
    if not _traced_tests or is_named(test, _traced_tests):
        _lines.start()  # Again, in case the last test had a tracer of its own.
    else:
        _lines.stop()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup() -> None:
    _reach.resume()


pytest_runtest_call = pytest_runtest_teardown = pytest_runtest_setup


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(call: Any) -> None:
    _reach.pause()
    if call.when == "teardown" and _journal.is_in_fork:  # pytest-forked is about to end this process.
        _lines.report()


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish() -> None:
    _watchdog.cancel()
    _reach.switch_to(EVERYTHING)
    _reach.pause()
    _imports.report_loaded_modules()
    _lines.report()


@pytest.hookimpl(trylast=True)
def pytest_unconfigure(config: Any) -> None:
    if not _is_xdist_worker(config):
        _journal.write("exiting", outcome="failed" if _session.saw_failure else "passed")
        _watchdog.set_timeout(min(_request["limits"]["usual"], _EXIT_SECONDS))


def _is_xdist_worker(config: Any) -> bool:
    return hasattr(config, "workerinput")


def _pause_reach_while_rewriting() -> None:
    """Record no calls while pytest rewrites assertions: that is most of collection, and runs no code of the project."""
    rewriting = vars(sys.modules["_pytest.assertion.rewrite"])
    rewrite_asserts = rewriting["rewrite_asserts"]

    def rewrite_while_paused(*arguments: Any, **options: Any) -> None:
        _reach.pause()
        try:
            rewrite_asserts(*arguments, **options)
        finally:
            _reach.resume()

    rewriting["rewrite_asserts"] = rewrite_while_paused


def _disable_needless_coverage(options: Any) -> None:
    """Turn pytest-cov off unless its threshold can fail the whole suite: it is slow, and would displace our tracer."""
    selection = _request["selection"]
    is_whole_suite = not (selection["tests"] or selection["skip"] or selection["paths"])
    threshold_applies = is_whole_suite and not _request["trace"] and _request["coverage"]
    if not (threshold_applies and has_coverage_threshold(options)):
        options.cov_source = []  # With --no-cov in its place, each test marked no_cover would error.
