"""Cold runs on several cores at once, and within one deadline.

The judge asks for its runs one after another. It may `start` one that it expects to ask for, and is then handed that
run's result. A wrong guess wastes a core, and changes no outcome.
"""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import partial

from repopilot.domain.environment import Environment
from repopilot.domain.errors import Stopped
from repopilot.domain.monitor import Monitor
from repopilot.runner.cold import Runner
from repopilot.runner.deadline import Deadline
from repopilot.runner.reach_record import ReachRecord, SuiteTimes
from repopilot.runner.request import Limits, PytestRequest
from repopilot.runner.results import SessionResult
from repopilot.settings import Settings
from repopilot.source.tree import Tree

_POLL_SECONDS = 0.05
_MOST_REPORTS_KEPT = 1000
_SECONDS_TO_END = 5
"""A run that its own limit is about to end is waited for, since its result then serves."""


class OutOfBudget(Exception):
    """The time that the test budget allows the whole command ended a run, or left none for it."""

    def __init__(self, seen: SessionResult | None = None) -> None:
        self.seen = seen or SessionResult(halted=True)
        """What that run had seen by then."""


class _Relay(Monitor):
    """Keeps what a run reports on its own thread, until the thread that waits for the run passes it on."""

    def __init__(self) -> None:
        self.cancelled = threading.Event()
        self.progressed_at: float | None = None
        self._reports: deque[Callable[[Monitor], None]] = deque(maxlen=_MOST_REPORTS_KEPT)

    def advance(self, done: int, total: int | None = None, unit: str = "items") -> None:
        self.progressed_at = time.monotonic()
        self._reports.append(lambda monitor: monitor.advance(done, total))

    def log(self, line: str) -> None:
        self._reports.append(lambda monitor: monitor.log(line))

    def notice(self, message: str) -> None:
        self._reports.append(lambda monitor: monitor.notice(message))

    def tested(self, seconds: float) -> None:
        self._reports.append(lambda monitor: monitor.tested(seconds))

    def check(self) -> None:
        if self.cancelled.is_set():
            raise Stopped

    def pass_on(self, monitor: Monitor) -> None:
        while self._reports:
            self._reports.popleft()(monitor)


@dataclass(frozen=True, eq=False)
class _StartedRun:
    tree: Tree
    request: PytestRequest
    relay: _Relay
    future: Future[SessionResult]

    def runs(self, tree: Tree, request: PytestRequest) -> bool:
        """Whether this is the run that is asked for, but for its time limits and for watching more modules."""
        watches_enough = request.watch.items() <= self.request.watch.items()
        is_same = self.request.replace(limits=request.limits, watch=request.watch) == request
        return watches_enough and is_same and self.tree.files == tree.files

    def cancel(self) -> None:
        self.future.cancel()
        self.relay.cancelled.set()


class RunPool:
    """The cores and the deadline that all the runs for one verdict share. Leaving it ends those still under way."""

    def __init__(self, cores: int, deadline: Deadline | None = None) -> None:
        self.cores = cores
        self.deadline = deadline
        self.was_disturbed = False
        """Whether a crash, a hang or one of our limits ended a run that was used."""
        self._threads = ThreadPoolExecutor(cores, "pytest")
        self._runs: list[_StartedRun] = []

    def __enter__(self) -> "RunPool":
        return self

    def __exit__(self, *_: object) -> None:
        for run in self._runs:
            run.cancel()
        self._threads.shutdown()

    def submit(self, tree: Tree, request: PytestRequest, run: Callable[[Monitor], SessionResult]) -> _StartedRun:
        relay = _Relay()

        def work() -> SessionResult:
            relay.progressed_at = time.monotonic()
            return run(relay)

        started = _StartedRun(tree, request, relay, self._threads.submit(work))
        self._runs = [*(other for other in self._runs if not other.future.done()), started]
        return started


