"""llama.cpp in this process. It holds one model at a time, which stays loaded between calls."""

import os
import secrets
import threading
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from repopilot.domain.errors import ProviderFault
from repopilot.domain.model import ModelChoice
from repopilot.domain.monitor import Monitor
from repopilot.llm.embedded.weights import gguf_file, ready_file
from repopilot.llm.hub import size_in_words
from repopilot.llm.openai import OpenAIServer
from repopilot.llm.profiles import billions_in, profile_of
from repopilot.llm.provider import Request
from repopilot.llm.streaming import Pieces
from repopilot.store.home import Store

DEFAULT_MODEL = "HuggingFaceTB/SmolLM3-3B"

_BYTES_PER_WINDOW_TOKEN = 200_000
"""The attention cache of SmolLM2-1.7B, which is larger than that of most."""
_NO_RUNTIME = (
    "The embedded provider needs the package xllamacpp, which is not installed, or has no wheel for this platform. "
    "Install Ollama, or choose another provider (--provider)."
)


@dataclass(frozen=True)
class _Loaded:
    file: Path
    window: int
    server: object
    """The model is unloaded when the last reference to this goes."""
    client: OpenAIServer


_loaded: _Loaded | None = None
_turn = threading.Lock()


@dataclass
class EmbeddedModel:
    choice: ModelChoice
    home: Path
    timeout: float
    _file: Path | None = None

    def diagnose(self) -> str | None:
        if not find_spec("xllamacpp"):
            return _NO_RUNTIME
        file = ready_file(self.choice.model, Store(self.home))
        if not file and Path(self.choice.model).is_absolute() and not Path(self.choice.model).exists():
            return f"The model {self.choice.model} does not exist. Give a folder, a .gguf file or a Hugging Face name."
        return self._memory_shortfall(file)

    def prepare(self, monitor: Monitor) -> None:
        if self._file:
            return
        if not _loaded and (problem := self.diagnose()):
            raise ProviderFault(problem)
        self._file = gguf_file(self.choice.model, Store(self.home), monitor)

    def chat(self, request: Request) -> Pieces:
        with _turn:
            yield from self._client().chat(self.choice.model, self.timeout, request)

    def _client(self) -> OpenAIServer:
        global _loaded
        assert self._file
        window = profile_of(self.choice).context_tokens
        if not _loaded or (_loaded.file, _loaded.window) != (self._file, window):
            _loaded = None
            if problem := self._memory_shortfall(self._file):
                raise ProviderFault(problem)
            _loaded = _load(self._file, window)
        return _loaded.client

    def _memory_shortfall(self, file: Path | None) -> str | None:
        """Before a download the weights' size is guessed from the name, at a byte for each parameter."""
        import psutil

        weights = file.stat().st_size if file else (billions_in(Path(self.choice.model).name) or 0) * 1e9
        window = min(profile_of(self.choice).context_tokens * _BYTES_PER_WINDOW_TOKEN, weights)
        needed, free = weights + window, psutil.virtual_memory().available
        if needed <= free:
            return None
        return (
            f"{self.choice.model} needs about {size_in_words(needed)} of memory, and {size_in_words(free)} is free. "
            "Close other programs, or choose a smaller model (--model) or another provider (--provider)."
        )


def _load(file: Path, window: int) -> _Loaded:
    # Threads that spin while they wait make each token several times slower as soon as another program wants a core.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    try:
        import xllamacpp
    except ImportError as error:
        raise ProviderFault(
            f"The embedded provider's runtime cannot be loaded ({error}). On Linux it needs OpenMP "
            "(the package libgomp1 or libgomp). Install that, or choose another provider (--provider)."
        ) from error

    options = xllamacpp.CommonParams()
    options.model.path = str(file)
    options.n_ctx = window
    options.cpuparams.n_threads = options.cpuparams_batch.n_threads = _cores()
    options.enable_reasoning = 0
    options.default_template_kwargs = {"enable_thinking": "false"}
    # A request can be dropped only between batches.
    options.n_batch = options.n_ubatch = 256
    options.sampling.seed = 0
    options.cache_ram_mib = 0
    options.warmup = False
    options.verbosity = 0
    # The library always listens on a port, so it is loopback, with a key that never leaves this process.
    key = secrets.token_urlsafe()
    options.hostnames, options.api_keys, options.ui, options.endpoint_slots = ["127.0.0.1"], [key], False, False
    try:
        server = xllamacpp.Server(options)
    except RuntimeError as error:
        raise ProviderFault(
            f"llama.cpp cannot load {file}. It may be damaged or too new: delete it, or choose another model (--model)."
        ) from error
    return _Loaded(file, window, server, OpenAIServer(f"{server.listening_address}/v1", key, may_cut_prompts=False))


def _cores() -> int:
    """Physical cores that this process may use: with more threads than that, each token waits for the scheduler."""
    import psutil

    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(psutil.cpu_count(logical=False) or allowed, allowed)
