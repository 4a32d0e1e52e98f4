"""Driving a run while holding its lock, and the status in which that leaves it."""

from collections.abc import Callable
from dataclasses import dataclass

from filelock import BaseFileLock
from pydantic_core import to_jsonable_python

from repopilot.domain.errors import Explanation, RepoPilotError
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.domain.run import Status
from repopilot.workflow.advice import explain, pause_cause
from repopilot.workflow.context import RunContext
from repopilot.workflow.views import RunView, run_view


@dataclass(frozen=True)
class Job:
    """A run that is ready to go on. It holds the run's lock, so the run reads as running, until `run` returns."""

    run_id: str
    _lock: BaseFileLock
    _open: Callable[[Monitor], RunContext]

    def run(self, monitor: Monitor = SILENT) -> RunView:
        """Work until a gate, a pause, a failure or the end. Call it once, from any thread."""
        try:
            run = self._open(monitor)
            settle(run, *_drive(run))
            return run_view(run, is_driven=False)
        finally:
            self._lock.release()


def settle(run: RunContext, status: Status, why: Explanation | str) -> None:
    """The caller holds the run's lock."""
    run.reload()
    if run.row.stop_request == "cancelled":
        status, why = "cancelled", ""
    if run.approval("patch"):
        run.runs.update(run.id, status="approved", stage="export", stop_request=None)
    else:
        problem = why if isinstance(why, Explanation) else None
        run.runs.update(
            run.id,
            status=status,
            reason=str(why) or None,
            problem=to_jsonable_python(problem),
            paused_for=pause_cause(problem) if problem and status == "paused" else None,
            stop_request=None,
        )
        if status != "waiting":
            said = why.message if isinstance(why, Explanation) else why
            run.trace.add("run", ". ".join(filter(None, (status.capitalize(), said))), status=status)
    run.reload()


def _drive(run: RunContext) -> tuple[Status, Explanation | str]:
    # The graph brings LangGraph and every step with it, which reading a run has no need of.
    from repopilot.workflow.graph import advance

    try:
        advance(run)
    except (RepoPilotError, OSError) as error:
        return explain(error, run)
    finally:
        run.monitor.end()
    return "waiting", ""
