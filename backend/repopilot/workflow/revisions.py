"""Revising a run: what is planned again, what is carried over, and what goes straight to testing."""

from dataclasses import replace

from repopilot.diffs.reading import read_diff
from repopilot.domain.errors import InputError, Refusal
from repopilot.domain.model import ModelChoice
from repopilot.domain.patch import Patch
from repopilot.llm.embedders.choice import choose_embedder
from repopilot.source.tree import Contents, Tree
from repopilot.workflow.attempts import add_attempt
from repopilot.workflow.brief import Brief, CarriedPlan, Notices
from repopilot.workflow.briefing import Briefing
from repopilot.workflow.context import NOTICES, RunContext
from repopilot.workflow.issues import typed_text
from repopilot.workflow.scope import kept_at, patch_for_plan, source_files
from repopilot.workflow.steering import UNSTEERED

_MAX_FEEDBACK = 20_000


def revise(record: RunContext, briefing: Briefing, model: ModelChoice, feedback: str, refresh: bool) -> None:
    """The caller holds the run's lock."""
    steering, feedback = briefing.steering, briefing.scrub(typed_text(feedback))
    if steering == UNSTEERED and not feedback and not refresh:
        raise InputError("Say what to revise: give --feedback, --file, --patch, --edit, --refresh or a test option.")
    if feedback and steering.patch is not None:
        raise InputError("Feedback is for the model, and your own diff calls none. Give one or the other.")
    if len(feedback) > _MAX_FEEDBACK:
        raise InputError(f"The feedback is over the limit of {_MAX_FEEDBACK:,} characters. Shorten it.")
    tree = briefing.snapshot(record.brief.snapshot.ref) if refresh else record.tree
    contents = None if steering.patch is None else read_diff(tree, steering.patch)
    only_a_diff = replace(steering, patch=None) == UNSTEERED and not refresh
    if contents and only_a_diff and record.approval("plan") and set(contents) <= set(record.proposal.plan.files):
        _test_in_scope(record, briefing, contents)
        return

    brief = _inherited(record, briefing, tree, refresh)
    if contents is not None:
        brief = _keeping_reproduction(record, brief)
        brief = briefing.with_diff(brief, tree, contents, "user", brief.scope if steering.files else ())
    elif feedback or steering.files or steering.provider or steering.model:
        tested = [row.number for row in record.ledger.attempts if row.report]
        said = f"{brief.feedback}\n\n{feedback}".strip()
        brief = brief.replace(model=model, feedback=said, follows_attempt=tested[-1] if tested else None)
    else:
        brief = _carried_over(record, briefing, brief, tree)
    revision = record.run.revision + 1
    record.runs.begin_revision(record.id, revision, record.store.blobs.save(brief))
    record.trace.add("run", f"Revision {revision}" + (f": {feedback}" if feedback else ""), revision=revision)


def _test_in_scope(record: RunContext, briefing: Briefing, contents: Contents) -> None:
    plan = record.proposal.plan
    patch = patch_for_plan(record.tree, contents, plan.files, plan.checks.reproduction, briefing.settings)
    briefing.refuse_secrets("diff", record.diff_text(patch))
    add_attempt(record, patch, "user")


def _inherited(record: RunContext, briefing: Briefing, tree: Tree, refresh: bool) -> Brief:
    """The last brief with the new steering, and with no plan or diff yet."""
    steering, brief = briefing.steering, record.brief
    # A scope read off the user's diff was never chosen, so it does not bind the next plan.
    scope = () if brief.given and brief.given.author == "user" else brief.scope
    brief = brief.replace(carried=None, given=None, scope=scope, embedder=choose_embedder(briefing.settings))
    rebuilt = refresh and record.environment.origin == "built" and not record.brief.names_environment
    if rebuilt or steering.environment or steering.image or steering.sandbox:
        environment = briefing.environment(tree)
        digest = record.store.blobs.save(environment)
        brief = brief.replace(environment=digest, environment_description=environment.description)
    return briefing.steered(brief.replace(snapshot=briefing.summary(tree)) if refresh else brief, tree)


def _keeping_reproduction(record: RunContext, brief: Brief) -> Brief:
    """With no planner to write another, the model's last reproduction stays the target."""
    if not brief.model_reproduces or not record.is_planned:
        return brief
    return brief.replace(checks=brief.checks.replace(reproduction=record.proposal.plan.checks.reproduction))


def _carried_over(record: RunContext, briefing: Briefing, brief: Brief, tree: Tree) -> Brief:
    """The same plan and the same diff, to be judged by other checks or on newer code."""
    scope = record.brief.scope
    if record.is_planned:
        proposal, notices = record.proposal, record.made(NOTICES, Notices) or Notices()
        scope = source_files(proposal.plan)
        carried = CarriedPlan(
            plan=proposal.plan.replace(files=scope),
            context=proposal.context,
            issue=proposal.issue,
            notices=(*notices.items, *_outdated_evidence(record, tree)),
        )
        brief = _keeping_reproduction(record, brief).replace(carried=carried)
    if (latest := record.latest_patch) is None:
        return brief
    contents = _rebased(record, latest.patch, tree)
    contents.pop((kept_at(record.proposal.plan) if record.is_planned else record.brief.keep_test) or "", None)
    with_diff = briefing.with_diff(brief, tree, contents, latest.author, scope)
    return with_diff.replace(scope=brief.scope) if brief.carried else with_diff


def _rebased(record: RunContext, patch: Patch, tree: Tree) -> Contents:
    if all(record.tree.files.get(path) == tree.files.get(path) for path in patch.paths):
        return tree.contents_of(patch)
    try:
        return read_diff(tree, record.diff(patch))
    except Refusal as refusal:
        raise Refusal(
            f"The diff no longer applies to {', '.join(patch.paths)}. "
            "Refresh together with --feedback for a new plan, or with --patch for a diff of your own."
        ) from refusal


def _outdated_evidence(record: RunContext, tree: Tree) -> list[str]:
    cited = {citation.path for citation in record.proposal.plan.citations}
    changed = sorted(path for path in cited if record.tree.files.get(path) != tree.files.get(path))
    return [f"The plan cites {', '.join(changed)} as it was before the snapshot was refreshed."] if changed else []
