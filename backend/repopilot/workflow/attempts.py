"""The steps between the gates. Each does nothing if its result is recorded already."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from repopilot.diffs.policy import PatchPolicy
from repopilot.domain.errors import Explanation, NextStep, Refusal
from repopilot.domain.frozen import Frozen
from repopilot.domain.patch import Patch
from repopilot.domain.plan import Critique, Plan
from repopilot.domain.report import ReproductionTrial, TestReport
from repopilot.domain.run import MAX_MODEL_ATTEMPTS
from repopilot.domain.wording import listed
from repopilot.environments.gaps import environment_gaps
from repopilot.judge.judge import Change, judge
from repopilot.judge.policy import REPAIR
from repopilot.judge.strength.formatting import formatted
from repopilot.locate.twins import twins_left_by
from repopilot.repair.conversation import Conversation, Unusable
from repopilot.repair.critic import criticise
from repopilot.repair.patcher import FailedAttempt, MayAsk, PlanChange, write_patch
from repopilot.runner.summaries import gist
from repopilot.store.runs import AttemptRow
from repopilot.workflow import advice
from repopilot.workflow.advice import Pause
from repopilot.workflow.context import REPRODUCED, SLOW_MODEL, NewRevision, RunContext
from repopilot.workflow.conversations import continue_conversation
from repopilot.workflow.monitoring import stopwatch
from repopilot.workflow.patches import TAKEN_OVER, add_attempt, patch_for_plan, with_reproduction
from repopilot.workflow.reproducing import may_mend_test, revision_with_mended_test
from repopilot.workflow.steering import AuthoredPatch
from repopilot.workflow.suspects import can_search, location_of, search_result
from repopilot.workflow.weak_proofs import awaits_tests

Writer = Literal["search", "model", "critic", "tests"]

UNUSABLE = "unusable"

_NOTHING_TO_SEARCH_FOR = "No model is in use, and no test fails that small edits could be tried against."


class UnusablePatch(Frozen):
    """Neither of the model's replies was a patch, which ends its turn."""

    why: Explanation


def next_writer(run: RunContext) -> Writer | None:
    """Decide who works on the next attempt: the edit search, the model or its critic. None leaves it to the reviewer.

    A capable model goes before the search, so that a lucky small edit cannot displace a fix. A slow one does not.
    """
    if awaits_tests(run):
        return "tests"
    if not run.is_approved("plan") or _reviewer_gives_the_diff(run):
        return None
    if run.tried and run.row.verdict != "failed":
        return None
    by_model = [row for row in run.tried if row.author == "model"]
    has_attempts_left = len(by_model) < MAX_MODEL_ATTEMPTS and UNUSABLE not in run.rows.steps
    model_may_write = run.inputs.uses_model and has_attempts_left
    is_small_model = run.inputs.model.profile == "small"
    yields_to_search = is_small_model or SLOW_MODEL in run.rows.steps
    model_goes_first = model_may_write and (bool(by_model) or not yields_to_search)
    if not model_goes_first and can_search(run) and not _reproduction_looks_wrong(run):
        return "search"
    if not model_may_write:
        return None
    # A small model's critique only repeats its plan.
    if by_model and not by_model[-1].critique and not is_small_model:
        return "critic"
    return "model"


def _reviewer_gives_the_diff(run: RunContext) -> bool:
    if run.inputs.given or TAKEN_OVER in run.rows.steps:
        return True
    return any(row.author == "user" for row in run.tried)


def write(run: RunContext) -> NewRevision | None:
    """Add an attempt: the diff that the revision began with, or else one that the model writes.

    The model may instead ask for another file, or mend its reproduction. Either goes back to gate 1.
    """
    if run.inputs.given and not run.tried:
        add_attempt(run, run.inputs.given)
    elif next_writer(run) == "model":
        try:
            written = _ask_patcher(run)
        except Unusable as unusable:
            run.finish({UNUSABLE: UnusablePatch(why=unusable.explanation)})
            return None
        if isinstance(written, NewRevision):
            return written
        add_attempt(run, AuthoredPatch(patch=written, author="model"))
    return None


def test(run: RunContext) -> None:
    """Have the judge give its verdict on the last attempt. A diff that is held pauses the run instead."""
    if not run.tried or run.tried[-1].report:
        return
    row = run.tried[-1]
    if row.held:
        why = ", since the local sandbox isolates nothing" if run.environment.sandbox == "local" else ""
        release = NextStep("Read it, then test it", "resume")
        run.runs.update(run.id, stage="patch")
        raise Pause(f"The diff is written and held untested{why}.", cause="held_diff", steps=[release])
    attempt = run.attempt(row)
    report = judge_patch(run, attempt.patch, f"attempt {row.number}", [rival.patch for rival in attempt.rivals])
    run.runs.update_attempt(run.id, row.number, report.verdict, report=run.store.blobs.save(report))
    run.reload()