class PooledRunner(Runner):
    """A runner whose runs share a pool."""

    def __init__(self, runner: Runner, pool: RunPool) -> None:
        self._runner = runner
        self._pool = pool
        self._started: list[_StartedRun] = []

    @property
    def environment(self) -> Environment:
        return self._runner.environment

    @property
    def settings(self) -> Settings:
        return self._runner.settings

    def recall(self, tree: Tree, request: PytestRequest) -> SessionResult | None:
        return self._runner.recall(tree, request)

    def remember(self, tree: Tree, request: PytestRequest, seen: SessionResult) -> None:
        self._runner.remember(tree, request, seen)

    def reach_record(self) -> ReachRecord | None:
        return self._runner.reach_record()

    def suite_times(self) -> SuiteTimes:
        return self._runner.suite_times()

    def cores_for(self, tree: Tree) -> int:
        return self._pool.cores

    def start(self, tree: Tree, request: PytestRequest) -> None:
        if self._pool.cores > 1 and not self._started_run(tree, request):
            self._started.append(self._submit(tree, request))

    def cancel_started(self) -> None:
        while self._started:
            self._started.pop().cancel()

    def run(self, tree: Tree, request: PytestRequest, monitor: Monitor) -> SessionResult:
        """Run one pytest process. Raises `OutOfBudget` at the deadline, unless the request has an end of its own."""
        monitor.check()
        seen = self._result_of_started_run(tree, request, monitor)
        if seen is None and self._pool.cores > 1:
            seen = _result(self._submit(tree, request), monitor)
        if seen is None:
            seen = self._run_within_deadline(tree, request, monitor)
        self._pool.was_disturbed |= seen.was_disturbed
        if seen.out_of_budget and request.order.stop_after is None:
            raise OutOfBudget(seen)
        return seen

    def _started_run(self, tree: Tree, request: PytestRequest) -> _StartedRun | None:
        return next((run for run in self._started if run.runs(tree, request)), None)

    def _result_of_started_run(self, tree: Tree, request: PytestRequest, monitor: Monitor) -> SessionResult | None:
        """Take the result of a run that was started early. None if there is none, or its time limits made it differ."""
        started = self._started_run(tree, request)
        if started is None:
            return None
        self._started.remove(started)
        has_other_limits = started.request.limits != request.limits
        seen = _result(started, monitor, _longest_wait(request.limits) if has_other_limits else None)
        if seen is None:
            return None
        hung = [name for name in seen.endings if seen.state(name) == "hung"]
        if any(started.request.limits.of(name) < request.limits.of(name) for name in hung):
            return None
        return seen

    def _submit(self, tree: Tree, request: PytestRequest) -> _StartedRun:
        return self._pool.submit(tree, request, partial(self._run_within_deadline, tree, request))

    def _run_within_deadline(self, tree: Tree, request: PytestRequest, monitor: Monitor) -> SessionResult:
        deadline = self._pool.deadline
        if deadline is None:
            return self._runner.run(tree, request, monitor)
        if not deadline.left:
            raise OutOfBudget
        seconds = min(deadline.left, request.order.stop_after or deadline.left)
        return self._runner.run(tree, request.replace(order=request.order.replace(stop_after=seconds)), monitor)


def _longest_wait(limits: Limits) -> float:
    """The longest that a run under these limits goes on without finishing a test."""
    return max(limits.startup, limits.usual, *limits.tests.values()) + _SECONDS_TO_END


def _result(run: _StartedRun, monitor: Monitor, most_idle_seconds: float | None = None) -> SessionResult | None:
    """Wait for a run. It is given up, and the result is None, if it finishes no test for `most_idle_seconds`."""
    while wait([run.future], _POLL_SECONDS).not_done:
        monitor.check()
        run.relay.pass_on(monitor)
        progressed_at = run.relay.progressed_at
        if most_idle_seconds and progressed_at and time.monotonic() - progressed_at > most_idle_seconds:
            run.cancel()
            return None
    run.relay.pass_on(monitor)
    return run.future.result()
