"""What a check asks of a model: tests of an issue, written blind, and then a review of the change beside them."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from repopilot.domain.errors import Refusal
from repopilot.llm.profiles import CHARACTERS_PER_TOKEN
from repopilot.repair.conversation import Conversation, Question, Unusable
from repopilot.repair.failures import shortened
from repopilot.repair.intent_file import ModelTests, tests_in_reply
from repopilot.repair.prompts import render
from repopilot.repair.readings import Reading
from repopilot.repair.replies import without_thinking
from repopilot.runner.summaries import gist

_TRACEBACKS_SHOWN = 4
_MOST_DIFFERENCES = 10
_LONGEST_DIFFERENCES = 3000
_LONGEST_REASON = 300
_LEAST_DIFF_CHARACTERS = 1000
_WRONG = re.compile(r"^\W*WRONG\W+(?P<name>\w+(?:::\w+)?)(?:\[[^\]\n]*\])?[`*]*[ :*-]*(?P<reason>.*)", re.MULTILINE)


@dataclass(frozen=True)
class Outcome:
    """What a model is told of one of its tests."""

    summary: str
    """As in "fails, and passed without the change"."""
    traceback: str = ""


@dataclass(frozen=True)
class Review:
    withdrawn: dict[str, str]
    """Why the model now holds each of these failing tests to be wrong."""
    unasked: ModelTests | None
    """Tests of behaviour that changed without being asked for. They have not run yet."""
    saw_whole_diff: bool


def write_tests(conversation: Conversation, folder: str) -> ModelTests:
    """Ask for a test of each thing that the issue asks for. The conversation must hold nothing of the change."""
    conversation.monitor.step("Writing tests of the issue, without seeing the change")
    task = render("intent_tests", folder=folder, brief=conversation.provider.profile.brief)
    return conversation.ask(Question("tests", task), _required_tests)


def mend_tests(conversation: Conversation, tests: ModelTests, outcomes: Mapping[str, Outcome]) -> ModelTests:
    """Show the model what its tests did without the change, and take its new ones if they can be used."""
    conversation.monitor.step("Mending the tests of the issue")
    task = render(
        "intent_mend", source=conversation.unless_seen(tests.source), results=_results(conversation, outcomes)
    )
    with suppress(Unusable):
        return conversation.ask(Question("tests", task), _required_tests)
    return tests


def review_change(
    conversation: Conversation,
    tests: ModelTests,
    outcomes: Mapping[str, Outcome],
    *,
    failing: Sequence[str],
    diff: str,
    differences: Sequence[str],
) -> Review:
    """Show the model the change, and ask which of its `failing` tests are wrong, and what else the change alters."""
    conversation.monitor.step("Asking what the change does that the issue did not ask for")
    values = {
        "source": conversation.unless_seen(tests.source),
        "results": _results(conversation, outcomes),
        "differences": _cut("\n".join(differences[:_MOST_DIFFERENCES]), _LONGEST_DIFFERENCES),
        "failing": failing,
    }
    room = conversation.room_beside(render("intent_review", diff="", **values)) * CHARACTERS_PER_TOKEN
    shown = _cut(diff, max(room, _LEAST_DIFF_CHARACTERS))

    def read(reply: str) -> Review:
        return Review(withdrawn_in(reply, failing), tests_in_reply(reply), saw_whole_diff=shown == diff)

    return conversation.ask(Question("critique", render("intent_review", diff=shown, **values)), read)


def withdrawn_in(reply: str, failing: Sequence[str]) -> dict[str, str]:
    """Read the lines of the form `WRONG test_name: reason`. Only a failing test can be withdrawn."""
    withdrawn = {}
    for line in _WRONG.finditer(without_thinking(reply)):
        for name in failing:
            if line["name"] in (name, name.rpartition("::")[2]):
                withdrawn[name] = line["reason"].strip()[:_LONGEST_REASON]
    return withdrawn


def _required_tests(reply: str) -> ModelTests:
    tests = tests_in_reply(reply)
    if tests is None:
        raise Refusal("It has no function whose name begins with test_.")
    return tests


def _results(conversation: Conversation, outcomes: Mapping[str, Outcome]) -> str:
    """List each test's outcome and error, with the first few tracebacks that differ."""
    lines = []
    first_with: dict[str, str] = {}
    for name, outcome in outcomes.items():
        line = f"{name}: {outcome.summary}"
        if outcome.traceback:
            line += f": {gist(outcome.traceback)}"
            first_with.setdefault(outcome.traceback, name)
        lines.append(line)
    for traceback, name in list(first_with.items())[:_TRACEBACKS_SHOWN]:
        lines.append(f"\n{name}\n{shortened(traceback, conversation.provider.profile)}")
    return "\n".join(lines)


def _cut(text: str, characters: int) -> str:
    return Reading("", text).cut_to(characters).text
