"""A batch: check the files, decide what is left to do, spread it, and keep each result as it arrives."""

import time
from collections.abc import Callable, Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from repopilot.batch.checkout import bundle
from repopilot.batch.cluster import spread
from repopilot.batch.config import Config
from repopilot.batch.dataset import DatasetRow, read_dataset
from repopilot.batch.folder import BatchFolder
from repopilot.batch.results import RowResult
from repopilot.batch.rows import RowJob, RowOutcome, failed, launch_row, settings_for
from repopilot.domain.errors import Fault, InputError, Stopped
from repopilot.domain.frozen import Frozen
from repopilot.domain.monitor import Monitor
from repopilot.environments.agent.containers import require_engine
from repopilot.environments.agent.platforms import system_named
from repopilot.sandbox.engine import Engine
from repopilot.settings import Settings

_SECONDS_BETWEEN_LISTS = 30
"""Writing the lists after each of a thousand rows would take longer with every row."""


class RowReport(Frozen):
    instance_id: str
    ok: bool
    skipped: bool
    """Whether an earlier `launch` had finished it."""
    docker_image: str | None
    exception: str | None
    folder: Path


class LaunchReport(Frozen):
    workspace_root: Path
    rows: tuple[RowReport, ...]


@dataclass(frozen=True)
class Batch:
    config: Config
    settings: Settings
    monitor: Monitor
    watch: Callable[[DatasetRow], Monitor]
    scheduler: str | None = None

    def launch(self, on_finish: Callable[[RowReport, int, int], None]) -> LaunchReport:
        """`on_finish` hears of each row, with how many are done and how many there were to do."""
        config, batch_folder = self.config, BatchFolder(self.config.workspace_root)
        rows = read_dataset(config.dataset)
        chosen = _chosen(rows, config)
        settings = None if self.scheduler else settings_for(config, self.settings)
        if settings:
            require_engine(Engine(settings), system_named(config.os))
        with batch_folder.held(config.dataset):
            stored = ((row, batch_folder.result(row.instance_id, overwrite=config.overwrite)) for row in rows)
            results = {row.instance_id: found for row, found in stored if found and found.inputs == self._inputs(row)}
            starts = ((row, self._start(row, results.get(row.instance_id))) for row in chosen)
            jobs = [RowJob(row, config, start, settings) for row, start in starts if start]
            listed = 0.0
            try:
                with closing(self._outcomes(jobs)) as outcomes:
                    for done, outcome in enumerate(outcomes, 1):
                        batch_folder.keep(outcome, system_named(config.os))
                        name = outcome.result.instance_id
                        results[name] = outcome.result
                        on_finish(self._report(name, outcome.result, batch_folder, skipped=False), done, len(jobs))
                        if time.monotonic() - listed > _SECONDS_BETWEEN_LISTS:
                            batch_folder.list_successes(rows, results)
                            listed = time.monotonic()
            finally:
                batch_folder.list_successes(rows, results)
        worked = {job.row.instance_id for job in jobs}
        names = [row.instance_id for row in chosen]
        reports = (self._report(name, results.get(name), batch_folder, skipped=name not in worked) for name in names)
        return LaunchReport(workspace_root=batch_folder.root, rows=tuple(reports))

    def _inputs(self, row: DatasetRow) -> str:
        return row.inputs(self.config.image_of(row.instance_id))

    def _start(self, row: DatasetRow, earlier: RowResult | None) -> RowResult | None:
        """What to go on from, or None if nothing is left to do."""
        mode, again = self.config.mode, self.config.overwrite
        if mode.setup and (earlier is None or again or (earlier.retry and not earlier.completed)):
            return RowResult(instance_id=row.instance_id, inputs=self._inputs(row))
        if mode.organize and earlier and earlier.completed:
            left = again or earlier.retry or earlier.organize_completed is None
            return earlier.before_organize() if left else None
        return None

    def _outcomes(self, jobs: Sequence[RowJob]) -> Generator[RowOutcome, None, None]:
        if not jobs:
            return
        workers = min(self.config.max_workers, len(jobs))
        for job, future in spread(
            launch_row,
            map(self._packed, jobs),
            workers=workers,
            scheduler=self.scheduler,
            monitor=self.monitor,
            watch=lambda job: self.watch(job.row),
        ):
            try:
                outcome = future.result()
            except Stopped:
                raise
            except Exception as error:
                outcome = RowOutcome(failed(job.result, error))
            yield outcome

    def _packed(self, job: RowJob) -> RowJob:
        if self.scheduler and job.row.is_local:
            # A folder that cannot be bundled is the row's failure, which the worker then meets and reports.
            with suppress(Fault):
                return replace(job, bundle=bundle(job.row.source, self.config.cmd_timeout * 60))
        return job

    def _report(self, name: str, result: RowResult | None, batch_folder: BatchFolder, *, skipped: bool) -> RowReport:
        result = result or RowResult(instance_id=name, exception="It has not been set up. Turn on `mode.setup`.")
        ok = bool(result.organize_completed if self.config.mode.organize else result.completed)
        return RowReport(
            instance_id=name,
            ok=ok,
            skipped=skipped,
            docker_image=result.docker_image,
            exception=None if ok else result.exception,
            folder=batch_folder.folder(name),
        )


def _chosen(rows: list[DatasetRow], config: Config) -> list[DatasetRow]:
    if not config.instance_id:
        return rows if config.first_rows < 0 else rows[: config.first_rows]
    if named := [row for row in rows if row.instance_id == config.instance_id.strip()]:
        return named
    raise InputError(f"{config.dataset} has no row {config.instance_id!r}. Correct `instance_id` in the config.")


class RowProgress(Monitor):
    def __init__(self, name: str, say: Callable[[str], None]) -> None:
        self._name, self._say = name, say

    def step(self, doing: str) -> None:
        self._say(f"{self._name}: {doing}")

    def log(self, line: str) -> None:
        self._say(f"{self._name} | {line}")

    def notice(self, message: str) -> None:
        self.step(f"Note: {message}")
