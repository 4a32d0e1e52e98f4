"""Using one copy of a tree for several runs, since writing and deleting many files takes longer than looking at them.

After a run, all that it made or touched is deleted. The kernel sets a file's ctime at every change, and no program in a
sandbox can set it back, so a file whose stamp is the same is the file that we wrote. Only bytecode is kept
aside, for those later runs of the same tree that ask for it.
"""

import os
import stat
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from repopilot.domain.snapshot import FileEntry
from repopilot.sandbox.bytecode import Compiled, read_bytecode
from repopilot.store.temporary import remove_tree, temporary_folder

_Stamp = tuple[object, ...]
_SECOND_NS = 10**9


@dataclass
class Copy:
    """A folder that holds a tree's files, or some of them, exactly as they were written."""

    folder: Path
    entries: Mapping[str, FileEntry] = field(default_factory=dict)
    """What was last written here. Only those that have a stamp are still there."""
    stamps: dict[str, _Stamp] = field(default_factory=dict)
    """By path, with the empty path for the folder itself."""
    is_whole: bool = False
    """Nothing that was last written here has been touched."""

    def keep_only(self, wanted: Mapping[str, FileEntry]) -> set[str]:
        """Delete whatever is not among the wanted files, and give the paths of those that are left."""
        kept = {path for path, entry in wanted.items() if path in self.stamps and self.entries.get(path) == entry}
        needed = {"", *kept}
        for path in kept:
            folder = path.rpartition("/")[0]
            while folder not in needed:
                needed.add(folder)
                folder = folder.rpartition("/")[0]
        for path in sorted(self.stamps.keys() - needed, reverse=True):  # A folder's contents go before it does.
            _remove(f"{self.folder}/{path}")
        return kept

    def note_written(self, entries: Mapping[str, FileEntry]) -> None:
        self.entries = entries
        self.stamps = {"": _stamp(str(self.folder))}
        self.is_whole = True

        def note(path: str, stamp: _Stamp) -> bool:
            self.stamps[path] = stamp
            return True

        _walk(str(self.folder), "", note)

    def bytecode(self) -> list[Compiled]:
        """Read what a run compiled from the modules that it left untouched."""
        paths, sources = [], set()

        def note(path: str, stamp: _Stamp) -> bool:
            if path.endswith(".pyc") and path.rpartition("/")[0].endswith("__pycache__"):
                paths.append(path)
            elif path in self.entries and stamp and stamp == self.stamps.get(path):
                sources.add(path)
            return True

        _walk(str(self.folder), "", note)
        return read_bytecode(self.folder, paths, sources)

    def remove_traces(self) -> bool:
        """Delete all that a run made or touched, and return whether the rest can be used."""
        if _stamp(str(self.folder)) != self.stamps.get(""):
            return False
        untouched = {"": self.stamps[""]}

        def keep_if_untouched(path: str, stamp: _Stamp) -> bool:
            if stamp and stamp == self.stamps.get(path):
                untouched[path] = stamp
                return True
            _remove(f"{self.folder}/{path}")
            return False

        _walk(str(self.folder), "", keep_if_untouched)
        self.is_whole = len(untouched) == len(self.stamps)
        self.stamps = untouched
        return True


class Copies:
    """The copies that the runs for one change have finished with. No other change's runs ever get one."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._spare: list[Copy] = []
        self._bytecode: list[tuple[Mapping[str, FileEntry], list[Compiled]]] = []
        self._returned = 0
        self._lock = threading.Lock()

    @contextmanager
    def lent(self, place: Path, entries: Mapping[str, FileEntry]) -> Iterator[Copy]:
        """Move a spare copy to `place`, which is an empty folder, and take it back after the block."""
        copy = self._take(entries)
        if copy:
            copy.folder = copy.folder.replace(place)
        else:
            copy = Copy(place)
        yield copy
        if self.bytecode_of(entries) is None:
            with suppress(OSError):
                self._bytecode.append((entries, copy.bytecode()))
        with suppress(OSError):  # Then it is deleted with its box.
            if copy.remove_traces():
                self._take_back(copy)

    def bytecode_of(self, entries: Mapping[str, FileEntry]) -> list[Compiled] | None:
        """Give what the first run of this very tree compiled, or None if none has ended."""
        return next((bytecode for of, bytecode in self._bytecode if of == entries), None)

    def _take(self, entries: Mapping[str, FileEntry]) -> Copy | None:
        with self._lock:
            self._spare.sort(key=lambda copy: copy.entries == entries)
            return self._spare.pop() if self._spare else None

    def _take_back(self, copy: Copy) -> None:
        with self._lock:
            self._returned += 1
            copy.folder = copy.folder.replace(self._folder / str(self._returned))
            self._spare.append(copy)


@contextmanager
def shared_copies() -> Iterator[Copies]:
    with temporary_folder() as folder:
        yield Copies(folder)


def _walk(top: str, prefix: str, visit: Callable[[str, _Stamp], bool]) -> None:
    """Call `visit` with each path and its stamp, and enter a folder if that returns True. No link is followed."""
    with os.scandir(f"{top}/{prefix}") as listing:
        entries = list(listing)
    for entry in entries:
        path = prefix + entry.name
        if visit(path, _stamp(entry.path)) and entry.is_dir(follow_symlinks=False):
            _walk(top, f"{path}/", visit)


def _stamp(place: str) -> _Stamp:
    """Give what would differ had anything been done to a file. Empty where the clock is too coarse to tell."""
    status = os.lstat(place)
    if stat.S_ISDIR(status.st_mode):
        # Its ctime changes with each entry that comes or goes, so what a program can set is compared instead.
        attributes = os.listxattr(place) if sys.platform == "linux" else []
        return status.st_ino, status.st_mode, status.st_gid, *attributes
    if status.st_ctime_ns % _SECOND_NS == 0:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _remove(place: str) -> None:
    """Delete a file or a folder, or raise `OSError`."""
    path = Path(place)
    if path.is_symlink() or not path.is_dir():
        path.unlink()
        return
    path.chmod(0o700)
    remove_tree(path)
    if path.exists():
        path.rmdir()
