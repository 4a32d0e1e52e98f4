"""A cold run: a new pytest process on a tree in an environment. Every verdict rests on these."""

import os
import re
import sys
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Protocol, TypeVar

from pydantic import ValidationError

from repopilot.domain.environment import Environment
from repopilot.domain.frozen import Frozen, canonical_json, digest_of, sha256
from repopilot.domain.monitor import Forwarding, Monitor
from repopilot.domain.wording import counted
from repopilot.runner.guest.cold import journal
from repopilot.runner.guest.cold.reach import REACH
from repopilot.runner.guest.names import EVERYTHING
from repopilot.runner.observation import PROGRESS_LINE, observe
from repopilot.runner.packing import GUEST_PACKAGE, guest_bytecode, guest_files, project_arguments, without_bytecode
from repopilot.runner.reach_record import ReachRecord, SuiteTimes
from repopilot.runner.request import PytestRequest, Selection, exists, paths_to_collect
from repopilot.runner.results import SessionResult
from repopilot.runner.scrubbing import Scrubber
from repopilot.sandbox.copies import Copies
from repopilot.sandbox.workspace import open_workspace
from repopilot.settings import Settings
from repopilot.source.tree import Tree
from repopilot.store.cached import read_cached, write_cached
from repopilot.store.home import Store

CACHE_FORMAT = 4
MOST_CORES = 4
MAX_RESTARTS = 10
MAX_HANGS = 3
LONG_RUN_SECONDS = 120
"""With this much left, the user hears of the test budget."""

PLUGIN_ARGUMENTS: tuple[str, ...] = ("-p", f"{GUEST_PACKAGE}.cold.plugin", "-p", "no:randomly", "--rootdir=.")
# pytest's own limits often cut a failed comparison off before the difference. Those older than 8.4 ignore these.
PLUGIN_ARGUMENTS += ("-o", "truncation_limit_lines=40", "-o", "truncation_limit_chars=2000")
_SECONDS_TO_ESTIMATE = 15
_PYTEST_CONFIGURATION = ("pyproject.toml", "pytest.ini", "pytest.toml", "setup.cfg", "tox.ini")
_XDIST_OPTION = re.compile(r"""(?<![\w-])(-n|--numprocesses)["', =]*(auto|logical|[1-9])""")

Value = TypeVar("Value", bound=Frozen)


class Runner(Protocol):
    """What a verdict needs of pytest. A subclass gives `run`, and the rest is built on that."""

    if TYPE_CHECKING:  # A real property would stand in the way of a dataclass's field.

        @property
        def environment(self) -> Environment: ...

        @property
        def settings(self) -> Settings: ...

    def run(self, tree: Tree, request: PytestRequest, monitor: Monitor) -> SessionResult:
        """Run one pytest process, and say what it saw."""

    def recall(self, tree: Tree, request: PytestRequest) -> SessionResult | None:
        """Give the cached result of this request on this tree, if there is one."""
        return None

    def remember(self, tree: Tree, request: PytestRequest, seen: SessionResult) -> None:
        """Cache a result for `recall`."""
        return

    def reach_record(self) -> ReachRecord | None:
        """Give what each test reached when the whole suite last ran on unpatched code in this environment."""
        return None

    def suite_times(self) -> SuiteTimes:
        """Give what that same run showed of how long the tests take."""
        return SuiteTimes()

    def cores_for(self, tree: Tree) -> int:
        """Say how many runs of this tree's tests may go on at once."""
        return 1

    def start(self, tree: Tree, request: PytestRequest) -> None:
        """Begin a run that is likely to be asked for soon, if this runner can have several at once."""
        return

    def cancel_started(self) -> None:
        """End the runs that were begun by `start`, and have not been asked for."""
        return

    def run_through(self, tree: Tree, request: PytestRequest, monitor: Monitor) -> SessionResult:
        """Give every test its turn, even if some end the process or pytest cannot import two files at once."""
        return self.finish(tree, request, self.run(tree, request, monitor), monitor)

    def finish(self, tree: Tree, request: PytestRequest, seen: SessionResult, monitor: Monitor) -> SessionResult:
        """Run the tests that `seen` missed through a crash, a hang, or two test modules of one name."""
        if seen.endings:
            seen = self.resume(tree, request, seen, monitor)
        for paths in _name_clashes(seen, tree):
            only_these = request.replace(selection=request.selection.replace(paths=paths))
            seen = _with_run_apart(seen, paths, self.run(tree, only_these, monitor))
        return seen

    def resume(self, tree: Tree, request: PytestRequest, seen: SessionResult, monitor: Monitor) -> SessionResult:
        """Run what `seen` did not reach, starting pytest again after each crash or hang."""
        for _ in range(MAX_RESTARTS):
            if not _is_worth_restarting(seen):
                break
            rest = request.selection.without({*seen.results, *seen.endings}, seen.collected)
            later = self.run(tree, request.replace(selection=rest), monitor)
            new_endings = set(later.endings) - set(seen.endings)
            seen = seen.followed_by(later)
            if not new_endings:
                break
        return seen

    def run_cached(self, tree: Tree, request: PytestRequest, monitor: Monitor, doing: str) -> SessionResult:
        """Run every test unless the result is cached. For unpatched code, whose outcomes serve every attempt."""
        cached = self.recall(tree, request)
        if cached:
            return cached
        monitor.step(doing)
        seen = self.run_through(tree, request, monitor)
        self.remember(tree, request, seen)
        return seen


