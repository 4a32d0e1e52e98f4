"""The steps before gate 1. Each does nothing if its result is recorded already."""

from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property, partial

from repopilot.diffs.policy import check_scope
from repopilot.domain.errors import NextStep, Refusal
from repopilot.domain.evidence import ContextPack
from repopilot.domain.frozen import Frozen
from repopilot.domain.plan import Checks, Plan, Reproduction
from repopilot.domain.run import Proposal, byline
from repopilot.judge.targets import run_failing
from repopilot.llm.profiles import CHARACTERS_PER_TOKEN
from repopilot.llm.provider import TooSlow
from repopilot.locate.issue_example import only_rules_out, reproduction_from_issue, states_the_result
from repopilot.receipts.privacy import published_snapshot
from repopilot.repair.conversation import Transcript, Unusable
from repopilot.repair.failures import ReviewerFeedback
from repopilot.repair.planner import Planned, make_plan, plan_from_evidence
from repopilot.retrieval.packing import best_few, pack_context
from repopilot.sandbox.choice import fallback_notice
from repopilot.source.snapshots import left_out_notice
from repopilot.source.tree import Tree
from repopilot.workflow import advice
from repopilot.workflow.attempts import earlier_attempt
from repopilot.workflow.context import CONTEXT, NOTICES, PROPOSAL, QUERY, SLOW_MODEL, SNAPSHOT, RunContext
from repopilot.workflow.conversations import open_conversation
from repopilot.workflow.expectations import as_collected, require_collectable
from repopilot.workflow.issues import trimmed
from repopilot.workflow.monitoring import stopwatch
from repopilot.workflow.regression_tests import placed_by_default, placed_in
from repopilot.workflow.steering import AuthoredPatch, DraftPlan, FaultLocation, Notices, Query, RevisionInputs
from repopilot.workflow.suspects import location_of


def run_failing_tests(run: RunContext) -> None:
    """Run the tests that the user named as failing, and join their output to the issue as the query for evidence."""
    inputs = run.inputs
    if QUERY in run.rows.steps:
        return
    # The snapshot was taken with the request. It enters the trace here, as the first event of the revision's work.
    if SNAPSHOT not in run.rows.steps:
        run.finish({SNAPSHOT: inputs.snapshot})
        run.trace.add("snapshot", f"Took a snapshot of {inputs.snapshot.files:,} files", **inputs.snapshot.model_dump())
    require_collectable(run)
    failure = ""
    if inputs.checks.failing:
        named = ", ".join(inputs.checks.failing)
        seconds = stopwatch()
        event = run.trace.begin("test", f"Began to run {named} on unpatched code")
        failure = run_failing(run.runner, run.tree, inputs.checks.failing, run.monitor)
        run.trace.complete(event, f"{named} fails on unpatched code", seconds=seconds())
    run.finish({QUERY: Query(text=f"{inputs.issue}\n\n{failure}".strip())})


def retrieve(run: RunContext) -> None:
    """Search the snapshot for the code that the issue is about."""
    inputs = run.inputs
    if CONTEXT in run.rows.steps or inputs.carried:
        return
    seconds = stopwatch()
    pack = _gather_evidence(run, FaultLocation())
    run.finish({CONTEXT: pack})
    run.trace.add(
        "retrieval",
        f"Retrieved {len(pack.evidence)} pieces of evidence by {pack.mode} search, "
        f"{pack.used_tokens:,} of {pack.budget_tokens:,} tokens",
        evidence=[f"{item.chunk.path}:{item.chunk.start_line}-{item.chunk.end_line}" for item in pack.evidence],
        seconds=seconds(),
    )


