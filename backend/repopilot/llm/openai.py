"""Any server that speaks OpenAI's chat completions."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel, JsonValue, ValidationError

from repopilot.domain.errors import ProviderFault
from repopilot.llm.profiles import PromptTooLong
from repopilot.llm.provider import Request
from repopilot.llm.remote import CONNECT_SECONDS, ModelService, Rejected
from repopilot.llm.streaming import Piece, Pieces

DEFAULT_URL = "https://api.openai.com/v1"
ANY_MODEL = "default"
"""Sent when no model was named and the server could not be asked: one with a single model takes any name."""
PURPOSE_HEADER = "X-RepoPilot-Purpose"
_WORD = re.compile(r"[A-Za-z']+|\d+")
_WINDOWS = (2048, 4096, 8192, 16_384, 32_768)
_OPTIONAL_FIELDS = {
    "max_tokens": ("max_tokens",),
    "temperature": ("temperature",),
    "top_p": ("top_p",),
    "seed": ("seed",),
    "stop": ("'stop'", '"stop"'),
    "stream_options": ("stream_options",),
    "response_format": ("response_format", "schema"),
}
"""Fields that some servers refuse, and the words by which their refusals name them."""


class _Delta(BaseModel):
    content: str | None = None


class _Choice(BaseModel):
    delta: _Delta = _Delta()
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Event(BaseModel):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: JsonValue = None


class _Listed(BaseModel):
    id: str


class _Listing(BaseModel):
    data: list[_Listed]


@dataclass(frozen=True)
class OpenAIServer:
    url: str
    key: str | None = field(repr=False)
    may_cut_prompts: bool = True
    _refused: set[str] = field(default_factory=set)

    def models(self) -> list[str]:
        listing = self._service.get("/models", CONNECT_SECONDS)
        try:
            return [model.id for model in _Listing.model_validate_json(listing).data]
        except ValidationError:
            raise self._service.unintelligible(listing) from None

    def diagnose(self) -> str | None:
        if self.url == DEFAULT_URL and not self.key:
            return "OpenAI needs a key. Set OPENAI_API_KEY, or REPOPILOT_LLM_BASE_URL for another server."
        try:
            self.models()
        except ProviderFault as fault:
            return str(fault)
        return None

    def chat(self, model: str, timeout: float, request: Request) -> Pieces:
        while True:
            body = self._body(model, request)
            try:
                yield from self._stream(body, timeout, request)
                return
            except Rejected as rejection:
                named = {
                    name
                    for name, words in _OPTIONAL_FIELDS.items()
                    if name in body and any(word in str(rejection) for word in words)
                }
                if not named:
                    raise
                self._refused.update(named)

    def _body(self, model: str, request: Request) -> dict[str, Any]:
        schema = {"name": request.purpose, "strict": True, "schema": request.json_schema}
        body = {
            "model": model,
            "messages": [message.model_dump() for message in request.messages],
            "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "top_p": request.top_p,
            "seed": request.seed,
            "stop": request.stop or None,
            "response_format": {"type": "json_schema", "json_schema": schema} if request.json_schema else None,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        return {name: value for name, value in body.items() if value is not None and name not in self._refused}

    def _stream(self, body: dict[str, Any], timeout: float, request: Request) -> Pieces:
        service, finished, other = self._service, False, None
        for line in service.post_lines("/chat/completions", body, timeout, {PURPOSE_HEADER: request.purpose}):
            if not line.startswith("data:"):
                other = other if line.startswith((":", "event:", "id:", "retry:")) else line
                continue
            if (data := line.removeprefix("data:").strip()) == "[DONE]":
                return
            try:
                event = _Event.model_validate_json(data)
            except ValidationError:
                raise service.unintelligible(line) from None
            if event.error:
                raise service.refusal(500, json.dumps({"error": event.error}))
            choice, usage = (event.choices or [_Choice()])[0], event.usage or _Usage()
            if choice.finish_reason == "content_filter":
                raise ProviderFault(f"{self.url} withheld its reply. Reword the issue, or choose another model.")
            if self.may_cut_prompts:
                _require_whole_prompt(request, usage.prompt_tokens)
            finished |= bool(choice.finish_reason)
            cut_off = choice.finish_reason == "length"
            yield Piece(choice.delta.content or "", usage.prompt_tokens, usage.completion_tokens, cut_off)
        if not finished:
            raise service.unintelligible(other) if other else service.unreachable("the reply broke off")

    @property
    def _service(self) -> ModelService:
        return ModelService(
            "The OpenAI-compatible server",
            self.url,
            if_down="Start it, correct REPOPILOT_LLM_BASE_URL, or choose another provider (--provider).",
            if_missing="Check the model's name (--model) and REPOPILOT_LLM_BASE_URL, which usually ends in /v1.",
            if_denied="Check REPOPILOT_LLM_API_KEY or OPENAI_API_KEY.",
            key=self.key,
        )


def _require_whole_prompt(request: Request, read_tokens: int | None) -> None:
    """Some servers cut a long prompt and say nothing, but their count gives it away.

    It is fewer than the prompt's words, or exactly the size of a window that the prompt seems larger than.
    """
    words = sum(len(_WORD.findall(message.content)) for message in request.messages)
    if read_tokens and (read_tokens < words or (read_tokens in _WINDOWS and read_tokens < request.estimated_tokens)):
        raise PromptTooLong(f"the server read {read_tokens:,} tokens of a prompt of {words:,} words")
