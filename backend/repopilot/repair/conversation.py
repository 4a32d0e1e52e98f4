"""Asking a model about one issue, with one more chance after a reply that cannot be used."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from pydantic import JsonValue

from repopilot.domain.errors import Refusal
from repopilot.domain.evidence import ContextPack, Evidence
from repopilot.domain.monitor import Monitor
from repopilot.llm.profiles import estimate_tokens
from repopilot.llm.provider import Message, Provider, Purpose, Request
from repopilot.llm.templates import Templates
from repopilot.repair.fences import fenced
from repopilot.repair.focus import bare
from repopilot.repair.grounding import label

render = Templates("repopilot.repair", fenced=fenced, label=label).render

T = TypeVar("T")

_WAYS_FORWARD = {
    "plan": "Revise with feedback, with the file to change (--file), with another model (--model), "
    "or with your own diff (--patch).",
    "patch": "Revise with feedback, another scope (--file), another model (--model) or your own diff (--patch).",
    "reproduction": "Give your own with --test.",
}
_ANY_WAY_FORWARD = "Revise with feedback or another model (--model)."


class Unusable(Refusal):
    """Neither of a model's two replies could be used."""

    def __init__(self, purpose: Purpose, problem: str) -> None:
        self.problem = " ".join(problem.split())
        ways = _WAYS_FORWARD.get(purpose, _ANY_WAY_FORWARD)
        super().__init__(f"The model's {purpose} was refused twice. {self.problem} {ways}")


@dataclass(frozen=True)
class Question:
    purpose: Purpose
    task: str
    json_schema: dict[str, JsonValue] | None = None
    stop: tuple[str, ...] = ()
    max_tokens: int | None = None
    """Less than the profile allows, where a longer reply could only be a model going round in circles."""
    second_try: bool = False
    focus: Sequence[Evidence] | None = None
    """For a small model, the only evidence to show."""
    in_full: Callable[[str], str] = str
    """Makes a whole reply of one that was asked to give only a part."""


@dataclass(frozen=True)
class Conversation:
    """Every prompt opens with the rules, the issue and then the evidence, so a model's cache of them is reused."""

    provider: Provider
    issue: str
    context: ContextPack
    monitor: Monitor

    def ask(self, question: Question, read: Callable[[str], T], *, instead: Question | None = None) -> T:
        """The reply as `read` makes it out. `read` raises a `Refusal` whose message the model is then shown.

        The second chance is at `instead`, if there is one: shown its own reply, a small model only copies it.
        """
        request = self._request(question)
        for last_chance in (False, True):
            reply = self.provider.complete(request, self.monitor)
            try:
                if reply.cut_off:
                    raise Refusal(f"The reply was cut off after {reply.output_tokens} tokens. It must be shorter.")
                return read(question.in_full(reply.text))
            except Refusal as refusal:
                problem = str(refusal)
            if not last_chance:
                self.monitor.step(f"Asking again for the {question.purpose}")
                question = instead or replace(question, second_try=True)
                request = self._again(self._request(question), "" if reply.cut_off or instead else reply.text, problem)
        raise Unusable(question.purpose, problem)

    def _request(self, question: Question) -> Request:
        profile = self.provider.profile
        if question.focus is None:
            evidence = [(item, item.chunk.text) for item in self.context.evidence]
        else:
            evidence = [(item, bare(item.chunk)) for item in question.focus]
        case = render("case", issue=self.issue.strip(), evidence=evidence, focused=question.focus is not None)
        return Request(
            purpose=question.purpose,
            messages=(
                Message(role="system", content=render("system")),
                Message(role="user", content=f"{case}\n\n{question.task}"),
            ),
            json_schema=question.json_schema,
            max_tokens=min(question.max_tokens or profile.reply_tokens, profile.reply_tokens),
            temperature=profile.temperatures[question.second_try] if profile.temperatures else None,
            stop=question.stop,
        )

    def _again(self, request: Request, refused: str, problem: str) -> Request:
        correction = render("again", problem=problem)
        system, asked = request.messages
        room = self.provider.profile.context_tokens - request.estimated_tokens - request.max_tokens
        if refused.strip() and estimate_tokens(refused + correction) < room:
            turns = (asked, Message(role="assistant", content=refused), Message(role="user", content=correction))
            return request.replace(messages=(system, *turns))
        return request.replace(messages=(system, asked.replace(content=f"{asked.content}\n\n{correction}")))
