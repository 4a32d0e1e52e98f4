"""Immutable bytes and values, each stored under its hash."""

import os
import threading
import time
from pathlib import Path
from typing import TypeVar

from repopilot.domain.errors import Fault
from repopilot.domain.frozen import Frozen, sha256

Value = TypeVar("Value", bound=Frozen)

_FRESH_SECONDS = 3600
"""Far less than the day for which `repopilot gc` spares a blob that nothing refers to yet."""


def write_atomically(path: Path | str, data: bytes) -> None:
    """Readers see the old file or the whole new one, wherever this process is killed."""
    partial = f"{path}.{os.getpid()}.{threading.get_ident()}.partial"
    try:
        with open(partial, "wb") as file:
            file.write(data)
        os.replace(partial, path)
    except OSError:
        Path(partial).unlink(missing_ok=True)
        raise


class Blobs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def place(self, digest: str) -> str:
        return f"{self.folder}/{digest[:2]}/{digest[2:]}"

    def path(self, digest: str) -> Path:
        return Path(self.place(digest))

    def has(self, digest: str, size: int) -> bool:
        """By size alone, which is what a power cut gets wrong. `get` checks the content.

        The caller is about to rely on the blob, so its time is freshened.
        """
        try:
            status = os.stat(self.place(digest))
            if time.time() - status.st_mtime > _FRESH_SECONDS:
                os.utime(self.place(digest))
            return status.st_size == size
        except OSError:
            return False

    def put(self, data: bytes) -> str:
        digest = sha256(data)
        if not self.has(digest, len(data)):
            place = self.place(digest)
            try:
                write_atomically(place, data)
            except FileNotFoundError:
                os.makedirs(os.path.dirname(place), exist_ok=True)
                write_atomically(place, data)
        return digest

    def get(self, digest: str) -> bytes:
        path = self.place(digest)
        try:
            with open(path, "rb", buffering=0) as file:
                data = file.read()
        except FileNotFoundError:
            data = None
        if data is None or sha256(data) != digest:
            raise Fault(
                f"The stored file {path} is missing or was altered. "
                "Restore it from a backup, or delete it and start a new run."
            )
        return data

    def save(self, value: Frozen) -> str:
        return self.put(value.canonical())

    def load(self, kind: type[Value], digest: str) -> Value:
        return kind.model_validate_json(self.get(digest))
