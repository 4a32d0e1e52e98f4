"""Driving a run while holding its lock, and recording where the drive ended."""

from collections.abc import Callable
from dataclasses import dataclass

from filelock import FileLock

from repopilot.domain.errors import Fault, RepoPilotError, Stopped
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.domain.run import Status
from repopilot.llm.provider import Provider
from repopilot.settings import Settings
from repopilot.store.home import Store
from repopilot.workflow.record import Record
from repopilot.workflow.views import RunView, run_view
from repopilot.workflow.watch import Watch


@dataclass(frozen=True)
class Job:
    """A run that is ready to go on. It holds the run's lock, so the run reads as running, until `run` returns."""

    run_id: str
    _store: Store
    _lock: FileLock
    _equip: Callable[[Record], tuple[Settings, Provider]]

    def run(self, monitor: Monitor = SILENT) -> RunView:
        """Work until a gate, a pause, a failure or the end. Call it once, from any thread."""
        try:
            record = Record(self._store, self.run_id)
            status, reason = self._drive(record, monitor)
            _settle(record, status, reason)
            return run_view(record, is_driven=False)
        finally:
            self._lock.release()

    def _drive(self, record: Record, monitor: Monitor) -> tuple[Status, str | None]:
        # The graph brings LangGraph and every step with it, which reading a run has no need of.
        from repopilot.workflow.attempts import Pause
        from repopilot.workflow.graph import advance
        from repopilot.workflow.replay import Replaying
        from repopilot.workflow.work import Work

        watch = Watch(record.runs, record.id, monitor)
        try:
            settings, provider = self._equip(record)
            advance(Work(record, settings, Replaying(provider, record, watch), watch))
        except Stopped:
            return "paused", paused_on_request(record.id)
        except Pause as pause:
            return "paused", str(pause)
        except (Fault, OSError) as fault:
            return "paused", f"{str(fault).rstrip('.')}. Then go on with `repopilot resume {record.id}`."
        except RepoPilotError as refusal:
            return "failed", str(refusal)
        finally:
            watch.end()
        return "waiting", None


def paused_on_request(run_id: str) -> str:
    return f"Paused on request. Go on with `repopilot resume {run_id}`."


def _settle(record: Record, status: Status, reason: str | None) -> None:
    record.reload()
    if record.approval("patch"):
        record.runs.update(record.id, status="approved", stage="export", stop_request=None)
    elif record.run.stop_request == "cancelled":
        record.runs.update(record.id, status="cancelled", stop_request=None)
        record.trace.add("run", "Cancelled")
    else:
        record.runs.update(record.id, status=status, reason=reason, stop_request=None)
        if reason:
            record.trace.add("run", reason, status=status)
    record.reload()
