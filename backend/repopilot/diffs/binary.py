"""Git's binary patches: a whole file (`literal`) or a `delta`, deflated and then written in base 85."""

import base64
import io
import string
import zlib
from collections.abc import Iterator

from repopilot.source.snapshots import MAX_FILE_BYTES

_LENGTHS = string.ascii_uppercase + string.ascii_lowercase
"""A line begins with the letter that says how many bytes it holds: A is 1, and z is 52."""


def literal(content: bytes) -> Iterator[bytes]:
    packed = zlib.compress(content)
    yield b"literal %d\n" % len(content)
    for start in range(0, len(packed), len(_LENGTHS)):
        piece = packed[start : start + len(_LENGTHS)]
        yield _LENGTHS[len(piece) - 1].encode() + base64.b85encode(piece, pad=True) + b"\n"
    yield b"\n"


def patched_binary(old: bytes, patch: list[str]) -> bytes:
    """`patch` is the `literal` or `delta` line and the lines under it. Raises `ValueError` if they are damaged."""
    try:
        method, size = patch[0].split()
        packed = b"".join(base64.b85decode(line[1:].strip())[: _LENGTHS.index(line[0]) + 1] for line in patch[1:])
        content = zlib.decompressobj().decompress(packed, MAX_FILE_BYTES)
        if len(content) != int(size):
            raise ValueError("it has another size than it says")
        return content if method == "literal" else _with_delta(old, io.BytesIO(content))
    except (zlib.error, IndexError) as error:
        raise ValueError("it cannot be unpacked") from error


def _with_delta(old: bytes, delta: io.BytesIO) -> bytes:
    """See "Deltified representation" in gitformat-pack(5)."""
    old_size, new_size = _size(delta), _size(delta)
    new = bytearray()
    while (instruction := delta.read(1)) and len(new) <= min(new_size, MAX_FILE_BYTES):
        if instruction[0] < 0x80:
            new += delta.read(instruction[0])
            continue
        operands = bytes(delta.read(1)[0] if instruction[0] >> bit & 1 else 0 for bit in range(7))
        start, length = int.from_bytes(operands[:4], "little"), int.from_bytes(operands[4:], "little") or 0x10000
        new += old[start : start + length]
    if (old_size, new_size) != (len(old), len(new)):
        raise ValueError("it was made from another version of the file")
    return bytes(new)


def _size(delta: io.BytesIO) -> int:
    size = 0
    for shift in range(0, 64, 7):
        byte = delta.read(1)[0]
        size |= (byte & 0x7F) << shift
        if byte < 0x80:
            break
    return size
