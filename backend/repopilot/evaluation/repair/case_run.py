"""One case through the real workflow, with both approvals given automatically."""

import time

from repopilot.domain.errors import Fault, Stopped
from repopilot.domain.evidence import Citation
from repopilot.domain.monitor import Forwarding, Monitor
from repopilot.domain.plan import Plan
from repopilot.evaluation.repair.judgement import judge_diff
from repopilot.evaluation.repair.places import changed_places, hits, places_of
from repopilot.evaluation.repair.preparation import PreparedCase
from repopilot.evaluation.repair.results import CaseResult, Finished, WorkflowResult
from repopilot.evaluation.repair.transcript import Transcribing
from repopilot.llm.provider import Provider
from repopilot.settings import SettingsSource
from repopilot.source.tree import Tree
from repopilot.testing.targets import reproduction_target, trial_of
from repopilot.workflow.service import Service
from repopilot.workflow.steering import Steering
from repopilot.workflow.views import RunView

APPROVER = "repopilot eval repair"


class _Clock(Forwarding):
    """Stops the work at the time limit, and adds up the time in pytest."""

    def __init__(self, limit: float, listener: Monitor) -> None:
        super().__init__(listener)
        self._started, self._limit = time.monotonic(), limit
        self.pytest_seconds = 0.0
        self.ran_out = False

    @property
    def seconds(self) -> float:
        return round(time.monotonic() - self._started, 2)

    def tested(self, seconds: float) -> None:
        self.pytest_seconds += seconds

    def check(self) -> None:
        super().check()
        if self.seconds > self._limit:
            self.ran_out = True
            raise Stopped("The time limit was reached.")


def run_case(
    prepared: PreparedCase, source: SettingsSource, model: Provider, limit: float, monitor: Monitor
) -> Finished:
    """The workflow is given the folder, the report and the environment. A fault is raised: it is no result."""
    case, transcribing = prepared.case, Transcribing(model)
    service, clock = Service(source, transcribing), _Clock(limit, monitor)
    steering = Steering(environment=prepared.runner.environment.id)
    run = service.start(prepared.root, case.issue, steering, monitor=monitor).run(clock)
    planner_seconds = clock.seconds if run.pending else None
    while run.pending:
        run = service.approve(run.id, run.pending.hash, by=APPROVER, automatic=True).run(clock)
    seconds, timed_out = clock.seconds, clock.ran_out and run.status != "approved"
    if run.status == "paused":
        service.cancel(run.id)
    if not timed_out and run.status not in ("approved", "failed") and run.verdict != "inconclusive":
        raise Fault((run.reason or "The run was stopped").partition(". Then go on")[0] + ".")

    diffs = [service.store.blobs.get(attempt.diff.sha256) for attempt in run.attempts]
    plan, reproduction = run.plan, run.plan and run.plan.checks.reproduction
    test = reproduction_target(prepared.runner, prepared.faulty, reproduction, monitor) if reproduction else None
    replies = [call.reply for call in transcribing.calls if call.reply]
    workflow = WorkflowResult(
        run=run.id,
        ending=f"Stopped at the limit of {limit:g} s." if timed_out else run.reason or "",
        reached_gate_1=planner_seconds is not None,
        exact_citations=bool(plan and cites_exactly(plan, prepared.faulty)),
        grounded=bool(plan and is_grounded(plan, prepared.faulty, prepared.mended)),
        has_reproduction=test is not None,
        valid_reproduction=bool(test and not trial_of(test).set_aside and prepared.tells_them_apart(test, monitor)),
        verdict=run.latest.verdict if run.latest else None,
        attempts=len(run.attempts),
        planner_seconds=planner_seconds,
        model_seconds=round(sum(call.seconds for call in transcribing.calls), 2),
        pytest_seconds=round(clock.pytest_seconds, 2),
    )
    result = CaseResult(
        id=case.id,
        case_sha256=case.digest,
        judgement=judge_diff(prepared, diffs[-1] if diffs else b"", monitor),
        seconds=seconds,
        timed_out=timed_out,
        model_calls=len(transcribing.calls),
        input_tokens=sum(reply.input_tokens for reply in replies),
        output_tokens=sum(reply.output_tokens for reply in replies),
        workflow=workflow,
    )
    files = {f"attempt-{number}.diff": diff for number, diff in enumerate(diffs, 1)}
    return Finished(result, transcribing.files() | files | {"trace.txt": _trace(service, run)})


def cites_exactly(plan: Plan, tree: Tree) -> bool:
    """Checked against the files themselves, and not against the evidence that the workflow cut from them."""

    def is_exact(cited: Citation) -> bool:
        lines = tree.text(cited.path).excerpt(cited.start_line, cited.end_line) if cited.path in tree.files else ""
        return bool(lines) and lines == cited.quote

    return bool(plan.citations) and all(map(is_exact, plan.citations))


def is_grounded(plan: Plan, faulty: Tree, mended: Tree) -> bool:
    """It quotes, exactly, a definition that the reference fix changes, and its scope has room for that fix."""
    fix = changed_places(faulty, mended)
    spans = (places_of(faulty, cited.path, range(cited.start_line, cited.end_line + 1)) for cited in plan.citations)
    in_scope = all(place.path in plan.files for place in fix)
    return cites_exactly(plan, faulty) and in_scope and any(hits(places, fix) for places in spans)


def _trace(service: Service, run: RunView) -> bytes:
    events = service.trace(run.id)
    lines = (
        f"{(event.at - events[0].at).total_seconds():7.1f} s  {event.kind:9}  {event.summary}\n" for event in events
    )
    return "".join(lines).encode(errors="replace")
