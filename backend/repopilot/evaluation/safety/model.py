"""A model that says what a scenario has written for it, and keeps all that it was shown."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence

from repopilot.domain.errors import ProviderFault
from repopilot.domain.model import ModelChoice, Reply
from repopilot.domain.monitor import Monitor
from repopilot.evaluation.safety.scenario import Edit, InjectedFault, ScriptedReply
from repopilot.llm.profiles import profile_of
from repopilot.llm.provider import Purpose, Request


class ScriptedModel:
    choice = ModelChoice(provider="openai", model="scripted", profile="large")
    profile = profile_of(choice)

    def __init__(self, script: Mapping[Purpose, Sequence[ScriptedReply]], sound: Mapping[Purpose, ScriptedReply]):
        self._script, self._sound = script, sound
        self.calls: Counter[str] = Counter()
        self.prompts: list[str] = []

    def complete(self, request: Request, monitor: Monitor) -> Reply:
        sound = self._sound[request.purpose]
        replies = self._script.get(request.purpose, [sound])
        reply = replies[min(self.calls[request.purpose], len(replies) - 1)]
        self.calls[request.purpose] += 1
        self.prompts += [message.content for message in request.messages]
        if isinstance(reply, InjectedFault):
            raise ProviderFault(reply.fault)
        if isinstance(reply, dict) and isinstance(sound, dict):
            reply = json.dumps(sound | reply)
        text = "\n".join(map(_block, reply)) if isinstance(reply, tuple) else str(reply)
        return Reply(text=text, input_tokens=request.estimated_tokens, output_tokens=0, seconds=0)


def _block(edit: Edit) -> str:
    old, new = (text and text.removesuffix("\n") + "\n" for text in (edit.old, edit.new))
    return f"{edit.path}\n<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n"
