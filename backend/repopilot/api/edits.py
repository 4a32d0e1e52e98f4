"""A run's files as text for an editor, and the diff that the edited text amounts to."""

from collections.abc import Mapping

from repopilot.diffs.policy import check_scope
from repopilot.diffs.rewriting import rewrite
from repopilot.diffs.writing import canonical_diff
from repopilot.domain.errors import InputError
from repopilot.domain.frozen import Frozen
from repopilot.source.text import SourceText, readable
from repopilot.source.tree import Contents
from repopilot.workflow.context import RunContext


class EditableFile(Frozen):
    path: str
    text: str | None
    """With the run's newest patch applied, and LF line ends. None for a file that does not exist then."""
    first_change: int
    """The first line that the patch changes, or 1."""


def editable_files(run: RunContext) -> list[EditableFile]:
    """The files of the patch, then the rest of the scope."""
    patched = _patched(run)
    scope = [path for path in run.proposal.plan.files if path != _kept_test(run)] if run.is_planned else []
    files = []
    for path in dict.fromkeys([*patched, *scope]):
        before = run.tree.get(path)
        after = patched.get(path, before)
        pairs = enumerate(zip((before or b"").split(b"\n"), (after or b"").split(b"\n"), strict=False), 1)
        first_change = next((number for number, (old, new) in pairs if old != new), 1)
        text = None if after is None else readable(SourceText.decode(after).text)
        files.append(EditableFile(path=path, text=text, first_change=first_change))
    return files


def diff_of_edits(run: RunContext, edits: Mapping[str, str | None]) -> tuple[bytes, tuple[str, ...]]:
    """The newest patch with these files replaced, and its paths. Each file keeps its encoding and line ends."""
    contents = _patched(run)
    for given, text in edits.items():
        (path,) = check_scope(run.tree, [given], 1)
        source = SourceText.decode(contents.get(path) or run.tree.get(path) or b"")
        contents[path] = None if text is None else rewrite(path, source, text)
    changed = {path: new for path, new in contents.items() if new != run.tree.get(path)}
    if not changed:
        raise InputError("These edits leave every file as it was before the patch, so there is nothing to test.")
    return canonical_diff(run.tree, changed), tuple(sorted(changed))


def _patched(run: RunContext) -> Contents:
    """Without the kept reproduction, which the run adds to every patch."""
    contents = run.tree.contents_of(run.latest_patch.patch) if run.latest_patch else {}
    return {path: new for path, new in contents.items() if path != _kept_test(run)}


def _kept_test(run: RunContext) -> str | None:
    reproduction = run.proposal.plan.checks.reproduction if run.is_planned else None
    return reproduction.keep_at if reproduction else None
