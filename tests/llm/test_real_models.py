"""One conformance suite over the providers that can be run for real, with a model small enough to be quick."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, nullcontext

import pytest

from repopilot.domain.errors import ProviderFault, Stopped
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.llm.choice import choose_model, diagnose, open_provider
from repopilot.llm.profiles import PromptTooLong
from repopilot.llm.provider import Message, Request
from repopilot.llm.providers.embedded.weights import gguf_file
from repopilot.llm.providers.ollama import ollama_url
from repopilot.repair.replies import one_of, record
from repopilot.settings import Settings
from repopilot.store.home import Store

pytestmark = pytest.mark.services

OLLAMA_MODEL = "smollm2:135m"
HUB_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LLAMA_SERVER = os.environ.get("LLAMA_SERVER") or shutil.which("llama-server")
WINDOW = 4096


def settings_for(name, home, **changes):
    host = os.environ["OLLAMA_HOST"]
    particular = {
        "ollama": {"llm_model": OLLAMA_MODEL},
        "openai": {"llm_model": OLLAMA_MODEL, "llm_base_url": f"{ollama_url(Settings(ollama_host=host))}/v1"},
        "embedded": {"llm_model": HUB_MODEL},
    }[name]
    return Settings(home=home, provider=name, ollama_host=host, llm_context_tokens=WINDOW, **particular | changes)


@contextmanager
def llama_server(home):
    """Settings that name only its address, as a user's would."""
    if not LLAMA_SERVER:
        pytest.skip("put llama-server on PATH, or name it in LLAMA_SERVER")
    weights = gguf_file(HUB_MODEL, Store(home), SILENT)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [LLAMA_SERVER, "--model", weights, "--host", "127.0.0.1", "--port", port, "--ctx-size", WINDOW]
    passive = os.environ | {"OMP_WAIT_POLICY": "passive"}
    with subprocess.Popen(list(map(str, command)), env=passive) as server:
        try:
            settings = Settings(home=home, llm_base_url=f"http://127.0.0.1:{port}/v1", llm_context_tokens=WINDOW)
            deadline = time.monotonic() + 60
            while diagnose(choose_model(settings), settings):
                assert server.poll() is None and time.monotonic() < deadline, "llama-server did not start"
                time.sleep(0.5)
            assert choose_model(settings).provider == "openai"
            yield settings
        finally:
            server.kill()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module", params=["ollama", "openai", "embedded", "llama-server"])
def provider(request, home):
    name = request.param
    with llama_server(home) if name == "llama-server" else nullcontext(settings_for(name, home)) as settings:
        choice = choose_model(settings)
        assert diagnose(choice, settings) is None
        yield open_provider(choice, settings)


def asking(text, **options):
    messages = (Message(role="user", content=text),)
    return Request(purpose="plan", messages=messages, **{"max_tokens": 40, "temperature": 0} | options)


def test_it_answers_and_counts_its_tokens(provider):
    reply = provider.complete(asking("What is the capital of France?", stop=(".",)), SILENT)
    assert "Paris" in reply.text and "." not in reply.text and not reply.cut_off
    assert reply.input_tokens >= 7 and 0 < reply.output_tokens < 40


def test_it_keeps_to_a_schema(provider):
    schema = record(fruit=one_of(["quince", "medlar"]))
    reply = provider.complete(asking("Name a fruit, in JSON.", json_schema=schema), SILENT)
    assert json.loads(reply.text) in ({"fruit": "quince"}, {"fruit": "medlar"})


def test_a_reply_that_reaches_its_limit_is_marked(provider):
    assert provider.complete(asking("Tell a long story.", max_tokens=4), SILENT).cut_off


# Ollama's /v1 first reads a whole window, which takes minutes on a CPU. test_providers.py has that case.
@pytest.mark.parametrize("provider", ["ollama", "embedded", "llama-server"], indirect=True)
def test_a_prompt_with_more_tokens_than_we_estimated_is_never_cut_silently(provider):
    request = asking("7 " * 4500, max_tokens=1)
    assert request.estimated_tokens < provider.profile.context_tokens
    with pytest.raises(PromptTooLong):
        provider.complete(request, SILENT)


def test_it_can_be_stopped_and_then_used_again(provider):
    class Impatient(Monitor):
        def advance(self, done, *_):
            if done > 2:
                raise Stopped("paused")

    with pytest.raises(Stopped):
        provider.complete(asking("Tell a long story.", max_tokens=2000), Impatient())
    assert provider.complete(asking("Hello.", max_tokens=2), SILENT).text


@pytest.mark.parametrize("name", ["ollama", "openai"])
def test_a_model_that_the_server_lacks_is_named(name, tmp_path):
    settings = settings_for(name, tmp_path, llm_model="absent:1b")
    with pytest.raises(ProviderFault, match=r"absent:1b.*--model"):
        open_provider(choose_model(settings), settings).complete(asking("Hello."), SILENT)
