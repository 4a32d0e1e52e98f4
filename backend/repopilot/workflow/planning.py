"""The steps before gate 1. Each does nothing if its result is recorded already."""

from difflib import get_close_matches

from repopilot.diffs.policy import check_scope
from repopilot.domain.errors import NextStep, Refusal
from repopilot.domain.evidence import ContextPack
from repopilot.domain.frozen import Frozen
from repopilot.domain.plan import Checks, Plan
from repopilot.domain.run import Proposal
from repopilot.llm.profiles import CHARACTERS_PER_TOKEN
from repopilot.repair.failures import ReviewerFeedback
from repopilot.repair.planner import make_plan, plan_from_evidence
from repopilot.retrieval.packing import pack_context
from repopilot.sandbox.choice import fallback_notice
from repopilot.source.tree import Tree
from repopilot.testing.targets import run_failing
from repopilot.workflow import advice
from repopilot.workflow.attempts import earlier_attempt
from repopilot.workflow.context import CONTEXT, NOTICES, PROPOSAL, QUERY, SNAPSHOT, RunContext
from repopilot.workflow.issues import trimmed
from repopilot.workflow.monitoring import stopwatch
from repopilot.workflow.steering import DraftPlan, RevisionInputs


class Query(Frozen):
    """The issue, with the output of the tests that it names as failing."""

    text: str


class Notices(Frozen):
    """What was given up while planning, as opposed to the fallbacks that follow from the revision's inputs."""

    items: tuple[str, ...] = ()


def examine(run: RunContext) -> None:
    """The snapshot was taken as the revision began. Here the tests named as failing run on it."""
    inputs = run.inputs
    if QUERY in run.rows.steps:
        return
    if SNAPSHOT not in run.rows.steps:
        run.finish({SNAPSHOT: inputs.snapshot})
        run.trace.add("snapshot", f"Took a snapshot of {inputs.snapshot.files:,} files", **inputs.snapshot.model_dump())
    failure = ""
    if inputs.checks.failing:
        named = ", ".join(inputs.checks.failing)
        seconds, event = stopwatch(), run.trace.begin("test", f"Began to run {named} on unpatched code")
        failure = run_failing(run.runner, run.tree, inputs.checks.failing, run.monitor)
        run.trace.complete(event, f"{named} fails on unpatched code", seconds=seconds())
    run.finish({QUERY: Query(text=f"{inputs.issue}\n\n{failure}".strip())})


def retrieve(run: RunContext) -> None:
    inputs = run.inputs
    if CONTEXT in run.rows.steps or inputs.carried:
        return
    seconds = stopwatch()
    budget = run.model.profile.evidence_budget(_issue_for_model(run) + inputs.feedback)
    with run.open_index() as index:
        pack = pack_context(index, _query(run), budget_tokens=budget, scope=inputs.scope, feedback=inputs.feedback)
    run.finish({CONTEXT: pack.replace(degraded=pack.degraded and run.scrub(pack.degraded))})
    run.trace.add(
        "retrieval",
        f"Retrieved {len(pack.evidence)} pieces of evidence by {pack.mode} search, "
        f"{pack.used_tokens:,} of {budget:,} tokens",
        evidence=[f"{item.chunk.path}:{item.chunk.start_line}-{item.chunk.end_line}" for item in pack.evidence],
        seconds=seconds(),
    )


def propose(run: RunContext) -> None:
    inputs = run.inputs
    if run.is_planned:
        return
    drafted = inputs.carried or _draft(run)
    checks = _checks(inputs, drafted.plan)
    kept = [checks.reproduction.keep_at] if checks.reproduction and checks.reproduction.keep_at else []
    files = check_scope(run.tree, [*drafted.plan.files, *kept], run.settings.max_patch_files)
    proposal = Proposal(
        run_id=run.id,
        revision=run.row.revision,
        issue=drafted.issue,
        snapshot=inputs.snapshot.sha256,
        context=drafted.context,
        plan=drafted.plan.replace(
            files=files, checks=checks, new_files=tuple(path for path in files if path not in run.tree.files)
        ),
        issue_address=inputs.issue_address,
        diff_sha256=inputs.given.patch.diff_sha256 if inputs.given else None,
        fallbacks=tuple(map(run.scrub, (*_fallbacks(inputs, drafted, checks), *_likely_typos(inputs, run.tree)))),
    )
    run.finish({PROPOSAL: proposal, NOTICES: Notices(items=drafted.notices)})
    run.trace.add("plan", f"Planned a change to {', '.join(files)}", hash=proposal.digest)