def propose(run: RunContext) -> None:
    """Record the proposal that gate 1 shows: the plan, its scope, its target tests and every fallback."""
    inputs = run.inputs
    if run.is_planned:
        return
    planner = _Planner(run)
    drafted = inputs.carried or planner.draft()
    checks = planner.checks_for(drafted)
    wanted_files = list(drafted.plan.files)
    kept_at = checks.reproduction.keep_at if checks.reproduction else None
    edits_test_file = kept_at in wanted_files and kept_at in run.tree.files
    if kept_at:
        wanted_files.append(kept_at)
    files = check_scope(run.tree, wanted_files, run.settings.max_patch_files)
    new_files = tuple(path for path in files if path not in run.tree.files)
    published = published_snapshot(run.tree.snapshot, run.settings.include_ignored, in_scope=files)
    notices = [*_fallbacks(run, drafted, checks), *_likely_typos(inputs, run.tree)]
    proposal = Proposal(
        run_id=run.id,
        revision=run.row.revision,
        issue=drafted.issue,
        snapshot=run.store.blobs.save(published),
        context=drafted.context,
        plan=drafted.plan.replace(files=files, checks=checks, new_files=new_files, edits_test_file=edits_test_file),
        issue_address=inputs.issue_address,
        diff_sha256=inputs.given.patch.diff_sha256 if inputs.given else None,
        fallbacks=tuple(map(run.scrub, notices)),
    )
    made: dict[str, Frozen] = {PROPOSAL: proposal, NOTICES: Notices(items=drafted.notices)}
    if drafted.transcript:
        made[run.transcript_step("plan")] = run.load(Transcript, drafted.transcript)
    if drafted.model_is_slow:
        made[SLOW_MODEL] = Notices()
    run.finish(made)
    run.trace.add("plan", f"Planned a change to {', '.join(files)}", hash=proposal.digest)


