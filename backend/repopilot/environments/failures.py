"""A build that did not lead to running tests."""

import re

from repopilot.domain.errors import Refusal

_TELLING = re.compile(
    r"^\W*(?:E\s+)?((?:[\w.]*(?:Error|Exception)|(?:fatal )?error|ERROR|E|reason): .+|Because .+)", re.MULTILINE
)
_LONGEST = 300


class BuildFailed(Refusal):
    def __init__(self, reason: str, log: str = "", advice: str = "") -> None:
        """`advice` is for the user of `env build`. A batch, which has other flags and keeps its own log, omits it."""
        super().__init__(" ".join(f"{reason} {advice}".split()) if advice else reason)
        self.reason, self.log, self.advice = reason, log, advice


def cause_in(output: str) -> str:
    """The line most likely to say what went wrong: the last that names an error."""
    lines = _TELLING.findall(output) or output.strip().splitlines() or ["no output"]
    return " ".join(lines[-1].split())[:_LONGEST].rstrip(".")
