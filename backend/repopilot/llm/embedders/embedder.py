"""What retrieval needs of an embedding model."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from repopilot.domain.monitor import Monitor

Vector = Sequence[float]


class Document(NamedTuple):
    title: str
    text: str


class Embedder(Protocol):
    """Costs nothing until it is used. Every method raises `ProviderFault` when the model cannot serve."""

    @property
    def name(self) -> str:
        """Vectors may be compared only if they were made under one name."""

    def load(self, monitor: Monitor) -> None:
        """Get ready, showing any download. Cheap once done."""

    def embed_query(self, text: str) -> Vector: ...

    def embed_documents(self, documents: Sequence[Document]) -> list[Vector]:
        """Of a text longer than the model's window, the beginning counts."""
