"""The files and hunks of a unified diff, as people really save and paste one.

Text around the diff is passed over, as in a mail or a chat. Text inside it never is: the error names its line.
"""

import codecs
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from repopilot.domain.errors import InputError
from repopilot.source.text import split_lines

_ADVICE = "Make it with `git diff > fix.patch`."
_SIGNS = "Begin a new line with +, a removed one with - and an unchanged one with a space."
_TOO_LONG = "the hunk is longer than its @@ line says"
_SIGNED = re.compile(r"[-+]|@@|\s+\S")
_CRLF_HEADER = re.compile(r"^(@@ -[^\n]* @@|diff --git [^\n]*)\r\n|^\+\+\+ [^\n]*\r\n@@ ", re.MULTILINE)
_COLOURED = re.compile(r"^\x1b\[[\d;]*m@@ ", re.MULTILINE)
_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+\d{1,9}(?:,(\d{1,9}))? @@")
_GIT_FIELD = re.compile(
    r"((?:old|new|new file|deleted file) mode|(?:rename|copy) (?:from|to)|(?:dis)?similarity index|index) (.*\S)"
)
_COMMIT = re.compile(r"(From|commit) [0-9a-f]{40}")
_AFTER_A_FILE = re.compile(
    rf"diff |Index: |Only in |Binary files |Common subdirectories|```|~~~|---? *\n|base-commit: |{_COMMIT.pattern}"
)


class DiffLine(NamedTuple):
    number: int
    sign: str
    text: str
    """Bytes that are not UTF-8 are lone surrogates."""


@dataclass
class DiffHunk:
    line: int
    start: int
    """The index in the old file of its first line."""
    lines: list[DiffLine] = field(default_factory=list)
    miscount: InputError | None = None
    """Raised only after the hunk is compared with its file, which finds an indented line that lacks its +."""

    def side(self, sign: str) -> list[DiffLine]:
        """The lines before the change (`-`) or after it (`+`)."""
        return [line for line in self.lines if line.sign in (" ", sign)]


@dataclass
class FilePatch:
    line: int
    commit: int
    """Counts up through a series of commits."""
    old_name: str | None = None
    new_name: str | None = None
    """With `a/` or `b/`, if the diff has those. None is a file that does not exist."""
    fields: dict[str, str] = field(default_factory=dict)
    """Git's extended header, such as `{"new mode": "100755"}`."""
    hunks: list[DiffHunk] = field(default_factory=list)
    binary: list[str] | None = None
    """The lines of git's binary patch. Empty if the diff only says that binary files differ."""

    @property
    def new_mode(self) -> str | None:
        return self.fields.get("new mode") or self.fields.get("new file mode")

    @property
    def old_mode(self) -> str | None:
        unchanged = self.fields.get("index", "").partition(" ")[2]
        return self.fields.get("old mode") or self.fields.get("deleted file mode") or unchanged or None

    @property
    def new_blob_id(self) -> str:
        """The start of git's id for the new content, or empty."""
        return self.fields.get("index", "").partition(" ")[0].partition("..")[2]

    @property
    def moves(self) -> bool:
        return "rename from" in self.fields or "copy from" in self.fields


def parse_diff(diff: bytes) -> list[FilePatch]:
    if b"\0" in diff:
        raise InputError("The diff is not UTF-8 text; it may be UTF-16. Make it with `git diff --output=fix.patch`.")
    text = diff.decode("utf-8-sig", "surrogateescape")
    if _COLOURED.search(text):
        raise InputError("The diff holds a terminal's colour codes. Make it with `git diff --no-color > fix.patch`.")
    if "\n" not in text:
        text = text.replace("\r", "\n")
    if _CRLF_HEADER.search(text):
        text = text.replace("\r\n", "\n")
    files = _DiffParser(split_lines(text if text.endswith("\n") else text + "\n")).files()
    if not files:
        raise InputError(f"The diff names no file: no line begins with `---` and the next with `+++`. {_ADVICE}")
    return files


