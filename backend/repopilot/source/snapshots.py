"""Taking a snapshot of a working tree or a commit, and noticing when the tree has moved on."""

import json
import os
import stat
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from repopilot.domain.errors import InputError
from repopilot.domain.frozen import sha256
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.domain.snapshot import FileEntry, FileKind, Skipped, Snapshot
from repopilot.settings import Settings
from repopilot.source.discovery import discover
from repopilot.source.git import FILE_KINDS, Committed, Git, blob_id, prefix_of
from repopilot.source.paths import relative_path
from repopilot.source.tree import Tree
from repopilot.source.user_files import expanded
from repopilot.store.cached import read_cached, write_cached
from repopilot.store.home import Store

MAX_FILE_BYTES = 100_000_000
MAX_TOTAL_BYTES = 5_000_000_000

_TOO_LARGE = f"larger than {MAX_FILE_BYTES // 10**6} MB"
_MOST_NAMED = 5
_SUBMODULE = "160000"
# A file written this recently could be written again within the same tick of a coarse clock.
_SETTLING_NS = 2_000_000_000
_FINE_SETTLING_NS = 20_000_000


def project_root(path: Path) -> Path:
    root = expanded(path).resolve()
    if not root.is_dir():
        problem = "is not a folder" if root.exists() else "does not exist"
        raise InputError(f"{path} {problem}. Give the folder of a Python repository.")
    return root


def take_snapshot(
    store: Store,
    path: Path,
    *,
    ref: str | None = None,
    include_ignored: Sequence[str] = (),
    monitor: Monitor = SILENT,
) -> Tree:
    """The working tree with its uncommitted edits, or the commit that `ref` names."""
    root = project_root(path)
    store.snapshot_roots.add(root)
    git = Git.at(root)
    monitor.step("Reading the repository")
    snapshot = _of_commit(store, root, git, ref) if ref else _of_working_tree(store, root, git, monitor)
    ignored = ignored_files(root, include_ignored)
    tree = Tree(snapshot, store.blobs)
    return tree.with_files({**ignored}) if ignored else tree


def ignored_files(root: Path, names: Sequence[str]) -> dict[str, bytes]:
    """Those that the setting `include_ignored` names."""
    return {name: _read_named(root, name) for name in map(relative_path, names)}


def project_tree(
    store: Store, settings: Settings, path: Path, ref: str | None = None, monitor: Monitor = SILENT
) -> Tree:
    """The snapshot of a Python project, with the ignored files that its settings name."""
    tree = take_snapshot(store, path, ref=ref, include_ignored=settings.include_ignored, monitor=monitor)
    require_python(tree, path)
    if notice := left_out_notice(tree.snapshot):
        monitor.notice(notice)
    return tree


def left_out_notice(snapshot: Snapshot) -> str | None:
    """The files that a test may miss. Whole folders are left out on purpose: they are no part of the project."""
    missing = [f"{path} ({reason})" for path, reason in snapshot.skipped if not path.endswith("/")]
    if not missing:
        return None
    more = f", and {len(missing) - _MOST_NAMED:,} more" if len(missing) > _MOST_NAMED else ""
    return f"Tests run without these, which the snapshot leaves out: {', '.join(missing[:_MOST_NAMED])}{more}."


def require_python(tree: Tree, root: Path) -> None:
    if not any(path.endswith(".py") for path in tree.files):
        raise InputError(
            f"{root} has no Python files outside its ignored folders. "
            "RepoPilot repairs Python projects: give the folder that holds one."
        )


def changed_since(snapshot: Snapshot, root: Path, paths: Iterable[str]) -> list[str]:
    """Those of `paths` that the working tree no longer holds as the snapshot does."""
    recorded = {path: entry.sha256 if (entry := snapshot.files.get(path)) else None for path in paths}
    return [path for path, digest in recorded.items() if _digest_on_disk(root / path) != digest]


