"""How long work reports progress and learns that it should stop."""

from typing import Literal

Unit = Literal["items", "bytes"]


class Monitor:
    """Hears nothing and never stops the work. Interfaces override what they need."""

    def step(self, doing: str) -> None:
        """A new step has begun, as in "Running 412 tests"."""

    def advance(self, done: int, total: int | None = None, unit: Unit = "items") -> None:
        """How far the current step has come."""

    def log(self, line: str) -> None:
        """One line of a command's output."""

    def notice(self, message: str) -> None:
        """Something that the user should know, such as a fallback."""

    def tested(self, seconds: float) -> None:
        """A pytest process has ended, after this long."""

    def sending(self, purpose: str, retry: int) -> None:
        """A request is about to leave for a model, and will not if this raises. `retry` is 0 for a call's first."""

    def check(self) -> None:
        """Raise `Stopped` if the work should end. Cheap: call it in every long loop."""


class Forwarding(Monitor):
    """Passes everything on, so that a subclass need name only what it adds."""

    def __init__(self, listener: Monitor) -> None:
        self._listener = listener

    def step(self, doing: str) -> None:
        self._listener.step(doing)

    def advance(self, done: int, total: int | None = None, unit: Unit = "items") -> None:
        self._listener.advance(done, total, unit)

    def log(self, line: str) -> None:
        self._listener.log(line)

    def notice(self, message: str) -> None:
        self._listener.notice(message)

    def tested(self, seconds: float) -> None:
        self._listener.tested(seconds)

    def sending(self, purpose: str, retry: int) -> None:
        self._listener.sending(purpose, retry)

    def check(self) -> None:
        self._listener.check()


SILENT = Monitor()