class _DiffParser:
    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._done = 0

    def files(self) -> list[FilePatch]:
        files, commit = [], 0
        while line := self._peek():
            if line.startswith("diff --git ") or self._at_names():
                files.append(self._file(commit))
            elif _HUNK.match(line) or line.startswith(("diff --cc ", "diff --combined ")):
                raise self._malformed("a hunk with no file's name above it, or a merge's combined diff")
            elif line.startswith("Binary files "):
                raise self._malformed("a binary file's change with no content", "Make it with `git diff --binary`.")
            else:
                commit += bool(_COMMIT.match(self._take()))
        return files

    def _file(self, commit: int) -> FilePatch:
        file = FilePatch(self._done + 1, commit)
        if self._peek().startswith("diff --git "):
            self._git_header(file)
        if self._peek().startswith(("GIT binary patch", "Binary files ")):
            file.binary = self._binary_patch()
        elif self._at_names():
            file.old_name, file.new_name = self._name(self._take()[4:]), self._name(self._take()[4:])
            while self._hunk_follows(file):
                file.hunks.append(self._hunk())
            if not file.hunks:
                raise self._malformed("no @@ hunk follows the file's names")
        elif not (file.moves or file.new_mode or "deleted file mode" in file.fields):
            raise self._malformed("no `---` and `+++` lines follow the file's header")
        if not (file.old_name or file.new_name):
            raise self._malformed("the file above has no name")
        return file

    def _git_header(self, file: FilePatch) -> None:
        # Unless the file moves, the two names are equally long, which tells where a name with spaces ends.
        names = self._take().removeprefix("diff --git ").strip()
        while found := _GIT_FIELD.match(self._peek()):
            file.fields[found[1]] = found[2]
            self._take()
        if file.moves:
            verb = "rename" if "rename from" in file.fields else "copy"
            file.old_name = f"a/{self._name(file.fields[f'{verb} from'])}"
            file.new_name = f"b/{self._name(file.fields.get(f'{verb} to', ''))}"
        else:
            file.old_name = None if "new file mode" in file.fields else self._name(names[: len(names) // 2])
            file.new_name = None if "deleted file mode" in file.fields else self._name(names[len(names) // 2 :])

    def _binary_patch(self) -> list[str]:
        """Its first half. The second leads back again."""
        lines = []
        if self._take().startswith("GIT"):
            while self._peek().strip():
                lines.append(self._take())
        return lines

    def _hunk(self) -> DiffHunk:
        header = _HUNK.match(self._peek())
        if not header:
            raise self._malformed("no @@ hunk has such a first line")
        start, old_left, new_left = map(int, header.groups("1"))
        hunk = DiffHunk(self._done + 1, start - bool(old_left))
        self._take()
        while old_left or new_left:
            # Editors strip the space from an unchanged line that is empty.
            line = " \n" if self._peek() == "\n" else self._peek()
            if not line or _HUNK.match(line) or line.startswith(("diff --git ", "```")):
                hunk.miscount = self._malformed("the hunk ends sooner than its @@ line says", line=self._done)
                break
            if line[0] not in " +-":
                raise self._malformed("this line of a hunk has no sign", _SIGNS)
            old_left, new_left = old_left - (line[0] != "+"), new_left - (line[0] != "-")
            if min(old_left, new_left) < 0:
                hunk.miscount = hunk.miscount or self._malformed(_TOO_LONG)
            self._take()
            hunk.lines.append(DiffLine(self._done, line[0], line[1:-1] if self._peek()[:1] == "\\" else line[1:]))
            if self._peek().startswith("\\"):
                self._take()
            old_left, new_left = max(old_left, 0), max(new_left, 0)
        return hunk

    def _hunk_follows(self, file: FilePatch) -> bool:
        """Passes blank lines, and prose that stands apart from the hunk above and holds nothing like a diff's line."""
        between: list[str] = []
        while (line := self._peek(len(between))) and not _AFTER_A_FILE.match(line) and not self._at_names(len(between)):
            if line.startswith("@@") and not "".join(between).strip():
                self._done += len(between)
                return True
            between.append(line)
        if file.hunks and between and (between[0].strip() or any(map(_SIGNED.match, between))):
            first = next(index for index, line in enumerate(between) if line.strip())
            problem = (
                (_TOO_LONG, _ADVICE)
                if between[first][0] in "+-"
                else (f"{_TOO_LONG}, or this line has no sign", _SIGNS)
            )
            file.hunks[-1].miscount = file.hunks[-1].miscount or self._malformed(*problem, line=self._done + first + 1)
        self._done += len(between) if file.hunks else 0
        return False

    def _at_names(self, ahead: int = 0) -> bool:
        return self._peek(ahead).startswith("--- ") and self._peek(ahead + 1).startswith("+++ ")

    def _name(self, written: str) -> str | None:
        name = written.partition("\t")[0].strip()
        if not name.startswith('"'):
            return None if name == "/dev/null" else name.removeprefix("./")
        try:
            return codecs.escape_decode(name[1:-1].encode("utf-8", "surrogateescape"))[0].decode()
        except ValueError:
            raise self._malformed(f"the name {name!a} cannot be read", line=self._done) from None

    def _peek(self, ahead: int = 0) -> str:
        """Empty at the end."""
        return self._lines[self._done + ahead] if self._done + ahead < len(self._lines) else ""

    def _take(self) -> str:
        self._done += 1
        return self._peek(-1)

    def _malformed(self, problem: str, advice: str = _ADVICE, *, line: int | None = None) -> InputError:
        return InputError(f"The diff is malformed at line {line or self._done + 1} ({problem}). {advice}")
