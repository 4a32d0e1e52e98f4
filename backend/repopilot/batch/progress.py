"""Progress of rows that run side by side: whole lines, each under its row's name."""

from collections.abc import Callable

from repopilot.domain.monitor import Monitor


class RowProgress(Monitor):
    def __init__(self, name: str, say: Callable[[str], None]) -> None:
        self._name, self._say = name, say

    def step(self, doing: str) -> None:
        self._say(f"{self._name}: {doing}")

    def log(self, line: str) -> None:
        self._say(f"{self._name} | {line}")

    def notice(self, message: str) -> None:
        self.step(f"Note: {message}")
