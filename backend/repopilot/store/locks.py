"""Cross-process locks, which the system frees when their holder dies."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from repopilot.domain.errors import Conflict


class Locks:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def lock(self, name: str) -> FileLock:
        """A lock that one thread may take and another release."""
        return FileLock(self.folder / f"{name}.lock", thread_local=False)

    @contextmanager
    def hold(self, name: str, *, wait_seconds: float = -1, busy: str = "") -> Iterator[None]:
        """Wait for the lock, for ever by default; past `wait_seconds`, refuse with the message `busy`."""
        try:
            held = self.lock(name).acquire(timeout=wait_seconds)
        except Timeout:
            raise Conflict(busy) from None
        with held:
            yield

    def is_held(self, name: str) -> bool:
        # Probing takes the lock for an instant, so probes take turns: one must not mistake another for a holder.
        with self.hold("probe"):
            try:
                with self.lock(name).acquire(blocking=False):
                    return False
            except Timeout:
                return True

    def remove(self, name: str) -> bool:
        """Deletes a free lock's file while holding it. Otherwise one process could lock the old file, and one a new."""
        lock = self.lock(name)
        with self.hold("probe"), suppress(Timeout), lock.acquire(blocking=False):
            with suppress(OSError):  # Windows keeps an open file, which filelock then deletes itself.
                Path(lock.lock_file).unlink()
            return True
        return False