@dataclass(frozen=True)
class PytestRunner(Runner):
    """Runs pytest in the environment's sandbox, in a copy of the tree that is then thrown away."""

    store: Store
    environment: Environment
    settings: Settings
    fresh: bool = False
    """Take no outcome from an earlier run of the unpatched code."""
    copies: Copies | None = None
    """Where runs leave their copies of the tree for each other."""
    deselected: frozenset[str] = frozenset()
    """Test functions that never run. A warm session leaves them out, since each case makes its forks slower."""

    def run(self, tree: Tree, request: PytestRequest, monitor: Monitor) -> SessionResult:
        monitor.check()
        files, paths = invocation(tree, request)
        timeout = min(self.settings.test_timeout, request.order.stop_after or float("inf"))
        command = [
            "-m",
            "pytest",
            *PLUGIN_ARGUMENTS,
            *project_arguments(self.environment),
            *self.settings.test_args,
        ]
        if not request.rewrites_asserts:
            command.append("--assert=plain")
        command += paths
        files |= guest_bytecode(self.environment)
        tree = without_bytecode(tree)
        with open_workspace(
            self.environment, tree, self.settings, self.store, files, self.copies, reuse_bytecode=request.lightweight
        ) as place:
            has_budget = request.order.budget is not None or request.order.stop_after is not None
            progress = _TestProgress(monitor, advises_budget=not has_budget)
            done = place.python(command, timeout=timeout, monitor=progress)
            monitor.tested(done.seconds)
            events = place.read(journal.EVENTS) or b""
            hangs = place.read(journal.HANGS) or b""
            reach = place.read(REACH) or b""
            scrub = Scrubber(self.settings, place.project, tree=tree)
        seen = observe(events, hangs.decode(errors="replace"), done, scrub, reach)
        if done.timed_out and timeout < self.settings.test_timeout:
            return seen.stopped_by_budget()
        return seen

    def cores_for(self, tree: Tree) -> int:
        if self.environment.sandbox == "local":  # Its runs would share this machine's ports and services.
            return 1
        if self.settings.cores:
            return self.settings.cores
        if self._uses_xdist(tree):  # One run takes the cores already.
            return 1
        return min(MOST_CORES, _usable_cores())

    def _uses_xdist(self, tree: Tree) -> bool:
        texts = [tree.text(path).text for path in _PYTEST_CONFIGURATION if path in tree.files]
        texts.append(" ".join([*self.environment.recipe.test_args, *self.settings.test_args]))
        return "pytest-xdist" in self.environment.packages and any(map(_XDIST_OPTION.search, texts))

    def record_reach(self, tree: Tree, seen: SessionResult, *, is_sample: bool = False) -> None:
        """Keep what a run of the whole suite on unpatched code reached. A sample never replaces a fuller record."""
        if not seen.collected or (is_sample and self._record_file("reach").exists()):
            return
        record = ReachRecord.of(tree, seen, is_sample=is_sample)
        write_cached(self._record_file("reach"), record.model_dump_json().encode())
        write_cached(self._record_file("times"), SuiteTimes.of(seen).model_dump_json().encode())

    def reach_record(self) -> ReachRecord | None:
        return self._read(self._record_file("reach"), ReachRecord)

    def suite_times(self) -> SuiteTimes:
        return self._read(self._record_file("times"), SuiteTimes) or SuiteTimes()

    def remember(self, tree: Tree, request: PytestRequest, seen: SessionResult) -> None:
        # A failure that the machine caused would otherwise hide that test's regressions from then on.
        if not seen.was_disturbed:
            write_cached(self._cache_file(tree, request), seen.model_dump_json().encode())
        if request.selection == Selection():
            self.record_reach(tree, seen, is_sample=request.order.budget is not None and bool(seen.unreached))

    def recall(self, tree: Tree, request: PytestRequest) -> SessionResult | None:
        return None if self.fresh else self._read(self._cache_file(tree, request), SessionResult)

    def _read(self, file: Path, kind: type[Value]) -> Value | None:
        data = read_cached(file)
        if data:
            with suppress(ValidationError):
                return kind.model_validate_json(data)
        return None

    def _record_file(self, name: str) -> Path:
        key = digest_of([name, CACHE_FORMAT, self.environment.id, self.settings.test_args])
        return self.store.folder("cache/reach") / key

    def _cache_file(self, tree: Tree, request: PytestRequest) -> Path:
        return self.store.folder("cache/tests") / self._cache_key(tree, request)

    def _cache_key(self, tree: Tree, request: PytestRequest) -> str:
        settings = self.settings
        # Only a run that no time limit ended is cached, so the limits made no difference to it.
        asked = request.model_dump(mode="json", exclude={"limits": True, "order": {"stop_after"}})
        return digest_of(
            [
                CACHE_FORMAT,
                sha256(b"".join(guest_files().values())),
                self.environment.replace(tests=None, sample=None, notices=()).digest,
                tree.files,
                asked,
                [settings.test_args, settings.services_command, settings.test_timeout],
                [settings.sandbox_memory_mb, settings.sandbox_processes],
                {name: value.get_secret_value() for name, value in settings.test_env.items()},
            ]
        )


