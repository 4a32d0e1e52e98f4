"""Which model a run will use, whether it can be used, and the provider that calls it."""

from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import SecretStr

from repopilot.domain.errors import InputError, ProviderFault, Refusal
from repopilot.domain.model import ModelChoice, ProviderName
from repopilot.llm import gemini, ollama, openai
from repopilot.llm.embedded import runtime
from repopilot.llm.ollama import OllamaServer, ollama_url
from repopilot.llm.openai import OpenAIServer
from repopilot.llm.profiles import PROFILES, billions_in, profile_for
from repopilot.llm.provider import Provider, Request
from repopilot.llm.remote import is_loopback
from repopilot.llm.streaming import Pieces, StreamingProvider
from repopilot.settings import Settings
from repopilot.source.user_files import expanded

_DEMO_GRADE_BELOW_BILLIONS = 4


def choose_model(settings: Settings) -> ModelChoice:
    """Resolves `auto`. Nothing is loaded, and a service that is stopped is no error until it is called."""
    provider = _detect(settings) if settings.provider == "auto" else settings.provider
    model, url, billions = settings.llm_model, _base_url(settings), None
    match provider:
        case "none":
            return ModelChoice(provider="none")
        case "embedded":
            model, url = _embedded_name(model or runtime.DEFAULT_MODEL), None
        case "gemini":
            model = model or gemini.DEFAULT_MODEL
        case "openai":
            url = url or openai.DEFAULT_URL
            model = model or _only_model(settings, url)
        case "ollama":
            model, url = model or ollama.DEFAULT_MODEL, url.removesuffix("/v1") if url else ollama_url(settings)
            installed = OllamaServer(url, _key(settings, provider)).find(model)
            billions = installed.billions if installed else None
    # The name comes first: it gives the parameters at work, as `e4b` does, where Ollama counts them all.
    billions = billions_in(model.rpartition("/")[2]) or billions
    cloud = provider == "gemini" or model.endswith((":cloud", "-cloud"))
    hosted = cloud or bool(url and not is_loopback(url))
    # An Ollama on another machine is still the user's own, and would run out of memory on a hosted model's window.
    roomy = cloud if provider == "ollama" else hosted
    profile = profile_for(billions or (1 if provider == "embedded" else None), hosted=roomy)
    profile = profile if settings.llm_profile == "auto" else settings.llm_profile
    demo_grade = billions is not None and billions < _DEMO_GRADE_BELOW_BILLIONS
    return ModelChoice(
        provider=provider,
        model=model,
        base_url=url,
        context_tokens=settings.llm_context_tokens or PROFILES[profile].context_tokens,
        profile=profile,
        hosted=hosted,
        notices=(f"{Path(model).name} is a demo-grade model: it often gets real bugs wrong.",) if demo_grade else (),
    )


def open_provider(choice: ModelChoice, settings: Settings) -> Provider:
    """Cheap: nothing is imported, downloaded or loaded until the first call."""
    key, timeout, url = _key(settings, choice.provider), settings.llm_timeout, choice.base_url or ""
    match choice.provider:
        case "ollama":
            return StreamingProvider(choice, partial(OllamaServer(url, key).chat, choice, timeout), timeout)
        case "openai":
            return StreamingProvider(choice, partial(OpenAIServer(url, key).chat, choice.model, timeout), timeout)
        case "gemini":
            return StreamingProvider(choice, partial(gemini.chat, choice, key, timeout), timeout)
        case "embedded":
            model = runtime.EmbeddedModel(choice, settings.home, timeout)
            return StreamingProvider(choice, model.chat, timeout, model.prepare)
        case "none":
            return StreamingProvider(choice, _no_model, timeout)


def diagnose(choice: ModelChoice, settings: Settings) -> str | None:
    """Why the choice cannot be used and how to mend that, or None. It sends no prompt."""
    key, url = _key(settings, choice.provider), choice.base_url or ""
    match choice.provider:
        case "ollama":
            return OllamaServer(url, key).diagnose(choice.model)
        case "openai":
            return OpenAIServer(url, key).diagnose()
        case "gemini":
            return None if key else gemini.NO_KEY
        case "embedded":
            return runtime.EmbeddedModel(choice, settings.home, settings.llm_timeout).diagnose()
        case "none":
            return None


def advice(choice: ModelChoice) -> str | None:
    """How to get a better model, where there plainly is one."""
    if choice.provider != "none" and choice.profile != "small":
        return None
    if choice.provider == "ollama" and choice.model == ollama.DEFAULT_MODEL:
        local = "a larger model in Ollama (--model gemma4:26b)"
    else:
        local = f"Ollama with `ollama pull {ollama.DEFAULT_MODEL}` or a larger model"
    return f"For harder bugs, use {local}, or a hosted model (--provider gemini or openai), which sees your code."


def _detect(settings: Settings) -> ProviderName:
    """A key alone never selects a provider: code leaves the machine only when the user has said where to."""
    if url := _base_url(settings):
        is_ollama = OllamaServer(url.removesuffix("/v1"), _key(settings, "ollama")).models() is not None
        return "ollama" if is_ollama else "openai"
    model = settings.llm_model or ollama.DEFAULT_MODEL
    if OllamaServer(ollama_url(settings)).has(model):
        return "ollama"
    # A name that is neither Hugging Face's nor a path can only be Ollama's, whose error then says what to do.
    return "embedded" if not settings.llm_model or "/" in model or Path(model).exists() else "ollama"


def _base_url(settings: Settings) -> str | None:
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
            "and put any key in REPOPILOT_LLM_API_KEY."
        )
    return url


def _embedded_name(model: str) -> str:
    """Only what is spelt as a path is one, so a folder in the target repository cannot pose as the default model."""
    is_path = model.startswith((".", "~")) or Path(model).is_absolute() or model.count("/") != 1
    return str(expanded(model).resolve()) if is_path or model.endswith(".gguf") else model


def _only_model(settings: Settings, url: str) -> str:
    try:
        models = [] if url == openai.DEFAULT_URL else OpenAIServer(url, _key(settings, "openai")).models()
    except ProviderFault:
        return openai.ANY_MODEL
    if len(models) != 1:
        offered = f" It offers {', '.join(models[:8])}." if models else ""
        raise InputError(f"Name the model to use at {url}, with --model or REPOPILOT_LLM_MODEL.{offered}")
    return models[0]


def _key(settings: Settings, provider: ProviderName) -> str | None:
    usual: dict[ProviderName, SecretStr | None] = {"gemini": settings.gemini_api_key, "openai": settings.openai_api_key}
    # A run keeps its provider when the settings move on to another, whose key must not follow it there.
    ours = settings.provider in ("auto", provider)
    if not (key := (settings.llm_api_key if ours else None) or usual.get(provider)):
        return None
    value = key.get_secret_value().strip()
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"The API key for {provider} holds a character that no key has. Copy it again.")
    return value


def _no_model(_: Request) -> Pieces:
    raise Refusal("This run has no model. Give your own diff with --patch, or revise with a provider (--provider).")
