"""The canonical diff: one spelling for each change, as bytes that `git apply` takes."""

import difflib
import io
from collections.abc import Iterator, Mapping
from itertools import islice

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
    for line in islice(difflib.diff_bytes(difflib.unified_diff, old_lines, new_lines), 2, None):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '\\"') + '"' if '"' in name else name
