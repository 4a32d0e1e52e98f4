"""A build that did not lead to running tests."""

import re

from repopilot.domain.errors import Refusal

_TELLING = re.compile(
    r"^\W*(?:E\s+)?((?:[\w.]*(?:Error|Exception)|(?:fatal )?error|ERROR|E|cause): .+|Because .+)", re.MULTILINE
)
_LONGEST = 300


class BuildFailed(Refusal):
    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


def cause_in(output: str) -> str:
    """The line most likely to say what went wrong: the last that names an error."""
    lines = _TELLING.findall(output) or output.strip().splitlines() or ["no output"]
    return " ".join(lines[-1].split())[:_LONGEST].rstrip(".")
