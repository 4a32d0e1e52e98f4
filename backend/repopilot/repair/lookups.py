"""A few rounds of read-only look-ups, whose results join the evidence that a plan may cite."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, get_args

from pydantic import BaseModel

from repopilot.domain.errors import InputError, Refusal
from repopilot.domain.evidence import Chunk, ContextPack, Evidence
from repopilot.repair.conversation import Conversation, Question
from repopilot.repair.prompts import render
from repopilot.repair.structured import TEXT, Words, one_of, read_json, record, several
from repopilot.retrieval.reading import read_lines

if TYPE_CHECKING:
    from repopilot.retrieval.index import Index

Tool = Literal["search", "read", "references"]

LOOKUPS_PER_ROUND = 4
_CHUNKS_PER_LOOKUP = 4
_LONGEST_ARGUMENT = 300
_LINES = re.compile(r"(.+):(\d{1,9})(?:-(\d{1,9}))?")
_SCHEMA = record(lookups=several(record(tool=one_of(get_args(Tool)), argument=TEXT), 0, LOOKUPS_PER_ROUND))


class _Lookup(BaseModel, frozen=True):
    tool: Tool
    argument: Words

    def __str__(self) -> str:
        return f"{self.tool} {self.argument[:_LONGEST_ARGUMENT]!r}"


class _Reply(BaseModel):
    lookups: list[_Lookup]


def look_up(conversation: Conversation, index: "Index", history: str, on_lookup: Callable[[str], None]) -> Conversation:
    """The conversation with more evidence: at most as much again as was budgeted for it."""
    context = conversation.context
    limit = 2 * context.budget_tokens
    done: dict[_Lookup, str] = {}
    for _ in range(conversation.provider.profile.lookup_rounds):
        conversation.monitor.step("Looking for more evidence")
        task = render("lookup", done=list(done.values()), most=LOOKUPS_PER_ROUND, history=history)
        try:
            asked = conversation.ask(Question("lookup", task, _SCHEMA), lambda text: read_json(text, _Reply)).lookups
        except Refusal as refusal:
            on_lookup(f"Went on without more look-ups. {refusal.explanation.message}")
            break
        if not (fresh := [lookup for lookup in dict.fromkeys(asked) if lookup not in done][:LOOKUPS_PER_ROUND]):
            break
        for lookup in fresh:
            try:
                context, outcome = _admit(context, _answer(index, lookup), f"the planner asked: {lookup}", limit)
            except (InputError, Refusal) as error:
                outcome = error.explanation.message
            done[lookup] = f"{lookup}: {outcome}"
            on_lookup(done[lookup])
        conversation = replace(conversation, context=context)
    return conversation


def _answer(index: "Index", lookup: _Lookup) -> list[Chunk]:
    argument = lookup.argument[:_LONGEST_ARGUMENT]
    if lookup.tool == "search":
        return [hit.chunk for hit in index.search(argument, k=_CHUNKS_PER_LOOKUP, mode="lexical").results]
    if lookup.tool == "references":
        uses = [use for use in index.references(argument).items if use.kind != "import"]
        return [index.chunk_at(use.path, use.line) for use in uses]
    if lines := _LINES.fullmatch(argument):
        path, start, end = lines.groups()
        return [read_lines(index.tree, path, int(start), int(end)) if end else index.chunk_at(path, int(start))]
    is_path = argument in index.tree.files or ("/" in argument and "::" not in argument)
    if not is_path and (definitions := index.definitions(argument).items):
        return [
            read_lines(index.tree, found.path, found.start_line, found.end_line).replace(symbol=found.symbol)
            for found in definitions[:_CHUNKS_PER_LOOKUP]
        ]
    return [read_lines(index.tree, argument)]


def _admit(context: ContextPack, chunks: Sequence[Chunk], reason: str, limit: int) -> tuple[ContextPack, str]:
    """The pack with those of the chunks that are new and fit, and what became of each."""
    from repopilot.retrieval.packing import evidence_tokens

    outcomes = []
    for chunk in list(dict.fromkeys(chunks))[:_CHUNKS_PER_LOOKUP]:
        place, tokens = f"{chunk.path}:{chunk.start_line}-{chunk.end_line}", evidence_tokens(chunk)
        if holder := next((item for item in context.evidence if _holds(item.chunk, chunk)), None):
            outcomes.append(f"{place} is in {holder.id} already")
        elif context.used_tokens + tokens > limit:
            outcomes.append(f"no room for {place}")
        else:
            added = Evidence(id=f"E{len(context.evidence) + 1}", chunk=chunk, reasons=(reason,), tokens=tokens)
            budget = max(context.budget_tokens, context.used_tokens + tokens)
            context = context.replace(evidence=(*context.evidence, added), budget_tokens=budget)
            outcomes.append(f"added {place} as {added.id}")
    return context, "; ".join(outcomes) or "nothing found"


def _holds(outer: Chunk, inner: Chunk) -> bool:
    return outer.path == inner.path and outer.start_line <= inner.start_line and inner.end_line <= outer.end_line
