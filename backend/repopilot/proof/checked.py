"""Verifying the receipt of a check: by itself, and against a repository."""

import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from repopilot.domain.run import Approval
from repopilot.domain.snapshot import FileEntry
from repopilot.proof.chain import (
    ExportedFiles,
    Link,
    Problems,
    prefix_problems,
    some_of,
    stays_inside,
    verdict_problems,
)
from repopilot.proof.receipt import DIFF_FILE, CheckReceipt
from repopilot.settings import Settings
from repopilot.source.git import GIT_MODES, Git, prefix_of
from repopilot.source.own_git import GitFailed, OwnRepository
from repopilot.source.snapshots import project_root, take_snapshot
from repopilot.source.tree import Tree
from repopilot.store.home import Store

_KINDS = {mode: kind for kind, mode in GIT_MODES.items()}


@dataclass(frozen=True)
class CheckExport(ExportedFiles):
    receipt: CheckReceipt
    approvals: tuple[Approval, ...] = ()

    @classmethod
    def read(cls, predicate: dict[str, Any], exported: ExportedFiles) -> "CheckExport":
        return cls(exported.files, exported.subjects, CheckReceipt.model_validate(predicate, extra="ignore"))

    def links(self) -> Iterator[Link]:
        receipt = self.receipt
        yield Link.of("diff", self._diff_problems(), f"changing {some_of(receipt.changed)}")
        yield Link.of("tests", verdict_problems(receipt.tests), f"{receipt.tests.verdict}: {receipt.tests.summary}")
        yield from self.report_link()

    def caveats(self) -> Iterator[str]:
        yield "This is the receipt of a check. Nobody approved the change."

    def _diff_problems(self) -> Problems:
        yield from self.problems(DIFF_FILE)
        yield from prefix_problems(self.receipt.snapshot.prefix)
        yield from (f"it changes {path!r}, outside the repository" for path in self.receipt.changed if _escapes(path))


@dataclass(frozen=True)
class _Match:
    """The two sides, rebuilt from one that the repository holds."""

    base: Tree
    head: Tree
    where: str


@dataclass(frozen=True)
class ChangeCheckout:
    """A repository that holds the change's base or its head, as its working tree or as a commit."""

    export: CheckExport
    root: Path

    @classmethod
    def at(cls, path: Path, export: CheckExport) -> "ChangeCheckout":
        """`path` is the project's folder, or the root of the git repository in which it lies."""
        given = project_root(path)
        inner = given / export.receipt.snapshot.prefix
        return cls(export, inner if not prefix_of(given) and inner.is_dir() and inner.resolve() == inner else given)

    def check(self) -> Link:
        match = self._found
        if isinstance(match, str):
            return Link(name="repository", holds=False, detail=match)
        return Link(name="repository", holds=True, detail=f"{match.where}; {DIFF_FILE} leads to the tested files")

    def notices(self, export_folder: Path) -> Iterator[str]:
        """Differences that do not touch the change."""
        assert isinstance(self._found, _Match)
        differing = self._other_differences(self._found.base)
        if others := [path for path in differing if not (self.root / path).is_relative_to(export_folder)]:
            yield f"Other files are not as they were when the change was tested: {some_of(others)}."

    def trees(self, store: Store, settings: Settings) -> tuple[Tree, Tree]:
        match = self._match(store, settings.include_ignored)
        assert isinstance(match, _Match), "asked only once `check` holds"
        return match.base, match.head

    @cached_property
    def _found(self) -> _Match | str:
        """Only its lists of files can be read: verifying keeps no data."""
        with tempfile.TemporaryDirectory() as folder:
            return self._match(Store(Path(folder)), ())

    def _match(self, store: Store, ignored: tuple[str, ...]) -> _Match | str:
        """Or why there is none. Of several, the one whose other files are most like the receipt's."""
        receipt, git = self.export.receipt, Git.at(self.root)
        before = {path: receipt.snapshot.files.get(path) for path in receipt.changed}
        commits = (receipt.change.base_commit, receipt.change.head_commit)
        matches = []
        for commit in (None, *(commit for commit in commits if commit and git and git.commit(commit))):
            tree = take_snapshot(store, self.root, ref=commit, include_ignored=ignored)
            held = {path: tree.files.get(path) for path in receipt.changed}
            if held not in (before, receipt.changed):
                continue
            is_head = held != before
            try:
                other = self._applied(tree, reverse=is_head)
            except GitFailed as failure:
                return f"{DIFF_FILE} does not apply: {failure}"
            if other != {path: entry for path, entry in (before if is_head else receipt.changed).items() if entry}:
                return f"{DIFF_FILE} does not lead to the files that were tested"
            files = {path: entry for path, entry in tree.files.items() if path not in held} | other
            sides = (tree, Tree(tree.snapshot.replace(files=files), tree.blobs))
            where = f"{f'commit {commit:.12}' if commit else 'the working tree'} is the {'head' if is_head else 'base'}"
            matches.append(_Match(sides[is_head], sides[not is_head], where))
        advice = f". Fetch commit {commit:.12}" if (commit := commits[0] or commits[1]) else ""
        missing = f"{self.root} holds the changed files neither as the base nor as the head had them{advice}"
        return min(matches, key=lambda match: len(self._other_differences(match.base)), default=missing)

    def _other_differences(self, base: Tree) -> tuple[str, ...]:
        return base.changed_paths(Tree(self.export.receipt.snapshot, base.blobs))

    def _applied(self, tree: Tree, *, reverse: bool) -> dict[str, FileEntry]:
        """What git itself makes of the changed files. It works in its index, so no path of a receipt is written to."""
        prefix = self.export.receipt.snapshot.prefix
        held = {prefix + path: tree.files[path] for path in self.export.receipt.changed if path in tree.files}
        with tempfile.TemporaryDirectory() as folder:
            scratch = OwnRepository.at(Path(folder))
            scratch.run("fast-import", "--quiet", stdin=b"".join(_commit_of(held, tree)))
            scratch.run("read-tree", "refs/heads/side")
            options = ("--cached", "--whitespace=nowarn", *(["--reverse"] if reverse else []))
            scratch.run("apply", *options, stdin=self.export.files[DIFF_FILE])
            git = Git(scratch.folder, "")
            made = git.committed(scratch.run("write-tree"))
            contents = git.contents(entry.object_id for entry in made.values())
            return {
                path.removeprefix(prefix) if path.startswith(prefix) else f"/{path}": FileEntry(
                    tree.blobs.put(data), len(data), _KINDS.get(entry.mode, "file")
                )
                for (path, entry), data in zip(made.items(), contents, strict=True)
            }


def _commit_of(files: Mapping[str, FileEntry], tree: Tree) -> Iterator[bytes]:
    """In the language of `git fast-import`."""
    yield b"commit refs/heads/side\ncommitter <> 0 +0000\ndata 0\n"
    for path, entry in files.items():
        quoted = path.replace("\\", "\\\\").replace('"', '\\"')
        yield f'M {GIT_MODES[entry.kind]} inline "{quoted}"\ndata {entry.size}\n'.encode()
        yield tree.blobs.get(entry.sha256) + b"\n"


def _escapes(path: str) -> bool:
    """Outside Windows, a tracked name may hold a backslash or a colon. On Windows, git refuses to apply it."""
    return not stays_inside(path.replace("\\", "_").replace(":", "_"))
