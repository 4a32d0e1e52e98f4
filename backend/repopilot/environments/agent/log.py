"""A monitor that also keeps what it hears, as the log of a set-up."""

from collections import deque

from repopilot.domain.monitor import Forwarding, Monitor

_MOST_LINES = 50_000


class Log(Forwarding):
    def __init__(self, monitor: Monitor, *, echo: bool = True) -> None:
        """Without `echo`, commands' output is kept but not passed on."""
        super().__init__(monitor)
        self._echo = echo
        self._lines: deque[str] = deque(maxlen=_MOST_LINES)

    def take(self) -> str:
        """All since the last call."""
        gap = ["[Earlier lines are left out.]"] * (len(self._lines) == _MOST_LINES)
        text = "".join(f"{line}\n" for line in [*gap, *self._lines])
        self._lines.clear()
        return text

    def step(self, doing: str) -> None:
        self._lines.append(f"== {doing}")
        super().step(doing)

    def log(self, line: str) -> None:
        self._lines.append(line)
        if self._echo:
            super().log(line)

    def notice(self, message: str) -> None:
        self._lines.append(f"Note: {message}")
        super().notice(message)
