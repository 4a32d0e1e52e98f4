"""Noting which of the project's functions each test runs and which of its files it opens, in its subprocesses too.

Programs that a test starts load this module before their own code, so it imports next to nothing.
"""

# pathlib is slow to import and to use.
# ruff: noqa: PTH117, PTH118, PTH120

from __future__ import annotations

import os
import sys
from _thread import get_ident

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any

REACH = "reach.txt"
"""A record is a test's id, "1" if a subprocess wrote it, and then each place as `line:path`."""
FIELD_END, RECORD_END = "\x1f", "\x1e"
MODULE_BODY = 0
"""Stands for the line of the code that runs when a module is imported."""
OPENED = -1
"""Stands for the line of a file that was opened, and not run."""
STARTED_PROGRAM = -2
"""Stands for the line in a note that the test started another program. Its path is empty."""

_ROOT_VARIABLE = "REPOPILOT_REACH"
_SCRATCH = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_OPENING_EVENTS = frozenset({"open", "sqlite3.connect", "ctypes.dlopen"})
_STARTING_EVENTS = frozenset({"subprocess.Popen", "os.exec", "os.posix_spawn", "os.system"})
_AUDITED = _OPENING_EVENTS | _STARTING_EVENTS


class ReachRecorder:
    """Collects places for whichever test is running, and appends them to a file."""

    def __init__(self, root: str, test: str, *, in_subprocess: bool = False) -> None:
        self._root = root
        self._test = test
        self._in_subprocess = in_subprocess
        self._noted: set[tuple[str, int]] = set()
        self._paths: dict[str, str | None] = {}
        # Held here because tests mock `os`.
        self._open, self._write, self._close, self._getcwd = os.open, os.write, os.close, os.getcwd
        self._calls = _Monitoring(self) if hasattr(sys, "monitoring") else _Profiling(self)

    def start(self) -> None:
        sys.addaudithook(self._audit)
        self._calls.start(eagerly=self._in_subprocess)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._enter_fork)

    def trace_subprocesses(self) -> None:
        """Make the Python programs that start from now on report too, through sitecustomize.py."""
        os.environ[_ROOT_VARIABLE] = self._root

    def switch_to(self, test: str) -> None:
        """Write what was reached until now. What follows belongs to this test, or to this file as it is collected."""
        if not self._in_subprocess:
            self._calls.collect()
            self._append(list(self._noted))
        self._noted = set()
        self._test = test

    def pause(self) -> None:
        """Stop hearing calls while pytest does work of its own, where hearing them is slow."""
        if not self._in_subprocess:
            self._calls.pause()

    def resume(self) -> None:
        if not self._in_subprocess:
            self._calls.resume()

    def is_in_project(self, filename: str) -> bool:
        if filename.startswith(self._root):
            return True
        return not os.path.isabs(filename) and not filename.startswith("<")  # As in "<string>".

    def note_call(self, code: CodeType) -> None:
        if code.co_name == "<module>":
            self._note(code.co_filename, MODULE_BODY)
        elif not code.co_name.startswith("<"):  # A lambda or a comprehension belongs to the code around it.
            self._note(code.co_filename, code.co_firstlineno)

    def _note(self, filename: str, line: int) -> None:
        place = filename, line
        if place not in self._noted:
            self._noted.add(place)
            if self._in_subprocess:  # It may be killed, or leave by os._exit, at any moment.
                self._append([place])

    def _enter_fork(self) -> None:
        self._in_subprocess = True
        self._noted = set()
        self._calls.restart_eagerly()

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _AUDITED:
            return
        try:
            if event in _STARTING_EVENTS:
                command = arguments[0].split() if event == "os.system" else arguments[1]
                self._note_program(command)
            elif event != "open" or not arguments[2] & os.O_WRONLY:
                self._note_file(arguments[0])
        except Exception:  # An error here would fail the call that is being audited.
            return

    def _note_program(self, command: Any) -> None:
        """Note that a program was started. A file on its command line counts as opened, as it may not be traced."""
        self._note("", STARTED_PROGRAM)
        for word in command:
            self._note_file(word)

    def _note_file(self, file: Any) -> None:
        if isinstance(file, int):
            return
        name = os.fsdecode(file)
        # Python opens a module to import it and to print a traceback, and neither reads it as data.
        if self.is_in_project(name) and not name.endswith((".py", ".pyc")):
            self._note(os.path.join(self._getcwd(), name), OPENED)

    def _append(self, places: list[tuple[str, int]]) -> None:
        fields = []
        for filename, line in places:
            path = self._path_in_project(filename)
            if path is not None:
                fields.append(f"{line}:{path}")
        if not fields:
            return
        subprocess_flag = "1" if self._in_subprocess else ""
        record = FIELD_END.join([self._test, subprocess_flag, *fields]) + RECORD_END
        try:
            # Opened each time, since programs close the descriptors that they do not know.
            file = self._open(f"{_SCRATCH}/{REACH}", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
            self._write(file, record.encode("utf-8", "replace"))
            self._close(file)
        except OSError:
            return

    def _path_in_project(self, filename: str) -> str | None:
        if filename not in self._paths:
            self._paths[filename] = self._resolve(filename) if filename else ""
        return self._paths[filename]

    def _resolve(self, filename: str) -> str | None:
        try:
            real = os.path.realpath(filename)
            if real.startswith(self._root + os.sep):
                return real[len(self._root) + 1 :].replace(os.sep, "/")
        except Exception:  # A test has mocked os.path, or the name holds a null byte.
            return None
        return None


class _Monitoring:
    """Hears calls through `sys.monitoring`, which Python has from 3.12. Code outside the project is heard only once."""

    _ALL_CODE_TOOL, _PROJECT_TOOL = 3, 4
    """The two tool ids that Python leaves unassigned."""
    _CALLS_BEFORE_MUTING = 30
    """Muting a function and waking it for the next test costs about as much as hearing this many calls."""

    def __init__(self, recorder: ReachRecorder) -> None:
        self._recorder = recorder
        self._monitoring: Any = vars(sys)["monitoring"]
        self._start_event = self._monitoring.events.PY_START
        self._calls: dict[tuple[str, int, str], int] = {}
        self._muted: list[CodeType] = []

    def start(self, *, eagerly: bool) -> None:
        """Begin to record calls. Each is noted as it comes, so `eagerly` matters only to `_Profiling`."""
        callbacks = {self._ALL_CODE_TOOL: self._on_first_call, self._PROJECT_TOOL: self._on_project_call}
        for tool, callback in callbacks.items():
            self._monitoring.use_tool_id(tool, "repopilot")
            self._monitoring.register_callback(tool, self._start_event, callback)
        self._monitoring.set_events(self._ALL_CODE_TOOL, self._start_event)

    def restart_eagerly(self) -> None:
        self.collect()

    def pause(self) -> None:
        """Do nothing, since pytest's own functions cost nothing here."""

    def resume(self) -> None:
        pass

    def collect(self) -> None:
        """Wake the muted functions for the next test. Each call was noted as it came."""
        self._calls = {}
        while self._muted:
            code = self._muted.pop()
            self._monitoring.set_local_events(self._PROJECT_TOOL, code, 0)
            self._monitoring.set_local_events(self._PROJECT_TOOL, code, self._start_event)

    def _on_first_call(self, code: CodeType, _offset: int) -> object:
        """Hear the first call of any function, and hand it over to `_on_project_call` if it is the project's."""
        if self._recorder.is_in_project(code.co_filename):
            self._recorder.note_call(code)
            self._monitoring.set_local_events(self._PROJECT_TOOL, code, self._start_event)
        return self._monitoring.DISABLE

    def _on_project_call(self, code: CodeType, _offset: int) -> object:
        """Hear a call of a function of the project, and mute it for this test if it is called often."""
        function = code.co_filename, code.co_firstlineno, code.co_name
        calls = self._calls.get(function, 0) + 1
        self._calls[function] = calls
        if calls == 1:
            self._recorder.note_call(code)
        if calls < self._CALLS_BEFORE_MUTING:
            return None
        self._muted.append(code)
        return self._monitoring.DISABLE


class _Profiling:
    """Hears calls through the profiler's hook, which leaves `sys.settrace` to coverage.py and to our line tracer.

    pytest's own thread uses cProfile's core, which is quick but gives its results only when asked. Other threads and
    subprocesses cannot be asked, so they use a function that notes each call eagerly.
    """

    def __init__(self, recorder: ReachRecorder) -> None:
        self._recorder = recorder
        self._profiler = _new_profiler()
        self._thread: int | None = None
        """The thread of the profiler, once that has started."""

    def start(self, *, eagerly: bool) -> None:
        import threading

        threading.setprofile(self._on_event)
        if eagerly:
            sys.setprofile(self._on_event)
        else:
            self._thread = get_ident()
            self._profiler.enable()

    def restart_eagerly(self) -> None:
        sys.setprofile(self._on_event)

    def pause(self) -> None:
        if get_ident() == self._thread:  # A plugin may run tests in threads, which note their own calls.
            self._profiler.disable()

    def resume(self) -> None:
        if get_ident() == self._thread:
            self._profiler.enable()

    def collect(self) -> None:
        self.pause()
        for entry in self._profiler.getstats():
            if self._recorder.is_in_project(entry.code.co_filename):
                self._recorder.note_call(entry.code)
        self._profiler.clear()
        self.resume()

    def _on_event(self, frame: FrameType, event: str, _argument: Any) -> None:
        if event == "call":
            try:
                if self._recorder.is_in_project(frame.f_code.co_filename):
                    self._recorder.note_call(frame.f_code)
            except Exception:  # The interpreter is shutting down, or the stack is full.
                return


def _new_profiler() -> Any:
    # Not cProfile, which imports `profile`: a project may have a module of that name.
    import _lsprof

    class Profiler(_lsprof.Profiler):
        def __call__(self, *_: object) -> None:
            """Let a test put back with `sys.setprofile` what it got from `sys.getprofile`."""

    return Profiler(subcalls=False, builtins=False)


def start_in_subprocess() -> None:
    """Record for the test that started this program, if one did."""
    root = os.environ.get(_ROOT_VARIABLE)
    if root:
        test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0]
        ReachRecorder(root, test or ".", in_subprocess=True).start()
