"""What differs between two trees, file by file, and between two versions of a file, line by line."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from repopilot.diffs.alignment import Alignment
from repopilot.domain.frozen import Frozen
from repopilot.source.text import byte_lines
from repopilot.source.tree import Tree

FileStatus = Literal["added", "deleted", "modified", "renamed"]

_LEAST_SIMILARITY = 0.5
"""Git's own."""
_MOST_PAIRS = 40_000
"""Past this many pairs of a deleted and an added file, only files that moved unchanged count as renamed."""


class ChangedFile(Frozen):
    path: str
    """In the new tree, unless the file was deleted."""
    status: FileStatus
    old_path: str | None = None
    """Where a renamed file was."""
    binary: bool = False

    @property
    def source(self) -> str | None:
        """Its path in the old tree."""
        return None if self.status == "added" else self.old_path or self.path


class LineEdit(NamedTuple):
    """A run of changed lines, as indexes from 0. An insertion has an empty `old`, and a deletion an empty `new`."""

    old: range
    new: range


def changed_files(old: Tree, new: Tree) -> tuple[ChangedFile, ...]:
    """In the order of their paths. A change of mode alone is `modified`."""
    paths = old.changed_paths(new)
    renames = _renames(old, new, [p for p in paths if p not in new.files], [p for p in paths if p not in old.files])
    moved_away = set(renames.values())
    return tuple(_changed_file(old, new, path, renames.get(path)) for path in paths if path not in moved_away)


def line_edits(old: bytes | None, new: bytes | None) -> list[LineEdit]:
    opcodes = Alignment(byte_lines(old or b""), byte_lines(new or b"")).get_opcodes()
    return [LineEdit(range(*spans[:2]), range(*spans[2:])) for change, *spans in opcodes if change != "equal"]


def changed_lines(old: bytes | None, new: bytes | None) -> list[int]:
    """The lines of `new` that were added or rewritten, numbered from 1 as Python does. Line ends do not count."""
    before, after = (b"".join(line + b"\n" for line in (content or b"").splitlines()) for content in (old, new))
    return [index + 1 for edit in line_edits(before, after) for index in edit.new]


def reverted(old: bytes | None, new: bytes | None, edit: LineEdit) -> bytes:
    """`new` with one of its `line_edits` undone."""
    lines = byte_lines(new or b"")
    lines[edit.new.start : edit.new.stop] = byte_lines(old or b"")[edit.old.start : edit.old.stop]
    return b"".join(lines)


def _changed_file(old: Tree, new: Tree, path: str, old_path: str | None) -> ChangedFile:
    before, after = old.get(old_path or path), new.get(path)
    status: FileStatus = (
        "renamed" if old_path else "added" if before is None else "deleted" if after is None else "modified"
    )
    binary = any(b"\0" in content for content in (before, after) if content)
    return ChangedFile(path=path, status=status, old_path=old_path, binary=binary)


def _renames(old: Tree, new: Tree, deleted: list[str], added: list[str]) -> dict[str, str]:
    """The old path of each added file that is mostly a deleted one. Empty files and symlinks are like nothing."""
    deleted, added = (
        [path for path in paths if tree.files[path].size and tree.files[path].kind != "symlink"]
        for tree, paths in ((old, deleted), (new, added))
    )
    by_content = defaultdict(list)
    for path in deleted:
        by_content[old.files[path].sha256].append(path)
    renames = {}
    for path in added:
        if twins := by_content[new.files[path].sha256]:
            name = PurePosixPath(path).name
            renames[path] = next((twin for twin in twins if PurePosixPath(twin).name == name), twins[0])
            twins.remove(renames[path])
    left = {path for twins in by_content.values() for path in twins}
    for _, target, source in sorted(_similar(old, new, left, set(added) - renames.keys())):
        if target not in renames and source in left:
            renames[target] = source
            left.remove(source)
    return renames


def _similar(old: Tree, new: Tree, deleted: set[str], added: set[str]) -> Iterator[tuple[float, str, str]]:
    """Each likely pair, after the share of its bytes that differ."""
    if not 0 < len(deleted) * len(added) <= _MOST_PAIRS:
        return
    sources = {path: Counter(byte_lines(old.read(path))) for path in deleted}
    for target in added:
        lines = Counter(byte_lines(new.read(target)))
        for source, held in sources.items():
            shared = sum(len(line) * min(lines[line], held[line]) for line in lines.keys() & held.keys())
            similarity = shared / max(old.files[source].size, new.files[target].size)
            if similarity >= _LEAST_SIMILARITY:
                yield 1 - similarity, target, source