def invocation(tree: Tree, request: PytestRequest) -> tuple[dict[str, bytes], list[str]]:
    """Give the files for the sandbox (the guest and its request), and the paths for pytest's command line."""
    asked = request.model_dump(mode="json") | {"wanted_paths": paths_to_collect(request.selection.tests, tree)}
    paths = [f"./{path}" for path in request.selection.paths if exists(path, tree)]
    return guest_files() | {journal.REQUEST: canonical_json(asked)}, paths


class _TestProgress(Forwarding):
    """Turns the plugin's counts, which come among the lines of output, into progress."""

    def __init__(self, listener: Monitor, *, advises_budget: bool = True) -> None:
        super().__init__(listener)
        self._advises_budget = advises_budget
        self._first_count: tuple[float, int] | None = None

    def log(self, line: str) -> None:
        progress = PROGRESS_LINE.fullmatch(line)
        if not progress:
            super().log(line)
            return
        done, total = map(int, progress.groups())
        self.advance(done, total)
        self._warn_of_long_run(done, total)

    def _warn_of_long_run(self, done: int, total: int) -> None:
        if self._first_count is None:
            self._first_count = (time.monotonic(), done)
        started, done_at_start = self._first_count
        seconds_spent = time.monotonic() - started
        seconds_left = seconds_spent * (total - done) / max(done - done_at_start, 1)
        if seconds_spent >= _SECONDS_TO_ESTIMATE and seconds_left >= LONG_RUN_SECONDS and self._advises_budget:
            self._advises_budget = False
            minutes_left = counted(round(seconds_left / 60), "minute")
            self.notice(
                f"{done:,} of {total:,} tests have run, with about {minutes_left} left. "
                "A test budget would run only those nearest to the change."
            )


def _usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _is_worth_restarting(seen: SessionResult) -> bool:
    if seen.timed_out or seen.out_of_budget or EVERYTHING in seen.uncollected:
        return False
    hangs = [name for name in seen.endings if seen.state(name) == "hung"]
    may_have_tests_left = bool(seen.unreached) or not seen.collected
    return may_have_tests_left and len(hangs) < MAX_HANGS


def _with_run_apart(seen: SessionResult, paths: tuple[str, ...], apart: SessionResult) -> SessionResult:
    """Add to `seen` a run of only these uncollected paths, if any of them could be collected there."""
    recovered = {path: seen.text(path) for path in paths if apart.state(path) != "collection_error"}
    if not recovered:
        return seen
    still_uncollected = {path: found for path, found in seen.uncollected.items() if path not in recovered}
    apart = apart.replace(halted=seen.halted or apart.halted)
    seen = seen.replace(uncollected=still_uncollected, run_apart=seen.run_apart | recovered)
    return seen.followed_by(apart)


def _name_clashes(seen: SessionResult, tree: Tree) -> list[tuple[str, ...]]:
    """Group by folder the uncollected paths whose top module or package has a namesake in another folder.

    pytest cannot import both `a/test_x.py` and `b/test_x.py` in one process, unless the folders are packages.
    """
    errors = [path for path in seen.collection_errors if seen.state(path) == "collection_error" and path != EVERYTHING]
    if not errors:
        return []
    folders_by_name = defaultdict(set)
    for path in tree.files:
        if path.endswith(".py"):
            top = _top_module(path, tree)
            folders_by_name[top.name].add(top.parent)
    clashes_by_folder = defaultdict(list)
    for path in errors:
        file = path if path in tree.files else f"{path}/conftest.py"
        top = _top_module(file, tree)
        if "::" not in path and len(folders_by_name[top.name]) > 1:
            clashes_by_folder[top.parent].append(path)
    return [tuple(paths) for paths in clashes_by_folder.values()]


def _top_module(path: str, tree: Tree) -> PurePosixPath:
    """Give the outermost package that holds a file, or the file itself if none does."""
    top = PurePosixPath(path)
    while top.parent.name and f"{top.parent}/__init__.py" in tree.files:
        top = top.parent
    return top
