"""Which model, embedder and sandbox a run would use here, and how to mend or better each."""

from pathlib import Path
from typing import Literal

from repopilot.domain.frozen import Frozen
from repopilot.domain.model import ModelChoice
from repopilot.llm.choice import advice, choose_model, diagnose
from repopilot.llm.embedders.choice import OLLAMA_MODEL, choose_embedder
from repopilot.llm.ollama import OllamaServer, ollama_url
from repopilot.settings import Settings, SettingsSource


class Check(Frozen):
    name: Literal["provider", "embedder", "sandbox"]
    using: str
    ok: bool
    advice: str | None = None


class Health(Frozen):
    checks: tuple[Check, ...]
    model: ModelChoice


def resolve_model(source: SettingsSource, root: Path | None, flags: dict[str, str]) -> ModelChoice:
    """As `choose_model`, but `auto` also heeds each provider's own section of config.toml."""
    settings = source.load(root, **flags)
    choice = choose_model(settings)
    if settings.provider != "auto":
        return choice

    def configured(provider: str) -> ModelChoice:
        return choose_model(source.load(root, **flags | {"provider": provider}))

    if choice.provider == "embedded" and diagnose(ollama := configured("ollama"), settings) is None:
        return ollama
    return configured(choice.provider)


def check_health(source: SettingsSource) -> Health:
    model = resolve_model(source, None, {})
    settings = source.load(provider=model.provider)
    return Health(checks=(_provider(model, settings), _embedder(settings), _sandbox(settings)), model=model)


def _provider(model: ModelChoice, settings: Settings) -> Check:
    problem = diagnose(model, settings)
    where = "code is sent off this machine" if model.hosted else "on this machine"
    using = "none: you give each diff" if model.provider == "none" else f"{model.provider}: {model.model} ({where})"
    better = " ".join(filter(None, (*model.notices, advice(model))))
    return Check(name="provider", using=using, ok=problem is None, advice=problem or better or None)


def _embedder(settings: Settings) -> Check:
    choice = choose_embedder(settings)
    if choice.name == "none":
        mend = "`repopilot config set embedder auto` adds search by meaning."
        return Check(name="embedder", using="none: search is lexical only", ok=True, advice=mend)
    using = f"{choice.name}: {choice.model}"
    if choice.name == "onnx":
        better = f"For a stronger one, run Ollama and `ollama pull {OLLAMA_MODEL}`."
        return Check(name="embedder", using=using, ok=True, advice=better)
    problem = OllamaServer(ollama_url(settings)).diagnose(choice.model or OLLAMA_MODEL)
    return Check(name="embedder", using=using, ok=problem is None, advice=problem)


def _sandbox(settings: Settings) -> Check:
    from repopilot.sandbox.choice import sandbox_status

    status = sandbox_status(settings)
    if status.name is None:
        return Check(name="sandbox", using="none", ok=False, advice=status.detail)
    return Check(name="sandbox", using=f"{status.name}: {status.detail}", ok=True, advice=status.advice)
