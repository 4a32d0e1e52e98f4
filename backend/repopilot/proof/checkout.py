"""Comparing a checkout, patched or not, with the snapshot that a repair's receipt describes."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from repopilot.diffs.canonical import NotCanonical, read_canonical
from repopilot.diffs.policy import PatchPolicy, make_patch
from repopilot.domain.frozen import sha256
from repopilot.proof.chain import Link, Problems, RepairExport, conversion, some_of, stays_inside
from repopilot.proof.receipt import DIFF_FILE, MAX_EXPORT_FILE_BYTES
from repopilot.settings import Settings
from repopilot.source.discovery import discover
from repopilot.source.git import Git
from repopilot.source.snapshots import MAX_FILE_BYTES, changed_since, project_root, project_tree
from repopilot.source.text import SourceText
from repopilot.source.tree import Contents, Tree
from repopilot.store.home import Store


@dataclass(frozen=True)
class RepairCheckout:
    """For an export whose chain holds. A receipt is untrusted: no path in it is followed out of `root`."""

    export: RepairExport
    root: Path

    @classmethod
    def at(cls, path: Path, export: RepairExport) -> "RepairCheckout":
        """`path` is the project's folder, or the root of the git repository in which it lies."""
        given = project_root(path)
        places = (given, given / export.receipt.snapshot.prefix)
        candidates = [cls(export, place) for place in places if place.resolve() == place]
        return max(candidates, key=lambda checkout: sum(data is not None for data in checkout._on_disk.values()))

    def check(self) -> Link:
        state = "patched" if self._is_patched else "unpatched"
        found = f"{state}; the cited and patched files are those that the receipt describes"
        return Link.of("repository", self._problems(), found)

    def trees(self, store: Store, settings: Settings) -> tuple[Tree, Tree]:
        """The checkout without the patch, and with it."""
        before, after = self._sides
        unpatched = project_tree(store, settings, self.root).with_files(before)
        policy = PatchPolicy(tuple(after), len(after), MAX_EXPORT_FILE_BYTES)
        return unpatched, unpatched.patched(make_patch(unpatched, after, policy))

    @cached_property
    def _sides(self) -> tuple[Contents, Contents]:
        """The patched files before and after: one side as it is on disk, the other by way of the diff."""
        paths, patched = sorted(set(self.export.receipt.patch.paths)), self._is_patched
        diffs = zip(paths, read_canonical(self.export.files[DIFF_FILE]), strict=True)
        here = {path: self._on_disk[path] for path in paths}
        other = {path: (diff.reversed() if patched else diff).apply(here[path]) for path, diff in diffs}
        return (other, here) if patched else (here, other)

    def notices(self, export_folder: Path) -> Iterator[str]:
        """Differences that do not touch the patch."""
        snapshot, git = self.export.receipt.snapshot, Git.at(self.root)
        head = git.commit("HEAD") if git else None
        if head and snapshot.base_commit not in (None, head):
            yield f"The checkout is at commit {head[:12]}; the patch was tested on {snapshot.base_commit:.12}."
        listed = {path for path in discover(self.root, git, export_folder)[0] if os.path.lexists(self.root / path)}
        known = snapshot.files.keys() - self._on_disk.keys()
        others = listed - known - self._on_disk.keys() - {entry.path for entry in snapshot.skipped}
        missing = [path for path in known - listed if self._read(path) is None]
        differences = {
            "changed": changed_since(snapshot, self.root, known.difference(missing)),
            "missing": missing,
            "new": list(others),
        }
        for kind, paths in differences.items():
            if paths:
                yield f"Other files are {kind} since the patch was tested: {some_of(paths)}."

    @cached_property
    def _on_disk(self) -> Contents:
        receipt = self.export.receipt
        cited = (citation.path for citation in receipt.proposal.plan.citations)
        return {path: self._read(path) for path in (*receipt.patch.paths, *cited)}

    @property
    def _is_patched(self) -> bool:
        return any(_digest(self._on_disk[c.path]) == c.new_sha256 for c in self.export.receipt.patch.changes)

    def _read(self, path: str) -> bytes | None:
        place = self.root / path
        try:
            is_plain = stays_inside(path) and place.is_file() and place.resolve() == place
            return place.read_bytes() if is_plain and place.stat().st_size <= MAX_FILE_BYTES else None
        except OSError:
            return None

    def _problems(self) -> Problems:
        changes = self.export.receipt.patch.changes
        for change in changes:
            data = self._on_disk[change.path]
            if _digest(data) not in (change.old_sha256, change.new_sha256):
                yield self._differs(change.path, "before or after the patch", change.old_sha256, change.new_sha256)
        for change in changes:
            if self._is_patched and _digest(self._on_disk[change.path]) != change.new_sha256:
                yield f"the patch is applied in part: {change.path} is still unpatched"
        try:
            before, after = self._sides
        except NotCanonical as error:
            yield f"{DIFF_FILE} does not apply: {error}"
            return
        for change in changes:
            if (_digest(before[change.path]), _digest(after[change.path])) != (change.old_sha256, change.new_sha256):
                yield f"{DIFF_FILE} does not lead to the {change.path} that was tested"
        yield from self._citation_problems(self._on_disk | before)

    def _citation_problems(self, unpatched: Contents) -> Problems:
        receipt = self.export.receipt
        sources = {item.id: item.chunk.file_sha256 for item in receipt.evidence.evidence}
        for citation in receipt.proposal.plan.citations:
            entry, data = receipt.snapshot.files.get(citation.path), unpatched[citation.path]
            recorded = entry.sha256 if entry else None
            if _digest(data) != recorded:
                yield self._differs(citation.path, "that the plan cites", recorded)
            # A refreshed run may cite an earlier version of a file, which no checkout can confirm.
            elif data is not None and sources[citation.evidence_id] == recorded:
                lines = SourceText.decode(data).excerpt(citation.start_line, citation.end_line)
                if citation.quote not in lines:
                    yield f"{citation.path} does not hold what the plan quotes from line {citation.start_line}"

    def _differs(self, path: str, which: str, *recorded: str | None) -> str:
        data, snapshot = self._on_disk[path], self.export.receipt.snapshot
        if data is None:
            return f"{self.root} has no file {path}"
        if cause := next(filter(None, (conversion(data, digest) for digest in recorded)), None):
            return f"{path} is not the file {which}: {cause}"
        if path in snapshot.uncommitted:
            return f"{path} is not the file {which}, which had edits that were not committed"
        advice = f". Check out commit {snapshot.base_commit:.12}" if snapshot.base_commit else ""
        return f"{path} is not the file {which}{advice}"


def _digest(data: bytes | None) -> str | None:
    return None if data is None else sha256(data)
