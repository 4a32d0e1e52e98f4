"""Which model a run will use, whether it can be used, and the provider that calls it."""

from pathlib import Path
from urllib.parse import urlsplit

from repopilot.domain.errors import Explanation, InputError, NextStep, ProviderFault
from repopilot.domain.model import ModelChoice, ProviderName
from repopilot.llm.profiles import PROFILES, billions_in, profile_for
from repopilot.llm.provider import change_setting
from repopilot.llm.providers import PROVIDERS, ollama
from repopilot.llm.providers.base import StreamingProvider
from repopilot.llm.providers.http import is_loopback
from repopilot.llm.providers.ollama import OllamaServer, ollama_url
from repopilot.settings import Settings


def choose_model(settings: Settings) -> ModelChoice:
    """Resolves `auto`. A service that is stopped, or has no model named, is no error until it is called."""
    provider = _detect(settings) if settings.provider == "auto" else settings.provider
    if provider == "none":
        return ModelChoice(provider="none")
    found = PROVIDERS[provider].locate(base_url(settings), api_key(settings, provider), settings)
    # The name comes first: it gives the parameters at work, as `e4b` does, where Ollama counts them all.
    billions = billions_in(found.model.rpartition("/")[2]) or found.billions
    suited = profile_for(billions, cloud=found.cloud, embedded=provider == "embedded")
    profile = suited if settings.llm_profile == "auto" else settings.llm_profile
    demo_grade = f"{Path(found.model).name} is a demo-grade model: it often gets real bugs wrong."
    return ModelChoice(
        provider=provider,
        model=found.model,
        base_url=found.url,
        context_tokens=settings.llm_context_tokens or PROFILES[profile].context_tokens,
        profile=profile,
        hosted=found.cloud or bool(found.url and not is_loopback(found.url)),
        notices=(demo_grade,) if billions and suited == "small" else (),
    )


def open_provider(choice: ModelChoice, settings: Settings) -> StreamingProvider:
    """Cheap: nothing is imported, downloaded or loaded until the first call."""
    return PROVIDERS[choice.provider](choice, api_key(settings, choice.provider), settings)


def diagnose(choice: ModelChoice, settings: Settings) -> Explanation | None:
    """Why the choice cannot be used and how to mend that, or None. It sends no prompt."""
    try:
        open_provider(choice, settings).require_usable()
    except ProviderFault as fault:
        return outside_a_run(fault.explanation)
    return None


def outside_a_run(problem: Explanation) -> Explanation:
    """With no run to revise, another model or provider is had by changing a setting."""

    def as_setting(step: NextStep) -> NextStep:
        key = {"model": "llm_model", "provider": "provider"}.get(step.asks or "")
        return change_setting(step.label, key) if key else step

    steps = tuple(step for step in map(as_setting, problem.steps) if step.command != "revise")
    return Explanation(problem.cause, problem.message, steps)


def _detect(settings: Settings) -> ProviderName:
    """A key alone never selects a provider: code leaves the machine only when the user has said where to."""
    if url := base_url(settings):
        return "ollama" if OllamaServer(url.removesuffix("/v1"), api_key(settings, "ollama")).is_ollama() else "openai"
    model = settings.llm_model or ollama.DEFAULT_MODEL
    installed = OllamaServer(ollama_url(settings)).find(model)
    if installed and (settings.llm_model or not installed.remote_host):
        return "ollama"
    # A name that is neither Hugging Face's nor a path can only be Ollama's, whose error then says what to do.
    return "embedded" if not settings.llm_model or "/" in model or Path(model).exists() else "ollama"


def base_url(settings: Settings) -> str | None:
    if not (url := (settings.llm_base_url or "").strip().rstrip("/").removesuffix("/chat/completions")):
        return None
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        usable = False
    if not usable or parts.username or parts.query:
        raise InputError(
            "REPOPILOT_LLM_BASE_URL is not a plain address. Give one like http://127.0.0.1:8080/v1, "
            "and put any key in REPOPILOT_LLM_API_KEY.",
            steps=[change_setting("Correct the address", "llm_base_url")],
        )
    return url


def api_key(settings: Settings, provider: ProviderName) -> str | None:
    # A run keeps its provider when the settings move on to another, whose key must not follow it there.
    general = settings.llm_api_key if settings.provider in ("auto", provider) else None
    if not (key := general or getattr(settings, PROVIDERS[provider].key_setting, None)):
        return None
    value = key.get_secret_value().strip()
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"The API key for {provider} holds a character that no key has. Copy it again.")
    return value
