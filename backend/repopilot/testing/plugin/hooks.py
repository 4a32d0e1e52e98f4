"""The module that `pytest -p` loads, which sets the plugin's parts to work. PYTEST_DONT_REWRITE"""

from __future__ import annotations

import json
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from .chooser import Chooser
from .journal import REQUEST, Journal
from .recorder import Recorder, Watchdog
from .tracing import ImportTracer, LineTracer

_EXIT_SECONDS = 30
_OVERRIDES = {
    "maxfail": 0,
    "continue_on_collection_errors": True,
    "stepwise": False,
    "lf": False,
    "failedfirst": False,
    "newfirst": False,
    "usepdb": False,
    "trace": False,
    "tbstyle": "short",
    "showlocals": False,
    "fulltrace": False,
    "pastebin": None,
}

# All this is set up on import, which comes before conftest.py and other plugins can import the project.
_folder = Path(__file__).parent.parent
_root = Path.cwd().resolve()
_request = json.loads((_folder / REQUEST).read_bytes())
_journal = Journal(_folder)
_watchdog = Watchdog(_folder)
_watchdog.allow(_request["limits"]["startup"])
_imports = ImportTracer(_journal, _root, _request["watch"])
_lines = LineTracer(_journal, _root, _request["trace"])
_lines.start()


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: Any) -> Generator[None, None, None]:
    """Coverage costs time, changes no outcome, and would displace our own tracer."""
    early_config.known_args_namespace.no_cov = True
    yield


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: Any) -> None:
    vars(config.option).update(_OVERRIDES, no_cov=True)
    if _request["selection"]["insist"]:
        vars(config.option).update(keyword="", markexpr="")


def pytest_sessionstart(session: Any) -> None:
    plugins = session.config.pluginmanager
    if plugins.has_plugin("dsession"):  # xdist's controller, which only hears what its workers report themselves.
        _watchdog.rest()
        return
    chooser = Chooser(_journal, _root, _folder, _request)
    plugins.register(chooser, "repopilot-chooser")
    plugins.register(Recorder(_journal, _watchdog, _request["limits"], chooser.concerns), "repopilot-recorder")


def pytest_runtest_logstart() -> None:
    _lines.start()  # Again, in case the last test had a tracer of its own.


@pytest.hookimpl(tryfirst=True)
def pytest_sessionfinish() -> None:
    _watchdog.rest()
    _imports.look_back()
    _lines.report()


@pytest.hookimpl(trylast=True)
def pytest_unconfigure(config: Any) -> None:
    if not hasattr(config, "workerinput"):
        _journal.write("exiting")
        _watchdog.allow(min(_request["limits"]["usual"], _EXIT_SECONDS))
