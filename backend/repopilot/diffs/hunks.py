"""Applying a diff's hunks to one text file, or saying which line stands in the way and why."""

import re

from repopilot.diffs.parsing import DiffHunk, DiffLine, FilePatch
from repopilot.diffs.rewriting import rewrite
from repopilot.domain.errors import InputError, Refusal
from repopilot.source.git import blob_id
from repopilot.source.text import SourceText, byte_lines, has_raw_bytes, readable

_LINE_END = re.compile(rb"\r?\n")
_CURRENT_CODE = "Make the diff against the code as it is now."


def patched_text(path: str, old: bytes, file: FilePatch) -> bytes:
    """What `git apply` would write, unless the diff's line ends or encoding were changed on its way here."""
    if (intended := _as_intended(old, file)) is not None:
        return intended
    source = SourceText.decode(old)
    starts = _starts(path, source, file.hunks)
    verbatim = _verbatim(byte_lines(old), file.hunks, starts)
    added = [line for hunk in file.hunks for line in hunk.lines if line.sign == "+"]
    result = source if verbatim is None else SourceText.decode(verbatim)
    _require_encoding(path, source, result, added)
    is_pasted = not result.encoding.startswith("utf-8") and any(_is_unicode(line.text) for line in added)
    if verbatim is not None and not is_pasted:
        if _has_mixed_ends(old) or not _has_mixed_ends(verbatim):
            return verbatim
        _require_no_conversion(path, file.hunks)
    lines = [line.replace("\r\n", "\n") for line in source.lines]
    for hunk, start in reversed(list(zip(file.hunks, starts, strict=True))):
        lines[start : start + len(hunk.side("-"))] = [_as_text(line, source) for line in hunk.side("+")]
    return rewrite(path, source, "".join(lines))


def _as_intended(old: bytes, file: FilePatch) -> bytes | None:
    """The result, if git's `index` line holds its hash: the diff then reached us unaltered, however odd its bytes."""
    if not file.new_blob_id or any(hunk.miscount for hunk in file.hunks):
        return None
    new = _verbatim(byte_lines(old), file.hunks, [hunk.start for hunk in file.hunks])
    is_intended = new is not None and (blob_id(new).startswith(file.new_blob_id) or not (new or file.new_name))
    return new if is_intended else None


def _starts(path: str, source: SourceText, hunks: list[DiffHunk]) -> list[int]:
    """Where each hunk says, or else the one other place where its lines are found."""
    lines = [readable(line) for line in source.lines]
    starts: list[int] = []
    done = drift = 0
    for hunk in hunks:
        old, stated = [readable(_as_text(line, source)) for line in hunk.side("-")], hunk.start + drift
        if done <= stated <= len(lines) and lines[stated : stated + len(old)] == old:
            found = [stated]
        else:
            likely = (start for start in range(done, len(lines)) if old and lines[start] == old[0])
            found = [start for start in likely if lines[start : start + len(old)] == old]
        if not found:
            raise _mismatch(path, source, hunk, lines, stated)
        if hunk.miscount:
            raise hunk.miscount
        if len(found) > 1:
            raise Refusal(
                f"The hunk at line {hunk.line} of the diff matches {len(found)} places in {path}. {_CURRENT_CODE}"
            )
        starts += found
        done, drift = found[0] + len(old), found[0] - hunk.start
    return starts


