"""Immutable bytes and values, each stored under its hash."""

import os
import threading
from pathlib import Path
from typing import TypeVar

from repopilot.domain.errors import Fault
from repopilot.domain.frozen import Frozen, sha256

Value = TypeVar("Value", bound=Frozen)


def write_atomically(path: Path, data: bytes) -> None:
    """Readers see the old file or the whole new one, wherever this process is killed."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    except OSError:
        partial.unlink(missing_ok=True)
        raise


class Blobs:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, digest: str) -> Path:
        return self.folder / f"{digest[:2]}/{digest[2:]}"

    def put(self, data: bytes) -> str:
        digest = sha256(data)
        path = self.path(digest)
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, data)
        return digest

    def get(self, digest: str) -> bytes:
        path = self.path(digest)
        try:
            data = path.read_bytes()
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
