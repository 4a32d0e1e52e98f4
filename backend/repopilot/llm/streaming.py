"""What all providers share: the window check, the time limit, stopping, back-off and accounting."""

import queue
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import TypeVar

from repopilot.domain.errors import ProviderFault
from repopilot.domain.model import ModelChoice, Reply
from repopilot.domain.monitor import Monitor
from repopilot.llm.profiles import Profile, PromptTooLong, estimate_tokens, profile_of
from repopilot.llm.provider import Request

T = TypeVar("T")

BACK_OFF_SECONDS = (1, 4, 12)
_LONGEST_WAIT_SECONDS = 60
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Piece:
    """Part of a reply. The counts are totals, and usually come with the last piece."""

    text: str = ""
    input_tokens: int | None = None
    output_tokens: int | None = None
    cut_off: bool = False


Pieces = Generator[Piece, None, None]


class Busy(ProviderFault):
    """A 429 or a 5xx, which may pass."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


@dataclass(frozen=True)
class StreamingProvider:
    choice: ModelChoice
    stream: Callable[[Request], Pieces]
    timeout: float
    prepare: Callable[[Monitor], object] = lambda _: None
    """Work that the time limit and the recorded latency leave out, such as a download."""

    @property
    def profile(self) -> Profile:
        return profile_of(self.choice)

    def complete(self, request: Request, monitor: Monitor) -> Reply:
        window = self.profile.context_tokens
        if request.estimated_tokens + request.max_tokens > window:
            raise PromptTooLong(
                f"about {request.estimated_tokens:,} tokens, and {request.max_tokens:,} for the reply, in {window:,}"
            )
        self.prepare(monitor)
        for seconds in BACK_OFF_SECONDS:
            try:
                return self._collect(request, monitor)
            except Busy as busy:
                wait = min(max(seconds, busy.retry_after), _LONGEST_WAIT_SECONDS)
                monitor.log(f"{self.choice.model} is busy; trying again in {wait:.0f} s")
                _wait(wait, monitor)
        return self._collect(request, monitor)

    def _collect(self, request: Request, monitor: Monitor) -> Reply:
        started = time.monotonic()

        def check() -> None:
            monitor.check()
            if time.monotonic() - started > self.timeout:
                raise ProviderFault(
                    f"{self.choice.model} did not finish its reply in {self.timeout:g} s. "
                    "Raise REPOPILOT_LLM_TIMEOUT, or revise with a faster model (--model)."
                )

        pieces = []
        with closing(watched(self.stream(request), check)) as stream:
            for piece in stream:
                pieces.append(piece)
                monitor.advance(len(pieces))
        text = "".join(piece.text for piece in pieces).encode(errors="replace").decode()
        return Reply(
            text=text,
            input_tokens=_last(piece.input_tokens for piece in pieces) or request.estimated_tokens,
            output_tokens=_last(piece.output_tokens for piece in pieces) or estimate_tokens(text),
            seconds=time.monotonic() - started,
            cut_off=any(piece.cut_off for piece in pieces),
        )


def watched(source: Generator[T, None, None], check: Callable[[], None]) -> Generator[T, None, None]:
    """The items of `source`, drawn in a thread so that `check` runs even in the minutes before the first one."""
    arrivals: queue.SimpleQueue[tuple[T] | BaseException | None] = queue.SimpleQueue()
    abandoned = threading.Event()

    def draw() -> None:
        try:
            with closing(source):
                for item in source:
                    if abandoned.is_set():
                        return
                    arrivals.put((item,))
            arrivals.put(None)
        except BaseException as error:
            arrivals.put(error)

    check()
    threading.Thread(target=draw, daemon=True).start()
    try:
        while True:
            check()
            try:
                arrival = arrivals.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            if arrival is None:
                return
            if isinstance(arrival, BaseException):
                raise arrival
            yield arrival[0]
    finally:
        abandoned.set()


def _wait(seconds: float, monitor: Monitor) -> None:
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        monitor.check()
        time.sleep(_POLL_SECONDS)


def _last(counts: Iterator[int | None]) -> int | None:
    return next(filter(None, reversed(list(counts))), None)
