"""Read-only questions to git, put so that the repository's own configuration cannot run a command.

Only plumbing that reads the index and the object store is used. `status` and `diff` would run clean filters.
"""

import hashlib
import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from repopilot.domain.errors import InputError
from repopilot.domain.snapshot import FileKind

GIT_MODES: dict[FileKind, str] = {"file": "100644", "executable": "100755", "symlink": "120000"}
FILE_KINDS = {mode: kind for kind, mode in GIT_MODES.items()}

_COMMAND = ("git", "--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "protocol.allow=never")


class Committed(NamedTuple):
    mode: str
    object_id: str
    size: int


@dataclass(frozen=True)
class Git:
    root: Path
    prefix: str

    @classmethod
    def at(cls, root: Path) -> "Git | None":
        """None if git is not installed, knows no repository here, or ignores this whole folder."""
        prefix = prefix_of(root)
        if prefix is None or _ask(root, "check-ignore", "--quiet", ".") is not None:
            return None
        return cls(root, prefix)

    def commit(self, ref: str) -> str | None:
        found = _ask(self.root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        return found.decode().strip() if found else None

    def answer(self, *plumbing: str) -> str | None:
        """What a command that only reads prints, or None if it fails or prints nothing."""
        return (_ask(self.root, *plumbing) or b"").decode(errors="replace").strip() or None

    def nearest_tag(self, commit: str) -> str | None:
        found = _ask(self.root, "describe", "--tags", "--abbrev=0", commit)
        return found.decode(errors="replace").strip() if found else None

    def listed(self) -> list[str]:
        """Tracked paths, and untracked ones that are not ignored. A nested repository is one entry."""
        # A file in conflict is listed once for each side, and `--deduplicate` needs git 2.31.
        return list(dict.fromkeys(self._records("ls-files", "-z", "--cached", "--exclude-standard", "--others")))

    def committed(self, commit: str) -> dict[str, Committed]:
        entries = {}
        for record in self._records("ls-tree", "-r", "-l", "-z", commit):
            facts, path = record.split("\t", 1)
            mode, _, object_id, size = facts.split()
            entries[path] = Committed(mode, object_id, int(size) if size.isdigit() else 0)
        return entries

    def contents(self, object_ids: Iterable[str]) -> Iterator[bytes]:
        command, pipe = [*_COMMAND, "cat-file", "--batch"], subprocess.PIPE
        with subprocess.Popen(command, cwd=self.root, env=_environment(), stdin=pipe, stdout=pipe) as git:
            assert git.stdin and git.stdout
            for object_id in object_ids:
                git.stdin.write(f"{object_id}\n".encode())
                git.stdin.flush()
                header = git.stdout.readline().split()
                if len(header) != 3:
                    raise InputError(f"Git has no object {object_id} in {self.root}. Fetch it first.")
                yield git.stdout.read(int(header[2]) + 1)[:-1]

    def _records(self, *arguments: str) -> list[str]:
        output = _ask(self.root, *arguments)
        if output is None:
            raise InputError(f"`git {arguments[0]}` failed in {self.root}. Run `git status` there to see why.")
        return os.fsdecode(output).split("\0")[:-1]


def blob_id(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()


def prefix_of(root: Path) -> str | None:
    """Where a folder lies in its git repository, if it has one."""
    prefix = _ask(root, "rev-parse", "--show-prefix") if shutil.which("git") else None
    return None if prefix is None else os.fsdecode(prefix).removesuffix("\n")


def _environment() -> dict[str, str]:
    # Inside a hook, GIT_DIR and its kin would point every question at another repository.
    kept = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    return kept | {"GIT_NO_LAZY_FETCH": "1"}


def _ask(root: Path, *arguments: str) -> bytes | None:
    done = subprocess.run(
        [*_COMMAND, *arguments], cwd=root, env=_environment(), stdin=subprocess.DEVNULL, capture_output=True
    )
    if done.returncode and b"safe.directory" in done.stderr:
        raise InputError(
            f"Git refuses the repository at {root}, because another user owns it. If you trust it, "
            "run `git status` there: it prints the command that adds it to safe.directory."
        )
    return done.stdout if done.returncode == 0 else None
