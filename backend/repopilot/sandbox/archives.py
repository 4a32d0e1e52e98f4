"""Files to and from tar, the form in which they travel to and from a container."""

import io
import os
import tarfile
import time
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import IO

from repopilot.sandbox.protocol import File


def pack(stream: IO[bytes], folders: Iterable[str], files: Iterable[File], user: int) -> None:
    """Every folder gets an entry of its own, or Docker would make it as root."""
    now = int(time.time())
    made = {"."}

    def entry(path: str, kind: bytes, mode: int) -> tarfile.TarInfo:
        info = tarfile.TarInfo(path)
        info.type, info.mode, info.mtime, info.uid, info.gid = kind, mode, now, user, user
        return info

    def make(folder: PurePosixPath) -> None:
        if str(folder) not in made:
            make(folder.parent)
            made.add(str(folder))
            archive.addfile(entry(str(folder), tarfile.DIRTYPE, 0o755))

    with tarfile.open(fileobj=stream, mode="w") as archive:
        for folder in folders:
            make(PurePosixPath(folder))
        for file in files:
            make(PurePosixPath(file.path).parent)
            if file.kind == "symlink":
                info = entry(file.path, tarfile.SYMTYPE, 0o777)
                info.linkname = os.fsdecode(file.data)
            else:
                info = entry(file.path, tarfile.REGTYPE, 0o755 if file.kind == "executable" else 0o644)
                info.size = len(file.data)
            archive.addfile(info, io.BytesIO(file.data))


def unpack_folder(stream: IO[bytes]) -> Iterator[File]:
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        for info in archive:
            path = info.name.partition("/")[2]
            if path and info.issym():
                yield File(path, os.fsencode(info.linkname), "symlink")
            elif path and (content := archive.extractfile(info)):
                yield File(path, content.read(), "executable" if info.mode & 0o100 else "file")


def unpack_file(stream: IO[bytes], limit: int) -> bytes | None:
    with tarfile.open(fileobj=stream, mode="r:") as archive:
        info = archive.next()
        content = archive.extractfile(info) if info and info.isreg() else None
        return content.read(limit) if content else None
