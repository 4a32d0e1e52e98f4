"""Running pytest on a tree in an environment, and reading what our plugin reports."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import resources
from pathlib import PurePosixPath, PureWindowsPath
from typing import TYPE_CHECKING, Protocol

from pydantic import BaseModel, FiniteFloat, ValidationError

from repopilot.domain.environment import Environment
from repopilot.domain.frozen import canonical_json, digest_of, sha256
from repopilot.domain.monitor import Forwarding, Monitor
from repopilot.domain.report import Outcome
from repopilot.sandbox.protocol import Completed
from repopilot.sandbox.workspace import open_workspace
from repopilot.settings import Settings
from repopilot.source.tree import Tree
from repopilot.store.cached import read_cached, write_cached
from repopilot.store.home import Store
from repopilot.testing.plugin import journal
from repopilot.testing.plugin.names import EVERYTHING, PROGRESS, exit_fault, file_of, function_of
from repopilot.testing.request import PytestRequest, exists, heads_of
from repopilot.testing.results import FAILING, Ending, Load, Result, SessionResult, TracedLines, Uncollected
from repopilot.testing.scrubbing import Scrubber
from repopilot.testing.summaries import counted, tail

CACHE_FORMAT = 2
MAX_RESTARTS = 10
MAX_HANGS = 3
LONG_RUN_SECONDS = 120
"""With this much left, the user hears of the test budget."""

_PACKAGE = "repopilot_plugin"
PLUGIN_ARGUMENTS: tuple[str, ...] = ("-p", f"{_PACKAGE}.hooks", "-p", "no:randomly", "--rootdir=.")
# pytest's own limits often cut a failed comparison off before the difference. Those older than 8.4 ignore these.
PLUGIN_ARGUMENTS += ("-o", "truncation_limit_lines=40", "-o", "truncation_limit_chars=2000")
_PROGRESS = re.compile(rf"\n?{PROGRESS} (\d{{1,9}}) (\d{{1,9}})\n?")
_SECONDS_TO_ESTIMATE = 15
_TESTS_FAILED = 1


class Runner(Protocol):
    """What a verdict needs of pytest. A subclass gives `run`, and the rest is built on that."""

    if TYPE_CHECKING:  # A real property would stand in the way of a dataclass's field.

        @property
        def environment(self) -> Environment: ...

        @property
        def settings(self) -> Settings: ...

    def run(self, tree: Tree, request: PytestRequest, monitor: Monitor) -> SessionResult:
        """One pytest process."""

    def recall(self, tree: Tree, request: PytestRequest) -> SessionResult | None:
        return None

    def remember(self, tree: Tree, request: PytestRequest, seen: SessionResult) -> None:
        return None

    def run_through(self, tree: Tree, request: PytestRequest, monitor: Monitor) -> SessionResult:
        """Every test gets its turn, even if some end the process or pytest cannot import two of their files at once."""
        return self.finish(tree, request, self.run(tree, request, monitor), monitor)

    def finish(self, tree: Tree, request: PytestRequest, seen: SessionResult, monitor: Monitor) -> SessionResult:
        if seen.endings:
            seen = self.resume(tree, request, seen, monitor)
        for paths in _name_clashes(seen, tree):
            apart = self.run(tree, request.replace(selection=request.selection.replace(paths=paths)), monitor)
            errors = {path: seen.text(path) for path in paths if apart.state(path) != "collection_error"}
            others = {path: found for path, found in seen.uncollected.items() if path not in errors}
            if errors:
                seen = seen.replace(uncollected=others, run_apart=seen.run_apart | errors).followed_by(
                    apart.replace(halted=seen.halted or apart.halted)
                )
        return seen

    def resume(self, tree: Tree, request: PytestRequest, seen: SessionResult, monitor: Monitor) -> SessionResult:
        """Run what `seen` did not reach, starting pytest again after each crash or hang."""
        for _ in range(MAX_RESTARTS):
            remains = (seen.unreached or not seen.collected) and EVERYTHING not in seen.uncollected
            if not remains or seen.timed_out or sum(seen.state(name) == "hung" for name in seen.endings) >= MAX_HANGS:
                break
            rest = request.selection.without({*seen.results, *seen.endings}, seen.collected)
            later = self.run(tree, request.replace(selection=rest), monitor)
            ended_anew = set(later.endings) - set(seen.endings)
            seen = seen.followed_by(later)
            if not ended_anew:
                break
        return seen

    def run_cached(self, tree: Tree, request: PytestRequest, monitor: Monitor, doing: str) -> SessionResult:
        """For unpatched code, whose outcomes serve every attempt."""
        if seen := self.recall(tree, request):
            return seen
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
    """Trust no earlier run of the unpatched code."""

    def run(self, tree: Tree, request: PytestRequest, monitor: Monitor) -> SessionResult:
        monitor.check()
        files, paths = invocation(tree, request)
        command = [
            "-m",
            "pytest",
            *PLUGIN_ARGUMENTS,
            *self.environment.recipe.test_args,
            *self.settings.test_args,
            *paths,
        ]
        with open_workspace(self.environment, _without_bytecode(tree), self.settings, self.store, files=files) as place:
            done = place.python(command, timeout=self.settings.test_timeout, monitor=_TestProgress(monitor))
            monitor.tested(done.seconds)
            events, hangs = place.read(journal.EVENTS) or b"", place.read(journal.HANGS) or b""
            scrub = Scrubber(self.settings, place.project, tree=tree)
        return observe(events, hangs.decode(errors="replace"), done, scrub)

    def remember(self, tree: Tree, request: PytestRequest, seen: SessionResult) -> None:
        # When pytest cannot even start, the user is likely to mend the cause and try again.
        if EVERYTHING not in seen.uncollected:
            write_cached(self.store.folder("cache/tests") / self._key(tree, request), seen.model_dump_json().encode())

    def recall(self, tree: Tree, request: PytestRequest) -> SessionResult | None:
        if not self.fresh:
            with suppress(OSError, ValidationError):
                file = self.store.folder("cache/tests") / self._key(tree, request)
                return SessionResult.model_validate_json(read_cached(file) or b"")
        return None

    def _key(self, tree: Tree, request: PytestRequest) -> str:
        settings = self.settings
        return digest_of(
            [
                CACHE_FORMAT,
                sha256(b"".join(_plugin_files().values())),
                self.environment.replace(tests=None, notices=()).digest,
                tree.files,
                request.digest,
                [settings.test_args, settings.services_command, settings.test_timeout],
                [settings.sandbox_memory_mb, settings.sandbox_processes],
                {name: value.get_secret_value() for name, value in settings.test_env.items()},
            ]
        )


def invocation(tree: Tree, request: PytestRequest) -> tuple[dict[str, bytes], list[str]]:
    """The plugin with its request, and the paths that pytest is given."""
    asked = request.model_dump(mode="json") | {"heads": heads_of(request.selection.tests, tree)}
    paths = [f"./{path}" for path in request.selection.paths if exists(path, tree)]
    return _plugin_files() | {journal.REQUEST: canonical_json(asked)}, paths


class _TestProgress(Forwarding):
    """Turns the plugin's counts, which come among the lines of output, into progress."""

    def __init__(self, listener: Monitor) -> None:
        super().__init__(listener)
        self._first: tuple[float, int] | None = None
        self._warned = False

    def log(self, line: str) -> None:
        if not (found := _PROGRESS.fullmatch(line)):
            super().log(line)
            return
        done, total = map(int, found.groups())
        self.advance(done, total)
        started, done_then = self._first = self._first or (time.monotonic(), done)
        spent = time.monotonic() - started
        left = spent * (total - done) / max(done - done_then, 1)
        if spent >= _SECONDS_TO_ESTIMATE and left >= LONG_RUN_SECONDS and not self._warned:
            self._warned = True
            self.notice(
                f"{done:,} of {total:,} tests have run, with about {counted(round(left / 60), 'minute')} left. "
                "A test budget would run only those nearest to the change."
            )


