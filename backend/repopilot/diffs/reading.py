"""Reading a unified diff as people really save and paste it, and applying it to a snapshot."""

import codecs
import re
from collections.abc import Iterator

from unidiff.errors import UnidiffParseError
from unidiff.patch import Hunk, PatchedFile, PatchSet

from repopilot.diffs.rewriting import rewrite
from repopilot.domain.errors import InputError, Refusal
from repopilot.source.paths import relative_path
from repopilot.source.text import SourceText, readable, split_lines
from repopilot.source.tree import Tree

_NO_FILE = "/dev/null"
_ADVICE = "Make it with `git diff > fix.patch`."
_CRLF_HEADER = re.compile(r"^@@ -[^\n]* @@\r\n|^\+\+\+ [^\n]*\r\n@@ ", re.MULTILINE)
_COLOURED = re.compile(r"^\x1b\[[\d;]*m@@ ", re.MULTILINE)
_BODY_LINE = re.compile(r"(?!--- |-- ?\n|---\n)[-+]| +\S|@@")
_HAS_RAW_BYTES = re.compile("[\udc80-\udcff]")


def read_diff(tree: Tree, diff: bytes) -> dict[str, bytes | None]:
    """The new bytes of each file that the diff names, or None where it deletes one."""
    contents: dict[str, bytes | None] = {}
    for file in _parse(diff):
        _require_text_change(file)
        candidates = _candidates(file, tree.snapshot.prefix)
        # A series of commits may change one file twice.
        earlier = {path: contents[path] for path in candidates if path in contents}
        current = tree.with_files(earlier) if earlier else tree
        existing = [] if file.source_file == _NO_FILE else [path for path in candidates if path in current.files]
        path = relative_path((existing or candidates)[0])
        contents[path] = _apply(current, path, file)
    return contents


def _parse(diff: bytes) -> PatchSet:
    if b"\0" in diff:
        raise InputError("The diff is not UTF-8 text; it may be UTF-16. Make it with `git diff --output=fix.patch`.")
    text = diff.decode("utf-8-sig", "surrogateescape")
    if _COLOURED.search(text):
        raise InputError("The diff holds a terminal's colour codes. Make it with `git diff --no-color > fix.patch`.")
    if "\n" not in text:
        text = text.replace("\r", "\n")
    if _CRLF_HEADER.search(text):
        text = text.replace("\r\n", "\n")
    lines = split_lines(text if text.endswith("\n") else text + "\n")
    reached = 0

    def counted() -> Iterator[str]:
        nonlocal reached
        for line in lines:
            reached += 1
            yield line

    try:
        files = PatchSet(counted())
    except (UnidiffParseError, ValueError) as error:
        raise InputError(f"The diff is malformed at line {reached} ({str(error).strip()[:120]}). {_ADVICE}") from None
    if not files:
        raise InputError(f"The diff names no file: it has no `---` and `+++` lines. {_ADVICE}")
    for hunk in (hunk for file in files for hunk in file):
        _require_whole(hunk, lines)
    return files


def _require_whole(hunk: Hunk, lines: list[str]) -> None:
    """The parser would drop the lines past a hunk's stated length without a word."""
    after = max((line.diff_line_no or 0 for line in hunk), default=0)
    while after < len(lines) and (lines[after].startswith("\\") or not lines[after].strip()):
        after += 1
    if after < len(lines) and _BODY_LINE.match(lines[after]) and not lines[after].startswith("@@ -"):
        raise InputError(
            f"The diff is malformed at line {after + 1} (the hunk is longer than its @@ line says). {_ADVICE}"
        )


def _require_text_change(file: PatchedFile) -> None:
    creates, deletes = file.source_file == _NO_FILE, file.target_file == _NO_FILE
    header = "".join(file.patch_info or ())
    if file.is_binary_file:
        problem = "changes a binary file"
    elif re.search(r"^(rename|copy) from ", header, re.MULTILINE):
        problem = "renames a file; `git diff --no-renames` writes that as a deletion and a new file"
    elif not deletes and file.target_mode not in (None, "100644" if creates else file.source_mode):
        problem = "sets a file's mode or makes a symlink"
    elif not file and not creates and not deletes:
        raise InputError(f"The diff is malformed at line {file.diff_line_no} (no @@ hunk follows). {_ADVICE}")
    else:
        return
    raise Refusal(f"A patch may only edit, add and delete text files. At line {file.diff_line_no} the diff {problem}.")


