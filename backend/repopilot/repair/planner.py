"""From an issue and its evidence to a cited plan with an exact scope."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from repopilot.diffs.policy import check_scope
from repopilot.domain.errors import Refusal
from repopilot.domain.evidence import ContextPack, Evidence
from repopilot.domain.patch import DEFAULT_MAX_FILES
from repopilot.domain.plan import Checks, Plan, Suspect
from repopilot.llm.provider import TooSlow
from repopilot.locate.twins import twins_of_citations
from repopilot.repair.citations import citation, cite, cite_nearest, find_evidence, holder_of, label, require_evidence
from repopilot.repair.conversation import Conversation, Question
from repopilot.repair.failures import ReviewerFeedback
from repopilot.repair.placement import is_readable_test_module, is_test_file, nearest_test_file
from repopilot.repair.prompts import render
from repopilot.repair.replies import SENTENCE, TEXT, Texts, Words, one_of, read_json, record, several, without
from repopilot.repair.reproducer import write_reproduction
from repopilot.repair.small_model import cite_line, functions_to_offer
from repopilot.runner.guest.names import file_of, function_of
from repopilot.source.paths import is_test
from repopilot.source.tree import Tree

__all__ = ["Planned", "make_plan", "plan_from_evidence"]

_CITED_WITHOUT_A_MODEL = 3
_MOST_TESTS_TO_CHANGE = 10

CollectedAs = Callable[[str], Sequence[str]]
"""Gives the ids under which pytest collects a test function, and none if it is no test."""


@dataclass(frozen=True)
class Planned:
    plan: Plan
    notices: tuple[str, ...] = ()
    test_file: str | None = None
    """The existing test file that a regression test should join."""


class _PlanReply(BaseModel):
    diagnosis: Words
    evidence: Texts
    faulty_code: str = ""
    quotes: list[str] = []
    files: list[str] = []
    steps: Texts
    assumptions: list[str] = []
    suggested_tests: list[str] = []
    tests_to_change: list[str] = []
    test_file: str = ""


def make_plan(
    conversation: Conversation,
    tree: Tree,
    collected_as: CollectedAs,
    *,
    scope: Sequence[str] = (),
    max_files: int = DEFAULT_MAX_FILES,
    revision: ReviewerFeedback | None = None,
    reproduce: bool = True,
    test_file: str | None = None,
) -> Planned:
    """Ask the model for a plan, and then for a test that reproduces the issue.

    A `scope` that the user gave is the plan's scope, whatever the model says. So is a `test_file` that they named
    for the test to join, which if it is new makes the test a file of its own.
    """
    provider, suspects = conversation.provider, conversation.suspects
    scope = check_scope(tree, scope, max_files)
    history = revision.for_prompt(provider.profile) if revision else ""
    require_evidence(conversation.context)
    if provider.profile.edit_format == "function":
        changeable = _changeable_evidence(conversation.context, scope, suspects)
        offered = functions_to_offer(changeable, f"{conversation.issue}\n{history}\n", suspects)
        question = _point_at_a_line(offered, history)
    else:
        question = _plan_freely(conversation.context, scope, max_files, history)

    def read(text: str) -> tuple[Plan, str]:
        reply = read_json(text, _PlanReply)
        shown = conversation.context
        if question.focus:
            shown = shown.replace(evidence=tuple(question.focus))
        citations = cite(shown, reply.evidence, reply.quotes, about=reply.diagnosis)
        likely_files = [citations[0].path]
        if question.focus:
            blamed = find_evidence(shown, citations[0].evidence_id)
            citations = (cite_line(blamed, reply.faulty_code),)
            # A small model often blames the wrong function, which must not shut the edit search out of the right one.
            likely_files += [suspect.path for suspect in suspects]
        steps = _distinct_lines(reply.steps)
        if not steps:
            raise Refusal("It has no steps.")
        files = list(reply.files) or list(dict.fromkeys(likely_files))[:max_files]
        updated = _existing_tests(tree, reply.tests_to_change, scope, collected_as)
        files += [file_of(test) for test in updated]
        plan = Plan(
            author="model",
            diagnosis=reply.diagnosis,
            steps=steps,
            files=tuple(scope) or check_scope(tree, files, max_files),
            assumptions=_distinct_lines(reply.assumptions),
            citations=citations,
            suggested_tests=_distinct_lines(reply.suggested_tests),
            suspects=tuple(suspects),
            checks=Checks(expect_change=updated, updated=updated),
            twins=twins_of_citations(tree, citations),
        )
        return plan, reply.test_file.strip()

    conversation.monitor.step(f"Planning with {provider.choice.model}")
    plan, proposed_file = conversation.ask(question, read)
    if test_file is None:
        is_usable = is_test_file(tree, proposed_file)
        test_file = proposed_file if is_usable else nearest_test_file(tree, plan, conversation.issue)
    elif test_file not in tree.files:
        test_file = None
    if not reproduce:
        return Planned(plan, test_file=test_file)
    try:
        reproduction = write_reproduction(conversation, tree, plan, history, test_file)
    except (Refusal, TooSlow) as error:
        return Planned(plan, (f"The plan has no reproduction. {error.explanation.message}",), test_file)
    return Planned(plan.replace(checks=plan.checks.replace(reproduction=reproduction)), test_file=test_file)


def _existing_tests(
    tree: Tree, names: Sequence[str], scope: Sequence[str], collected_as: CollectedAs
) -> tuple[str, ...]:
    """Give the ids of the tests that a plan means to change. Each name must be one function, in the user's scope."""
    tests = _distinct_lines([function_of(name) for name in names])
    if len(tests) > _MOST_TESTS_TO_CHANGE:
        raise Refusal(f"It would change {len(tests)} tests, and a plan may name {_MOST_TESTS_TO_CHANGE}.")
    ids: list[str] = []
    for test in tests:
        path, _, name = test.partition("::")
        collected = collected_as(test) if name and is_readable_test_module(tree, path) else ()
        if not collected:
            raise Refusal(
                f"It would change {test[:200]!r}, which is no test. Give an id such as tests/test_a.py::test_b."
            )
        if scope and path not in scope:
            raise Refusal(f"It would change {test}, which is outside the files that it may touch.")
        ids += collected
    return _distinct_lines(ids)