@dataclass(frozen=True)
class _Planner:
    """Drafts one revision's plan, and chooses the tests that a patch must make pass."""

    run: RunContext

    def draft(self) -> DraftPlan:
        """Make a plan from the user's own diff, by asking the model, or from the evidence alone."""
        run, inputs, location = self.run, self.run.inputs, self._location
        pack = run.load(ContextPack, run.rows.steps[CONTEXT])
        if location.suspects:  # The first evidence was retrieved before any line was suspect.
            pack = _gather_evidence(run, location)
        whole_issue = _query(run)
        issue = whole_issue
        notices = list(location.notices)
        transcript = test_file = None
        seconds = stopwatch()
        if inputs.given:
            plan = _plan_of_diff(inputs, pack)
            notices.append(f"No model made this plan: it was read off {_whose_diff(inputs.given)}.")
        elif not inputs.uses_model:
            plan, notice = self._plan_without_a_model(pack)
            notices.append(notice)
        else:
            issue = _issue_for_model(run)
            planned, said = self._plan_with_the_model(issue, pack)
            plan, test_file = planned.plan, planned.test_file
            pack = said.context
            transcript = run.store.blobs.save(said)
            notices += [*planned.notices, *inputs.model.notices]
            if issue != whole_issue:
                notices.append(f"The issue was trimmed from {len(whole_issue):,} to {len(issue):,} characters.")
        if pack.degraded or pack.mode == "lexical":
            notices.append(pack.degraded or "Retrieval was lexical only.")
        plan = plan.replace(regression=location.regression)
        context = run.store.blobs.save(pack)
        is_slow = inputs.uses_model and run.model_profile.often_misled and seconds() > inputs.search_seconds / 2
        return DraftPlan(
            plan=plan,
            context=context,
            issue=issue,
            notices=tuple(notices),
            transcript=transcript,
            test_file=test_file,
            model_is_slow=is_slow,
        )

    def checks_for(self, drafted: DraftPlan) -> Checks:
        """Choose the target tests.

        Unless the user chose them, they are the related failures, with the model's reproduction or the issue's example.
        """
        inputs = self.run.inputs
        checks = inputs.checks
        reproduction = checks.reproduction
        if inputs.model_reproduces and not (inputs.given or inputs.carried):
            checks = checks.replace(failing=checks.failing or self._location.failing)
            reproduction = reproduction or drafted.plan.checks.reproduction or self._example_beside(checks.failing)
        is_new_plan = not (inputs.given or inputs.carried)
        if reproduction and inputs.keep_test:
            reproduction = placed_in(self.run.tree, reproduction, inputs.keep_test)
        elif reproduction and is_new_plan and reproduction.author != "user" and not inputs.keeps_test_out:
            reproduction = placed_by_default(self.run, drafted, reproduction)
        if is_new_plan:
            by_user = [test for test in checks.expect_change if test not in checks.updated]
            updated = tuple(test for test in drafted.plan.checks.updated if test not in by_user)
            checks = checks.replace(expect_change=(*by_user, *updated), updated=updated)
        return checks.replace(reproduction=reproduction)

    @cached_property
    def _location(self) -> FaultLocation:
        return location_of(self.run)

    @cached_property
    def _issue_example(self) -> Reproduction | None:
        return reproduction_from_issue(self.run.inputs.issue, self.run.tree)

    @property
    def _max_files(self) -> int:
        limit = self.run.settings.max_patch_files
        return limit - 1 if self.run.inputs.keep_test else limit  # The kept reproduction is one of the patch's files.

    def _example_beside(self, failing: tuple[str, ...]) -> Reproduction | None:
        """Return the issue's example, unless it adds nothing to tests that already fail."""
        example = self._issue_example
        if example and failing and only_rules_out(example):
            return None
        return example

    def _plan_without_a_model(self, pack: ContextPack) -> tuple[Plan, str]:
        """Make a plan by rule, and the notice that says so."""
        suspects = self._location.suspects
        inputs = self.run.inputs
        plan = plan_from_evidence(pack, inputs.scope, suspects=suspects, max_files=self._max_files, issue=inputs.issue)
        source = "what the failing tests run" if suspects else "the retrieved evidence alone"
        return plan, f"No model made this plan: it follows from {source}."

    def _plan_with_the_model(self, issue: str, pack: ContextPack) -> tuple[Planned, Transcript]:
        """Ask the model for a plan. Return it with the conversation, whose evidence may have grown."""
        run, inputs = self.run, self.run.inputs
        if not pack.evidence:
            name_it = NextStep("Name a function, a file or an error message", "revise", asks="feedback")
            raise Refusal("No code matches the issue.", cause="no_evidence", steps=[name_it, advice.GIVE_SCOPE])
        try:
            with open_conversation(run, issue, pack, self._seconds_to_wait()) as conversation:
                planned = make_plan(
                    conversation,
                    run.tree,
                    partial(as_collected, run),
                    scope=inputs.scope,
                    max_files=self._max_files,
                    revision=_reviewer_feedback(run),
                    reproduce=self._needs_the_models_test(),
                    test_file=inputs.keep_test,
                )
        except (Unusable, TooSlow) as error:
            # With a test to run, the edit search needs no diagnosis, so a weak model's failure must not stop it.
            if not (run.model_profile.often_misled and self._has_a_test()):
                raise
            plan, notice = self._plan_without_a_model(pack)
            return Planned(plan, (f"{notice} {error.explanation.message}",)), Transcript(turns=(), context=pack)
        return planned, conversation.transcript

    def _seconds_to_wait(self) -> float | None:
        """Limit a medium model to the search's own time, where the search could do without it.

        A large model's plan is worth the wait, a small one's prompt is short, and feedback is meant for the model.
        """
        inputs = self.run.inputs
        if inputs.model.profile == "medium" and inputs.search_seconds and not inputs.feedback and self._has_a_test():
            return inputs.search_seconds
        return None

    def _has_a_test(self) -> bool:
        checks, location = self.run.inputs.checks, self._location
        if location.suspects or location.failing or checks.failing or checks.reproduction:
            return True
        return self._issue_example is not None

    def _needs_the_models_test(self) -> bool:
        """Whether the model should write a reproduction with its plan."""
        inputs = self.run.inputs
        if not inputs.model_reproduces or self._location.failing or inputs.checks.reproduction:
            return False
        # A weak model's test is often wrong, so an example in the issue that says what is right goes before it.
        if self.run.model_profile.often_misled and self._issue_example:
            return not states_the_result(self._issue_example)
        return True


