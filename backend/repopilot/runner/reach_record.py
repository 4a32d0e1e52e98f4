"""What the whole suite reached when it last ran on unchanged code. It chooses tests and limits, never a verdict."""

import base64
import zlib
from array import array
from collections import defaultdict
from collections.abc import Collection

from repopilot.domain.frozen import Frozen
from repopilot.runner.guest.names import file_of
from repopilot.runner.results import SessionResult
from repopilot.source.paths import is_test_module
from repopilot.source.tree import Tree


class SuiteTimes(Frozen):
    """What a run showed of how long the suite's tests take."""

    slowest_seconds: float | None = None
    """None unless every test had its turn."""
    hung: tuple[str, ...] = ()

    @classmethod
    def of(cls, seen: SessionResult) -> "SuiteTimes":
        hung = tuple(test for test, result in seen.results.items() if result.state == "hung")
        return cls(slowest_seconds=None if seen.unreached else seen.slowest_seconds, hung=hung)


class ReachRecord(Frozen):
    """One run of the suite, arranged by the places that its tests reached. Its tree may be an earlier commit's."""

    tests: dict[str, float | None]
    """Every test, with its seconds, or None if it did not get its turn."""
    versions: dict[str, str]
    """The blob of each file that was reached or may hold tests. Line numbers are those of these blobs."""
    ids: tuple[str, ...]
    """The tests that reached something, and the files and folders that did so as they were collected."""
    reached_by: dict[str, dict[int, str]]
    """By path and by a function's first line, packed indexes into `ids`. Only those of changed files are unpacked."""
    startup_seconds: float
    is_sample: bool = False
    """Only a few tests were meant to run."""

    @classmethod
    def of(cls, tree: Tree, seen: SessionResult, *, is_sample: bool = False) -> "ReachRecord":
        indexes_by_place: list[list[int]] = [[] for _ in seen.reach.places]
        for index, places in enumerate(seen.reach.by_test.values()):
            for place_number in places:
                indexes_by_place[place_number].append(index)
        by_path: dict[str, dict[int, list[int]]] = defaultdict(dict)
        for place, indexes in zip(seen.reach.places, indexes_by_place, strict=True):
            by_path[place.path].setdefault(place.line, []).extend(indexes)
        reached_by = {}
        for path, by_line in by_path.items():
            reached_by[path] = {line: _packed(indexes) for line, indexes in by_line.items()}

        tests: dict[str, float | None] = dict.fromkeys(seen.collected)
        tests.update((test, result.seconds) for test, result in seen.results.items())
        paths = {*reached_by, *map(file_of, tests), *filter(is_test_module, tree.files)}
        return cls(
            tests=tests,
            versions={path: tree.files[path].sha256 for path in paths if path in tree.files},
            ids=tuple(seen.reach.by_test),
            reached_by=reached_by,
            startup_seconds=seen.startup_seconds,
            is_sample=is_sample,
        )

    def reaching(self, path: str, lines: Collection[int] | None = None) -> set[str]:
        """Find the ids that ran the functions which begin on these lines, or else that ran or opened the file."""
        indexes: set[int] = set()
        for line, packed in self.reached_by.get(path, {}).items():
            if lines is None or line in lines:
                indexes.update(array("I", zlib.decompress(base64.b64decode(packed))))
        return {self.ids[index] for index in indexes}


def _packed(indexes: list[int]) -> str:
    return base64.b64encode(zlib.compress(array("I", indexes).tobytes(), level=1)).decode()
