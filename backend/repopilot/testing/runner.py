"""Running pytest on a tree in an environment, and reading what our plugin reports."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import resources
from pathlib import PurePosixPath, PureWindowsPath

from pydantic import BaseModel, FiniteFloat, ValidationError

from repopilot.domain.environment import Environment
from repopilot.domain.frozen import canonical_json, digest_of, sha256
from repopilot.domain.monitor import Monitor
from repopilot.domain.report import Outcome
from repopilot.sandbox.protocol import Completed
from repopilot.sandbox.workspace import open_workspace
from repopilot.settings import Settings
from repopilot.source.tree import Tree
from repopilot.store.cached import read_cached, write_cached
from repopilot.store.home import Store
from repopilot.testing.plugin import journal
from repopilot.testing.plugin.names import EVERYTHING, file_of, function_of
from repopilot.testing.request import PytestRequest, exists, heads_of
from repopilot.testing.results import FAILING, Ending, Load, Result, SessionResult, TracedLines, Uncollected
from repopilot.testing.scrubbing import Scrubber
from repopilot.testing.summaries import tail

CACHE_FORMAT = 1
MAX_RESTARTS = 10
MAX_HANGS = 3

_PACKAGE = "repopilot_plugin"
_ARGUMENTS = ("-p", f"{_PACKAGE}.hooks", "-p", "no:randomly", "--rootdir=.")


@dataclass(frozen=True)
class PytestRunner:
    store: Store
    environment: Environment
    settings: Settings
    fresh: bool = False
    """Trust no earlier run of the unpatched code."""

    def run(self, tree: Tree, request: PytestRequest, monitor: Monitor) -> SessionResult:
        """One pytest process, in a copy of the tree that is then thrown away."""
        monitor.check()
        selection = request.selection
        asked = request.model_dump(mode="json") | {"heads": heads_of(selection.tests, tree)}
        files = _plugin_files() | {journal.REQUEST: canonical_json(asked)}
        paths = [f"./{path}" for path in selection.paths if exists(path, tree)]
        command = ["-m", "pytest", *_ARGUMENTS, *self.environment.recipe.test_args, *self.settings.test_args, *paths]
        with open_workspace(self.environment, _without_bytecode(tree), self.settings, self.store, files=files) as place:
            done = place.python(command, timeout=self.settings.test_timeout, monitor=monitor)
            monitor.tested(done.seconds)
            events, hangs = place.read(journal.EVENTS) or b"", place.read(journal.HANGS) or b""
            scrub = Scrubber(self.settings, place.project, tree=tree)
        return observe(events, hangs.decode(errors="replace"), done, scrub)

    def run_through(self, tree: Tree, request: PytestRequest, monitor: Monitor) -> SessionResult:
        """Every test gets its turn, even if some end the process."""
        seen = self.run(tree, request, monitor)
        return self.resume(tree, request, seen, monitor) if seen.endings else seen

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
    log = tail(scrub.output(done.output))
    ending: Ending = "hung" if hangs or done.timed_out else "crashed"
    last_words = "\n".join(scrub.output(hangs).splitlines()[:STACK_LINES]) or log

    results = _results(of["finished"], {event.test: event.text for event in of["mistake"]})
    cut_off = _cut_off(events)
    results |= {event.test: Result(ending, text=last_words) for event in cut_off if event.event == "started"}
    uncollected = {event.test: Uncollected("skipped", event.text) for event in of["passed_over"]}
    uncollected |= {event.test: Uncollected("collection_error", event.text) for event in of["uncollectable"]}
    uncollected |= {file_of(e.test): Uncollected(ending, last_words) for e in cut_off if e.event == "collecting"}
    if not of["collected"] and not cut_off:
        uncollected[EVERYTHING] = Uncollected("hung" if ending == "hung" else "collection_error", last_words)

    return SessionResult(
        collected=tuple(dict.fromkeys(test for event in of["collected"] for test in event.tests)),
        deselected=tuple(dict.fromkeys(test for event in of["deselected"] for test in event.tests)),
        results=results,
        uncollected=uncollected,
        halted=bool(of["halted"] or cut_off or done.timed_out),
        timed_out=done.timed_out,
        exit_hung=last_words if of["exiting"] and ending == "hung" and not cut_off else None,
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
            if PurePosixPath(event.file).is_absolute() or PureWindowsPath(event.file).is_absolute():
                event.file = scrub.output(event.file)
            yield event


def _results(finished: list[Event], mistakes: dict[str, str]) -> dict[str, Result]:
    """Where two tests share an id, a failure is the one that stands."""
    results: dict[str, Result] = {}
    for event in finished:
        if event.outcome and not (event.test in results and results[event.test].state in FAILING):
            mistake = mistakes.get(event.test) if event.outcome in FAILING else None
            results[event.test] = Result(event.outcome, round(event.seconds, 4), event.text, mistake)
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
