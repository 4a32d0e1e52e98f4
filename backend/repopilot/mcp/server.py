"""The read-only tools that MCP clients get, over the snapshots that `repopilot index` recorded."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Annotated

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from repopilot.domain.errors import RepoPilotError
from repopilot.domain.evidence import SearchMode
from repopilot.domain.frozen import Frozen
from repopilot.domain.run import Repository
from repopilot.retrieval.index import DEFAULT_DEPTH
from repopilot.retrieval.reading import read_lines
from repopilot.retrieval.repositories import OpenIndexes
from repopilot.retrieval.results import MAX_PAGE_ITEMS, Definition, FileOutline, Page, Reference, SearchResult, page_of
from repopilot.settings import Settings
from repopilot.store.home import Store

RepositoryId = Annotated[str, Field(description="An id from list_repositories.")]
Name = Annotated[str, Field(description="As in `parse`, `Parser.feed`, `package.exported` or `src/app.py::main`.")]
Offset = Annotated[int, Field(ge=0, description="The `next_offset` of the page before.")]
Limit = Annotated[int, Field(ge=1, le=MAX_PAGE_ITEMS)]

_MOST_RESULTS = 20
_INSTRUCTIONS = (
    "Read-only search of Python repositories, as each was when `repopilot index` last ran on it. "
    "Get an id from list_repositories. Given a bug report, start with search_issue."
)


class Lines(Frozen):
    path: str
    start_line: int
    end_line: int
    total_lines: int
    text: str


class Tools:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store = store
        self._indexes = OpenIndexes(store, settings)

    def list_repositories(self, offset: Offset = 0, limit: Limit = 50) -> Page[Repository]:
        """The indexed repositories, each with the id that the other tools take and the time it was indexed."""
        with _explained():
            return page_of([known for known in self._store.repositories.all() if known.snapshot], offset, limit)

    def search_issue(
        self,
        repository_id: RepositoryId,
        issue: Annotated[str, Field(description="The whole report with its title first, or a few words.")],
        k: Annotated[int, Field(ge=1, le=_MOST_RESULTS)] = DEFAULT_DEPTH,
        mode: SearchMode = "hybrid",
    ) -> SearchResult:
        """Rank the files and functions that a bug report or a question is most likely about, with their code."""
        with _explained():
            return self._indexes.get(repository_id).search(issue, k=k, mode=mode)

    def repository_map(
        self, repository_id: RepositoryId, folder: str = "", offset: Offset = 0, limit: Limit = 50
    ) -> Page[FileOutline]:
        """The files under a folder with their top-level classes and functions: source first, then the rest."""
        with _explained():
            return self._indexes.get(repository_id).repository_map(folder, offset=offset, limit=limit)

    def search_symbol(
        self, repository_id: RepositoryId, name: Name, offset: Offset = 0, limit: Limit = 20
    ) -> Page[Definition]:
        """Where a name is defined, following re-exports and base classes. With no exact match, similar names."""
        with _explained():
            return self._indexes.get(repository_id).definitions(name, offset=offset, limit=limit)

    def find_references(
        self, repository_id: RepositoryId, name: Name, offset: Offset = 0, limit: Limit = 50
    ) -> Page[Reference]:
        """The lines of Python that call, import or otherwise use a name, under any alias. Calls come first."""
        with _explained():
            return self._indexes.get(repository_id).references(name, offset=offset, limit=limit)

    def read_file(
        self, repository_id: RepositoryId, path: str, start_line: int = 1, end_line: int | None = None
    ) -> Lines:
        """Lines of a file, counted from 1 and inclusive. If the reply ends early, read on from its `end_line` + 1."""
        with _explained():
            tree = self._indexes.get(repository_id).tree
            chunk = read_lines(tree, path, start_line, end_line)
            shown = chunk.model_dump(include={"path", "start_line", "end_line", "text"})
            return Lines(**shown, total_lines=len(tree.text(chunk.path).lines))


def create_server(store: Store, settings: Settings) -> MCPServer:
    server = MCPServer("repopilot", instructions=_INSTRUCTIONS, version=version("repopilot"), log_level="WARNING")
    tools = Tools(store, settings)
    for tool in (
        tools.list_repositories,
        tools.search_issue,
        tools.repository_map,
        tools.search_symbol,
        tools.find_references,
        tools.read_file,
    ):
        server.add_tool(tool, annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False))
    return server


@contextmanager
def _explained() -> Iterator[None]:
    """The SDK hides the message of any error but its own."""
    try:
        yield
    except RepoPilotError as error:
        raise ToolError(str(error)) from error
