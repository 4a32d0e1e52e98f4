"""Ending a process that has hung, with the stack on which it hung."""

from __future__ import annotations

import faulthandler
import os
import time
from pathlib import Path

from .journal import HANGS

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
