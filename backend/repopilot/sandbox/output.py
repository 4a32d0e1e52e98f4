"""Following a running command: its lines, its time limit, and a request to stop."""

import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from repopilot.domain.errors import SandboxFault
from repopilot.domain.monitor import Monitor
from repopilot.sandbox import shutdown

MAX_OUTPUT_CHARACTERS = 1_000_000

_LONGEST_LINE = 65_536
_SHORTEST_SECRET = 4
"""Blanking every `1` or `on` would hide nothing and garble the rest."""
_POLL_SECONDS = 0.1
_SECONDS_TO_END = 20
_SHORT_CHUNK, _SECONDS_TO_GATHER = 200, 0.02
"""pytest prints a dot for each test, and waking for every one costs a tenth of what a quick test does."""

_Item = bytes | Exception | None
"""Some output, what broke the stream, or its end."""


def blank(text: str, secrets: Sequence[str]) -> str:
    """Replace each secret in the text with `[secret]`."""
    # Output comes a line at a time, so each line of a key is a secret of its own.
    lines: set[str] = set()
    for secret in secrets:
        lines.update(line for line in secret.splitlines() if len(line) >= _SHORTEST_SECRET)
    for line in sorted(lines, key=len, reverse=True):
        text = text.replace(line, "[secret]")
    return text


class Transcript:
    """The start and the end of a command's output, in bounded memory."""

    def __init__(self, secrets: Sequence[str], monitor: Monitor) -> None:
        self._secrets = secrets
        self._monitor = monitor
        self._unfinished = b""
        self._head = ""
        self._tail: deque[str] = deque()
        self._tail_size = 0
        self._dropped = 0

    def feed(self, chunk: bytes) -> None:
        pending = self._unfinished + chunk
        end = pending.rfind(b"\n") + 1
        if end == 0 and len(pending) > _LONGEST_LINE:
            end = len(pending)
        self._unfinished = pending[end:]
        self._keep(pending[:end])

    def finish(self) -> str:
        self._keep(self._unfinished)
        gap = f"\n[{self._dropped:,} characters left out]\n" if self._dropped else ""
        return self._head + gap + "".join(self._tail)

    def _keep(self, lines: bytes) -> None:
        text = blank(lines.decode(errors="replace"), self._secrets)
        for line in text.splitlines():
            self._monitor.log(line)
        room = MAX_OUTPUT_CHARACTERS // 4 - len(self._head)
        self._head += text[:room]
        rest = text[room:]
        if rest:
            self._tail.append(rest)
            self._tail_size += len(rest)
        while len(self._head) + self._tail_size > MAX_OUTPUT_CHARACTERS:
            size = len(self._tail.popleft())
            self._tail_size -= size
            self._dropped += size


def follow(
    chunks: Iterable[bytes], kill: Callable[[], None], timeout: float, secrets: Sequence[str], monitor: Monitor
) -> tuple[str, bool]:
    """Collect a running command's output, and return it with whether time ran out.

    The command has ended by the time that this returns or raises: `kill` is called if need be.
    """
    items: queue.Queue[_Item] = queue.Queue(maxsize=16)
    abandoned = threading.Event()
    threading.Thread(target=_fill_queue, args=(chunks, items, abandoned), daemon=True).start()
    transcript = Transcript(secrets, monitor)
    try:
        timed_out = not _read_until_end(items, transcript, timeout, monitor)
        if timed_out:
            kill()
            if not _read_until_end(items, transcript, _SECONDS_TO_END, monitor):
                raise SandboxFault("A command ran out of time and could not be stopped. Try again.")
    except BaseException:
        with suppress(SandboxFault):
            kill()
        raise
    finally:
        abandoned.set()
    return transcript.finish(), timed_out


def _read_until_end(items: queue.Queue[_Item], transcript: Transcript, seconds: float, monitor: Monitor) -> bool:
    """Feed the transcript for at most `seconds`, and return whether the output came to its end."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        shutdown.check()
        monitor.check()
        try:
            item = items.get(timeout=_POLL_SECONDS)
        except queue.Empty:
            continue
        if item is None:
            return True
        if isinstance(item, Exception):
            raise SandboxFault(f"The sandbox broke off while a command ran ({item}). Try again.") from item
        transcript.feed(item)
    return False


def _fill_queue(chunks: Iterable[bytes], items: queue.Queue[_Item], abandoned: threading.Event) -> None:
    def deliver(item: _Item) -> None:
        while not abandoned.is_set():
            with suppress(queue.Full):
                items.put(item, timeout=_POLL_SECONDS)
                return

    try:
        for chunk in chunks:
            deliver(chunk)
            if len(chunk) < _SHORT_CHUNK and b"\n" not in chunk:
                time.sleep(_SECONDS_TO_GATHER)
        deliver(None)
    except Exception as error:
        deliver(error)
