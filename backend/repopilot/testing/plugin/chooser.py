"""Which tests run, in what order, and when to stop starting more."""

from __future__ import annotations

from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from .journal import Journal
from .names import EVERYTHING, UNRELATED, file_of, holders_of, is_named


class Chooser:
    """Filters pytest's own collection, so that the project's rules on what is a test stay in force."""

    def __init__(self, journal: Journal, root: Path, folder: Path, request: dict[str, Any]) -> None:
        self._journal = journal
        self._root = root
        selection, self._order = request["selection"], request["order"]
        self._wanted, self._skipped = set(selection["tests"]), set(selection["skip"])
        self._excused = set(self._order["excused"])
        self._heads = set(request["heads"])
        self._above = {holder for head in self._heads for holder in holders_of(head)}
        self._failed = folder / "failed"  # A file, so that every xdist worker learns of it.
        self._started = 0.0
        self._failure_seen = False
        self._halted = False

    def concerns(self, collector: str) -> bool:
        """Whether a file or folder may hold a wanted test."""
        path = file_of(collector) or EVERYTHING
        return not self._heads or path in self._above or not self._heads.isdisjoint(holders_of(path))

    def _ignore(self, file: Path) -> bool | None:
        if self._root not in file.parents or file.name == "__init__.py":
            return None
        path = file.relative_to(self._root).as_posix()
        return True if path in self._skipped or not self.concerns(path) else None

    if int(pytest.__version__.split(".")[0]) >= 7:

        @pytest.hookimpl(tryfirst=True)
        def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
            return self._ignore(collection_path)

    else:

        @pytest.hookimpl(tryfirst=True)
        def pytest_ignore_collect(self, path: Any) -> bool | None:  # type: ignore[misc]
            return self._ignore(Path(str(path)))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> Generator[None, None, None]:
        yield
        wanted = [item for item in items if self._wants(item)]
        self._started = self._journal.age()
        self._journal.write("collected", tests=[item.nodeid for item in wanted], seconds=self._started)
        items[:] = sorted((item for item in wanted if not is_named(item.nodeid, self._skipped)), key=self._rank)

    def pytest_deselected(self, items: list[Any]) -> None:
        self._journal.write("deselected", tests=[item.nodeid for item in items if self._wants(item)])

    def pytest_runtest_logreport(self, report: Any) -> None:
        stops = self._order["stop_early"] and report.failed and self._rank(report) <= self._order["spared"]
        if stops and not is_named(report.nodeid, self._excused):
            self._failure_seen = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: Any) -> bool | None:
        # Between tests, when no fixture has the file system mocked.
        if self._failure_seen:
            self._failed.touch()
        if not self._halted and self._rank(item) > self._order["spared"] and self._should_halt():
            self._halted = True
            self._journal.write("halted")
        return self._halted or None

    def _should_halt(self) -> bool:
        budget = self._order["budget"]
        if budget is not None and self._journal.age() - self._started >= budget:
            return True
        return bool(self._order["stop_early"]) and self._failed.exists()

    def _wants(self, item: Any) -> bool:
        return not self._wanted or is_named(item.nodeid, self._wanted)

    def _rank(self, node: Any) -> int:
        return int(self._order["ranks"].get(file_of(node.nodeid), UNRELATED))
