"""A run as every interface shows it, with the actions that it allows."""

from datetime import datetime
from typing import Literal

from repopilot.domain.environment import EnvironmentDescription
from repopilot.domain.evidence import ContextPack
from repopilot.domain.frozen import Frozen
from repopilot.domain.model import ModelChoice
from repopilot.domain.patch import Patch
from repopilot.domain.plan import Author, Critique, Plan
from repopilot.domain.report import TestReport, Verdict
from repopilot.domain.run import Gate, PauseCause, Progress, Stage, Status
from repopilot.store.runs import ApprovalRow, AttemptRow, RunRow
from repopilot.workflow.brief import SnapshotSummary
from repopilot.workflow.context import CONTEXT, RunContext

Action = Literal["approve", "reject", "revise", "pause", "resume", "cancel", "export"]

ACTIONS: dict[Status, tuple[Action, ...]] = {
    "running": ("pause", "cancel"),
    "waiting": ("approve", "revise", "reject", "pause", "cancel"),
    "paused": ("resume", "revise", "reject", "cancel"),
    "failed": ("revise", "reject", "cancel"),
    "approved": ("export",),
    "rejected": (),
    "cancelled": (),
}


class RunSummary(Frozen):
    id: str
    title: str
    repository_id: str
    repository_name: str
    repository_path: str
    status: Status
    stage: Stage
    reason: str | None
    """Why it is paused, failed or rejected, and what to do next."""
    paused_for: PauseCause | None
    interrupted: bool
    """Paused because the process that drove it has gone."""
    stopping: bool
    """A pause or a cancellation has been asked for, and has not yet taken effect."""
    progress: Progress | None
    verdict: Verdict | None
    revision: int
    actions: tuple[Action, ...]
    created_at: datetime
    updated_at: datetime


class RunPage(Frozen):
    items: tuple[RunSummary, ...]
    total: int
    next_offset: int | None


class Pending(Frozen):
    gate: Gate
    hash: str


class DiffView(Frozen):
    text: str
    """For reading. The exact bytes are the ones that `sha256` names, and that an export holds."""
    sha256: str
    files: tuple[str, ...]


class AttemptView(Frozen):
    number: int
    revision: int
    author: Author
    verdict: Verdict | None
    held: bool
    diff: DiffView
    report: TestReport | None
    report_sha256: str | None
    critique: Critique | None


class RunView(RunSummary):
    pending: Pending | None
    issue: str
    feedback: str
    snapshot: SnapshotSummary
    model: ModelChoice
    environment: EnvironmentDescription
    fallbacks: tuple[str, ...]
    plan: Plan | None
    plan_hash: str | None
    context: ContextPack | None
    proposed_diff: DiffView | None
    """A diff that gate 1 shows, and that is tested once it is approved."""
    attempts: tuple[AttemptView, ...]
    """Those of every revision, oldest first."""
    approvals: tuple[ApprovalRow, ...]

    @property
    def latest(self) -> AttemptView | None:
        """The last attempt, if it belongs to the current revision."""
        return self.attempts[-1] if self.attempts and self.attempts[-1].revision == self.revision else None


def run_summary(run: RunRow, *, is_driven: bool) -> RunSummary:
    interrupted = run.status == "running" and not is_driven
    status: Status = "paused" if interrupted else run.status
    gone = f"The process that drove this run has ended. Go on with `repopilot resume {run.id}`."
    return RunSummary(
        **run.model_dump(exclude={"status", "reason", "progress", "stop_request"}),
        status=status,
        reason=gone if interrupted else run.reason,
        interrupted=interrupted,
        stopping=status == "running" and run.stop_request is not None,
        progress=run.progress if status == "running" else None,
        actions=ACTIONS[status],
    )


def run_view(record: RunContext, *, is_driven: bool) -> RunView:
    brief, gate = record.brief, record.waiting_at
    proposal = record.proposal if record.is_planned else None
    pending = record.gate_hash(gate) if gate else None
    return RunView(
        **dict(run_summary(record.run, is_driven=is_driven)),
        pending=Pending(gate=gate, hash=pending) if gate and pending else None,
        issue=proposal.issue if proposal else brief.issue,
        feedback=brief.feedback,
        snapshot=brief.snapshot,
        model=brief.model,
        environment=brief.environment_description,
        fallbacks=proposal.fallbacks if proposal else (),
        plan=proposal.plan if proposal else None,
        plan_hash=record.gate_hash("plan"),
        context=record.context if proposal else record.made(CONTEXT, ContextPack),
        proposed_diff=_diff_view(record, brief.given.patch) if brief.given else None,
        attempts=tuple(_attempt_view(record, row) for row in record.ledger.attempts),
        approvals=record.ledger.approvals,
    )


def _attempt_view(record: RunContext, row: AttemptRow) -> AttemptView:
    attempt = record.attempt(row)
    return AttemptView(
        number=row.number,
        revision=row.revision,
        author=row.author,
        verdict=attempt.report.verdict if attempt.report else None,
        held=row.held,
        diff=_diff_view(record, attempt.patch),
        report=attempt.report,
        report_sha256=row.report,
        critique=attempt.critique,
    )


def _diff_view(record: RunContext, patch: Patch) -> DiffView:
    return DiffView(text=record.diff_text(patch), sha256=patch.diff_sha256, files=patch.paths)