def _digest_on_disk(place: Path) -> str | None:
    try:
        status = place.lstat()
        return sha256(_read_entry(str(place), status)) if _kind(status) else None
    except OSError:
        return None


def _of_working_tree(store: Store, root: Path, git: Git | None, monitor: Monitor) -> Snapshot:
    paths, skipped = discover(root, git, store.home)
    statuses = _survey(root, paths, _linked_folders(root, paths) if git else (), skipped)
    cache = _StatCache(store, root)
    files: dict[str, FileEntry] = {}
    git_ids: dict[str, str] = {}
    for done, (path, (kind, status)) in enumerate(statuses.items()):
        if done % 500 == 0:
            monitor.check()
            monitor.advance(done, len(statuses))
        digest, git_ids[path] = cache.hashes(path, status)
        files[path] = FileEntry(digest, status.st_size, kind)
    cache.save()
    commit = git.commit("HEAD") if git else None
    committed = git.committed(commit) if git and commit else {}
    return Snapshot.model_construct(
        files=files,
        skipped=tuple(sorted([*skipped, *_empty_submodules(root, committed)])),
        base_commit=commit,
        uncommitted=_uncommitted(root, committed, git_ids) if commit else (),
        # Even in a folder that it ignores, `git apply` counts from the top, and skips other paths without a word.
        prefix=git.prefix if git else prefix_of(root) or "",
    )


def _survey(
    root: Path, paths: list[str], linked: tuple[str, ...], skipped: list[Skipped]
) -> dict[str, tuple[FileKind, os.stat_result]]:
    """Looks at every file before any is read, so that a tree past the limit is refused at once."""
    statuses = {}
    for path in paths:
        place = f"{root}/{path}"
        try:
            status = os.lstat(place)
        except OSError:
            continue  # Tracked, but deleted.
        kind = _kind(status)
        if not path.isprintable():
            skipped.append(Skipped(ascii(path)[1:-1], "its name is not printable text"))
        elif path.startswith(linked):
            skipped.append(Skipped(path, "its folder has become a symlink"))
        elif kind is None or (kind != "symlink" and not os.access(place, os.R_OK)):
            skipped.append(Skipped(path, "not a readable file"))
        elif status.st_size > MAX_FILE_BYTES:
            skipped.append(Skipped(path, _TOO_LARGE))
        else:
            statuses[path] = (kind, status)
    _check_total(root, (status.st_size for _, status in statuses.values()))
    return statuses


def _linked_folders(root: Path, paths: list[str]) -> tuple[str, ...]:
    """Git still lists a tracked file after its folder is swapped for a link, which may lead anywhere."""
    folders = {path.rpartition("/")[0] for path in paths}
    for folder in list(folders):
        while (folder := folder.rpartition("/")[0]) not in folders:
            folders.add(folder)
    return tuple(f"{folder}/" for folder in folders if folder and os.path.islink(f"{root}/{folder}"))


def _empty_submodules(root: Path, committed: dict[str, Committed]) -> list[Skipped]:
    return [
        Skipped(path, "a submodule that is not checked out")
        for path, entry in committed.items()
        if entry.mode == _SUBMODULE and not any((root / path).glob("*"))
    ]


def _uncommitted(root: Path, committed: dict[str, Committed], git_ids: dict[str, str]) -> tuple[str, ...]:
    submodules = tuple(f"{path}/" for path, entry in committed.items() if entry.mode == _SUBMODULE)
    added = [path for path in git_ids if path not in committed and not path.startswith(submodules)]
    changed = [
        path
        for path, entry in committed.items()
        if (entry.object_id not in git_ids[path] if path in git_ids else not os.path.lexists(root / path))
    ]
    return tuple(sorted(added + changed))


