"""Progress reports and requests to stop, for work that takes long."""

from typing import Literal, Self

from repopilot.domain.errors import Stopped

Unit = Literal["items", "bytes"]


class Monitor:
    """Receives progress reports. This base ignores them and never stops the work."""

    def step(self, doing: str) -> None:
        """Report that a new step has begun, as in "Running 412 tests"."""

    def advance(self, done: int, total: int | None = None, unit: Unit = "items") -> None:
        """Report how far the current step has come."""

    def log(self, line: str) -> None:
        """Report one line of a command's output."""

    def notice(self, message: str) -> None:
        """Tell the user something that they should know, such as a fallback."""

    def tested(self, seconds: float) -> None:
        """Report that a pytest process has ended, and how long it took."""

    def sending(self, purpose: str, retry: int) -> None:
        """Announce a request to a model, which is not sent if this raises. `retry` is 0 for a call's first request."""

    def unanswered(self, cause: str) -> None:
        """Report why the last request to a model has failed, before it is sent again."""

    def check(self) -> None:
        """Raise `Stopped` if the work should end. Cheap: call it in every long loop."""


class Forwarding(Monitor):
    """A monitor that passes everything on to another, so that a subclass need define only what it adds."""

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

    def unanswered(self, cause: str) -> None:
        self._listener.unanswered(cause)

    def check(self) -> None:
        self._listener.check()


class Background(Monitor):
    """A silent monitor for work on another thread, which it stops when the `with` block ends."""

    _ended = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._ended = True

    def check(self) -> None:
        if self._ended:
            raise Stopped


SILENT = Monitor()
