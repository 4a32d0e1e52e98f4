"""The steps between the gates. Each does nothing if its result is recorded already."""

from collections.abc import Iterator
from typing import Literal

from repopilot.diffs.policy import PatchPolicy
from repopilot.domain.errors import Explanation, NextStep, Refusal
from repopilot.domain.frozen import Frozen
from repopilot.domain.patch import Patch
from repopilot.domain.plan import Critique
from repopilot.domain.report import TestReport
from repopilot.domain.run import MAX_MODEL_ATTEMPTS
from repopilot.repair.conversation import Unusable
from repopilot.repair.critic import criticise
from repopilot.repair.patcher import FailedAttempt, write_patch
from repopilot.store.runs import AttemptRow
from repopilot.testing.evaluate import evaluate
from repopilot.testing.targets import try_reproduction
from repopilot.workflow import advice
from repopilot.workflow.advice import Pause
from repopilot.workflow.context import RunContext
from repopilot.workflow.monitoring import stopwatch
from repopilot.workflow.patches import add_attempt, patch_for_plan, source_files
from repopilot.workflow.steering import AuthoredPatch

Writer = Literal["write", "retry"]

REPRODUCED, UNUSABLE = "reproduced", "unusable"


class UnusablePatch(Frozen):
    """Neither of the model's replies was a patch, which ends its turn."""

    why: Explanation


def next_writer(run: RunContext) -> Writer | None:
    """Only the model's own genuine failure earns a retry, and only once for each approved plan."""
    inputs, tried = run.inputs, run.tried
    if not run.is_approved("plan") or run.row.verdict == "inconclusive":
        return None
    if inputs.given:
        return None if tried else "write"
    if any(row.author == "user" or row.edited_by_user for row in tried):
        return None
    written = sum(row.author == "model" for row in tried)
    if inputs.uses_model and written < MAX_MODEL_ATTEMPTS and UNUSABLE not in run.rows.steps:
        return "retry" if written else "write"
    return None


def reproduce(run: RunContext) -> None:
    reproduction = run.proposal.plan.checks.reproduction
    if reproduction is None or REPRODUCED in run.rows.steps or run.tried:
        return
    event = run.trace.begin("test", "Began to run the reproduction on unpatched code")
    result = try_reproduction(run.runner, run.tree, reproduction, run.monitor)
    run.trace.complete(event, result.set_aside or "The reproduction fails on unpatched code, as it should")
    run.finish({REPRODUCED: result})


def write(run: RunContext) -> None:
    try:
        add_attempt(run, run.inputs.given or AuthoredPatch(patch=_ask_patcher(run), author="model"))
    except Unusable as unusable:
        run.finish({UNUSABLE: UnusablePatch(why=unusable.explanation)})


def test(run: RunContext) -> None:
    row = run.tried[-1]
    if row.held:
        why = ", since the local sandbox isolates nothing" if run.environment.sandbox == "local" else ""
        release = NextStep("Read it, then test it", "resume")
        run.runs.update(run.id, stage="patch")
        raise Pause(f"The diff is written and held untested{why}.", cause="held_diff", steps=[release])
    seconds, event = stopwatch(), run.trace.begin("test", f"Began to test attempt {row.number}")
    patched = run.tree.patched(run.attempt(row).patch)
    report = evaluate(run.tree, patched, run.proposal.plan.checks, run.runner, run.monitor)
    run.trace.complete(event, report.summary, verdict=report.verdict, report=report.digest, seconds=seconds())
    run.runs.update_attempt(run.id, row.number, report.verdict, report=run.store.blobs.save(report))
    run.reload()


def critique(run: RunContext) -> None:
    row, proposal = run.tried[-1], run.proposal
    failed = _as_failed(run, row)
    if failed is None or failed.critique:
        return
    try:
        found = criticise(
            run.model, proposal.issue, proposal.plan, run.evidence, failed.diff, failed.report, run.monitor
        )
    except Refusal:
        found = Critique(finding="The critic gave no usable reply, so the retry has only the failures.", advice="")
    run.runs.update_attempt(run.id, row.number, run.row.verdict, critique=run.store.blobs.save(found))
    run.trace.add("critic", found.finding)
    run.reload()


def hand_back(run: RunContext) -> None:
    """Stops the run, with the ways on, for as long as nobody but the reviewer can take it further."""
    report = run.attempt(run.tried[-1]).report if run.tried else None
    if not run.is_approved("plan") or (run.tried and not report) or run.gate_hash("patch") or next_writer(run):
        return
    if report and report.verdict == "inconclusive":
        raise Pause(f"{report.summary} No attempt was spent.", cause="inconclusive")
    message = " ".join(_what_was_tried(run, report))
    if report:
        raise Refusal(message, cause="tests_failed", steps=advice.after_failed_tests(report, run))
    if run.inputs.uses_model:
        raise Refusal(message, cause="unusable_reply")
    raise Pause(message, cause="needs_diff", steps=[advice.GIVE_DIFF])


def earlier_attempt(run: RunContext) -> FailedAttempt | None:
    """The tested attempt of an earlier revision that the reviewer's feedback is about."""
    number = run.inputs.follows_attempt
    return _as_failed(run, run.rows.attempts[number - 1]) if number else None


def _what_was_tried(run: RunContext, report: TestReport | None) -> Iterator[str]:
    if report:
        yield report.summary
    if unusable := run.made(UNUSABLE, UnusablePatch):
        yield unusable.why.message
    if not report and not run.inputs.uses_model:
        yield "No model is in use."


def _as_failed(run: RunContext, row: AttemptRow) -> FailedAttempt | None:
    attempt = run.attempt(row)
    return FailedAttempt(run.diff_text(attempt.patch), attempt.report, attempt.critique) if attempt.report else None


def _ask_patcher(run: RunContext) -> Patch:
    plan, settings = run.proposal.plan, run.settings
    last = run.tried[-1] if run.tried else None
    policy = PatchPolicy(source_files(plan), settings.max_patch_files, settings.max_patch_bytes)
    patch = write_patch(
        run.model,
        run.tree,
        run.proposal.issue,
        plan.replace(files=policy.scope),
        run.evidence,
        policy,
        previous=_as_failed(run, last) if last else earlier_attempt(run),
        not_again=run.attempt(last).patch if last else None,
        feedback=run.inputs.feedback,
        monitor=run.monitor,
    )
    return patch_for_plan(run.tree, run.tree.contents_of(patch), plan.files, plan.checks.reproduction, settings)
