"""`repopilot launch`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from repopilot.cli.invocation import EnvFile, Json, invocation

if TYPE_CHECKING:
    from repopilot.batch.launch import RowReport

Workers = Annotated[int | None, typer.Option("--workers", min=1, help="How many local Dask workers to start.")]
Scheduler = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster with this scheduler.")
]


def launch(
    config: Annotated[Path, typer.Option("--config", help="A RepoLaunch config.json.")],
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
    env_file: EnvFile = None,
) -> None:
    """Build a Docker image in which the tests run for each repository of a dataset."""
    from repopilot.batch.config import read_config
    from repopilot.batch.launch import Batch, RowProgress
    from repopilot.cli.terminal import show

    def say(line: str) -> None:
        show(line, stderr=True)

    with invocation(as_json, env_file) as call:
        read = read_config(config)
        read = read.replace(max_workers=workers or read.max_workers)
        batch = Batch(read, call.settings, call.monitor, lambda row: RowProgress(row.instance_id, say), scheduler)
        report = batch.launch(lambda row, done, total: say(f"[{done} of {total}] {_line(row)}"))
        failures = [row for row in report.rows if not row.ok]
        skipped = sum(row.skipped for row in report.rows)
        summary = f"{len(report.rows) - len(failures)} of {len(report.rows)} rows are ready"
        summary += f" ({skipped} not run again; `overwrite` redoes them)" * bool(skipped)
        call.emit(report, *map(_line, failures), f"{summary}. The results are in {report.workspace_root}.")
    if failures:
        raise typer.Exit(1)


def _line(row: "RowReport") -> str:
    if row.ok:
        return f"{row.instance_id} is ready as {row.docker_image}"
    return f"{row.instance_id} failed: {row.exception} Its logs are in {row.folder}."
