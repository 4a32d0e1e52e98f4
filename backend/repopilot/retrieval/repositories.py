"""Indexing and searching a folder or a registered repository, as every interface does it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from repopilot.domain.errors import NotFound
from repopilot.domain.evidence import SearchMode
from repopilot.domain.frozen import Frozen
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.domain.snapshot import Snapshot
from repopilot.llm.embedders.choice import choose_embedder, open_embedder
from repopilot.retrieval.index import DEFAULT_DEPTH, Index, open_index
from repopilot.retrieval.results import SearchResult
from repopilot.settings import Settings
from repopilot.source.snapshots import project_root, require_python, take_snapshot
from repopilot.source.tree import Tree
from repopilot.store.home import Store


class SkippedFile(Frozen):
    path: str
    reason: str


class IndexReport(Frozen):
    id: str
    """The repository's id, which is the same each time that this folder is indexed."""
    path: str
    snapshot: str
    files: int
    chunks: int
    embedded: bool
    """Whether every chunk was embedded just now."""
    skipped: tuple[SkippedFile, ...]


def index_folder(
    store: Store, settings: Settings, path: Path, *, embed_all: bool = False, monitor: Monitor = SILENT
) -> IndexReport:
    """Index the working tree, and record it as what the repository's id stands for."""
    tree = working_tree(store, settings, path, monitor)
    with open_for(store, settings, tree, "hybrid" if embed_all else "lexical", monitor) as index:
        repository, snapshot = store.repositories.register(project_root(path)), store.blobs.save(tree.snapshot)
        store.repositories.mark_indexed(repository.id, snapshot)
        if embed_all:
            index.embed_all()
        return IndexReport(
            id=repository.id,
            path=repository.path,
            snapshot=snapshot,
            files=len(index.corpus.paths),
            chunks=len(index.corpus),
            embedded=embed_all,
            skipped=tuple(SkippedFile(**skipped._asdict()) for skipped in index.skipped),
        )


def search_folder(
    store: Store,
    settings: Settings,
    path: Path,
    query: str,
    *,
    k: int = DEFAULT_DEPTH,
    mode: SearchMode = "hybrid",
    monitor: Monitor = SILENT,
) -> SearchResult:
    """Search the working tree as it is now."""
    with open_for(store, settings, working_tree(store, settings, path, monitor), mode, monitor) as index:
        return index.search(query, k=k, mode=mode)


def working_tree(store: Store, settings: Settings, path: Path, monitor: Monitor = SILENT) -> Tree:
    tree = take_snapshot(store, path, include_ignored=settings.include_ignored, monitor=monitor)
    require_python(tree, path)
    return tree


def indexed_tree(store: Store, repository_id: str) -> Tree:
    """The snapshot that was indexed last."""
    repository = store.repositories.get(repository_id)
    if repository.snapshot is None:
        raise NotFound(f"{repository.name} has not been indexed. Run `repopilot index {repository.path}`.")
    return Tree(store.blobs.load(Snapshot, repository.snapshot), store.blobs)


@contextmanager
def open_for(store: Store, settings: Settings, tree: Tree, mode: SearchMode, monitor: Monitor) -> Iterator[Index]:
    """An index that can search in this mode. A lexical one never looks for an embedder."""
    embedder = None if mode == "lexical" else open_embedder(choose_embedder(settings), settings)
    with open_index(store, tree, embedder, monitor) as index:
        yield index