def plan_from_evidence(
    context: ContextPack,
    scope: Sequence[str] = (),
    *,
    suspects: Sequence[Suspect] = (),
    max_files: int = DEFAULT_MAX_FILES,
    issue: str = "",
) -> Plan:
    """Make a plan with no model or diagnosis: it points where the failing tests do, or else where retrieval does."""
    in_scope = [suspect for suspect in suspects if suspect.path in scope or not scope]
    if in_scope:
        plan = _from_suspects(context, in_scope, max_files)
    else:
        plan = _from_retrieval(context, scope, max_files, issue)
    tests = dict.fromkeys(item.chunk.path for item in context.evidence if is_test(item.chunk.path))
    return plan.replace(files=tuple(scope) or plan.files, suggested_tests=tuple(tests), suspects=tuple(suspects))


def _from_suspects(context: ContextPack, suspects: Sequence[Suspect], max_files: int) -> Plan:
    files = tuple(dict.fromkeys(suspect.path for suspect in suspects))[:max_files]
    named = [suspect for suspect in suspects if suspect.path in files][:_CITED_WITHOUT_A_MODEL]
    places = []
    citations = []
    for suspect in named:
        function = f" in {suspect.symbol}" if suspect.symbol else ""
        places.append(f"{suspect.path}:{suspect.line}{function}")
        holder = holder_of(suspect, context.evidence)
        if holder:
            offset = suspect.line - holder.chunk.start_line
            citations.append(citation(holder, range(offset, offset + 1)))
    return Plan(
        author="rules",
        diagnosis=f"No model has diagnosed this issue. The failing tests point at {', then '.join(places)}.",
        steps=("Try small edits on the suspect lines.", "If none passes the tests, give the fix as a diff."),
        files=files,
        assumptions=("The fault lies on a line that the failing tests run more than the passing ones do.",),
        citations=tuple(citations),
    )


def _from_retrieval(context: ContextPack, scope: Sequence[str], max_files: int, issue: str) -> Plan:
    if not scope:
        require_evidence(context)
    best = _changeable_evidence(context, scope)[:_CITED_WITHOUT_A_MODEL]
    places = [f"{item.chunk.symbol or 'the code'} at {item.chunk.path}:{item.chunk.start_line}" for item in best]
    pointer = f" The issue matches {places[0]} best." if places else ""
    return Plan(
        author="rules",
        diagnosis=f"No model has diagnosed this issue.{pointer}",
        steps=(*(f"Read {place}." for place in places), "Write the fix, and give it as a diff."),
        files=tuple(dict.fromkeys(item.chunk.path for item in best))[:max_files],
        assumptions=("The fault lies in the code that matches the issue's words best.",),
        citations=tuple(cite_nearest(item, issue) for item in best),
    )


def _point_at_a_line(offered: Sequence[Evidence], history: str) -> Question:
    """Ask a small model for the faulty line. The scope follows from that, so it has no path to get wrong."""
    labels = [label(item) for item in offered]
    schema = record(evidence=one_of(labels), faulty_code=SENTENCE, diagnosis=SENTENCE, steps=SENTENCE)
    return Question("plan", render("plan_function", candidates=labels, history=history), schema, focus=offered)


def _plan_freely(context: ContextPack, scope: Sequence[str], max_files: int, history: str) -> Question:
    labels = [label(item) for item in context.evidence]
    schema = record(
        diagnosis=TEXT,
        evidence=several(TEXT, 1, 6),
        quotes=several(TEXT, 0, 6),
        # Not a list of the paths that exist, since a fix may need a new file.
        files=several(TEXT, 1, max_files),
        steps=several(TEXT, 1, 8),
        assumptions=several(TEXT, 0, 5),
        suggested_tests=several(TEXT, 0, 5),
        tests_to_change=several(TEXT, 0, _MOST_TESTS_TO_CHANGE),
        test_file=TEXT,
    )
    if scope:
        schema = without("files", schema)
    task = render("plan", scope=scope, max_files=max_files, history=history, example=labels[0])
    return Question("plan", task, schema)


def _changeable_evidence(
    context: ContextPack, scope: Sequence[str], suspects: Sequence[Suspect] = ()
) -> list[Evidence]:
    """The evidence that a fix could change: what holds a suspect line, and then the rest as it was ranked."""
    if scope:
        allowed = [item for item in context.evidence if item.chunk.path in scope]
    else:
        allowed = [item for item in context.evidence if not is_test(item.chunk.path)]
    if not allowed:
        return list(context.evidence)
    holders = [holder_of(suspect, allowed) for suspect in suspects]
    suspected = [holder for holder in holders if holder]
    return list(dict.fromkeys([*suspected, *allowed]))


def _distinct_lines(lines: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(line.strip() for line in lines if line.strip()))
