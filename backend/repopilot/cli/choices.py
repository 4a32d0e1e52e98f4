"""What a terminal offers when `auto` has no good answer: a sandbox, a model, an environment."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from repopilot.cli.invocation import Invocation
from repopilot.config_file import set_setting
from repopilot.domain.environment import SandboxName
from repopilot.sandbox.choice import NoSandbox, choose_sandbox
from repopilot.settings import Settings

if TYPE_CHECKING:
    from repopilot.workflow.job import Job
    from repopilot.workflow.service import Service
    from repopilot.workflow.steering import Steering


def sandbox_for(call: Invocation, settings: Settings) -> SandboxName:
    """With no isolation to be had, asks once and remembers."""
    try:
        return choose_sandbox(settings)
    except NoSandbox:
        question = "Neither Docker nor bubblewrap works here. Run repositories' code with no isolation, from now on?"
        if not call.confirm(question, default=False):
            raise
    set_setting(settings.config_file, "sandbox", "local")
    call.monitor.notice("Remembered. `repopilot config set sandbox auto` undoes it.")
    return "local"


def start_with_offers(
    call: Invocation, service: "Service", path: Path, issue: str, steering: "Steering", ref: str | None
) -> "Job":
    from repopilot.environments.builder import build_environment
    from repopilot.environments.catalog import NoEnvironment
    from repopilot.source.snapshots import project_root, project_tree

    root = project_root(path)
    if steering.patch is None and not steering.provider and not steering.model:
        offer_ollama_models(call, call.source.load(root))
    settings = call.source.load(root, sandbox=steering.sandbox)
    try:
        return service.start(root, issue, steering, ref=ref, monitor=call.monitor)
    except (NoEnvironment, NoSandbox):
        if not call.confirm(f"{root.name} has no test environment. Build one now? That downloads its dependencies."):
            raise
    sandbox = sandbox_for(call, settings)
    tree = project_tree(service.store, settings, root, ref, call.monitor)
    built = build_environment(root, tree, settings, service.store, sandbox=sandbox, monitor=call.monitor)
    return service.start(root, issue, replace(steering, sandbox=built.sandbox), ref=ref, monitor=call.monitor)


def offer_ollama_models(call: Invocation, settings: Settings) -> None:
    """An Ollama without our default model may have another, or can pull it. The answer is remembered."""
    if not call.interactive or settings.provider != "auto" or settings.llm_base_url or settings.llm_model:
        return
    from repopilot.llm.embedders.choice import OLLAMA_MODEL as DEFAULT_EMBEDDER
    from repopilot.llm.providers.ollama import DEFAULT_MODEL, OllamaServer, ollama_url

    server = OllamaServer(ollama_url(settings))
    installed = server.models()
    if installed is None or server.has(DEFAULT_MODEL):
        return
    names = [model.name for model in installed if model.chat and not model.remote_host]
    labels = [*names, f"pull {DEFAULT_MODEL} and {DEFAULT_EMBEDDER} (several GB)", "not now"]
    call.say(f"Ollama is running, but has no {DEFAULT_MODEL}. Which model should make repairs?")
    call.say(*(f"  {number}. {label}" for number, label in enumerate(labels, 1)))
    while not 0 <= (chosen := typer.prompt("Choose", default=1, type=int) - 1) < len(labels):
        call.say(f"Give a number from 1 to {len(labels)}.")
    if chosen < len(names):
        set_setting(settings.config_file, "providers.ollama.llm_model", names[chosen])
        set_setting(settings.config_file, "provider", "ollama")
        call.monitor.notice("Remembered. `repopilot config set llm_model NAME` changes it.")
    elif chosen == len(names):
        server.pull(DEFAULT_MODEL, call.monitor)
        server.pull(DEFAULT_EMBEDDER, call.monitor)
