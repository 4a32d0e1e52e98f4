"""A small process that runs one command within limits, and ends all that the command started.

It reads its order from standard input and then waits for that pipe to close, which happens when RepoPilot asks it to
stop, and equally when RepoPilot is killed.
"""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

KILLED = 137

_NOT_FOUND = 127
_WATCH_SECONDS = 0.5
_PR_SET_CHILD_SUBREAPER = 36


class SupervisedCommand(NamedTuple):
    command: list[str]
    folder: str
    variables: dict[str, str]
    memory_bytes: int
    processes: int


def main() -> int:
    order = SupervisedCommand(*json.loads(sys.stdin.buffer.readline()))
    _adopt_orphans()
    try:
        child = subprocess.Popen(
            order.command,
            cwd=order.folder,
            env=order.variables,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
            preexec_fn=(lambda: _limit(order)) if sys.platform == "linux" else None,
        )
    except OSError as error:
        print(f"{order.command[0]}: {error.strerror}")
        return _NOT_FOUND
    ended = threading.Event()
    _set_after(lambda: _wait_for(child), ended)
    _set_after(lambda: os.read(0, 1), ended)
    excess = None
    while not excess and not ended.wait(_WATCH_SECONDS):
        excess = _excess(order)
    code = child.returncode
    _end_everything(child.pid)
    if excess:
        print(f"\nKilled: {excess}")
    return KILLED if code is None else code if code >= 0 else 128 - code


def _set_after(wait: Callable[[], object], event: threading.Event) -> None:
    def watch() -> None:
        try:
            wait()
        finally:
            event.set()

    threading.Thread(target=watch, daemon=True).start()


def _adopt_orphans() -> None:
    """Otherwise a daemon, which leaves its parent on purpose, would no longer be among our descendants."""
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _wait_for(child: "subprocess.Popen[bytes]") -> None:
    if sys.platform == "linux":
        while (ended := os.wait())[0] != child.pid:
            pass  # An adopted orphan, which would otherwise stay a zombie.
        child.returncode = os.waitstatus_to_exitcode(ended[1])
    else:
        child.wait()


def _limit(order: SupervisedCommand) -> None:
    """Hard stops for what could do harm between two looks of the watch."""
    if sys.platform == "linux":
        import resource

        with open("/proc/loadavg") as load:  # noqa: PTH123
            # The kernel counts all of the user's threads against this limit, not only the command's.
            running = int(load.read().split()[3].partition("/")[2])
        limits = {
            resource.RLIMIT_DATA: order.memory_bytes,
            resource.RLIMIT_NPROC: running + 2 * order.processes,
            resource.RLIMIT_CORE: 0,
        }
        for kind, limit in limits.items():
            with suppress(ValueError):  # The user's own limit is lower.
                resource.setrlimit(kind, (limit, limit))


def _excess(order: SupervisedCommand) -> str | None:
    import psutil  # Late, so that a short command does not wait for it.

    family = psutil.Process().children(recursive=True)
    if len(family) > order.processes:
        return f"more than {order.processes} processes (the setting sandbox_processes)."
    resident = 0
    for process in family:
        with suppress(psutil.Error):
            resident += process.memory_info().rss
    if resident > order.memory_bytes:
        return f"more than {order.memory_bytes >> 20} MB of memory (the setting sandbox_memory_mb)."
    return None


def _has_children() -> bool:
    if sys.platform == "linux":
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return False
    return True


def _end_everything(group: int) -> None:
    if sys.platform != "win32":
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    while _has_children():
        import psutil

        killed = []
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                process.kill()
                killed.append(process)
        if not killed:
            return
        psutil.wait_procs(killed, timeout=0.05)


if __name__ == "__main__":
    sys.exit(main())
