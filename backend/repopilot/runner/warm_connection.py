"""Keeping the warm session's pytest running in a sandbox, and passing it jobs."""

import json
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import PurePath
from typing import Any

from repopilot.domain.errors import Refusal, Stopped
from repopilot.domain.monitor import Monitor
from repopilot.runner.cold import PytestRunner
from repopilot.runner.guest.warm import protocol
from repopilot.runner.packing import GUEST_PACKAGE, guest_bytecode, guest_files, project_arguments, without_bytecode
from repopilot.runner.scrubbing import Scrubber
from repopilot.sandbox.protocol import HOME, Completed
from repopilot.sandbox.workspace import Workspace, open_workspace
from repopilot.source.paths import is_test
from repopilot.source.tree import Tree

SHARE_OF_MEMORY = 0.25
"""Of the sandbox's limit, what one job may add. Past the whole limit the sandbox would end the session too."""

_POLL_SECONDS = 0.05
_SECONDS_TO_REPLY = 15
MOST_SLOWDOWN = 20
"""Where work is counted, a busy machine may stretch each second of it to this many."""
_LIFETIME_SECONDS = 86_400
_CRASHED_REPLY: dict[str, Any] = {"ending": "crashed", "cold": False, "results": []}


class CannotCollect(Refusal):
    """pytest did not get as far as its first test."""


class _ServerMonitor(Monitor):
    """Watches the server's output for word of a reply, on the thread that runs it, and ends it once `closed` is set."""

    def __init__(self) -> None:
        self.reply_ready = threading.Event()
        self.closed = False

    def log(self, line: str) -> None:
        if line.endswith(protocol.REPLY_READY):
            self.reply_ready.set()

    def check(self) -> None:
        if self.closed:
            raise Stopped


class WarmConnection:
    """Runs guest/warm/server.py in a sandbox, and exchanges numbered files of requests and replies with it."""

    def __init__(self, workspace: Workspace, arguments: Sequence[str], scrub: Scrubber, *, counts_work: bool) -> None:
        self.counts_work = counts_work
        self.workspace = workspace
        self.scrub = scrub.output
        self.collected: dict[str, Any] = {}
        self._arguments = arguments
        self._thread = ThreadPoolExecutor(1, "warm-session")
        self._server_monitor = _ServerMonitor()
        self._server: Future[Completed] | None = None
        self._request_number = 0
        self._startup_seconds = 0.0

    def start(self, seconds: float, monitor: Monitor) -> None:
        """Start the server, and wait until it has collected the tests."""
        self._server_monitor = _ServerMonitor()
        self._startup_seconds = seconds
        self._request_number += 1
        self._server = self._thread.submit(
            self.workspace.python,
            self._arguments,
            timeout=_LIFETIME_SECONDS,
            variables={protocol.FIRST_NUMBER: str(self._request_number)},
            monitor=self._server_monitor,
        )
        if not self._await_reply(seconds, monitor):
            if not self._server.done():
                raise CannotCollect(f"pytest had not collected the tests after {seconds:.0f} s.")
            last_lines = self.scrub(self._server.result().output).strip().splitlines()[-3:]
            words = " ".join(last_lines).split()
            reason = " ".join(words) or "no output"
            raise CannotCollect(f"pytest cannot start ({reason}).")
        (self.collected,) = self._replies()

    def ask(self, jobs: list[dict[str, Any]], seconds: float, monitor: Monitor) -> list[dict[str, Any]]:
        """Send jobs, and give the replies to the first of them: as many as ran in about a second, and at least one."""
        if self._server is None:
            self.start(self._startup_seconds, monitor)
        self._request_number += 1
        request = json.dumps({"jobs": jobs, "seconds": seconds}).encode()
        self.workspace.write(protocol.request_file(self._request_number), request)
        asked = time.monotonic()
        if self._await_reply(seconds + _SECONDS_TO_REPLY, monitor):
            return self._replies()
        self.stop()  # A job brought the session down, as by passing a limit of the whole sandbox.
        crashed = _CRASHED_REPLY | {"seconds": time.monotonic() - asked}
        return [*self._replies(), crashed][: len(jobs)]

    def stop(self) -> None:
        """End the server. The next `ask` starts another."""
        server = self._server
        self._server = None
        self._server_monitor.closed = True
        if server:
            with suppress(Stopped):
                server.result()

    def close(self) -> None:
        self._server_monitor.closed = True
        self._thread.shutdown()

    def _await_reply(self, seconds: float, monitor: Monitor) -> bool:
        if self.counts_work:
            seconds *= MOST_SLOWDOWN
        deadline = time.monotonic() + seconds
        while self._server and not self._server.done() and time.monotonic() < deadline:
            monitor.check()
            if self._server_monitor.reply_ready.wait(_POLL_SECONDS):
                self._server_monitor.reply_ready.clear()
                return True
        return False

    def _replies(self) -> list[dict[str, Any]]:
        data = self.workspace.read(protocol.reply_file(self._request_number)) or b""
        return [json.loads(line) for line in data.split(b"\n")[:-1]]


@contextmanager
def connect(
    runner: PytestRunner,
    tree: Tree,
    only: Sequence[str],
    also: Sequence[str],
    plugins: Mapping[str, bytes],
    sources: Collection[str],
    counts_work: bool,
) -> Iterator[WarmConnection]:
    """Open a sandbox for a warm session, whose server is yet to be started. `open_warm_session` has the arguments."""
    environment, settings = runner.environment, runner.settings
    files = guest_files() | guest_bytecode(environment) | {f"{name}.py": source for name, source in plugins.items()}
    arguments = ["-m", f"{GUEST_PACKAGE}.warm.server", "--rootdir=."]
    arguments += [f"-p{name}" for name in plugins]
    arguments += [*project_arguments(environment), *settings.test_args]
    tree = without_bytecode(tree)
    project_sources = [path for path in tree.files if path.endswith(".py") and not is_test(path)]
    with open_workspace(
        environment, tree, settings, runner.store, files, runner.copies, reuse_bytecode=True
    ) as workspace:
        # Never the folders that HOME and TMPDIR name: the user's test_env may point those at real ones.
        folders_beside_project = [str(PurePath(workspace.project).with_name(name)) for name in ("home", "tmp")]
        setup = {
            "sources": [*sources, *project_sources],
            "only": [f"./{path}" for path in only],
            "also": [f"./{path}" for path in also],
            "deselected": sorted(runner.deselected),
            "folders": folders_beside_project if environment.sandbox == "local" else [HOME, "/tmp"],
            "counts_work": counts_work,
            "memory_bytes": int((settings.sandbox_memory_mb << 20) * SHARE_OF_MEMORY),
        }
        workspace.write(protocol.SETUP, json.dumps(setup).encode())
        scrub = Scrubber(settings, workspace.project, tree=tree)
        connection = WarmConnection(workspace, arguments, scrub, counts_work=counts_work)
        try:
            yield connection
        finally:
            connection.close()
