"""Vectors in Chroma, one folder for each embedding model, each vector under the hash of its text."""

import importlib.util
import shutil
import sys
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from repopilot.domain.errors import Fault
from repopilot.domain.frozen import sha256
from repopilot.llm.embedders.embedder import Vector
from repopilot.store.home import Store

if TYPE_CHECKING:
    from chromadb import Collection

Result = TypeVar("Result")

_BATCH = 5000
_importing = threading.Lock()


class VectorStore:
    def __init__(self, store: Store, model: str) -> None:
        self._locks = store.locks
        self._name = sha256(model.encode())[:16]
        self._folder = store.home / "cache/vectors/v1" / self._name

    def missing(self, keys: Sequence[str]) -> list[str]:
        def held(collection: "Collection") -> set[str]:
            return {key for batch in _batches(keys) for key in collection.get(ids=batch, include=[])["ids"]}

        found = self._use(held)
        return [key for key in keys if key not in found]

    def add(self, keys: Sequence[str], vectors: Sequence[Vector]) -> None:
        self._use(lambda collection: collection.add(ids=list(keys), embeddings=list(vectors)))

    def distances(self, query: Vector, keys: Sequence[str]) -> dict[str, float]:
        """To all of `keys`: asking for every one makes the search exact, whatever else the collection holds."""

        def ask(collection: "Collection") -> dict[str, float]:
            found: dict[str, float] = {}
            for batch in _batches(keys):
                reply = collection.query(
                    query_embeddings=[query], ids=batch, n_results=len(batch), include=["distances"]
                )
                found.update(zip(reply["ids"][0], (reply["distances"] or [[]])[0], strict=True))
            return found

        return self._use(ask)

    def mark_complete(self, snapshot: str) -> None:
        self._use(lambda _: (self._folder / f"{snapshot}.complete").touch())

    def is_complete(self, snapshot: str) -> bool:
        marker = self._folder / f"{snapshot}.complete"
        return marker.exists() and self._use(lambda collection: collection.count() > 0 and marker.exists())

    def _use(self, action: Callable[["Collection"], Result]) -> Result:
        """Vectors are a cache: if they cannot be read, they are dropped and the action is tried once more."""
        with self._locks.hold(f"vectors-{self._name}"):
            try:
                return self._connected(action)
            except Fault:
                shutil.rmtree(self._folder, ignore_errors=True)
                return self._connected(action)

    def _connected(self, action: Callable[["Collection"], Result]) -> Result:
        """A client lives for one action, since an open one misses what other processes add."""
        chromadb = _import_chroma()
        # Constructed, and not read from the environment, where variables could point it at a server.
        settings = chromadb.Settings.model_construct(anonymized_telemetry=False)
        try:
            with chromadb.PersistentClient(self._folder, settings) as client:
                cosine = {"hnsw": {"space": "cosine"}}
                return action(client.get_or_create_collection("chunks", configuration=cosine, embedding_function=None))
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException as error:  # A panic in Chroma's Rust core is no Exception.
            chromadb.api.client.SharedSystemClient.clear_system_cache()
            cause = " ".join(str(error).split())[:200]
            raise Fault(f"Chroma cannot use {self._folder} ({cause}). Check the disk, then try again.") from error


def _batches(keys: Sequence[str]) -> list[list[str]]:
    return [list(keys[start : start + _BATCH]) for start in range(0, len(keys), _BATCH)]


def _import_chroma() -> Any:
    """Importing Chroma reads ./.env, which may be the repository's. So its settings class is first told not to."""
    with _importing:
        if "chromadb" not in sys.modules:
            spec = importlib.util.find_spec("chromadb")
            assert spec and spec.loader
            package = sys.modules["chromadb"] = importlib.util.module_from_spec(spec)
            try:
                importlib.import_module("chromadb.config").Settings.model_config["env_file"] = None
                spec.loader.exec_module(package)
            except BaseException:
                del sys.modules["chromadb"]
                raise
        return sys.modules["chromadb"]