def judge_patch(run: RunContext, patch: Patch, name: str, rivals: Sequence[Patch] = ()) -> TestReport:
    """Judge a patch under the approved plan, and list the twins that it leaves. `name` is for the trace."""
    seconds = stopwatch()
    event = run.trace.begin("test", f"Began to test {name}")
    base = run.tree
    patched = base.patched(patch)
    gaps = environment_gaps(run.environment, base, patched, run.settings.test_args)
    others = [base.patched(rival) for rival in rivals]
    change = Change(base, patched, run.proposal.plan.checks, run.runner, gaps=gaps, rivals=others)
    report = judge(change, REPAIR, run.monitor).replace(twins=twins_left_by(base, patched))
    run.trace.complete(event, report.summary, verdict=report.verdict, report=report.digest, seconds=seconds())
    return report


def critique(run: RunContext) -> NewRevision | None:
    """Ask the critic why the model's attempt failed. If the plan must change for a retry, ask for a revision."""
    row = _last_by_model(run)
    assert row
    found = _ask_critic(run, row)
    run.trace.add_once("critic", found.finding, attempt=row.number)
    if (found.files_needed or found.tests_to_change) and not run.inputs.critic_proposed:
        return _revision_for_critique(run, row, found)
    run.record_critique(row.number, found)
    return None


def hand_back(run: RunContext) -> None:
    """Stop the run with advice on how to go on, for as long as only the reviewer can take it further."""
    report = run.attempt(run.tried[-1]).report if run.tried else None
    is_untested = bool(run.tried) and report is None
    if not run.is_approved("plan") or is_untested or run.gate_hash("patch") or next_writer(run):
        return  # The reviewer has acted since the run stopped here.
    run.runs.update(run.id, stage="test" if report else "patch")
    if report and report.verdict == "inconclusive":
        steps = advice.after_inconclusive(report, run)
        raise Pause(f"{report.summary} No attempt was spent.", cause="inconclusive", steps=steps)
    message = " ".join(_what_was_tried(run, report))
    if report:
        raise Refusal(message, cause="tests_failed", steps=advice.after_failed_tests(report, run))
    if run.inputs.uses_model:
        raise Refusal(message, cause="unusable_reply")
    searched = search_result(run)
    steps = advice.with_no_diff(run, searched=bool(searched), out_of_time=bool(searched and searched.out_of_time))
    raise Pause(message, cause="needs_diff", steps=steps)


def earlier_attempt(run: RunContext) -> FailedAttempt | None:
    """Return the tested attempt of an earlier revision that the reviewer's feedback is about."""
    number = run.inputs.follows_attempt
    return _as_failed(run, run.rows.attempts[number - 1]) if number else None


def _ask_critic(run: RunContext, row: AttemptRow) -> Critique:
    failed = _as_failed(run, row)
    assert failed
    try:
        with continue_conversation(run, "critique", run.attempt(row).patch) as conversation:
            plan = _plan_for_model(run)
            return criticise(conversation, plan, failed.diff, failed.report, max_files=run.settings.max_patch_files)
    except Refusal:
        return Critique(finding="The critic gave no usable reply, so the retry has only the failures.", advice="")


def _revision_for_critique(run: RunContext, row: AttemptRow, found: Critique) -> NewRevision:
    """Put the critic's proposal before gate 1, since only the reviewer can widen the scope or excuse a test."""
    proposals = [f"a change to {path}" for path in found.files_needed]
    proposals += [f"that {test} is meant to change" for test in found.tests_to_change]
    why = f"The critic proposes {listed(proposals, 10)}: {found.finding}"
    carried = run.carried_plan(run.tree)
    wider_plan = carried.plan.replace(files=(*carried.plan.files, *found.files_needed))
    checks = run.checks
    inputs = run.inputs.replace(
        carried=carried.replace(plan=wider_plan, notices=(*carried.notices, why)),
        checks=checks.replace(expect_change=(*checks.expect_change, *found.tests_to_change)),
        given=None if found.files_needed else run.patch_of(row),
        follows_attempt=row.number,
        critic_proposed=True,
        critic_excused=found.tests_to_change,
    )
    return NewRevision(inputs, why, critique=found)


def _what_was_tried(run: RunContext, report: TestReport | None) -> Iterator[str]:
    """Yield the sentences that tell the reviewer why no attempt has passed."""
    if report:
        yield report.summary
    unusable = run.made(UNUSABLE, UnusablePatch)
    if unusable:
        yield unusable.why.message
    searched = search_result(run)
    if searched and not searched.rivals:
        yield searched.summary
    if report or run.inputs.uses_model:
        return
    if searched or not run.inputs.search_seconds:
        yield "No model is in use."
    else:
        yield _NOTHING_TO_SEARCH_FOR
    places = [f"{suspect.path}:{suspect.line}" for suspect in _plan_for_model(run).suspects]
    if places:
        yield f"The suspect lines are {listed(places)}."