def _mismatch(path: str, source: SourceText, hunk: DiffHunk, lines: list[str], stated: int) -> InputError | Refusal:
    quoted = hunk.side("-")
    old, new = ([readable(_as_text(line, source)) for line in side] for side in (quoted, hunk.side("+")))
    mismatch = f"The hunk at line {hunk.line} of the diff does not match {path}"
    if not old:
        return hunk.miscount or Refusal(f"{mismatch}, which has no such line. {_CURRENT_CODE}")
    if new and lines[stated : stated + len(new)] == new:
        return Refusal(f"{mismatch}, which holds that change already. {_CURRENT_CODE}")

    def agreeing(start: int) -> int:
        pairs = enumerate(zip(old, lines[start : start + len(old)], strict=False))
        return next((index for index, (left, right) in pairs if left != right), min(len(old) - 1, len(lines) - start))

    likely = (start for start, line in enumerate(lines) if line.strip() and line.split() == old[0].split())
    start = max([min(max(stated, 0), len(lines)), *likely][:100], key=agreeing)
    index = agreeing(start)
    line, held = quoted[index], "".join(lines[start + index : start + index + 1])
    if has_raw_bytes(line.text) and not has_raw_bytes(source.text):
        return _wrong_encoding(path, source, line)
    if old[index] == held:
        cause = f"lies before the hunk above it. {_CURRENT_CODE}"
    elif held and old[index].rstrip("\n") == held.rstrip("\n"):
        cause = f"differs only in whether the file ends with a newline. {_CURRENT_CODE}"
    elif held and old[index].rstrip() == held.rstrip():
        cause = "differs only in trailing spaces. Save the diff as git wrote it, with no spaces added or stripped."
    elif held and old[index].split() == held.split():
        cause = "differs only in tabs or spaces. Save the diff as git wrote it, not as a terminal or a page shows it."
    elif line.sign == " " and (hunk.miscount or old[index + 1 : index + 2] == [held]):
        cause = "is not in the file. If it is a new line, begin it with +."
    else:
        cause = f"is not line {start + index + 1} of the file. {_CURRENT_CODE}"
    return Refusal(f"{mismatch}: line {line.number} of the diff {cause}")


def _verbatim(lines: list[bytes], hunks: list[DiffHunk], starts: list[int]) -> bytes | None:
    """None unless the diff quotes the file byte for byte."""
    for hunk, start in reversed(list(zip(hunks, starts, strict=True))):
        old, new = ([line.text.encode("utf-8", "surrogateescape") for line in hunk.side(sign)] for sign in "-+")
        if lines[start : start + len(old)] != old:
            return None
        lines[start : start + len(old)] = new
    return b"".join(lines)


def _require_encoding(path: str, source: SourceText, result: SourceText, added: list[DiffLine]) -> None:
    if has_raw_bytes(source.text):
        return
    for line in added:
        is_foreign = result.encoding.startswith("utf-8") and has_raw_bytes(line.text)
        if is_foreign or ("\ufffd" in line.text and "\ufffd" not in source.text):
            raise _wrong_encoding(path, result, line)


def _wrong_encoding(path: str, source: SourceText, line: DiffLine) -> InputError:
    return InputError(
        f"Line {line.number} of the diff has characters that are not {source.encoding.removesuffix('-sig')}, the "
        f"encoding of {path}. Save the diff as UTF-8, or make it with `git diff --output=fix.patch`."
    )


def _require_no_conversion(path: str, hunks: list[DiffHunk]) -> None:
    """New lines typed with the wrong end take the file's. An old line given another end was meant that way."""
    for hunk in hunks:
        removed = {line.text.rstrip("\r\n"): line.text for line in hunk.lines if line.sign == "-"}
        for line in hunk.lines:
            before = removed.get(line.text.rstrip("\r\n"), line.text)
            if line.sign == "+" and before != line.text and before.endswith("\n") and line.text.endswith("\n"):
                raise Refusal(
                    f"The diff would leave {path} with both CRLF and LF line ends: its line {line.number} changes "
                    "one, and other lines keep theirs. Convert every line of the file, or none."
                )


def _has_mixed_ends(content: bytes) -> bool:
    return len(set(_LINE_END.findall(content))) > 1


def _is_unicode(text: str) -> bool:
    return not text.isascii() and not has_raw_bytes(text)


def _as_text(line: DiffLine, source: SourceText) -> str:
    """Git copies a file's bytes into a diff, whereas a pasted diff is UTF-8 throughout."""
    text = line.text.replace("\r\n", "\n")
    if source.encoding.startswith("utf-8"):
        return text.removeprefix("\ufeff") if source.encoding == "utf-8-sig" else text
    return text.encode("utf-8", "surrogateescape").decode(source.encoding, "replace") if has_raw_bytes(text) else text
