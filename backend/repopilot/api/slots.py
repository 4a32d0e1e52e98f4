"""Bounded concurrency, first come first served, with a way out of the line."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_POLL_SECONDS = 0.25


class JobSlots:
    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._line: list[object] = []
        self._moved = threading.Condition()

    @contextmanager
    def take(self, *, gives_up: Callable[[], bool]) -> Iterator[None]:
        """Waits for a turn. Work that has been told to stop goes ahead without one, since all it will do is stop."""
        ticket = object()
        with self._moved:
            self._line.append(ticket)
        try:
            while not self._has_turn(ticket) and not gives_up():
                pass
            yield
        finally:
            with self._moved:
                self._line.remove(ticket)
                self._moved.notify_all()

    def _has_turn(self, ticket: object) -> bool:
        with self._moved:
            return self._moved.wait_for(lambda: ticket in self._line[: self._at_once], _POLL_SECONDS)
