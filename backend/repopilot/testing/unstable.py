"""Test ids that differ from run to run, such as those that hold a time or an address."""

from collections import Counter
from dataclasses import dataclass

from repopilot.testing.plugin.names import file_of, function_of
from repopilot.testing.results import SessionResult


def suspect_files(before: SessionResult, after: SessionResult) -> list[str]:
    """Files that both lost and gained ids."""
    old, new = set(before.collected), set(after.collected)
    return sorted({file_of(test) for test in old - new} & {file_of(test) for test in new - old})


@dataclass(frozen=True)
class Numbering:
    """Names such tests by position, as in `test_a[#2]`, so that they are compared like any other."""

    functions: frozenset[str] = frozenset()
    """Functions whose parameters change."""
    files: frozenset[str] = frozenset()
    """Files in which the names of functions change, `steady` ones apart."""
    steady: frozenset[str] = frozenset()

    @classmethod
    def between(cls, first: SessionResult, second: SessionResult) -> "Numbering":
        """From two runs of the same code, of which the second may cover fewer files."""
        newcomers = {function_of(test) for test in set(second.collected) - set(first.collected)}
        steady = {function_of(test) for test in first.collected} & {function_of(test) for test in second.collected}
        files = {file_of(function) for function in newcomers - steady}
        return cls(frozenset(newcomers & steady), frozenset(files), frozenset(steady))

    def __call__(self, seen: SessionResult) -> SessionResult:
        if not self.functions and not self.files:
            return seen
        counts: Counter[str] = Counter()
        names = {}
        for test in seen.collected:
            if group := self._group(test):
                counts[group] += 1
                names[test] = f"{group}[#{counts[group]}]"
        return seen.renamed(lambda test: names.get(test, test))

    def _group(self, test: str) -> str | None:
        function = function_of(test)
        if function in self.functions:
            return function
        return f"{file_of(test)}::" if file_of(test) in self.files and function not in self.steady else None