def _query(run: RunContext) -> str:
    return run.load(Query, run.rows.steps[QUERY]).text


def _issue_for_model(run: RunContext) -> str:
    return trimmed(_query(run), run.model.profile.issue_tokens * CHARACTERS_PER_TOKEN)


def _draft(run: RunContext) -> DraftPlan:
    inputs = run.inputs
    pack = run.load(ContextPack, run.rows.steps[CONTEXT])
    issue, notices = _query(run), []
    if inputs.given:
        plan = _plan_of_diff(inputs, pack)
        notices.append("No model made this plan: it was read off the user's own diff.")
    elif not inputs.uses_model:
        plan = plan_from_evidence(pack, inputs.scope)
        notices.append("No model made this plan: it follows from the retrieved evidence alone.")
    else:
        issue = _issue_for_model(run)
        plan, pack, given_up = _ask_planner(run, issue, pack)
        notices += [*given_up, *inputs.model.notices]
        if issue != _query(run):
            notices.append(f"The issue was trimmed from {len(_query(run)):,} to {len(issue):,} characters.")
    if pack.degraded or pack.mode == "lexical":
        notices.append(pack.degraded or "Retrieval was lexical only.")
    return DraftPlan(plan=plan, context=run.store.blobs.save(pack), issue=issue, notices=tuple(notices))


def _ask_planner(run: RunContext, issue: str, pack: ContextPack) -> tuple[Plan, ContextPack, tuple[str, ...]]:
    inputs = run.inputs
    if not pack.evidence:
        name_it = NextStep("Name a function, a file or an error message", "revise", asks="feedback")
        raise Refusal("No code matches the issue.", cause="no_evidence", steps=[name_it, advice.GIVE_SCOPE])
    last = earlier_attempt(run)
    revision = ReviewerFeedback(inputs.feedback, last.diff if last else "", last.report if last else None)

    def looked_up(summary: str) -> None:
        run.trace.add_once("lookup", summary, revision=run.row.revision)

    with run.open_index() as index:
        planned = make_plan(
            run.model,
            index,
            run.tree,
            issue,
            pack,
            scope=inputs.scope,
            max_files=run.settings.max_patch_files - bool(inputs.keep_test),
            revision=revision if inputs.feedback or last else None,
            reproduce=inputs.model_reproduces,
            on_lookup=looked_up,
            monitor=run.monitor,
        )
    return planned.plan, planned.context, tuple(planned.notices)


def _plan_of_diff(inputs: RevisionInputs, pack: ContextPack) -> Plan:
    in_scope = pack.replace(evidence=tuple(item for item in pack.evidence if item.chunk.path in inputs.scope))
    return Plan(
        author="user",
        diagnosis="The user gave their own diff, so no diagnosis was made.",
        steps=("Apply the diff to the snapshot.", "Run the tests before and after it."),
        files=inputs.scope,
        citations=plan_from_evidence(in_scope, inputs.scope).citations if in_scope.evidence else (),
    )


def _checks(inputs: RevisionInputs, plan: Plan) -> Checks:
    reproduction = inputs.checks.reproduction or (plan.checks.reproduction if inputs.model_reproduces else None)
    return inputs.checks.replace(reproduction=reproduction and reproduction.replace(keep_at=inputs.keep_test))


def _likely_typos(inputs: RevisionInputs, tree: Tree) -> list[str]:
    notices = []
    for path in () if inputs.given else (path for path in inputs.scope if path not in tree.files):
        nearest = "".join(f" Did you mean {other}?" for other in get_close_matches(path, tree.files, 1, 0.8))
        notices.append(f"{path} does not exist, so a patch would create it.{nearest}")
    return notices


def _fallbacks(inputs: RevisionInputs, drafted: DraftPlan, checks: Checks) -> list[str]:
    environment = inputs.environment_description
    notices = [*drafted.notices, fallback_notice(environment.sandbox), *environment.notices]
    if inputs.keep_test and not checks.reproduction:
        notices.append(f"There is no reproduction to keep as {inputs.keep_test}.")
    return list(dict.fromkeys(filter(None, notices)))
