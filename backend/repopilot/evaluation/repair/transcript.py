"""A provider that keeps each prompt and reply as a file for people to read."""

import json
import time
from dataclasses import dataclass, field

from repopilot.domain.model import ModelChoice, Reply
from repopilot.domain.monitor import Monitor
from repopilot.llm.profiles import Profile
from repopilot.llm.provider import Provider, Request


@dataclass
class RecordedCall:
    request: Request
    reply: Reply | None = None
    """None if the call failed or was cut short."""
    seconds: float = 0

    def text(self) -> str:
        request, reply = self.request, self.reply
        parts: list[tuple[str, str]] = [(message.role, message.content) for message in request.messages]
        options = request.model_dump(mode="json", exclude={"messages"}, exclude_defaults=True)
        parts.append(("options", json.dumps(options, ensure_ascii=False)))
        if reply:
            cost = f"{reply.input_tokens} tokens in, {reply.output_tokens} out, {self.seconds:.1f} s"
            parts.append((f"reply ({cost}{', cut off' * reply.cut_off})", reply.text))
        else:
            parts.append(("no reply", ""))
        return "\n".join(f"======== {heading} ========\n{body}\n" for heading, body in parts)


@dataclass(frozen=True)
class Transcribing:
    provider: Provider
    calls: list[RecordedCall] = field(default_factory=list)

    @property
    def choice(self) -> ModelChoice:
        return self.provider.choice

    @property
    def profile(self) -> Profile:
        return self.provider.profile

    def complete(self, request: Request, monitor: Monitor) -> Reply:
        self.calls.append(call := RecordedCall(request))
        started = time.monotonic()
        try:
            call.reply = self.provider.complete(request, monitor)
        finally:
            call.seconds = time.monotonic() - started
        return call.reply

    def files(self) -> dict[str, bytes]:
        return {
            f"{number:02}-{call.request.purpose}.txt": call.text().encode(errors="replace")
            for number, call in enumerate(self.calls, 1)
        }
