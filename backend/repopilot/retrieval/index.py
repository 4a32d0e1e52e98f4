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
from repopilot.retrieval.ranking import EMPTY_RANKING, Ranking, measure, rank_lexically, with_dense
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
_NO_EMBEDDER = "No embedder is in use, so the search was lexical only. Change the setting `embedder` to auto for one."


class Ranked(NamedTuple):
    """A ranking, the mode that made it, and why that did less than was asked, if it did."""

    ranking: Ranking
    mode: SearchMode
    degraded: str | None


class Index:
    """Searches and navigates one snapshot. Threads may share one."""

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
        """Find the best `k` files and the best `k` symbols for an issue, or for a few words."""
        if not 0 < k <= MAX_PAGE_ITEMS:
            raise InputError(f"The number of results must be from 1 to {MAX_PAGE_ITEMS}, and {k} is not.")
        ranking, mode, degraded = self.rank(self.clues(query), mode)
        hits = []
        for row, share in islice(ranking.distinct(self.corpus), k):
            chunk = self.corpus.chunk(row)
            hits.append(Hit(**dict(chunk), score=round(share, 6), reasons=ranking.reasons(row)))
        files = tuple(self.corpus.paths[file] for file in ranking.files.items[:k])
        return SearchResult(mode=mode, degraded=degraded, files=files, results=tuple(hits))

    def clues(self, query: str) -> Clues:
        if not query.strip():
            raise InputError("There is nothing to search for. Give an issue's text, or a few words.")
        return Clues(self.corpus, self._lexicon, self.graph, read_issue(query))

    def rank(self, clues: Clues, mode: SearchMode = "hybrid") -> Ranked:
        """Rank every chunk and file. When embeddings cannot be had, the lexical ranking stands, with the reason."""
        lexical = rank_lexically(self.corpus, measure(clues))
        if mode == "lexical":
            return Ranked(lexical, mode, None)
        if self._dense is None:
            return Ranked(lexical, "lexical", _NO_EMBEDDER)
        try:
            nearest = self._dense.nearest(clues.issue, lexical)
        except Fault as fault:
            return Ranked(lexical, "lexical", f"The search was lexical only. {fault}")
        fused = with_dense(self.corpus, lexical if mode == "hybrid" else EMPTY_RANKING, nearest)
        return Ranked(fused, mode, self._dense.partial_search_notice)

    def embed_all(self) -> None:
        if self._dense is None:
            raise Refusal("There is no embedder to embed with. Change the setting `embedder` to auto, onnx or ollama.")
        self._dense.embed_all()

    def chunk_at(self, path: str, line: int) -> Chunk:
        """Give the indexed chunk that holds a line, or else the last one before it."""
        file = self.corpus.file_at.get(path)
        if file is None:
            raise NotFound(f"{path} is not an indexed file.", steps=[_LIST_SKIPPED])
        return self.corpus.chunk(self.corpus.row_at(file, line))

    def definitions(self, name: str, *, offset: int = 0, limit: int = 20) -> Page[Definition]:
        """Find where `f`, `Class.method`, `package.exported` or `path.py::f` is defined, or else similar names."""
        symbols = navigation.symbols_named(self.corpus, self.graph, name)
        if not symbols:
            symbols = navigation.symbols_like(self.corpus, self.graph, name)
        definitions: list[Definition] = []
        for symbol in symbols:
            definitions.extend(navigation.definitions_of(self.corpus, symbol))
        return page_of(definitions, offset, limit)

    def references(self, name: str, *, offset: int = 0, limit: int = 50) -> Page[Reference]:
        return page_of(navigation.references_to(self.corpus, self.graph, name), offset, limit)

    def repository_map(self, folder: str = "", *, offset: int = 0, limit: int = 50) -> Page[FileOutline]:
        """Outline the indexed files under a folder, the project's own source first."""
        corpus = self.corpus
        is_root = not folder.strip("./") and ".." not in folder
        prefix = "" if is_root else f"{relative_path(folder)}/"
        files = [file for file, path in enumerate(corpus.paths) if f"{path}/".startswith(prefix)]
        if prefix and not files:
            raise NotFound(f"No indexed file lies under {prefix}. Leave the folder out to see them all.")
        page = page_of(sorted(files, key=lambda file: corpus.roles[file]), offset, limit)
        outlines = tuple(navigation.outline_of(corpus, file) for file in page.items)
        return Page(items=outlines, total=page.total, next_offset=page.next_offset)


@contextmanager
def open_index(
    store: Store, tree: Tree, embedder: Embedder | None = None, monitor: Monitor = SILENT
) -> Iterator[Index]:
    """Open a tree's index, parsing what is new to this data folder. The embedder waits until a search needs it."""
    with closing(Index(store, tree, embedder, monitor)) as index:
        yield index