def _reproduction_looks_wrong(run: RunContext) -> bool:
    """Tell whether the reproduction test that the model wrote is probably wrong itself.

    The sign is that the model's last patch only changed how the test fails, as from a KeyError to a failed assert.
    The search for an edit is then skipped, since an edit that passes a wrong test would be wrong too.
    """
    row = _last_by_model(run)
    report = run.attempt(row).report if row else None
    if not (report and report.doubt_reproduction and report.reproduction and report.target_failing):
        return False
    error_before_patch = _kind_of_error(report.reproduction.failure)
    error_after_patch = _kind_of_error(report.failure_of(report.target_failing[0]))
    return error_before_patch != error_after_patch


def _kind_of_error(traceback: str) -> str:
    """Return the first word of a traceback's error, such as "ValueError:" or "assert"."""
    words = gist(traceback).split()
    return words[0] if words else ""


def _last_by_model(run: RunContext) -> AttemptRow | None:
    return next((row for row in reversed(run.tried) if row.author == "model"), None)


def _plan_for_model(run: RunContext) -> Plan:
    """Return the approved plan, with any better suspect lines that were found after gate 1."""
    plan = run.proposal.plan
    return plan.replace(suspects=location_of(run).suspects or plan.suspects)


def _files_for_model(run: RunContext, plan: Plan) -> tuple[str, ...]:
    """Choose the files in scope that the model is asked to edit.

    A small model gets only the first that its plan cites. The rest of its scope is there for the edit search.
    """
    if run.model_profile.brief and not run.inputs.scope:
        for citation in plan.citations:
            if citation.path in plan.source_files:
                return (citation.path,)
    return plan.source_files


def _as_failed(run: RunContext, row: AttemptRow) -> FailedAttempt | None:
    """Put an attempt in the form in which a model is shown it, or return None if it was never tested."""
    attempt = run.attempt(row)
    return FailedAttempt(run.diff_text(attempt.patch), attempt.report, attempt.critique) if attempt.report else None


def _ask_patcher(run: RunContext) -> Patch | NewRevision:
    plan = run.proposal.plan
    # Only before the first attempt, so that going back to gate 1 is never a way to a third.
    may_go_back = not run.tried and not run.model_profile.brief
    spare_files = run.settings.max_patch_files - len(plan.files)
    trial = run.made(REPRODUCED, ReproductionTrial)
    may = MayAsk(
        spare_files=spare_files if may_go_back and not run.inputs.scope_widened else 0,
        doubt_test=may_go_back and may_mend_test(run) and bool(trial and trial.failing),
    )
    with continue_conversation(run, "patch") as conversation:
        written = _patch_or_change(run, conversation, may)
        if isinstance(written, PlanChange) and written.test_is_wrong:
            revision = revision_with_mended_test(run, conversation, written.why)
            if revision:
                return revision
            written = _patch_or_change(run, conversation, replace(may, doubt_test=False))
    if isinstance(written, PlanChange):
        return _revision_for_more_files(run, written)
    reproduction = run.checks.reproduction
    contents = run.tree.contents_of(written)
    if reproduction and reproduction.joins:  # One in a file of its own must stay exactly as it was approved.
        contents = with_reproduction(run.tree, contents, reproduction)
    contents = formatted(run.tree, contents, run.runner, run.monitor)
    return patch_for_plan(run.tree, contents, plan.files, reproduction, run.settings)


def _patch_or_change(run: RunContext, conversation: Conversation, may: MayAsk) -> Patch | PlanChange:
    plan = _plan_for_model(run)
    settings = run.settings
    last = _last_by_model(run)
    return write_patch(
        conversation,
        run.tree,
        plan.replace(files=_files_for_model(run, plan)),
        PatchPolicy(plan.source_files, settings.max_patch_files, settings.max_patch_bytes),
        previous=_as_failed(run, last) if last else earlier_attempt(run),
        not_again=run.attempt(last).patch if last else None,
        feedback=run.inputs.feedback,
        may=may,
    )


def _revision_for_more_files(run: RunContext, change: PlanChange) -> NewRevision:
    why = f"The model asks to change {listed(change.files_needed, 10)} too: {change.why}"
    carried = run.carried_plan(run.tree)
    wider_plan = carried.plan.replace(files=(*carried.plan.files, *change.files_needed))
    carried = carried.replace(plan=wider_plan, notices=(*carried.notices, why))
    return NewRevision(run.inputs.replace(carried=carried, checks=run.checks, scope_widened=True), why)
