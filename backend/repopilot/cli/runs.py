"""The commands that read, stop or export a run."""

from pathlib import Path
from typing import Annotated

from typer import Option, echo

from repopilot.cli import options
from repopilot.cli.invocation import EnvFile, Json, invocation
from repopilot.domain.errors import Refusal


def runs(
    limit: Annotated[int, Option(min=1, help="How many to list.")] = 50, as_json: Json = False, env_file: EnvFile = None
) -> None:
    """List runs, those that wait for you first."""
    from repopilot.cli.run_display import run_table
    from repopilot.workflow.service import Service

    with invocation(as_json, env_file) as call:
        page = Service(call.source).runs(limit=limit)
        call.emit({"runs": page.items, "total": page.total}, *run_table(page))


def show(
    run: options.Run,
    diff: Annotated[bool, Option("--diff", help="Print only the latest diff.")] = False,
    trace: Annotated[bool, Option("--trace", help="Print the audit trace.")] = False,
    as_json: Json = False,
    env_file: EnvFile = None,
) -> None:
    """Show a run as it stands."""
    from repopilot.cli.run_display import diff_block, next_steps, trace_table, whole_run
    from repopilot.workflow.service import Service

    with invocation(as_json, env_file) as call:
        service = Service(call.source)
        view = service.view(run)
        events, shown = service.trace(view.id), view.latest.diff if view.latest else view.proposed_diff
        if as_json or not (diff or trace):
            extras = ({"trace": events} if trace else {}) | ({"diff": shown and shown.text} if diff else {})
            call.emit(dict(view) | extras, *whole_run(view), *next_steps(view))
            return
        if diff and shown is None:
            raise Refusal(f"Run {view.id} has no diff yet. One is written once its plan is approved.")
        if diff and shown and call.prints_to_terminal:
            call.say(diff_block(shown))
        elif diff and shown:
            echo(service.store.blobs.get(shown.sha256), nl=False)
        if trace:
            call.say(trace_table(events))


def reject(
    run: options.Run,
    reason: Annotated[str, Option(metavar="TEXT", help="Why, for the record.")] = "",
    as_json: Json = False,
    env_file: EnvFile = None,
) -> None:
    """End a run without a patch."""
    from repopilot.cli.review import Review

    with invocation(as_json, env_file) as call:
        review = Review(call, run)
        review.conclude(review.service.reject(run, reason))


def pause(run: options.Run, as_json: Json = False, env_file: EnvFile = None) -> None:
    """Stop a run's current step, keeping every finished one."""
    from repopilot.cli.review import Review
    from repopilot.cli.run_display import next_steps

    with invocation(as_json, env_file) as call:
        view = Review(call, run).service.pause(run)
        call.emit(view, *next_steps(view))


def cancel(run: options.Run, as_json: Json = False, env_file: EnvFile = None) -> None:
    """Stop a run for good."""
    from repopilot.cli.review import Review

    with invocation(as_json, env_file) as call:
        review = Review(call, run)
        review.conclude(review.service.cancel(run))


def export(
    run: options.Run,
    out: Annotated[Path | None, Option(metavar="DIR", help="Where to write; the data folder by default.")] = None,
    mbox: Annotated[bool, Option("--mbox", help="Also write fix.mbox, a commit that `git am` takes.")] = False,
    as_json: Json = False,
    env_file: EnvFile = None,
) -> None:
    """Write an approved run's fix.patch, receipt.json and report.md."""
    from repopilot.cli.review import Review

    with invocation(as_json, env_file) as call:
        review = Review(call, run)
        review.export(review.service.view(run), out, mbox=mbox)
