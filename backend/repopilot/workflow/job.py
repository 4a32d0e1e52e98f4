"""Driving a run while holding its lock."""

from collections.abc import Callable
from dataclasses import dataclass

from filelock import FileLock

from repopilot.domain.errors import RepoPilotError
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.llm.provider import Provider
from repopilot.settings import Settings
from repopilot.store.home import Store
from repopilot.workflow.context import RunContext
from repopilot.workflow.endings import Ending, Pause, ending_of, settle
from repopilot.workflow.views import RunView, run_view
from repopilot.workflow.watch import Watch


@dataclass(frozen=True)
class Job:
    """A run that is ready to go on. It holds the run's lock, so the run reads as running, until `run` returns."""

    run_id: str
    _store: Store
    _lock: FileLock
    _equip: Callable[[RunContext], tuple[Settings, Provider]]

    def run(self, monitor: Monitor = SILENT) -> RunView:
        """Work until a gate, a pause, a failure or the end. Call it once, from any thread."""
        try:
            record = RunContext(self._store, self.run_id)
            settle(record, self._drive(record, monitor))
            return run_view(record, is_driven=False)
        finally:
            self._lock.release()

    def _drive(self, record: RunContext, monitor: Monitor) -> Ending:
        # The graph brings LangGraph and every step with it, which reading a run has no need of.
        from repopilot.workflow.graph import advance
        from repopilot.workflow.replay import Replaying
        from repopilot.workflow.work import Work

        watch = Watch(record.runs, record.id, monitor)
        try:
            settings, provider = self._equip(record)
            advance(Work(record, settings, Replaying(provider, record, watch), watch))
        except (Pause, RepoPilotError, OSError) as error:
            return ending_of(error, record.id)
        finally:
            watch.end()
        return Ending("waiting")
