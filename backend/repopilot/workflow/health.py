"""Which model, embedder and sandbox a run would use here, and how to mend or better each."""

from pathlib import Path
from typing import Literal

from repopilot.domain.errors import Explanation, NextStep, ProviderFault, Refusal
from repopilot.domain.frozen import Frozen
from repopilot.domain.model import ModelChoice, Reply
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.llm.choice import choose_model, diagnose, open_provider, outside_a_run
from repopilot.llm.embedders.choice import OLLAMA_MODEL, choose_embedder
from repopilot.llm.hub import size_in_words
from repopilot.llm.provider import Message, Request, change_setting
from repopilot.llm.providers.ollama import DEFAULT_MODEL, OllamaServer, ollama_url
from repopilot.settings import Settings, SettingsSource

_HELLO = Request(purpose="trial", messages=(Message(role="user", content="Reply with the word OK."),), max_tokens=16)


class Check(Frozen):
    name: Literal["provider", "embedder", "sandbox"]
    using: str
    ok: bool
    advice: str | None = None
    steps: tuple[NextStep, ...] = ()


class Download(Frozen):
    """What the first call to a model would fetch."""

    model: str
    size_bytes: int | None
    """Estimated from the model's name, if that gives its size."""

    def __str__(self) -> str:
        size = f" (about {size_in_words(self.size_bytes)})" if self.size_bytes else ""
        return f"{self.model} is not downloaded yet{size}."


class Health(Frozen):
    checks: tuple[Check, ...]
    model: ModelChoice
    download: Download | None = None


class TriedModel(Frozen):
    """One tiny call, which held no code. It has a reply, a problem, or a download that it would have needed."""

    model: ModelChoice
    """`hosted` says whether a repair's code would leave this machine."""
    reply: Reply | None = None
    problem: Explanation | None = None
    download: Download | None = None


def resolve_model(source: SettingsSource, root: Path | None, flags: dict[str, str]) -> ModelChoice:
    """As `choose_model`, but `auto` also heeds each provider's own section of config.toml."""
    settings = source.load(root, **flags)
    choice = choose_model(settings)
    if settings.provider != "auto":
        return choice

    def configured(provider: str) -> tuple[ModelChoice, Settings]:
        its_own = source.load(root, **flags | {"provider": provider})
        return choose_model(its_own), its_own

    if choice.provider == "embedded":
        ollama, its_own = configured("ollama")
        if (its_own.llm_model or not ollama.hosted) and diagnose(ollama, settings) is None:
            return ollama
    return configured(choice.provider)[0]


def check_health(source: SettingsSource) -> Health:
    model = resolve_model(source, None, {})
    settings = source.load(provider=model.provider)
    download = pending_download(model, settings)
    checks = (_provider(model, download, settings), _embedder(settings), _sandbox(settings))
    return Health(checks=checks, model=model, download=download)


def pending_download(model: ModelChoice, settings: Settings) -> Download | None:
    size = open_provider(model, settings).download_bytes()
    return None if size is None else Download(model=model.model, size_bytes=size or None)


def try_model(
    source: SettingsSource, flags: dict[str, str], *, download: bool = False, monitor: Monitor = SILENT
) -> TriedModel:
    """`flags` are settings to try, such as `provider` and `llm_model`. Nothing is downloaded unless asked for."""
    model = resolve_model(source, None, flags)
    settings = source.load(None, **flags | {"provider": model.provider})
    if model.provider == "none":
        return TriedModel(model=model)
    if not download and (pending := pending_download(model, settings)):
        return TriedModel(model=model, download=pending)
    try:
        return TriedModel(model=model, reply=open_provider(model, settings).complete(_HELLO, monitor))
    except (ProviderFault, Refusal) as error:
        return TriedModel(model=model, problem=outside_a_run(error.explanation))


def _provider(model: ModelChoice, download: Download | None, settings: Settings) -> Check:
    where = "code is sent off this machine" if model.hosted else "on this machine"
    using = f"{model.provider}: {model.model or 'no model named'} ({where}; {model.profile} profile)"
    using = "none: small edits are searched for, or you give the diff" if model.provider == "none" else using
    if problem := diagnose(model, settings):
        return Check(name="provider", using=using, ok=False, advice=problem.message, steps=problem.steps)
    said = [f"{download} The first repair that needs it fetches it."] if download else []
    steps = []
    if model.provider == "none" or model.profile == "small":
        better = f"For harder bugs, use {DEFAULT_MODEL} or larger in Ollama, or a hosted model, which sees your code."
        said += [*model.notices, better]
        steps.append(change_setting("Choose a provider", "provider"))
    return Check(name="provider", using=using, ok=True, advice=" ".join(said) or None, steps=tuple(steps))


def _embedder(settings: Settings) -> Check:
    choice = choose_embedder(settings)
    automatic = NextStep("Choose an embedder automatically", "config set", {"key": "embedder", "value": "auto"})
    if choice.name == "none":
        better = "An embedder adds search by meaning."
        return Check(name="embedder", using="none: search is lexical only", ok=True, advice=better, steps=(automatic,))
    using = f"{choice.name}: {choice.model}"
    if choice.name == "onnx":
        better = f"For a stronger one, run Ollama and `ollama pull {OLLAMA_MODEL}`."
        return Check(name="embedder", using=using, ok=True, advice=better)
    try:
        OllamaServer(ollama_url(settings)).require(choice.model or OLLAMA_MODEL)
    except ProviderFault as fault:
        return Check(name="embedder", using=using, ok=False, advice=fault.explanation.message, steps=(automatic,))
    return Check(name="embedder", using=using, ok=True)


def _sandbox(settings: Settings) -> Check:
    from repopilot.sandbox.choice import sandbox_status

    status = sandbox_status(settings)
    if status.name is None:
        return Check(name="sandbox", using="none", ok=False, advice=status.detail, steps=status.steps)
    return Check(
        name="sandbox", using=f"{status.name}: {status.detail}", ok=True, advice=status.advice, steps=status.steps
    )
