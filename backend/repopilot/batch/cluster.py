"""Doing the same work for many items: in this process, on local Dask workers, or on a Dask cluster."""

import logging
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from itertools import islice
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import uuid4

from repopilot.domain.errors import Fault, InputError
from repopilot.domain.monitor import SILENT, Monitor

if TYPE_CHECKING:
    from distributed import Client

Item = TypeVar("Item")
Result = TypeVar("Result")

_GET_DASK = "Install RepoPilot with its `cluster` extra"
_CONNECT_SECONDS = 10
_POLL_SECONDS = 1
_DASK_SETTINGS = {
    # A scheduler serves its logs over plain HTTP even with no dashboard.
    "distributed.scheduler.http.routes": [],
    # Dask samples itself many times a second for its dashboard, which takes processor time from the tests.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
}


def parallel_map(
    work: Callable[[Item, Monitor], Result],
    items: Iterable[Item],
    *,
    workers: int = 1,
    scheduler: str | None = None,
    monitor: Monitor = SILENT,
    monitor_for: Callable[[Item], Monitor] | None = None,
) -> Iterator[tuple[Item, Future[Result]]]:
    """Call `work` on each item, and yield the item as it finishes, with a future of its result or its exception.

    Work, items and results are pickled, so no disk need be shared. An item whose worker dies is done again by another.
    What `work` tells its monitor reaches `monitor_for(item)`.
    """
    monitor_for = monitor_for or (lambda _: monitor)
    if (scheduler or workers > 1) and find_spec("distributed"):
        with _connected(workers, scheduler) as client:
            yield from _on_dask(client, work, items, monitor, monitor_for)
        return
    if scheduler:
        raise InputError(f"--scheduler needs Dask, which is not installed. {_GET_DASK}.")
    if workers > 1:
        monitor.notice(f"Dask is not installed, so the work is done one item at a time. {_GET_DASK}.")
    for item in items:
        monitor.check()
        yield item, _call_into_future(work, item, monitor_for(item))


def _call_into_future(call: Callable[..., Result], *arguments: object) -> Future[Result]:
    future: Future[Result] = Future()
    try:
        future.set_result(call(*arguments))
    except Exception as error:
        future.set_exception(error)
    return future


@contextmanager
def _connected(workers: int, scheduler: str | None) -> Iterator["Client"]:
    """Connect to the given Dask scheduler, or else start a local cluster for the length of the block."""
    import dask
    from distributed import Client, LocalCluster

    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_DASK_SETTINGS))
        cluster = scheduler or stack.enter_context(
            LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                # A scheduler runs whatever it is sent, so other accounts of this machine must not reach it.
                security=True,
                protocol="tls://",
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                memory_limit=0,
                silence_logs=logging.CRITICAL,
            )
        )
        try:
            client = Client(cluster, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise Fault(
                f"No Dask scheduler answers at {cluster} ({error}). Start one with `dask scheduler`, "
                "and give the address that it prints, such as tcp://10.0.0.5:8786."
            ) from error
        yield stack.enter_context(client)


def _on_dask(
    client: "Client",
    work: Callable[[Item, Monitor], Result],
    items: Iterable[Item],
    monitor: Monitor,
    monitor_for: Callable[[Item], Monitor],
) -> Iterator[tuple[Item, Future[Result]]]:
    topic = f"repopilot-{uuid4().hex}"
    waiting = enumerate(items)
    running: dict[Any, Item] = {}
    item_monitors: dict[int, Monitor] = {}
    finished: SimpleQueue[Any] = SimpleQueue()

    def pass_on_event(event: tuple[float, tuple[int, str, str]]) -> None:
        _, (number, method, text) = event
        item_monitor = item_monitors.get(number, SILENT)
        getattr(item_monitor, method)(text)

    client.subscribe_topic(topic, pass_on_event)
    if not _count_threads(client):
        monitor.notice("The scheduler has no workers yet. Waiting for one: `dask worker ADDRESS` starts it.")
    while True:
        monitor.check()
        # Items are taken only as workers need them, since one may carry a whole repository.
        free_slots = max(0, 2 * _count_threads(client) + 1 - len(running))
        for number, item in islice(waiting, free_slots):
            item_monitors[number] = monitor_for(item)
            future = client.submit(_ClusterTask(work, item, _Relay(topic, number)), key=f"{topic}-{number}")
            running[future] = item
            future.add_done_callback(finished.put)
        if not running:
            return
        try:
            future = finished.get(timeout=_POLL_SECONDS)
        except Empty:
            continue
        # This raises if the scheduler has gone. The client then cancels every task, which says nothing of the items.
        _count_threads(client)
        yield running.pop(future), _call_into_future(_dask_result, future)


def _count_threads(client: "Client") -> int:
    """Count the threads of all workers. Raises `Fault` if the scheduler has gone."""
    try:
        return sum(client.nthreads().values())
    except (OSError, AttributeError) as error:  # A client that has lost its scheduler sets it to None.
        raise Fault("The Dask scheduler has gone. Start it again, then repeat this command.") from error


def _dask_result(future: Any) -> Any:
    from distributed import KilledWorker

    try:
        return future.result()
    except KilledWorker as error:
        raise Fault("Every worker that took this up died. Check the workers' memory and logs.") from error


class _Relay(Monitor):
    """Sends what a worker reports to the client that is waiting for it."""

    def __init__(self, topic: str, number: int) -> None:
        self._topic, self._number = topic, number

    def step(self, doing: str) -> None:
        self._send("step", doing)

    def log(self, line: str) -> None:
        self._send("log", line)

    def notice(self, message: str) -> None:
        self._send("notice", message)

    def _send(self, method: str, text: str) -> None:
        from distributed import get_worker

        get_worker().log_event(self._topic, (self._number, method, text))


class _ClusterTask:
    """One call of `work`, wrapped because Dask would search plain arguments for tasks and rebuild their containers."""

    def __init__(self, work: Callable[[Any, Monitor], Any], item: object, relay: Monitor) -> None:
        self._work, self._item, self._relay = work, item, relay

    def __call__(self) -> Any:
        return self._work(self._item, self._relay)
