"""Writing diffs, as bytes that `git apply` takes. Paths start at the root of the git repository."""

from collections.abc import Iterator, Mapping

from repopilot.diffs.alignment import Alignment
from repopilot.diffs.binary import literal
from repopilot.diffs.changes import changed_files
from repopilot.source.git import GIT_MODES, blob_id
from repopilot.source.text import byte_lines
from repopilot.source.tree import Tree


def canonical_diff(tree: Tree, contents: Mapping[str, bytes | None]) -> bytes:
    """A repair's `fix.patch`: text files edited, added and deleted, in the one form that `read_canonical` takes."""
    return b"".join(line for path in sorted(contents) for line in _text_file(tree, path, contents[path]))


def tree_diff(old: Tree, new: Tree) -> bytes:
    """Any change, as `git diff --binary --full-index` writes it: with renames, modes, symlinks and binary files."""
    lines: list[bytes] = []
    for file in changed_files(old, new):
        source, target = file.source, None if file.status == "deleted" else file.path
        if source and target and (old.files[source].kind == "symlink") != (new.files[target].kind == "symlink"):
            # Git cannot turn a file into a symlink, or the reverse, in one step.
            lines += _any_file(old, new, source, None)
            source = None
        lines += _any_file(old, new, source, target)
    return b"".join(lines)


def _text_file(tree: Tree, path: str, new: bytes | None) -> Iterator[bytes]:
    old, name = tree.get(path), tree.snapshot.prefix + path
    mode = GIT_MODES[tree.files[path].kind if path in tree.files else "file"]
    yield from _header(name, name, None if old is None else mode, None if new is None else mode)
    yield from _text(name, name, old, new)


def _any_file(old: Tree, new: Tree, source: str | None, target: str | None) -> Iterator[bytes]:
    old_name, new_name = (f"{old.snapshot.prefix}{path}" for path in (source or target, target or source))
    before, old_mode = (old.read(source), GIT_MODES[old.files[source].kind]) if source else (None, None)
    after, new_mode = (new.read(target), GIT_MODES[new.files[target].kind]) if target else (None, None)
    yield from _header(old_name, new_name, old_mode, new_mode)
    if before == after:
        return
    old_id, new_id = ("0" * 40 if content is None else blob_id(content) for content in (before, after))
    yield f"index {old_id}..{new_id}{f' {old_mode}' if old_mode == new_mode else ''}\n".encode()
    if any(b"\0" in content for content in (before, after) if content):
        yield from (b"GIT binary patch\n", *literal(after or b""), *literal(before or b""))
    else:
        yield from _text(old_name, new_name, before, after)


def _header(old_name: str, new_name: str, old_mode: str | None, new_mode: str | None) -> Iterator[bytes]:
    yield f"diff --git {_quoted(f'a/{old_name}')} {_quoted(f'b/{new_name}')}\n".encode()
    if old_mode is None:
        yield f"new file mode {new_mode}\n".encode()
    elif new_mode is None:
        yield f"deleted file mode {old_mode}\n".encode()
    elif old_mode != new_mode:
        yield f"old mode {old_mode}\nnew mode {new_mode}\n".encode()
    if old_name != new_name:
        yield f"rename from {_quoted(old_name)}\nrename to {_quoted(new_name)}\n".encode()


def _text(old_name: str, new_name: str, old: bytes | None, new: bytes | None) -> Iterator[bytes]:
    if not old and not new:
        return
    for marker, name, content in (("---", f"a/{old_name}", old), ("+++", f"b/{new_name}", new)):
        # Git ends a name that holds a space with a tab, so that `patch` can tell where it stops.
        shown = "/dev/null" if content is None else _quoted(name) + "\t" * (" " in name)
        yield f"{marker} {shown}\n".encode()
    for line in _hunks(byte_lines(old or b""), byte_lines(new or b"")):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _hunks(old: list[bytes], new: list[bytes]) -> Iterator[bytes]:
    for hunk in Alignment(old, new).get_grouped_opcodes():
        yield f"@@ -{_span(hunk[0][1], hunk[-1][2])} +{_span(hunk[0][3], hunk[-1][4])} @@\n".encode()
        for change, old_start, old_end, new_start, new_end in hunk:
            yield from ((b" " if change == "equal" else b"-") + line for line in old[old_start:old_end])
            if change != "equal":
                yield from (b"+" + line for line in new[new_start:new_end])


def _span(start: int, end: int) -> str:
    """An empty one names the line before it."""
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"


def _quoted(name: str) -> str:
    escaped = name.replace("\\", "\\\\").replace('"', '\\"')
    return name if escaped == name else f'"{escaped}"'
