"""From an issue and its evidence to a cited plan with an exact scope."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic import BaseModel

from repopilot.diffs.policy import check_scope
from repopilot.domain.errors import Refusal
from repopilot.domain.evidence import ContextPack, Evidence
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.domain.patch import DEFAULT_MAX_FILES
from repopilot.domain.plan import Checks, Plan
from repopilot.llm.provider import Provider
from repopilot.repair.conversation import Conversation, Question, render
from repopilot.repair.focus import candidates, cite_line
from repopilot.repair.grounding import cite, find_evidence, label, require_evidence
from repopilot.repair.history import ReviewerFeedback
from repopilot.repair.lookups import look_up
from repopilot.repair.reproducer import write_reproduction
from repopilot.repair.structured import SENTENCE, TEXT, Texts, Words, one_of, read_json, record, several
from repopilot.source.paths import is_test
from repopilot.source.tree import Tree

if TYPE_CHECKING:
    from repopilot.retrieval.index import Index

__all__ = ["Planned", "make_plan", "plan_from_evidence"]

_CITED_WITHOUT_A_MODEL = 3


@dataclass(frozen=True)
class Planned:
    plan: Plan
    context: ContextPack
    """The evidence that the plan was made from, which look-ups may have added to."""
    notices: tuple[str, ...] = ()


class _Reply(BaseModel):
    diagnosis: Words
    evidence: Texts
    faulty_code: str = ""
    quotes: list[str] = []
    files: list[str] = []
    steps: Texts
    assumptions: list[str] = []
    suggested_tests: list[str] = []


def make_plan(
    provider: Provider,
    index: "Index",
    tree: Tree,
    issue: str,
    context: ContextPack,
    *,
    scope: Sequence[str] = (),
    max_files: int = DEFAULT_MAX_FILES,
    revision: ReviewerFeedback | None = None,
    reproduce: bool = True,
    on_lookup: Callable[[str], None] = lambda _: None,
    monitor: Monitor = SILENT,
) -> Planned:
    """A `scope` that the user gave is the plan's scope, whatever the model says."""
    scope = check_scope(tree, scope, max_files)
    history = revision.told(provider.profile) if revision else ""
    conversation = look_up(Conversation(provider, issue, context, monitor), index, history, on_lookup)
    context = conversation.context
    require_evidence(context)
    if provider.profile.edit_format == "function":
        question = _point_at_a_line(candidates(_suspects(context, scope), f"{issue}\n{history}\n"), history)
    else:
        question = _plan_freely(context, scope, max_files, history)
    shown = context.replace(evidence=tuple(question.focus)) if question.focus else context

    def read(text: str) -> Plan:
        reply = read_json(text, _Reply)
        citations = cite(shown, reply.evidence, reply.quotes)
        if question.focus:
            citations = (cite_line(find_evidence(shown, citations[0].evidence_id), reply.faulty_code),)
        if not (steps := _filled(reply.steps)):
            raise Refusal("It has no steps.")
        return Plan(
            author="model",
            diagnosis=reply.diagnosis,
            steps=steps,
            files=tuple(scope) or check_scope(tree, reply.files or [citations[0].path], max_files),
            assumptions=_filled(reply.assumptions),
            citations=citations,
            suggested_tests=_filled(reply.suggested_tests),
        )

    monitor.step(f"Planning with {provider.choice.model}")
    plan = conversation.ask(question, read)
    if not reproduce:
        return Planned(plan, context)
    try:
        reproduction = write_reproduction(conversation, tree, plan, history)
    except Refusal as refusal:
        return Planned(plan, context, (f"The plan has no reproduction. {refusal}",))
    return Planned(plan.replace(checks=Checks(reproduction=reproduction)), context)


def plan_from_evidence(context: ContextPack, scope: Sequence[str] = ()) -> Plan:
    """Where retrieval points, for a reviewer who will write the diff. It claims no diagnosis."""
    if not scope:
        require_evidence(context)
    suspects = _suspects(context, scope)[:_CITED_WITHOUT_A_MODEL]
    places = [f"{item.chunk.symbol or 'the code'} at {item.chunk.path}:{item.chunk.start_line}" for item in suspects]
    pointer = f" The issue matches {places[0]} best." if places else ""
    return Plan(
        author="rules",
        diagnosis=f"No model has diagnosed this issue.{pointer}",
        steps=(*(f"Read {place}." for place in places), "Write the fix, and give it as a diff."),
        files=tuple(scope or dict.fromkeys(item.chunk.path for item in suspects)),
        assumptions=("The fault lies in the code that matches the issue's words best.",),
        citations=cite(context, [item.id for item in suspects]) if suspects else (),
        suggested_tests=tuple(dict.fromkeys(item.chunk.path for item in context.evidence if is_test(item.chunk.path))),
    )


def _point_at_a_line(offered: Sequence[Evidence], history: str) -> Question:
    """The scope follows from the choice, so a small model has no path to get wrong."""
    labels = [label(item) for item in offered]
    schema = record(evidence=one_of(labels), faulty_code=SENTENCE, diagnosis=SENTENCE, steps=SENTENCE)
    return Question("plan", render("plan_function", candidates=labels, history=history), schema, focus=offered)


def _plan_freely(context: ContextPack, scope: Sequence[str], max_files: int, history: str) -> Question:
    labels = [label(item) for item in context.evidence]
    schema = record(
        diagnosis=TEXT,
        evidence=several(one_of(labels), 1, 6),
        quotes=several(TEXT, 0, 6),
        # Not a list of the paths that exist, since a fix may need a new file.
        **({} if scope else {"files": several(TEXT, 1, max_files)}),
        steps=several(TEXT, 1, 8),
        assumptions=several(TEXT, 0, 5),
        suggested_tests=several(TEXT, 0, 5),
    )
    task = render("plan_replace", scope=scope, max_files=max_files, history=history, example=labels[0])
    return Question("plan", task, schema)


def _suspects(context: ContextPack, scope: Sequence[str]) -> list[Evidence]:
    """The evidence that a fix could change, best first."""
    allowed = [e for e in context.evidence if (e.chunk.path in scope if scope else not is_test(e.chunk.path))]
    return allowed or list(context.evidence)


def _filled(lines: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(line.strip() for line in lines if line.strip()))
