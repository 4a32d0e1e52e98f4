"""Carrying the bytecode that one run compiled over to a later run, since compiling is most of a short run of pytest.

Python and pytest take a .pyc file if its header has the size and the modification time of its source. Each copy of a
tree has times of its own, so the header is checked when a file is read, and made anew when it is written.
"""

import os
import stat
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from repopilot.sandbox.protocol import File

MOST_BYTES = 200_000_000
_MAGIC_END, _HEADER_END = 4, 16


class Compiled(NamedTuple):
    source: str
    path: str
    data: bytes


def read_bytecode(top: Path, paths: Iterable[str], sources: set[str]) -> list[Compiled]:
    """Read those of the .pyc files at `paths` that were compiled from one of the `sources` as it is now."""
    found = []
    bytes_left = MOST_BYTES
    for path in paths:
        source = _source_of(path)
        status = os.lstat(top / path)
        if source not in sources or not stat.S_ISREG(status.st_mode) or status.st_size > bytes_left:
            continue
        with suppress(OSError):
            data = (top / path).read_bytes()
            if data[_MAGIC_END:_HEADER_END] == _header_for(top / source):
                found.append(Compiled(source, path, data))
                bytes_left -= len(data)
    return found


def bytecode_files(top: Path, bytecode: Iterable[Compiled]) -> Iterator[File]:
    """Yield the .pyc files for a copy that holds their sources."""
    for source, path, data in bytecode:
        yield File(path, data[:_MAGIC_END] + _header_for(top / source) + data[_HEADER_END:])


def _source_of(path: str) -> str:
    """`pkg/__pycache__/a.cpython-313.pyc` is compiled from `pkg/a.py`."""
    folder, _, name = path.rpartition("__pycache__/")
    return f"{folder}{name.partition('.')[0]}.py"


def _header_for(source: Path) -> bytes:
    """The flags, time and size that follow the magic number, as in PEP 552."""
    status = os.lstat(source)
    return struct.pack("<III", 0, int(status.st_mtime) & 0xFFFFFFFF, status.st_size & 0xFFFFFFFF)
