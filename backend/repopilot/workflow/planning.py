"""The steps before gate 1. Each does nothing if its result is recorded already."""

from repopilot.diffs.policy import check_scope
from repopilot.domain.errors import Refusal
from repopilot.domain.evidence import ContextPack
from repopilot.domain.plan import Checks, Plan
from repopilot.domain.run import Proposal
from repopilot.llm.profiles import CHARACTERS_PER_TOKEN
from repopilot.repair.history import ReviewerFeedback
from repopilot.repair.planner import make_plan, plan_from_evidence
from repopilot.retrieval.packing import pack_context
from repopilot.sandbox.choice import fallback_notice
from repopilot.testing.targets import run_failing
from repopilot.workflow.attempts import earlier_attempt
from repopilot.workflow.brief import Brief, CarriedPlan, Notices, Query
from repopilot.workflow.context import CONTEXT, NOTICES, PROPOSAL, QUERY
from repopilot.workflow.issues import trimmed
from repopilot.workflow.work import Work, stopwatch


def examine(work: Work) -> None:
    """The snapshot was taken as the revision began. Here the tests named as failing run on it."""
    record, brief = work.record, work.record.brief
    if QUERY in record.ledger.steps:
        return
    record.trace.add("snapshot", f"Took a snapshot of {brief.snapshot.files:,} files", **brief.snapshot.model_dump())
    failure = ""
    if brief.checks.failing:
        seconds = stopwatch()
        failure = run_failing(work.runner, record.tree, brief.checks.failing, work.watch)
        record.trace.add("test", f"{', '.join(brief.checks.failing)} fails on unpatched code", seconds=seconds())
    record.finish({QUERY: Query(text=f"{brief.issue}\n\n{failure}".strip())})


def retrieve(work: Work) -> None:
    record, brief = work.record, work.record.brief
    if CONTEXT in record.ledger.steps or brief.carried:
        return
    seconds = stopwatch()
    budget = work.model.profile.evidence_budget(_issue_for_model(work) + brief.feedback)
    with work.open_index() as index:
        pack = pack_context(index, _query(work), budget_tokens=budget, scope=brief.scope, feedback=brief.feedback)
    record.finish({CONTEXT: pack.replace(degraded=pack.degraded and work.scrub(pack.degraded))})
    record.trace.add(
        "retrieval",
        f"Retrieved {len(pack.evidence)} pieces of evidence by {pack.mode} search, "
        f"{pack.used_tokens:,} of {budget:,} tokens",
        evidence=[f"{item.chunk.path}:{item.chunk.start_line}-{item.chunk.end_line}" for item in pack.evidence],
        seconds=seconds(),
    )


def propose(work: Work) -> None:
    record, brief = work.record, work.record.brief
    if record.is_planned:
        return
    drafted = brief.carried or _draft(work)
    checks = _checks(brief, drafted.plan)
    kept = [checks.reproduction.keep_at] if checks.reproduction and checks.reproduction.keep_at else []
    files = check_scope(record.tree, [*drafted.plan.files, *kept], work.settings.max_patch_files)
    proposal = Proposal(
        run_id=record.id,
        revision=record.run.revision,
        issue=drafted.issue,
        snapshot=brief.snapshot.sha256,
        context=drafted.context,
        plan=drafted.plan.replace(files=files, checks=checks),
        diff_sha256=brief.given.patch.diff_sha256 if brief.given else None,
        fallbacks=tuple(map(work.scrub, _fallbacks(brief, drafted, checks))),
    )
    record.finish({PROPOSAL: proposal, NOTICES: Notices(items=drafted.notices)})
    record.trace.add("plan", f"Planned a change to {', '.join(files)}", hash=proposal.digest)


def _query(work: Work) -> str:
    return work.record.store.blobs.load(Query, work.record.ledger.steps[QUERY]).text


def _issue_for_model(work: Work) -> str:
    return trimmed(_query(work), work.model.profile.issue_tokens * CHARACTERS_PER_TOKEN)


def _draft(work: Work) -> CarriedPlan:
    record, brief = work.record, work.record.brief
    pack = record.store.blobs.load(ContextPack, record.ledger.steps[CONTEXT])
    issue, notices = _query(work), []
    if brief.given:
        plan = _plan_of_diff(brief, pack)
        notices.append("No model made this plan: it was read off the user's own diff.")
    elif not brief.uses_model:
        plan = plan_from_evidence(pack, brief.scope)
        notices.append("No model made this plan: it follows from the retrieved evidence alone.")
    else:
        issue = _issue_for_model(work)
        plan, pack, given_up = _ask_planner(work, issue, pack)
        notices += [*given_up, *brief.model.notices]
        if issue != _query(work):
            notices.append(f"The issue was trimmed from {len(_query(work)):,} to {len(issue):,} characters.")
    if pack.degraded or pack.mode == "lexical":
        notices.append(pack.degraded or "Retrieval was lexical only.")
    return CarriedPlan(plan=plan, context=record.store.blobs.save(pack), issue=issue, notices=tuple(notices))


def _ask_planner(work: Work, issue: str, pack: ContextPack) -> tuple[Plan, ContextPack, tuple[str, ...]]:
    record, brief = work.record, work.record.brief
    if not pack.evidence:
        raise Refusal(
            "No code matches the issue. Name a function, a file or an error message in --feedback, "
            "or give the scope with --file."
        )
    last = earlier_attempt(record)
    revision = ReviewerFeedback(brief.feedback, last.diff if last else "", last.report if last else None)
    with work.open_index() as index:
        planned = make_plan(
            work.model,
            index,
            record.tree,
            issue,
            pack,
            scope=brief.scope,
            max_files=work.settings.max_patch_files - bool(brief.keep_test),
            revision=revision if brief.feedback or last else None,
            reproduce=brief.model_reproduces,
            on_lookup=lambda summary: record.trace.add("lookup", summary),
            monitor=work.watch,
        )
    return planned.plan, planned.context, tuple(planned.notices)


def _plan_of_diff(brief: Brief, pack: ContextPack) -> Plan:
    in_scope = pack.replace(evidence=tuple(item for item in pack.evidence if item.chunk.path in brief.scope))
    return Plan(
        author="user",
        diagnosis="The user gave their own diff, so no diagnosis was made.",
        steps=("Apply the diff to the snapshot.", "Run the tests before and after it."),
        files=brief.scope,
        citations=plan_from_evidence(in_scope, brief.scope).citations if in_scope.evidence else (),
    )


def _checks(brief: Brief, plan: Plan) -> Checks:
    reproduction = brief.checks.reproduction or (plan.checks.reproduction if brief.model_reproduces else None)
    return brief.checks.replace(reproduction=reproduction and reproduction.replace(keep_at=brief.keep_test))


def _fallbacks(brief: Brief, drafted: CarriedPlan, checks: Checks) -> list[str]:
    environment = brief.environment_description
    notices = [*drafted.notices, fallback_notice(environment.sandbox), *environment.notices]
    if brief.keep_test and not checks.reproduction:
        notices.append(f"There is no reproduction to keep as {brief.keep_test}.")
    return list(dict.fromkeys(filter(None, notices)))
