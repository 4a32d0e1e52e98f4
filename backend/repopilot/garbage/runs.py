"""What the runs still need, and forgetting those that ended with no patch."""

from collections.abc import Iterator
from functools import partial

from sqlalchemy import delete

from repopilot.domain.environment import Environment
from repopilot.domain.run import Status
from repopilot.garbage.files import ID
from repopilot.garbage.items import Garbage
from repopilot.store.home import Store
from repopilot.store.runs import RunRow, Runs
from repopilot.store.tables import metadata
from repopilot.workflow.context import RunContext, lock_name

_DROPPED: tuple[Status, ...] = ("rejected", "cancelled")


def _rows(store: Store) -> list[RunRow]:
    return Runs(store.database).page()[0]


def _is_open(run: RunRow) -> bool:
    """A failed run is open too, since it can be revised."""
    return run.status not in ("approved", *_DROPPED)


def open_runs(store: Store) -> set[str]:
    return {run.id for run in _rows(store) if _is_open(run)}


def environments_in_use(store: Store, cutoff: float) -> list[Environment]:
    """Those of open runs, and of runs that ended lately."""
    using = (run for run in _rows(store) if _is_open(run) or run.updated_at.timestamp() >= cutoff)
    return [RunContext(store, run.id).environment for run in using]


def any_at_work(store: Store) -> bool:
    """This includes a run that is starting, whose lock is held before it is in the tables."""
    return any(store.locks.is_held(file.stem) for file in store.locks.folder.glob(f"{lock_name(ID)}.lock"))


def dropped_runs(store: Store, cutoff: float) -> Iterator[Garbage]:
    for run in _rows(store):
        if run.status in _DROPPED and run.updated_at.timestamp() < cutoff:
            yield Garbage("runs", run.id, 0, partial(_forget, store, run.id))


def _forget(store: Store, run_id: str) -> bool:
    with store.database.write() as connection:
        for table in reversed(metadata.sorted_tables):
            if (column := table.c.get("id" if table.name == "runs" else "run_id")) is not None:
                connection.execute(delete(table).where(column == run_id))
    return True
