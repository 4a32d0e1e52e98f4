"""Starts the local sandbox's cold runs by forking an interpreter that has imported pytest, which is most of their cost.

The box, the arguments, the variables and the plugin stay the real ones. No limit but time is enforced, so this is not
for tests of the sandbox.
"""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

from repopilot.runner.cold import PLUGIN_ARGUMENTS
from repopilot.sandbox.host import HostBox
from repopilot.sandbox.local import LocalBox
from repopilot.sandbox.output import follow
from repopilot.sandbox.supervisor import Report

_COLD_RUN = [sys.executable, "-m", "pytest", *PLUGIN_ARGUMENTS]
_LOADED_AT_START = {"sitecustomize", "usercustomize", "pytest", "_pytest", "pluggy", *sys.stdlib_module_names}
_PYTHON_VARIABLES_APPLIED = {"PYTHONPATH", "PYTHONDONTWRITEBYTECODE"}


class ForkedPytest:
    def __enter__(self):
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        command = [sys.executable, "-P", Path(__file__).with_name("fork_server.py")]
        with theirs:
            self._server = subprocess.Popen(command, stdin=theirs, env={"LANG": "C.UTF-8"}, start_new_session=True)
        return self

    def __exit__(self, *_):
        self._requests.shutdown(socket.SHUT_WR)
        self._requests.close()
        self._server.wait()

    def __getstate__(self):
        """Another process can be given the server, and only makes requests of it."""
        return {"_requests": self._requests}

    def take_over(self, monkeypatch):
        def supervise(box, supervised, timeout, monitor):
            if _can_fork(supervised):
                return self._run(supervised, timeout, box._spec.secrets, monitor)
            return HostBox._supervise(box, supervised, timeout, monitor)

        monkeypatch.setattr(LocalBox, "_supervise", supervise)

    def _run(self, supervised, timeout, secrets, monitor):
        request = {"arguments": supervised.command[3:], "folder": supervised.folder, "variables": supervised.variables}
        output, their_output = socket.socketpair()
        control, their_control = socket.socketpair()
        with their_output, their_control:
            files = [their_output.fileno(), their_control.fileno()]
            socket.send_fds(self._requests, [json.dumps(request).encode()], files)
        with output, control:

            def kill():
                control.shutdown(socket.SHUT_WR)
                control.recv(1, socket.MSG_PEEK)  # The exit code comes once the processes have ended.

            chunks = iter(lambda: output.recv(65_536), b"")
            text, timed_out = follow(chunks, kill, timeout, secrets, monitor)
            return Report(int(control.recv(16))), text, timed_out


def _can_fork(supervised):
    """Whether this is a cold run in our own interpreter, in which nothing bears on how Python or pytest is loaded."""
    if supervised.command[: len(_COLD_RUN)] != _COLD_RUN:
        return False
    python_variables = {name for name in supervised.variables if name.startswith("PYTHON")}
    if python_variables - _PYTHON_VARIABLES_APPLIED:
        return False
    *import_roots, _scratch = supervised.variables["PYTHONPATH"].split(os.pathsep)
    for folder in (supervised.folder, *import_roots):
        if any(path.stem in _LOADED_AT_START for path in Path(folder).glob("*")):
            return False
    return True
