"""How much a model is shown and asked for. Whatever depends on a model's strength is decided here."""

import re
from typing import Literal

from repopilot.domain.errors import NextStep, ProblemCause, Refusal
from repopilot.domain.frozen import Frozen
from repopilot.domain.model import ModelChoice, ProfileName

CHARACTERS_PER_TOKEN = 3
_INSTRUCTION_TOKENS = 700
_LEAST_EVIDENCE_TOKENS = 200
_MEDIUM_FROM_BILLIONS = 3.8
"""Models that are sold as 4B have from 3.8."""
_LARGE_FROM_BILLIONS, _LARGE_IN_A_CLOUD_FROM_BILLIONS = 60, 20
_LONGEST_WINDOW_MILLIONS = 12
"""The `1m` in a name is the length of its window."""
_PARAMETERS = re.compile(r"(?<![a-z\d.])(?:e|(\d+)x)?(\d+(?:\.\d+)?)([bm])(?![a-z\d])", re.IGNORECASE)


class PromptTooLong(Refusal):
    cause: ProblemCause = "prompt_too_long"

    def __init__(self, detail: str) -> None:
        super().__init__(
            f"The prompt does not fit the model's window ({detail}), and RepoPilot never cuts one silently.",
            steps=[
                NextStep("Set the window that the model has", "config set", {"key": "llm_context_tokens"}, "value"),
                NextStep("Try a model with a longer window", "revise", asks="model"),
            ],
        )


class Profile(Frozen):
    context_tokens: int
    """The window, which holds the prompt and the reply."""
    evidence_tokens: int
    """The most evidence worth showing. On a CPU its length is most of a repair's time."""
    reply_tokens: int
    lookup_rounds: int
    edit_format: Literal["function", "replace"]
    """Rewrite one function that the plan chose, or search and replace across files."""
    temperatures: tuple[float, float] | None
    """For a first try, and for a second one, which should not repeat it."""
    often_misled: bool = False
    """Whether it blames the wrong code so often that the issue's own example must go before its word."""

    @property
    def brief(self) -> bool:
        """Whether to ask for single sentences and a single test."""
        return self.edit_format == "function"

    @property
    def issue_tokens(self) -> int:
        """An issue longer than this should be trimmed, visibly, before it is planned for."""
        return min(self.context_tokens // 4, self.evidence_tokens)

    @property
    def failure_tokens(self) -> int:
        """For the failing tests' output, and as much again for the suspect lines."""
        return self.context_tokens // 32

    @property
    def convention_tokens(self) -> int:
        return 0 if self.brief else self.context_tokens // 24

    def room_beside(self, text: str) -> int:
        """What is left of the window after this text, the reply, and all that prompts hold beside the evidence."""
        ours = 2 * self.failure_tokens + self.convention_tokens + _INSTRUCTION_TOKENS
        return self.context_tokens - estimate_tokens(text) - ours - self.reply_tokens

    def evidence_budget(self, issue: str) -> int:
        """The evidence that fits beside this issue, with room left for a failed attempt and the reply."""
        room = self.room_beside(issue) - self.reply_tokens
        if room < _LEAST_EVIDENCE_TOKENS:
            raise PromptTooLong(
                f"an issue of about {estimate_tokens(issue):,} tokens leaves no room for code "
                f"in {self.context_tokens:,}"
            )
        # Look-ups may add as much again.
        return min(self.evidence_tokens, room // 2 if self.lookup_rounds else room)


PROFILES: dict[ProfileName, Profile] = {
    "small": Profile(
        context_tokens=8192,
        evidence_tokens=1500,
        reply_tokens=1200,
        lookup_rounds=0,
        edit_format="function",
        temperatures=(0, 0.6),
        often_misled=True,
    ),
    "medium": Profile(
        context_tokens=24_576,
        evidence_tokens=5000,
        reply_tokens=3000,
        lookup_rounds=2,
        edit_format="replace",
        temperatures=(0, 0.4),
        often_misled=True,
    ),
    "large": Profile(
        context_tokens=100_000,
        evidence_tokens=16_000,
        reply_tokens=16_000,
        lookup_rounds=3,
        edit_format="replace",
        temperatures=None,
    ),
}


def profile_of(choice: ModelChoice) -> Profile:
    profile = PROFILES[choice.profile]
    window = choice.context_tokens or profile.context_tokens
    return profile.replace(context_tokens=window, reply_tokens=min(profile.reply_tokens, window // 5))


def profile_for(billions: float | None, *, cloud: bool, embedded: bool = False) -> ProfileName:
    """By size. A local model needs the memory for `large`'s window, which a service has already."""
    if billions is None:
        return "large" if cloud else "small" if embedded else "medium"
    if billions < _MEDIUM_FROM_BILLIONS:
        return "small"
    return "large" if billions >= (_LARGE_IN_A_CLOUD_FROM_BILLIONS if cloud else _LARGE_FROM_BILLIONS) else "medium"


def billions_in(name: str) -> float | None:
    """The parameter count that a name such as `smollm2:135m`, `gemma4:e4b` or `mixtral:8x7b` states."""
    for experts, number, unit in _PARAMETERS.findall(name):
        if unit in "bB":
            return int(experts or 1) * float(number)
        if float(number) > _LONGEST_WINDOW_MILLIONS:
            return float(number) / 1000
    return None


def estimate_tokens(text: str) -> int:
    """High for prose and about right for code, without the model's tokenizer."""
    return len(text.encode(errors="replace")) // CHARACTERS_PER_TOKEN + 1
