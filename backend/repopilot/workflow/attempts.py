"""The steps between the gates. Each does nothing if its result is recorded already."""

from typing import Literal

from repopilot.domain.errors import Refusal
from repopilot.domain.patch import Patch
from repopilot.domain.plan import Author, Critique
from repopilot.domain.report import EXPORTABLE, TestReport
from repopilot.domain.run import MAX_MODEL_ATTEMPTS
from repopilot.repair.conversation import Unusable
from repopilot.repair.critic import criticise
from repopilot.repair.patcher import FailedAttempt, write_patch
from repopilot.store.runs import AttemptRow
from repopilot.testing.evaluate import evaluate
from repopilot.testing.targets import try_reproduction
from repopilot.workflow.context import RunContext
from repopilot.workflow.endings import Pause
from repopilot.workflow.scope import model_policy, patch_for_plan
from repopilot.workflow.work import Work, stopwatch

Next = Literal["accept", "retry", "reviewer"]


def write(work: Work) -> None:
    record, brief = work.record, work.record.brief
    if not record.tried or (record.tried[-1].critique and what_next(record) == "retry"):
        if reproduction := record.proposal.plan.checks.reproduction:
            trial = try_reproduction(work.runner, record.tree, reproduction, work.watch)
            if not record.tried:
                record.trace.add("test", trial.set_aside or "The reproduction fails on unpatched code, as it should")
        if brief.given:
            add_attempt(record, brief.given.patch, brief.given.author)
        elif brief.uses_model:
            add_attempt(record, _retry(work) if record.tried else _ask_patcher(work), "model")
        else:
            raise Pause(
                "pasted_diff", f"No model is in use. Give your diff with `repopilot revise {record.id} --patch FILE`."
            )
    if record.tried[-1].held:
        local = record.environment.sandbox == "local"
        raise Pause(
            "held_diff",
            f"The diff is written and held untested{', since the local sandbox isolates nothing' if local else ''}. "
            f"Read it, then test it with `repopilot resume {record.id}`.",
        )


def test(work: Work) -> None:
    record, row = work.record, work.record.tried[-1]
    if row.report:
        return
    seconds = stopwatch()
    report = evaluate(
        record.tree,
        record.tree.patched(record.attempt(row).patch),
        record.proposal.plan.checks,
        work.runner,
        work.watch,
    )
    record.runs.update_attempt(record.id, row.number, report.verdict, report=record.store.blobs.save(report))
    record.trace.add("test", report.summary, verdict=report.verdict, report=report.digest, seconds=seconds())
    record.reload()


def what_next(record: RunContext) -> Next:
    """Only the model's own genuine failure earns a retry, and only once for each approved plan."""
    if record.run.verdict in EXPORTABLE:
        return "accept"
    by_model = record.brief.given is None and all(row.author == "model" for row in record.tried)
    has_tries = len(record.tried) < MAX_MODEL_ATTEMPTS
    return "retry" if record.run.verdict == "failed" and by_model and has_tries else "reviewer"


def critique(work: Work) -> None:
    record, row = work.record, work.record.tried[-1]
    failed = _as_failed(record, row)
    if failed is None or failed.critique:
        return
    proposal = record.proposal
    try:
        found = criticise(
            work.model, proposal.issue, proposal.plan, record.context, failed.diff, failed.report, work.watch
        )
    except Refusal:
        found = Critique(finding="The critic gave no usable reply, so the retry has only the failures.", advice="")
    record.runs.update_attempt(record.id, row.number, record.run.verdict, critique=record.store.blobs.save(found))
    record.trace.add("critic", found.finding)
    record.reload()


def hand_back(work: Work) -> None:
    """Ends the drive with the verdict and the ways on from it."""
    record = work.record
    report = _last_report(record)
    if report.verdict == "inconclusive":
        raise Pause("fault", f"{report.summary} No attempt was spent. Go on with `repopilot resume {record.id}`.")
    raise Refusal(f"{report.summary} {_ways_on(record)}")


def add_attempt(record: RunContext, patch: Patch, author: Author) -> None:
    approval = record.approval("plan")
    assert approval
    unisolated = author == "model" and record.environment.sandbox == "local" and not approval.automatic
    requested = approval.hold and not record.tried and (author == "model" or record.brief.given is not None)
    number = len(record.ledger.attempts) + 1
    attempt = AttemptRow(
        revision=record.run.revision,
        number=number,
        author=author,
        held=requested or unisolated,
        patch=record.store.blobs.save(patch),
    )
    record.runs.add_attempt(record.id, attempt)
    summary = f"Attempt {number}, by the {author}, changes {', '.join(patch.paths)}"
    record.trace.add("patch", summary, diff_sha256=patch.diff_sha256)
    record.reload()


def earlier_attempt(record: RunContext) -> FailedAttempt | None:
    """The tested attempt of an earlier revision that the reviewer's feedback is about."""
    number = record.brief.follows_attempt
    return _as_failed(record, record.ledger.attempts[number - 1]) if number else None


def _as_failed(record: RunContext, row: AttemptRow) -> FailedAttempt | None:
    attempt = record.attempt(row)
    return FailedAttempt(record.diff_text(attempt.patch), attempt.report, attempt.critique) if attempt.report else None


def _last_report(record: RunContext) -> TestReport:
    report = record.attempt(record.tried[-1]).report
    assert report
    return report


def _ways_on(record: RunContext) -> str:
    doubted = _last_report(record).doubt_reproduction
    ways = "--no-test, or --test FILE with a better one" if doubted else "--feedback, --edit or --patch"
    return f"Go on with `repopilot revise {record.id}` and {ways}."


def _retry(work: Work) -> Patch:
    """If it comes to nothing, the reviewer still needs the first attempt's verdict."""
    record = work.record
    try:
        return _ask_patcher(work)
    except Unusable as unusable:
        problem = f"The model's second patch was refused. {unusable.problem}"
        raise Refusal(f"{_last_report(record).summary} {problem} {_ways_on(record)}") from None


def _ask_patcher(work: Work) -> Patch:
    record, plan = work.record, work.record.proposal.plan
    policy = model_policy(plan, work.settings)
    patch = write_patch(
        work.model,
        record.tree,
        record.proposal.issue,
        plan.replace(files=policy.scope),
        record.context,
        policy,
        previous=_as_failed(record, record.tried[-1]) if record.tried else earlier_attempt(record),
        not_again=record.attempt(record.tried[-1]).patch if record.tried else None,
        feedback=record.brief.feedback,
        monitor=work.watch,
    )
    return patch_for_plan(
        record.tree, record.tree.contents_of(patch), plan.files, plan.checks.reproduction, work.settings
    )
