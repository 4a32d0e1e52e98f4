"""Writing new text into a file while every untouched byte stays as it was."""

from collections.abc import Iterator
from difflib import SequenceMatcher

from repopilot.domain.errors import Refusal
from repopilot.source.text import SourceText, readable, split_lines

_UNDECODED = "\ufffd"


def rewrite(path: str, source: SourceText, text: str) -> bytes:
    """The bytes of `text`, given with LF line ends, in the file's own encoding and line ends."""
    try:
        return source.encode("".join(_restored_lines(path, source, split_lines(text))))
    except UnicodeEncodeError as error:
        character = error.object[error.start]
        raise Refusal(
            f"{path} is encoded as {source.encoding}, which has no {character!r}. "
            f"Write that character as the escape {ascii(character)[1:-1]}."
        ) from None


def _restored_lines(path: str, source: SourceText, new: list[str]) -> Iterator[str]:
    old = source.lines
    for same, old_start, old_end, new_start, new_end in _aligned([*map(readable, old)], [*map(readable, new)]):
        if same:
            yield from old[old_start:old_end]
            continue
        for offset, line in enumerate(new[new_start:new_end]):
            if _UNDECODED in line and _UNDECODED not in source.text and _UNDECODED in readable(source.text):
                raise Refusal(
                    f"The change rewrites a line of {path} that holds bytes outside {source.encoding}, and would "
                    "lose them. Leave that part of the line alone, or declare the file's encoding in a coding line."
                )
            neighbour = min(old_start + offset, max(old_end - 1, 0))
            yield line.replace("\r\n", "\n").replace("\n", "\r\n") if _uses_crlf(old, neighbour) else line


def _uses_crlf(lines: list[str], index: int) -> bool:
    """Judged by that line or, when it is the last and has no end, by the one before it."""
    ended = [line for line in lines[max(index - 1, 0) : index + 1] if line.endswith("\n")]
    return bool(ended) and ended[-1].endswith("\r\n")


def _aligned(old: list[str], new: list[str]) -> Iterator[tuple[bool, int, int, int, int]]:
    # Only the middle goes to the matcher, which is quadratic once it may not ignore common lines.
    head = _shared_length(old, new)
    tail = _shared_length(old[head:][::-1], new[head:][::-1])
    yield True, 0, head, 0, head
    matcher = SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail], autojunk=False)
    for tag, *bounds in matcher.get_opcodes():
        old_start, old_end, new_start, new_end = (head + bound for bound in bounds)
        yield tag == "equal", old_start, old_end, new_start, new_end
    yield True, len(old) - tail, len(old), len(new) - tail, len(new)


def _shared_length(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (left, right) in pairs if left != right), min(len(old), len(new)))
