"""A sentence-embedding model run in this process, so that dense search needs no service."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from repopilot.domain.errors import ProviderFault
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.llm.embedders.embedder import Document, Vector
from repopilot.llm.hub import download

_WEIGHTS, _TOKENIZER = "onnx/model.onnx", "tokenizer.json"
_WINDOW_TOKENS = 192


class OnnxEmbedder:
    def __init__(self, model: str) -> None:
        self.name = f"onnx:{model}"
        self._model = model
        self._loading = threading.Lock()
        self._session: Any = None
        self._tokenizer: Any = None

    def load(self, monitor: Monitor) -> None:
        with self._loading:
            if self._session:
                return
            folder = download(self._model, (_WEIGHTS, _TOKENIZER), monitor)
            try:
                import onnxruntime
                from tokenizers import Tokenizer, Truncation

                onnxruntime.disable_telemetry_events()
                tokenizer = Tokenizer.from_file(folder / _TOKENIZER)
                tokenizer.truncation, tokenizer.padding = Truncation(max_length=_WINDOW_TOKENS), None
                self._tokenizer = tokenizer.compile()
                options = onnxruntime.SessionOptions()
                # Idle threads would otherwise spin, and take the cores from whatever else is running.
                options.add_session_config_entry("session.intra_op.allow_spinning", "0")
                self._session = onnxruntime.InferenceSession(folder / _WEIGHTS, options, ["CPUExecutionProvider"])
            except Exception as error:  # ONNX Runtime's errors share no narrower base.
                raise self._fault(error) from error

    def embed_query(self, text: str) -> Vector:
        """The mean of the token vectors. Texts go one by one: a CPU gains nothing from a padded batch."""
        self.load(SILENT)
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        try:
            tokens = self._session.run(None, {given.name: inputs[given.name] for given in self._session.get_inputs()})
        except Exception as error:
            raise self._fault(error) from error
        return list(tokens[0][0].mean(axis=0).tolist())

    def embed_documents(self, documents: Sequence[Document]) -> list[Vector]:
        return [self.embed_query(f"{title}\n{text}") for title, text in documents]

    def _fault(self, error: Exception) -> ProviderFault:
        cause = " ".join(str(error).split())[:200]
        return ProviderFault(
            f"Cannot run the embedding model {self._model} ({cause}). Name another in REPOPILOT_EMBED_MODEL."
        )
