"""One thing that can be freed, and how old and how large a file or folder is."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

Kind = Literal["runs", "environments", "images", "blobs", "indexes", "caches", "leftovers"]


class Garbage(NamedTuple):
    kind: Kind
    name: str
    size: int
    remove: Callable[[], bool]
    """False if it has come into use since it was found, and so stays."""


class Usage(NamedTuple):
    size: int
    last_used: float


def usage_of(place: Path) -> Usage:
    """Reading a file counts as using it, where the file system records that. No link is followed."""
    size, last_used = 0, 0.0
    inside = () if place.is_symlink() else os.walk(place)
    for file in [place, *(Path(parent, name) for parent, _, names in inside for name in names)]:
        with suppress(FileNotFoundError):
            status, is_folder = file.lstat(), file is place and place.is_dir()
            size += 0 if is_folder else status.st_size
            last_used = max(last_used, status.st_mtime, 0 if is_folder else status.st_atime)
    return Usage(size, last_used)