def _of_commit(store: Store, root: Path, git: Git | None, ref: str) -> Snapshot:
    commit = git.commit(ref) if git else None
    if git is None or commit is None:
        raise InputError(f"{ref!r} is not a commit of a git repository at {root}. Check it with `git log` there.")
    wanted, skipped = {}, []
    for path, entry in git.committed(commit).items():
        if entry.mode == _SUBMODULE:
            skipped.append(Skipped(path, "a submodule, whose files are not in this commit"))
        elif not path.isprintable() or not {"..", ".git"}.isdisjoint(path.lower().split("/")):
            skipped.append(Skipped(ascii(path)[1:-1], "its name is not a safe path"))
        elif entry.size > MAX_FILE_BYTES:
            skipped.append(Skipped(path, _TOO_LARGE))
        else:
            wanted[path] = entry
    _check_total(root, (entry.size for entry in wanted.values()))
    contents = git.contents(entry.object_id for entry in wanted.values())
    files = {
        path: FileEntry(store.blobs.put(data), len(data), FILE_KINDS.get(entry.mode, "file"))
        for (path, entry), data in zip(wanted.items(), contents, strict=True)
    }
    return Snapshot(files=files, skipped=tuple(skipped), base_commit=commit, prefix=git.prefix, ref=ref)


def _kind(status: os.stat_result) -> FileKind | None:
    if stat.S_ISLNK(status.st_mode):
        return "symlink"
    if stat.S_ISREG(status.st_mode):
        return "executable" if status.st_mode & stat.S_IXUSR else "file"
    return None


def _check_total(root: Path, sizes: Iterable[int]) -> None:
    if (total := sum(sizes)) > MAX_TOTAL_BYTES:
        raise InputError(
            f"{root} holds {total / 1e9:.1f} GB, and the limit is {MAX_TOTAL_BYTES / 1e9:.0f} GB. "
            "Name the project's own subfolder, or add its data to .gitignore."
        )


def _read_named(root: Path, name: str) -> bytes:
    try:
        return (root / name).read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read {name}, which `include_ignored` names: {error.strerror}. Create it, or drop it there."
        ) from error


class _Hashes(NamedTuple):
    sha256: str
    git_ids: str
    """Git's id for this content, and for it with LF line ends, as `core.autocrlf` would commit it."""


def _read_entry(place: str, status: os.stat_result) -> bytes:
    """A file's bytes, or a symlink's target."""
    if stat.S_ISLNK(status.st_mode):
        return os.fsencode(os.readlink(place))
    with open(place, "rb", buffering=0) as file:
        return file.read()


class _StatCache:
    def __init__(self, store: Store, root: Path) -> None:
        self._blobs = store.blobs
        self._root = root
        self._file = store.folder("cache/stat") / f"{sha256(os.fsencode(root))}.v1"
        self._seen: dict[str, list[str]] = {}
        self._known: dict[str, list[str]] = json.loads(read_cached(self._file) or b"{}")

    def hashes(self, path: str, status: os.stat_result) -> _Hashes:
        """Reads the file, and stores it as a blob, only if it is new, has changed, or has lost its blob."""
        stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"
        row = self._known.get(path)
        if not row or row[0] != stamp or not self._blobs.has(row[1], status.st_size):
            settled = _has_settled(status)
            data = _read_entry(f"{self._root}/{path}", status)
            forms = {data, data.replace(b"\r\n", b"\n")} if b"\r" in data else (data,)
            row = [stamp if settled else "", self._blobs.put(data), " ".join(sorted(map(blob_id, forms)))]
        self._seen[path] = row
        return _Hashes(row[1], row[2])

    def save(self) -> None:
        if self._seen != self._known:
            write_cached(self._file, json.dumps(self._seen).encode())


def _has_settled(status: os.stat_result) -> bool:
    changed = max(status.st_mtime_ns, status.st_ctime_ns)
    has_fine_clock = changed % 10_000_000 != 0
    return time.time_ns() - changed > (_FINE_SETTLING_NS if has_fine_clock else _SETTLING_NS)