def _reviewer_feedback(run: RunContext) -> ReviewerFeedback | None:
    """Gather what the reviewer said of the last plan, and the attempt that it was about."""
    feedback = run.inputs.feedback
    attempt = earlier_attempt(run)
    if attempt:
        return ReviewerFeedback(feedback, attempt.diff, attempt.report)
    if feedback:
        return ReviewerFeedback(feedback, "", None)
    return None


def _query(run: RunContext) -> str:
    return run.load(Query, run.rows.steps[QUERY]).text


def _issue_for_model(run: RunContext) -> str:
    return trimmed(_query(run), run.model_profile.issue_tokens * CHARACTERS_PER_TOKEN)


def _gather_evidence(run: RunContext, location: FaultLocation) -> ContextPack:
    """Retrieve as much evidence as fits the model's prompt."""
    inputs = run.inputs
    budget = run.model_profile.evidence_budget(_issue_for_model(run) + inputs.feedback)
    with run.open_index() as index:
        pack = pack_context(
            index,
            _query(run),
            budget_tokens=budget,
            scope=inputs.scope,
            feedback=inputs.feedback,
            suspects=location.suspects,
        )
    if inputs.uses_model and run.model_profile.lookup_rounds:
        pack = best_few(pack, inputs.scope)
    return pack.replace(degraded=pack.degraded and run.scrub(pack.degraded))


def _plan_of_diff(inputs: RevisionInputs, pack: ContextPack) -> Plan:
    assert inputs.given
    in_scope = pack.replace(evidence=tuple(item for item in pack.evidence if item.chunk.path in inputs.scope))
    return Plan(
        author="user",
        diagnosis=f"This plan tests {_whose_diff(inputs.given)}, so no diagnosis was made.",
        steps=("Apply the diff to the snapshot.", "Run the tests before and after it."),
        files=inputs.scope,
        citations=plan_from_evidence(in_scope, inputs.scope).citations if in_scope.evidence else (),
    )


def _whose_diff(given: AuthoredPatch) -> str:
    if given.author == "user":
        return "the user's own diff"
    return f"an earlier diff {byline(given.author, given.edited_by_user)}"


def _likely_typos(inputs: RevisionInputs, tree: Tree) -> list[str]:
    """Warn of each file that the user put in scope and that does not exist."""
    if inputs.given:  # A diff creates its new files on purpose.
        return []
    notices = []
    for path in inputs.scope:
        if path in tree.files:
            continue
        notice = f"{path} does not exist, so a patch would create it."
        nearest = get_close_matches(path, tree.files, n=1, cutoff=0.8)
        if nearest:
            notice += f" Did you mean {nearest[0]}?"
        notices.append(notice)
    return notices


def _fallbacks(run: RunContext, drafted: DraftPlan, checks: Checks) -> list[str]:
    """List, once each, the ways in which this revision is weaker than it could be."""
    inputs, environment = run.inputs, run.inputs.environment_description
    notices = [*drafted.notices, fallback_notice(environment.sandbox), *environment.notices]
    notices.append(left_out_notice(run.tree.snapshot))
    if checks.reproduction and checks.reproduction.author == "issue" and only_rules_out(checks.reproduction):
        notices.append("The issue gives no right result to assert, so its example only rules out the reported one.")
    if inputs.keep_test and not checks.reproduction:
        notices.append(f"There is no reproduction to keep as {inputs.keep_test}.")
    is_proposed = checks.reproduction and checks.reproduction.author != "user" and not checks.reproduction.keep_at
    if is_proposed and not inputs.keeps_test_out and len(drafted.plan.files) >= run.settings.max_patch_files:
        notices.append("The patch will not hold the reproduction, since its scope has as many files as a patch may.")
    return list(dict.fromkeys(filter(None, notices)))
