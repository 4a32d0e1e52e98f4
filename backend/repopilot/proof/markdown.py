"""report.md: the receipt for people, ready to paste into a pull request."""

import re
from collections.abc import Iterable
from functools import cache
from itertools import groupby

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from repopilot.proof.chain import describe_approval
from repopilot.proof.receipt import Receipt
from repopilot.source.text import readable

# A pull request's description holds 65,536 characters. The receipt has whatever these leave out.
_LISTED = 15
_LINE_LENGTH = 1500
_NAME_LENGTH = 200
_BLOCK_LENGTH = 6000

_CODE_SPAN = re.compile(r"((?<!`)`[^`]+`(?!`))")
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]")
_NOTIFIES = re.compile(r"([@#])(?=\w)")


def render_report(receipt: Receipt, diff: bytes) -> bytes:
    values = {"diff": readable(diff.decode(errors="surrogateescape")), "listed": _LISTED}
    return _template().render(dict(receipt) | values).encode()


@cache
def _template() -> Template:
    templates = Environment(
        loader=PackageLoader("repopilot.proof"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"text": _text, "code": _code, "block": _block, "spans": _spans, "who": describe_approval}
    return templates.get_template("report.md.j2")


def _visible(text: str, limit: int) -> str:
    """Control characters and direction overrides are spelled out, so that they cannot disguise anything."""
    shown = "".join(c if c.isprintable() or c in "\n\t\xa0" else ascii(c)[1:-1] for c in text[:limit])
    return shown + (" … (cut short)" if len(text) > limit else "")


def _text(text: str) -> str:
    """One line that keeps its code spans, and can neither form other markup nor mention a person or an issue."""
    parts = _CODE_SPAN.split(_visible(" ".join(text.split()), _LINE_LENGTH))
    parts[::2] = [_NOTIFIES.sub(r"\1&NoBreak;", _MARKUP.sub(r"\\\g<0>", part)) for part in parts[::2]]
    return "".join(parts)


def _code(text: str) -> str:
    shown = _visible(text, _NAME_LENGTH).replace("\n", "\\n") or " "
    ticks, gap = _ticks_around(shown), " " * ("`" in shown)
    return f"{ticks}{gap}{shown}{gap}{ticks}"


def _block(text: str, language: str = "text", limit: int = _BLOCK_LENGTH) -> str:
    shown = _visible(text.replace("\r\n", "\n").strip("\n"), limit)
    fence = _ticks_around(shown).ljust(3, "`")
    return f"{fence}{language}\n{shown}\n{fence}"


def _ticks_around(text: str) -> str:
    return max(re.findall("`+", text), default="") + "`"


def _spans(lines: Iterable[int]) -> str:
    """As in "3-5, 9"."""
    runs = ([line for _, line in run] for _, run in groupby(enumerate(lines), lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