def _name_clashes(seen: SessionResult, tree: Tree) -> list[tuple[str, ...]]:
    """Uncollected paths whose top module or package has a namesake in another folder, grouped by their own folder."""
    errors = [path for path in seen.collection_errors if seen.state(path) == "collection_error" and path != EVERYTHING]
    folders, groups = defaultdict(set), defaultdict(list)
    for top in {_top_module(path, tree) for path in tree.files if errors and path.endswith(".py")}:
        folders[top.name].add(top.parent)
    for path in errors:
        top = _top_module(path if path in tree.files else f"{path}/conftest.py", tree)
        if "::" not in path and len(folders[top.name]) > 1:
            groups[top.parent].append(path)
    return [tuple(paths) for paths in groups.values()]


def _top_module(path: str, tree: Tree) -> PurePosixPath:
    top = PurePosixPath(path)
    while top.parent.name and f"{top.parent}/__init__.py" in tree.files:
        top = top.parent
    return top


@cache
def _plugin_files() -> dict[str, bytes]:
    modules = sorted(resources.files("repopilot.testing.plugin").iterdir(), key=lambda file: file.name)
    return {f"{_PACKAGE}/{file.name}": file.read_bytes() for file in modules if file.name.endswith(".py")}


def _without_bytecode(tree: Tree) -> Tree:
    """Bytecode that someone committed could be loaded in place of the source."""
    return tree.with_files(dict.fromkeys(path for path in tree.files if "__pycache__/" in path))


STACK_LINES = 12


class Event(BaseModel, defer_build=True):
    event: str
    process: int
    test: str = ""
    tests: list[str] = []
    outcome: Outcome | None = None
    text: str = ""
    seconds: FiniteFloat = 0
    fixture_seconds: FiniteFloat = 0
    mistake: str | None = None
    faults: tuple[str, ...] = ()
    subtests: tuple[tuple[str, str], ...] = ()
    name: str = ""
    file: str = ""
    sha256: str = ""
    executed: frozenset[int] = frozenset()
    code: frozenset[int] = frozenset()