def _candidates(file: PatchedFile, prefix: str) -> list[str]:
    """The name with and without its first folder (`a/`, `b/`), and from the git root or the project's."""
    names = [_unquoted(name) for name in (file.target_file, file.source_file) if name != _NO_FILE] or [_NO_FILE]
    stripped = [name.split("/", 1)[-1] for name in names if not name.startswith(("/", "../"))]
    has_git_prefix = re.match(r"[abciow12]/", names[0]) and len(set(names)) == len(names)
    spellings = stripped + names if has_git_prefix else names + stripped
    return [path for name in spellings for path in (name.removeprefix(prefix), name)]


def _unquoted(name: str) -> str:
    name = name.rstrip()
    if not name.startswith('"'):
        return name.removeprefix("./")
    try:
        return codecs.escape_decode(name.strip('"').encode("utf-8", "surrogateescape"))[0].decode()
    except ValueError:
        raise InputError(f"The diff has a file name that cannot be read: {name!a}. {_ADVICE}") from None


def _apply(tree: Tree, path: str, file: PatchedFile) -> bytes | None:
    if file.source_file == _NO_FILE and path in tree.files:
        raise Refusal(f"The diff creates {path}, which exists already. Make it against the current code.")
    if not file.is_added_file and path not in tree.files:
        raise Refusal(f"The diff changes {path}, which is not in the repository. Make it from the repository's root.")
    source = tree.text(path) if path in tree.files else SourceText.decode(b"")
    lines = split_lines(source.text.replace("\r\n", "\n"))
    shown = [readable(line) for line in lines]
    result: list[str] = []
    done = drift = 0
    for hunk in file:
        old, new = _side(hunk, "-", source), _side(hunk, "+", source)
        stated = hunk.source_start - bool(hunk.source_length)
        start = _place(path, hunk, [*map(readable, old)], shown, stated + drift, done)
        result += lines[done:start] + new
        done, drift = start + len(old), start - stated
    text = "".join(result + lines[done:])
    if file.target_file != _NO_FILE:
        return rewrite(path, source, text)
    if text:
        raise Refusal(f"The diff deletes {path} but quotes only part of it. Make it against the current code.")
    return None


def _side(hunk: Hunk, sign: str, source: SourceText) -> list[str]:
    """The lines before the change (`-`) or after it (`+`), as the file's own text."""
    lines: list[str] = []
    taken = False
    for line in hunk:
        if line.line_type == "\\" and taken:
            lines[-1] = lines[-1].removesuffix("\n")
        if taken := line.line_type in (" ", sign):
            lines.append(_in_encoding(line.value, source))
    if lines and source.encoding == "utf-8-sig":
        lines[0] = lines[0].removeprefix("\ufeff")
    return lines


def _in_encoding(line: str, source: SourceText) -> str:
    """Git copies a file's bytes into a diff, whereas a pasted diff is UTF-8 throughout."""
    if not _HAS_RAW_BYTES.search(line) or source.encoding.startswith("utf-8"):
        return line
    return line.encode("utf-8", "surrogateescape").decode(source.encoding, "replace")


def _place(path: str, hunk: Hunk, old: list[str], lines: list[str], expected: int, earliest: int) -> int:
    """Where the hunk says, or else the one other place where its lines are found."""
    if earliest <= expected <= len(lines) and lines[expected : expected + len(old)] == old:
        return expected
    starts = (start for start in range(earliest, len(lines)) if old and lines[start] == old[0])
    found = [start for start in starts if lines[start : start + len(old)] == old]
    if len(found) == 1:
        return found[0]
    problem = f"matches {len(found)} places in" if found else "does not match"
    raise Refusal(
        f"The hunk at line {(hunk[0].diff_line_no or 1) - 1} of the diff {problem} {path}. "
        "Make the diff against the code as this run's snapshot has it."
    )
