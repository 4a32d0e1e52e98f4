"""Passing a gate: an approval names the hash that the reviewer saw, and counts once."""

import getpass
from datetime import UTC, datetime

from repopilot.domain.errors import Conflict
from repopilot.domain.run import ApprovedRun
from repopilot.source.snapshots import changed_since
from repopilot.store.runs import ApprovalRow
from repopilot.workflow.context import RunContext
from repopilot.workflow.issues import typed_text

_MAX_NAME = 200


def approve(record: RunContext, seen: str, *, by: str | None, automatic: bool, hold: bool) -> None:
    """The caller holds the run's lock."""
    gate, seen = record.waiting_at, seen.strip().lower()
    if gate is None or seen != record.gate_hash(gate):
        raise Conflict(f"{_what_changed(record, seen)} `repopilot show {record.id}` shows it as it stands.")
    if not record.brief.snapshot.ref and (changed := drift(record)):
        raise Conflict(
            f"The approval is refused as stale: {', '.join(changed)} changed after this run's snapshot. "
            f"`repopilot revise {record.id} --refresh` carries the plan and the diff to the new code."
        )
    name = " ".join(typed_text(by or "").split())[:_MAX_NAME] or _user_name()
    approval = ApprovalRow(
        revision=record.run.revision,
        gate=gate,
        hash=seen,
        by=name,
        at=datetime.now(UTC),
        automatic=automatic,
        hold=hold,
    )
    record.runs.approve(record.id, approval)
    summary = f"{name} approved the {gate}{' automatically' if automatic else ''}"
    record.trace.add("approval", summary, gate=gate, hash=seen, automatic=automatic)


def drift(record: RunContext) -> list[str]:
    """The files in scope that the user's repository no longer holds as the snapshot does."""
    return changed_since(record.tree.snapshot, record.root, record.proposal.plan.files)


def approved_run(record: RunContext) -> ApprovedRun:
    plan_approval, patch_approval = record.approval("plan"), record.approval("patch")
    assert plan_approval and patch_approval
    return ApprovedRun(
        repository_name=record.run.repository_name,
        proposal=record.proposal,
        snapshot=record.tree.snapshot,
        context=record.context,
        attempts=tuple(map(record.attempt, record.ledger.attempts)),
        plan_approval=plan_approval.approval,
        patch_approval=patch_approval.approval,
        model=record.brief.model,
        environment=record.environment,
        fallbacks=record.proposal.fallbacks,
    )


def _what_changed(record: RunContext, seen: str) -> str:
    if used := next((row for row in record.ledger.approvals if row.hash == seen), None):
        return f"{used.by} already approved that {used.gate} at {used.at:%Y-%m-%d %H:%M} UTC; an approval counts once."
    if record.waiting_at is None:
        return f"Run {record.id} is not waiting at a gate, so there is nothing to approve."
    now = f"the plan of revision {record.run.revision}"
    if record.waiting_at == "patch":
        now = f"the tested patch of attempt {record.tried[-1].number}"
    return f"Run {record.id} waits on {now}, which has another hash: yours is mistyped, or the run has moved on."


def _user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"
