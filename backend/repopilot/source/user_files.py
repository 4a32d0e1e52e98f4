"""Files that a user hands us: an issue, a diff, a test, a list of cases."""

import os
import sys
from itertools import islice
from pathlib import Path

from repopilot.domain.errors import InputError

MAX_INPUT_BYTES = 2_000_000

_BLOCK = 16_384


def expanded(path: str | Path) -> Path:
    """With `~` spelled out. Unlike `Path.expanduser`, which raises, it leaves an unknown `~name` as it is."""
    return Path(os.path.expanduser(path))


def read_user_bytes(file: Path, what: str, limit: int = MAX_INPUT_BYTES) -> bytes:
    """`what` names the file in errors, as in "the diff". A path of `-` is standard input."""
    try:
        with open(sys.stdin.fileno(), "rb", closefd=False) if str(file) == "-" else file.open("rb") as stream:
            # One read of `limit` bytes would reserve them all, however small the file.
            data = b"".join(islice(iter(lambda: stream.read(_BLOCK), b""), limit // _BLOCK + 1))
    except OSError as error:
        raise InputError(f"Cannot read {what} {file}: {error.strerror}. Check the path.") from error
    if len(data) > limit:
        raise InputError(f"Cannot read {what} {file}: it is over the limit of {limit / 1e6:g} MB. Shorten it.")
    return data


def read_user_text(file: Path, what: str, limit: int = MAX_INPUT_BYTES) -> str:
    """UTF-8 with or without a BOM, with any line ends, which come back as LF."""
    try:
        text = read_user_bytes(file, what, limit).decode("utf-8-sig")
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise InputError(f"Cannot read {what} {file}: it is not UTF-8 text. Save it as UTF-8 and try again.")
    return text.replace("\r\n", "\n").replace("\r", "\n")
