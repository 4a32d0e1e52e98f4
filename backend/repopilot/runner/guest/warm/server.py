"""`python -m repopilot_plugin.warm.server PYTEST_ARGUMENTS`: collect once, then run each job in a fork."""

from __future__ import annotations

import gc
import json
import os
import sys
import threading
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import pytest

from ..line_tracer import LineTracer
from ..names import file_of
from ..options import WARM_DISABLED_PLUGINS, WARM_OPTIONS
from . import protocol
from .files import SandboxFiles
from .job import JobRunner
from .processes import Processes, limit_resources
from .swap import CannotSwap, LoadedFile, compile_quietly, loaded_functions
from .waiting import seconds_waited

_SCRATCH = Path(__file__).parents[2]
_RESULTS = _SCRATCH / "warm-results.jsonl"
_FRESH_JOB = _SCRATCH / "warm-fresh-job.json"
_FRESH_FLAG = "--repopilot-fresh"
"""Makes this module run the one job in `_FRESH_JOB`, for a change that cannot be swapped into a fork."""
_POLL_SECONDS = 0.005
_REPLY_SECONDS = 1
"""After this long the remaining jobs go back unrun, so that the caller can show progress or change its mind."""


class CollectedTests:
    """A pytest plugin that gathers the tests and, in place of pytest's loop over them, calls `on_collected`."""

    def __init__(self, only: list[str], also: list[str], on_collected: Callable[[CollectedTests], None]) -> None:
        self._only = only
        self._also = also
        self._on_collected = on_collected
        self.config: Any = None
        self.items: dict[str, Any] = {}
        self.deselected: list[str] = []
        self.errors: dict[str, str] = {}

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self, early_config: Any) -> Generator[None, None, None]:
        early_config.known_args_namespace.no_cov = True
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_cmdline_main(self, config: Any) -> Generator[None, None, None]:
        vars(config.option).update(WARM_OPTIONS)
        for name in WARM_DISABLED_PLUGINS:
            if config.pluginmanager.has_plugin(name):
                config.pluginmanager.unregister(name=name)
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: Any) -> None:
        config = self.config = session.config
        if self._only:
            config.args[:] = self._only
        roots = {Path(argument).resolve() for argument in config.args}
        for place in map(Path, self._also):
            # Some versions of pytest drop a folder that is named together with one of its files.
            if roots.isdisjoint([place.resolve(), *place.resolve().parents]):
                config.args.append(str(place))
            elif place.suffix == ".py":
                config.addinivalue_line("python_files", place.name)

    def pytest_collectreport(self, report: Any) -> None:
        if report.failed:
            self.errors[report.nodeid] = report.longreprtext

    def pytest_deselected(self, items: list[Any]) -> None:
        self.deselected += [item.nodeid for item in items]
        self.items.update((item.nodeid, item) for item in items)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: Any) -> None:
        self.items.update((item.nodeid, item) for item in session.items)
        self._on_collected(self)


class WithoutFunctions:
    """A pytest plugin that makes no tests of some functions."""

    def __init__(self, functions: list[str]) -> None:
        self._functions = set(functions)

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, collector: Any, name: str) -> list[Any] | None:
        return [] if f"{collector.nodeid}::{name}" in self._functions else None


