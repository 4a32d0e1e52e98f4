"""The canonical diff: one spelling for each change, as bytes that `git apply` takes."""

import io
from collections.abc import Iterator, Mapping

from repopilot.diffs.alignment import Alignment
from repopilot.source.tree import Tree


def canonical_diff(tree: Tree, contents: Mapping[str, bytes | None]) -> bytes:
    """Paths start at the root of the git repository, even when the project lies in a subfolder."""
    return b"".join(line for path in sorted(contents) for line in _file_diff(tree, path, contents[path]))


def _file_diff(tree: Tree, path: str, new: bytes | None) -> Iterator[bytes]:
    old = tree.get(path)
    before, after = (_quoted(f"{side}/{tree.snapshot.prefix}{path}") for side in "ab")
    yield f"diff --git {before} {after}\n".encode()
    if old is None:
        yield b"new file mode 100644\n"
    elif new is None:
        yield b"deleted file mode %b\n" % (b"100755" if tree.files[path].kind == "executable" else b"100644")
    if not old and not new:
        return
    for marker, name, content in (("---", before, old), ("+++", after, new)):
        # Git ends a name that holds a space with a tab, so that `patch` can tell where it stops.
        shown = "/dev/null" if content is None else name + "\t" * (" " in name)
        yield f"{marker} {shown}\n".encode()
    old_lines, new_lines = (io.BytesIO(content or b"").readlines() for content in (old, new))
    for line in _hunks(old_lines, new_lines):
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
    return '"' + name.replace('"', '\\"') + '"' if '"' in name else name
