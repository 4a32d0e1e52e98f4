"""What RepoPilot asks of a language model, whichever one answers."""

from typing import Literal, Protocol

from pydantic import JsonValue

from repopilot.domain.errors import NextStep
from repopilot.domain.frozen import Frozen
from repopilot.domain.model import ModelChoice, Reply
from repopilot.domain.monitor import Monitor
from repopilot.llm.profiles import Profile, estimate_tokens

Purpose = Literal["lookup", "plan", "reproduction", "patch", "critique", "setup", "organize", "trial"]

OTHER_MODEL = NextStep("Try another model", "revise", asks="model")
OTHER_PROVIDER = NextStep("Try another provider", "revise", asks="provider")


def change_setting(label: str, key: str) -> NextStep:
    return NextStep(label, "config set", {"key": key}, asks="value")


class Message(Frozen):
    role: Literal["system", "user", "assistant"]
    content: str


class Request(Frozen):
    """All that decides a reply, so that its digest can name a stored one."""

    purpose: Purpose
    messages: tuple[Message, ...]
    max_tokens: int
    json_schema: dict[str, JsonValue] | None = None
    """Constrains the reply where the provider can. The caller still validates it."""
    temperature: float | None = None
    """None leaves it to the provider: reasoning models refuse any other."""
    top_p: float | None = None
    seed: int | None = None
    stop: tuple[str, ...] = ()
    shared_until: tuple[int, ...] = ()
    """Where each section of the first user message ends that later requests will repeat, for a provider's cache."""

    @property
    def system(self) -> str:
        return "\n\n".join(message.content for message in self.messages if message.role == "system")

    @property
    def estimated_tokens(self) -> int:
        return sum(estimate_tokens(message.content) for message in self.messages)


class Provider(Protocol):
    @property
    def choice(self) -> ModelChoice: ...

    @property
    def profile(self) -> Profile: ...

    def complete(self, request: Request, monitor: Monitor) -> Reply:
        """Calls `monitor.sending` before each request.

        Raises `ProviderFault`, `PromptTooLong`, or `Stopped` as soon as the monitor does.
        """