class WarmServer:
    """Runs jobs until it is killed. It says on `console`, the real output, when a reply is ready."""

    def __init__(self, setup: dict[str, Any], tracer: LineTracer, console: int) -> None:
        self._setup = setup
        self._tracer = tracer
        self._console = console
        self._root = Path.cwd().resolve()
        self._variables = dict(os.environ, PYTHONDONTWRITEBYTECODE="1")
        self._arguments = sys.argv[1:]  # A project's own test command puts its arguments there.
        self._started = time.monotonic()
        self._runner = JobRunner(_RESULTS, tracer)
        self._loaded: dict[str, LoadedFile] = {}
        self._files = SandboxFiles(self._root, _SCRATCH / "warm-original", setup["folders"])

    def serve(self, collection: CollectedTests) -> NoReturn:
        self._prepare_for_jobs(collection)
        deselected = set(collection.deselected)
        collected = {
            "tests": [test for test in collection.items if test not in deselected],
            "deselected": collection.deselected,
            "errors": collection.errors,
            "seconds_waited": seconds_waited(),
            "imported": {path: sorted(lines) for path, lines in self._imported.items()},
        }
        number = int(self._variables[protocol.FIRST_NUMBER])
        self._reply(number, collected)
        while True:
            os.write(self._console, f"{protocol.REPLY_READY}\n".encode())
            number += 1
            request = _wait_for(_SCRATCH / protocol.request_file(number))
            clock = self._processes.clock
            asked = clock()
            for job in request["jobs"]:
                started = clock()
                reply = self._run(job, deadline=asked + request["seconds"])
                self._reply(number, dict(reply, seconds=clock() - started))
                if clock() - asked >= min(request["seconds"], _REPLY_SECONDS):
                    break

    def _prepare_for_jobs(self, collection: CollectedTests) -> None:
        self._tracer.stop()
        self._collection = collection
        collection.config.pluginmanager.register(self._runner)
        self._imported = self._tracer.take()
        self._startup_seconds = time.monotonic() - self._started
        self._functions = loaded_functions(self._tracer.path_of)
        self._files.remember()
        self._processes = Processes(_RESULTS, counts_work=self._setup["counts_work"])
        # A fork has none of the threads that were started on import.
        self._can_fork = hasattr(os, "fork") and threading.active_count() == 1
        sys.dont_write_bytecode = True
        os.environ["PYTHONDONTWRITEBYTECODE"] = "1"
        gc.freeze()  # Or each fork's first collection would copy every page.

    def _reply(self, number: int, value: object) -> None:
        with (_SCRATCH / protocol.reply_file(number)).open("a") as file:
            file.write(json.dumps(value) + "\n")

    def _run(self, job: dict[str, Any], deadline: float) -> dict[str, Any]:
        contents = {path: self._spliced(path, splice) for path, splice in job["changes"].items()}
        swaps = self._prepare_code_swaps(job)
        if swaps is None and not all(_compiles(path, data) for path, data in contents.items()):
            return {"ending": "invalid", "cold": False, "results": []}
        _RESULTS.write_bytes(b"")
        # On disk too, for late imports and for the programs that tests start.
        for path, data in contents.items():
            self._files.write(path, data)
        ending = self._run_in_fresh_pytest(job, deadline) if swaps is None else self._run_in_fork(job, swaps, deadline)
        self._files.restore()
        results = [json.loads(line) for line in _RESULTS.read_bytes().split(b"\n")[:-1]]
        return {"ending": ending, "cold": swaps is None, "results": results}

    def _spliced(self, path: str, splice: list[Any] | None) -> bytes | None:
        """Give a file's contents with some lines replaced, or None for one that the job deletes."""
        if splice is None:
            return None
        start, stop, text = splice
        lines = self._files.original(path).splitlines(keepends=True)
        return b"".join([*lines[:start], text.encode("latin-1"), *lines[stop:]])

    def _prepare_code_swaps(self, job: dict[str, Any]) -> list[Callable[[], None]] | None:
        """Prepare one callable for each changed file, which gives its imported functions their new code.

        A fork calls them before its tests. None means that the job needs a fresh pytest process instead.
        """
        if not self._can_fork:
            return None
        swaps = []
        for path, splice in job["changes"].items():
            is_traced_source = self._tracer.path_of(str(self._root / path)) is not None
            if splice is None or not is_traced_source:
                return None
            start, stop, text = splice
            try:
                swaps.append(self._loaded_file(path).swap(start, stop, text.encode("latin-1"), job["force_swap"]))
            except (CannotSwap, SyntaxError, ValueError):
                return None
        return swaps

    def _loaded_file(self, path: str) -> LoadedFile:
        if path not in self._loaded:
            functions = self._functions.get(path, [])
            imported = self._imported.get(path, set())
            self._loaded[path] = LoadedFile(str(self._root / path), self._files.original(path), functions, imported)
        return self._loaded[path]

    def _run_in_fork(self, job: dict[str, Any], swaps: list[Callable[[], None]], deadline: float) -> str | None:
        def work() -> None:
            os.close(self._console)
            limit_resources(self._setup["memory_bytes"])
            os.environ.update(job["variables"])
            for swap in swaps:
                swap()
            self._runner.run(job, self._collection.items)

        return self._processes.fork(work, job["stall_seconds"], deadline)

    def _run_in_fresh_pytest(self, job: dict[str, Any], deadline: float) -> str | None:
        _FRESH_JOB.write_text(json.dumps(job))
        command = [sys.executable, "-m", f"{__package__}.server", _FRESH_FLAG, *self._arguments]
        variables = {**self._variables, **job["variables"]}
        stall_seconds = job["stall_seconds"] + 3 * self._startup_seconds
        return self._processes.spawn(command, self._root, variables, stall_seconds, deadline)


def _compiles(path: str, data: bytes | None) -> bool:
    if data is None or not path.endswith(".py"):
        return True
    try:
        compile_quietly(data, path)
    except (SyntaxError, ValueError):
        return False
    return True


def _wait_for(file: Path) -> Any:
    while True:
        with suppress(OSError, ValueError):  # It is not there yet, or only half of it is.
            return json.loads(file.read_bytes())
        time.sleep(_POLL_SECONDS)


def _run_one_job(setup: dict[str, Any], tracer: LineTracer, arguments: list[str]) -> int:
    job = json.loads(_FRESH_JOB.read_bytes())
    runner = JobRunner(_RESULTS, tracer)
    limit_resources(2 * setup["memory_bytes"])
    test_files = list(dict.fromkeys(map(file_of, job["tests"])))
    collection = CollectedTests(test_files, [], lambda collected: runner.run(job, collected.items))
    return pytest.main(arguments, [collection, runner, WithoutFunctions(setup["deselected"])])


def main() -> int:
    setup = json.loads((_SCRATCH / protocol.SETUP).read_bytes())
    tracer = LineTracer(Path.cwd().resolve(), setup["sources"], may_use_monitoring=True)
    if sys.argv[1] == _FRESH_FLAG:
        return _run_one_job(setup, tracer, sys.argv[2:])
    server = WarmServer(setup, tracer, console=os.dup(1))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    tracer.start()
    collection = CollectedTests(setup["only"], setup["also"], server.serve)
    return pytest.main(sys.argv[1:], [collection, WithoutFunctions(setup["deselected"])])


if __name__ == "__main__":
    os._exit(main() or 1)
