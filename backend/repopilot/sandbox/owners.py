"""Who owns a box. Each has a lock of its own, so a free lock means that its process has gone."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from repopilot.store.home import Store


class Owners:
    def __init__(self, store: Store) -> None:
        self._locks = store.locks
        self.home = store.identity
        """Tells our boxes from those of another data folder, whose locks we cannot see."""

    @contextmanager
    def new(self) -> Iterator[str]:
        owner = f"box{secrets.token_hex(4)}"
        try:
            with self._locks.hold(owner):
                yield owner
        finally:
            self._forget(owner)

    def has_gone(self, owner: str) -> bool:
        if not owner.isalnum() or self._locks.is_held(owner):
            return False
        self._forget(owner)
        return True

    def _forget(self, owner: str) -> None:
        with suppress(OSError):
            os.remove(self._locks.lock(owner).lock_file)  # noqa: PTH107
