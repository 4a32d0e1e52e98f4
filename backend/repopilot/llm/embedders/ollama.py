"""Embeddings from an Ollama server."""

from collections.abc import Sequence

from pydantic import BaseModel, ValidationError

from repopilot.domain.errors import ProviderFault, Refusal
from repopilot.domain.monitor import Monitor
from repopilot.llm.embedders.embedder import Document, Vector
from repopilot.llm.remote import ModelService

_TIMEOUT_SECONDS = 120
_MOST_CHARACTERS = 4000


class _Reply(BaseModel, allow_inf_nan=False):
    embeddings: list[list[float]]


class OllamaEmbedder:
    def __init__(self, url: str, model: str) -> None:
        self.name = f"ollama:{model}"
        self._model = model
        # EmbeddingGemma was trained with these prompts.
        self._is_gemma = "embeddinggemma" in model.lower()
        self._service = ModelService(
            "Ollama",
            url,
            if_down="Start it with `ollama serve`, correct OLLAMA_HOST, or set REPOPILOT_EMBEDDER to onnx.",
            if_missing=f"Run `ollama pull {model}`, or name an installed model in REPOPILOT_EMBED_MODEL.",
        )

    def load(self, monitor: Monitor) -> None:
        """The server loads its model when first asked."""

    def embed_query(self, text: str) -> Vector:
        return self._embed([f"task: code retrieval | query: {text}" if self._is_gemma else text])[0]

    def embed_documents(self, documents: Sequence[Document]) -> list[Vector]:
        form = "title: {} | text: {}" if self._is_gemma else "{}\n{}"
        return self._embed([form.format(*document) for document in documents])

    def _embed(self, texts: list[str]) -> list[Vector]:
        body = {"model": self._model, "input": [text[:_MOST_CHARACTERS] for text in texts], "truncate": True}
        try:
            reply = "".join(self._service.post_lines("/api/embed", body, _TIMEOUT_SECONDS))
            vectors = _Reply.model_validate_json(reply).embeddings
        except ValidationError:
            vectors = []
        except Refusal as refusal:
            raise ProviderFault(f"Ollama would not shorten a text for {self._model}. Upgrade Ollama.") from refusal
        if len(vectors) != len(texts) or not all(vectors):
            raise self._service.unintelligible(reply)
        return [*vectors]
