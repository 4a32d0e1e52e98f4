"""Gemini, through Google's SDK."""

import json

from repopilot.domain.errors import ProviderFault
from repopilot.domain.model import ModelChoice
from repopilot.llm.provider import Request
from repopilot.llm.remote import ModelService
from repopilot.llm.streaming import Piece, Pieces

DEFAULT_MODEL = "gemini-3.1-flash-lite"
DEFAULT_URL = "https://generativelanguage.googleapis.com"
NO_KEY = "Gemini needs a key. Set GEMINI_API_KEY, or choose another provider (--provider)."


def chat(choice: ModelChoice, key: str | None, timeout: float, request: Request) -> Pieces:
    if not key:
        raise ProviderFault(NO_KEY)
    import httpx
    import httpx2
    from google import genai
    from google.genai import errors, types

    service = ModelService(
        "Gemini",
        choice.base_url or DEFAULT_URL,
        if_down="Check the network, or choose another provider (--provider).",
        if_missing="Check the model's name (--model).",
        if_denied="Check GEMINI_API_KEY.",
        key=key,
    )
    options = types.HttpOptions(
        base_url=service.url,
        timeout=int(timeout * 1000),
        retry_options=types.HttpRetryOptions(attempts=1),
        client_args={"trust_env": service.may_use_proxy},
    )
    turns = [
        types.Content(role="user" if message.role == "user" else "model", parts=[types.Part(text=message.content)])
        for message in request.messages
        if message.role != "system"
    ]
    config = types.GenerateContentConfig(
        system_instruction="\n\n".join(m.content for m in request.messages if m.role == "system") or None,
        max_output_tokens=request.max_tokens,
        temperature=request.temperature,
        top_p=request.top_p,
        seed=request.seed,
        stop_sequences=list(request.stop) or None,
        response_mime_type="application/json" if request.json_schema else None,
        response_json_schema=request.json_schema,
        automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
    )
    ending = None
    try:
        with genai.Client(vertexai=False, api_key=key, http_options=options) as client:
            for event in client.models.generate_content_stream(model=choice.model, contents=[*turns], config=config):
                blocked = event.prompt_feedback.block_reason if event.prompt_feedback else None
                ending = blocked or (event.candidates[0].finish_reason if event.candidates else None) or ending
                usage = event.usage_metadata or types.GenerateContentResponseUsageMetadata()
                written = (usage.candidates_token_count or 0) + (usage.thoughts_token_count or 0)
                yield Piece(event.text or "", usage.prompt_token_count, written, ending == "MAX_TOKENS")
    except errors.APIError as error:
        raise service.refusal(error.code or 500, json.dumps({"error": error.message or str(error)})) from None
    except (httpx.HTTPError, httpx2.HTTPError) as error:  # GOOGLE_GENAI_HTTP_CLIENT chooses between them.
        raise service.unreachable(error) from error
    except ValueError as error:
        raise service.unintelligible(str(error)) from error
    if ending is None:
        raise service.unreachable("the reply broke off")
    if ending not in ("STOP", "MAX_TOKENS"):
        raise ProviderFault(f"Gemini withheld its reply ({ending.value}). Reword the issue, or choose another model.")