def observe(journal: bytes, hangs: str, done: Completed, scrub: Scrubber) -> SessionResult:
    events = list(_parse(journal, scrub))
    of: dict[str, list[Event]] = defaultdict(list)
    for event in events:
        of[event.event].append(event)
    log = tail(scrub.output(_PROGRESS.sub("", done.output)))
    ending: Ending = "hung" if hangs or done.timed_out else "crashed"
    last_words = "\n".join(scrub.output(hangs).splitlines()[:STACK_LINES]) or log

    results = _results(of["finished"])
    cut_off = _cut_off(events)
    results |= {event.test: Result(ending, text=last_words) for event in cut_off if event.event == "started"}
    uncollected = {event.test: Uncollected("skipped", event.text) for event in of["passed_over"]}
    uncollected |= {event.test: Uncollected("collection_error", event.text) for event in of["uncollectable"]}
    uncollected |= {file_of(e.test): Uncollected(ending, last_words) for e in cut_off if e.event == "collecting"}
    if not of["collected"] and not cut_off:
        uncollected[EVERYTHING] = Uncollected("hung" if ending == "hung" else "collection_error", last_words)

    collected = tuple(dict.fromkeys(test for event in of["collected"] for test in event.tests))
    if cut_off or of["halted"] or not results:
        exit = Result("passed")
    elif ending == "hung":
        tests_are_over = of["exiting"] or results.keys() >= set(collected)
        exit = Result("hung", text=last_words) if tests_are_over else Result("passed")
    else:
        saw_failure = any(event.outcome in FAILING for event in (*of["exiting"], *of["finished"]))
        exit = _exit(of["exit_fault"], done.exit_code, saw_failure, log)

    return SessionResult(
        collected=collected,
        deselected=tuple(dict.fromkeys(test for event in of["deselected"] for test in event.tests)),
        results=results,
        uncollected=uncollected,
        halted=bool(of["halted"] or cut_off or done.timed_out),
        timed_out=done.timed_out,
        exit=exit,
        loads=tuple(dict.fromkeys(Load(event.name, event.file, event.sha256) for event in of["loaded"])),
        lines=_lines(of["lines"]),
        startup_seconds=max((event.seconds for event in of["collected"]), default=0),
        fixture_seconds=max((event.fixture_seconds for event in of["finished"]), default=0),
        log=log,
        seconds=done.seconds,
    )


def _parse(journal: bytes, scrub: Scrubber) -> Iterator[Event]:
    def scrub_id(test: str) -> str:
        function = function_of(test)
        return function + scrub.exactly(test[len(function) :]) if len(test) > len(function) else test

    for line in journal.splitlines():
        # A process that is killed may leave half a line.
        with suppress(ValidationError):
            event = Event.model_validate_json(line)
            event.test, event.tests = scrub_id(event.test), [scrub_id(test) for test in event.tests]
            event.text = scrub.output(event.text)
            event.subtests = tuple((scrub.output(label), outcome) for label, outcome in event.subtests)
            if PurePosixPath(event.file).is_absolute() or PureWindowsPath(event.file).is_absolute():
                event.file = scrub.output(event.file)
            yield event


def _exit(faults: list[Event], code: int, saw_failure: bool, log: str) -> Result:
    """The exit code can only count against a run, and only where no failed test explains it."""
    if faults:
        # A hook may set the same status twice.
        named = dict.fromkeys((event.name, event.text) for event in faults)
        return Result("error", text="\n".join(text for _, text in named), faults=tuple(name for name, _ in named))
    if code == 0 or (code == _TESTS_FAILED and saw_failure):
        return Result("passed")
    return Result("error", text=f"pytest ended with {exit_fault(code)}.\n{log}", faults=(exit_fault(code),))


def _results(finished: list[Event]) -> dict[str, Result]:
    """Where two tests share an id, a failure is the one that stands."""
    results: dict[str, Result] = {}
    for event in finished:
        if event.outcome and not (event.test in results and results[event.test].state in FAILING):
            seconds = round(event.seconds, 4)
            results[event.test] = Result(
                event.outcome, seconds, event.text, event.mistake, event.faults, event.subtests
            )
    return results


def _cut_off(events: list[Event]) -> list[Event]:
    """What each process had begun and never finished."""
    begun: dict[int, Event] = {}
    for event in events:
        if event.event in ("collecting", "started"):
            begun[event.process] = event
        elif event.event in ("collected", "finished"):
            begun.pop(event.process, None)
    return list(begun.values())


def _lines(events: list[Event]) -> dict[str, TracedLines]:
    lines: dict[str, TracedLines] = {}
    for event in events:
        earlier = lines[event.file].executed if event.file in lines else frozenset()
        lines[event.file] = TracedLines(event.executed | earlier, event.code)
    return lines
