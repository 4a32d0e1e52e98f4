"""A snapshot's index: search it, and find one's way around it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from typing import NamedTuple

from repopilot.domain.errors import Fault, InputError, NextStep, NotFound, Refusal
from repopilot.domain.evidence import Chunk, SearchMode
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.llm.embedders.embedder import Embedder
from repopilot.retrieval import navigation
from repopilot.retrieval.clues import Clues
from repopilot.retrieval.corpus import Corpus
from repopilot.retrieval.dense import DenseSearch
from repopilot.retrieval.graph import Graph
from repopilot.retrieval.issue import read_issue
from repopilot.retrieval.lexical import Lexicon
from repopilot.retrieval.ranking import NOTHING, Ranking, measure, rank_lexically, with_dense
from repopilot.retrieval.results import (
    MAX_PAGE_ITEMS,
    Definition,
    FileOutline,
    Hit,
    Page,
    Reference,
    SearchResult,
    page_of,
)
from repopilot.source.paths import relative_path
from repopilot.source.tree import Tree
from repopilot.store.home import Store

DEFAULT_DEPTH = 10
"""Five measurably loses expected files: see docs/benchmarks/retrieval.md."""

_LIST_SKIPPED = NextStep("List the files that are skipped", "index", asks="path")
_NO_EMBEDDER = "No embedder is in use, so the search was lexical only. Set REPOPILOT_EMBEDDER to auto for one."


class Ranked(NamedTuple):
    ranking: Ranking
    mode: SearchMode
    degraded: str | None


class Index:
    """Threads may share one."""

    def __init__(self, store: Store, tree: Tree, embedder: Embedder | None, monitor: Monitor) -> None:
        self.tree = tree
        self.corpus = Corpus(store, tree, monitor)
        self.graph = Graph(self.corpus)
        self.skipped = self.corpus.skipped
        self._lexicon = Lexicon(self.corpus)
        self._dense = DenseSearch(store, self.corpus, embedder, monitor) if embedder else None

    def close(self) -> None:
        self.corpus.close()

    def search(self, query: str, *, k: int = DEFAULT_DEPTH, mode: SearchMode = "hybrid") -> SearchResult:
        """The best `k` files and the best `k` symbols for an issue, or for a few words."""
        if not 0 < k <= MAX_PAGE_ITEMS:
            raise InputError(f"The number of results must be from 1 to {MAX_PAGE_ITEMS}, and {k} is not.")
        ranking, mode, degraded = self.rank(self.clues(query), mode)
        hits = tuple(
            Hit(**dict(self.corpus.chunk(row)), score=round(share, 6), reasons=ranking.reasons(row))
            for row, share in islice(ranking.distinct(self.corpus), k)
        )
        files = tuple(self.corpus.paths[file] for file in ranking.files.items[:k])
        return SearchResult(mode=mode, degraded=degraded, files=files, results=hits)

    def clues(self, query: str) -> Clues:
        if not query.strip():
            raise InputError("There is nothing to search for. Give an issue's text, or a few words.")
        return Clues(self.corpus, self._lexicon, self.graph, read_issue(query))

    def rank(self, clues: Clues, mode: SearchMode = "hybrid") -> Ranked:
        """When embeddings cannot be had, the lexical ranking stands, with the reason."""
        lexical = rank_lexically(self.corpus, measure(clues))
        if mode == "lexical":
            return Ranked(lexical, mode, None)
        if self._dense is None:
            return Ranked(lexical, "lexical", _NO_EMBEDDER)
        try:
            nearest = self._dense.nearest(clues.issue, lexical)
        except Fault as fault:
            return Ranked(lexical, "lexical", f"The search was lexical only. {fault}")
        fused = with_dense(self.corpus, lexical if mode == "hybrid" else NOTHING, nearest)
        return Ranked(fused, mode, self._dense.shortfall)

    def embed_all(self) -> None:
        if self._dense is None:
            raise Refusal("There is no embedder to embed with. Set REPOPILOT_EMBEDDER to auto, onnx or ollama.")
        self._dense.embed_all()

    def chunk_at(self, path: str, line: int) -> Chunk:
        """The indexed chunk that holds a line, or else the last one before it."""
        if (file := self.corpus.file_at.get(path)) is None:
            raise NotFound(f"{path} is not an indexed file.", steps=[_LIST_SKIPPED])
        return self.corpus.chunk(self.corpus.rows_between(file, line, line)[0])

    def definitions(self, name: str, *, offset: int = 0, limit: int = 20) -> Page[Definition]:
        """Where `f`, `Class.method`, `package.exported` or `path.py::f` is defined; failing that, similar names."""
        corpus, graph = self.corpus, self.graph
        symbols = navigation.symbols_named(corpus, graph, name) or navigation.symbols_like(corpus, graph, name)
        return page_of([at for symbol in symbols for at in navigation.definitions_of(corpus, symbol)], offset, limit)

    def references(self, name: str, *, offset: int = 0, limit: int = 50) -> Page[Reference]:
        return page_of(navigation.references_to(self.corpus, self.graph, name), offset, limit)

    def repository_map(self, folder: str = "", *, offset: int = 0, limit: int = 50) -> Page[FileOutline]:
        """The indexed files under a folder, the project's own source first."""
        corpus = self.corpus
        prefix = f"{relative_path(folder)}/" if folder.strip("./") or ".." in folder else ""
        files = [file for file, path in enumerate(corpus.paths) if f"{path}/".startswith(prefix)]
        if prefix and not files:
            raise NotFound(f"No indexed file lies under {prefix}. Leave the folder out to see them all.")
        page = page_of(sorted(files, key=corpus.roles.__getitem__), offset, limit)
        outlines = tuple(navigation.outline_of(corpus, file) for file in page.items)
        return Page(items=outlines, total=page.total, next_offset=page.next_offset)


@contextmanager
def open_index(
    store: Store, tree: Tree, embedder: Embedder | None = None, monitor: Monitor = SILENT
) -> Iterator[Index]:
    """Indexes whatever content is new to this data folder. The embedder is not used until a search needs it."""
    with closing(Index(store, tree, embedder, monitor)) as index:
        yield index
