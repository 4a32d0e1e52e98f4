"""Ollama, by its native API: only that one can set the window and refuse a prompt that would be cut."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from pydantic import BaseModel, ValidationError

from repopilot.domain.errors import InputError, ProviderFault
from repopilot.domain.model import ModelChoice
from repopilot.domain.monitor import Monitor
from repopilot.llm.profiles import billions_in, profile_of
from repopilot.llm.provider import Request
from repopilot.llm.remote import ModelService
from repopilot.llm.streaming import Piece, Pieces, watched
from repopilot.settings import Settings

DEFAULT_MODEL = "gemma4:e4b"
_PORT = 11434
_PROBE_SECONDS = 3
_STALLED_PULL_SECONDS = 300


def ollama_url(settings: Settings) -> str:
    """OLLAMA_HOST as Ollama reads it: the scheme, the host and the port are each optional."""
    given = (settings.ollama_host or "").strip().rstrip("/")
    try:
        parts = urlsplit(given if "://" in given else f"//{given}")
        port = parts.port or {"http": 80, "https": 443}.get(parts.scheme, _PORT)
    except ValueError:
        raise InputError(f"OLLAMA_HOST is {given!r}, which is no address. Give one like 127.0.0.1:{_PORT}.") from None
    host = "127.0.0.1" if parts.hostname in (None, "0.0.0.0") else str(parts.hostname)
    return f"{parts.scheme or 'http'}://{f'[{host}]' if ':' in host else host}:{port}{parts.path}"


@dataclass(frozen=True)
class InstalledModel:
    name: str
    billions: float | None
    chat: bool
    """False for an embedding model."""


class _Details(BaseModel):
    family: str = ""
    parameter_size: str = ""


class _Listed(BaseModel):
    name: str
    details: _Details = _Details()


class _Listing(BaseModel):
    models: list[_Listed]


class _Said(BaseModel):
    content: str = ""


class _Event(BaseModel):
    message: _Said = _Said()
    error: str | None = None
    done: bool = False
    done_reason: str = ""
    prompt_eval_count: int | None = None
    eval_count: int | None = None


@dataclass(frozen=True)
class OllamaServer:
    url: str
    key: str | None = None

    def models(self) -> list[InstalledModel] | None:
        """None if no Ollama answers."""
        try:
            listing = _Listing.model_validate_json(self._service().get("/api/tags", _PROBE_SECONDS))
        except (ProviderFault, ValidationError):
            return None
        return [
            InstalledModel(
                model.name,
                billions_in(model.details.parameter_size),
                chat=not ("embed" in model.name.lower() or "bert" in model.details.family),
            )
            for model in listing.models
        ]

    def find(self, name: str) -> InstalledModel | None:
        spellings = (name.lower(), f"{name.lower()}:latest")
        return next((model for model in self.models() or () if model.name.lower() in spellings), None)

    def has(self, name: str) -> bool:
        return self.find(name) is not None

    def diagnose(self, name: str) -> str | None:
        service = self._service(name)
        if self.models() is None:
            return f"Ollama is not running at {self.url}. {service.if_down}"
        return None if self.has(name) else f"Ollama at {self.url} does not have {name}. {service.if_missing}"

    def pull(self, name: str, monitor: Monitor) -> None:
        import httpx
        import ollama

        monitor.step(f"Pulling {name} into Ollama")
        service = self._service(name)
        layers: dict[str | None, tuple[int, int]] = {}
        try:
            with ollama.Client(self.url, timeout=_STALLED_PULL_SECONDS, trust_env=service.may_use_proxy) as client:
                for event in watched((event for event in client.pull(name, stream=True)), monitor.check):
                    if event.total:
                        layers[event.digest] = (event.completed or 0, event.total)
                        done, total = map(sum, zip(*layers.values(), strict=True))
                        monitor.advance(done, total, "bytes")
        except ollama.ResponseError as error:
            raise ProviderFault(
                f"Ollama could not pull {name}: {error.error.strip()}. Check the name and Ollama's network."
            ) from error
        except (httpx.HTTPError, ConnectionError) as error:
            raise service.unreachable(error) from error

    def chat(self, choice: ModelChoice, timeout: float, request: Request) -> Pieces:
        # The SDK's chat() cannot send `truncate` and `shift`, without which a long prompt is cut silently.
        options = {
            "num_ctx": profile_of(choice).context_tokens,
            "num_predict": request.max_tokens,
            "temperature": request.temperature,
            "stop": request.stop or None,
            "top_p": request.top_p,
            "seed": request.seed or 0,
            # Code repeats itself, and a rewritten function has to.
            "repeat_penalty": 1,
        }
        body = {
            "model": choice.model,
            "messages": [message.model_dump() for message in request.messages],
            "options": {name: value for name, value in options.items() if value is not None},
            "think": False,
            "truncate": False,
            "shift": False,
        }
        if request.json_schema:
            body["format"] = request.json_schema
        service = self._service(choice.model)
        for line in service.post_lines("/api/chat", body, timeout):
            try:
                event = _Event.model_validate_json(line)
            except ValidationError:
                raise service.unintelligible(line) from None
            if event.error:
                raise service.refusal(500, line)
            yield Piece(event.message.content, event.prompt_eval_count, event.eval_count, event.done_reason == "length")
            if event.done:
                return
        raise service.unreachable("the reply broke off")

    def _service(self, model: str = "") -> ModelService:
        return ModelService(
            "Ollama",
            self.url,
            if_down="Start it with `ollama serve`, correct OLLAMA_HOST, or choose another provider "
            "(--provider embedded, or --provider none to give your own diff).",
            if_missing=f"Run `ollama pull {model}`, or name an installed model with --model.",
            key=self.key,
        )
