"""A change to a snapshot, held as blobs so that every byte is accounted for."""

from repopilot.domain.frozen import Frozen

DEFAULT_MAX_FILES, DEFAULT_MAX_BYTES = 5, 100_000


class Replacement(Frozen):
    """Text that must occur exactly once in a file, and what takes its place. No `old` creates the file."""

    path: str
    old: str
    new: str


class FileChange(Frozen):
    path: str
    old_sha256: str | None
    """None for a new file."""
    new_sha256: str | None
    """None for a deleted file."""


class Patch(Frozen):
    changes: tuple[FileChange, ...]
    """Sorted by path."""
    diff_sha256: str
    """Names the blob that holds the canonical diff, which is what `fix.patch` holds."""

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(change.path for change in self.changes)
