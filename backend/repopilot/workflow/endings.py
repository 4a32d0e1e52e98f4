"""Where a drive ends, and the status that the run is left in."""

from typing import NamedTuple

from repopilot.domain.errors import Fault, ProviderFault, Stopped
from repopilot.domain.run import PauseCause, Status
from repopilot.workflow.context import RunContext


class Ending(NamedTuple):
    status: Status
    reason: str | None = None
    paused_for: PauseCause | None = None


class Pause(Exception):
    """The run needs the reviewer before it can go on."""

    def __init__(self, cause: PauseCause, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause


def on_request(run_id: str) -> Ending:
    return Ending("paused", f"Go on with `repopilot resume {run_id}`.", "request")


def ending_of(error: Exception, run_id: str) -> Ending:
    if isinstance(error, Pause):
        return Ending("paused", str(error), error.cause)
    if isinstance(error, Stopped):
        return on_request(run_id)
    if not isinstance(error, Fault | OSError):
        return Ending("failed", str(error))
    reason = f"{str(error).rstrip('.')}. Then go on with `repopilot resume {run_id}`"
    if isinstance(error, ProviderFault):
        reason += f", or without a model: `repopilot revise {run_id} --provider none`"
    return Ending("paused", f"{reason}.", "fault")


def settle(record: RunContext, ending: Ending) -> None:
    """The caller holds the run's lock."""
    record.reload()
    if record.approval("patch"):
        record.runs.update(record.id, status="approved", stage="export", stop_request=None)
    else:
        ending = Ending("cancelled") if record.run.stop_request == "cancelled" else ending
        record.runs.update(record.id, **ending._asdict(), stop_request=None)
        if ending.status != "waiting":
            summary = ". ".join(filter(None, (ending.status.capitalize(), ending.reason)))
            record.trace.add("run", summary, status=ending.status)
    record.reload()
