"""What an index answers with. Every interface returns these as they are."""

from collections.abc import Sequence
from typing import Generic, Literal, TypeVar

from repopilot.domain.errors import InputError
from repopilot.domain.evidence import Chunk, SearchMode
from repopilot.domain.frozen import Frozen

Item = TypeVar("Item")

MAX_PAGE_ITEMS = 200


class Hit(Chunk):
    score: float
    """Its share, from 0 to 1, of the suspicion that falls on the whole snapshot."""
    reasons: tuple[str, ...]

    @property
    def chunk(self) -> Chunk:
        return Chunk(**self.model_dump(exclude={"score", "reasons"}))


class SearchResult(Frozen):
    mode: SearchMode
    """The mode that was used, which is lexical when embeddings could not be had."""
    degraded: str | None = None
    """Why the search did less than was asked, if it did."""
    files: tuple[str, ...]
    """The best distinct files, in order."""
    results: tuple[Hit, ...]
    """The best chunks in order, one for each symbol."""


class Definition(Frozen):
    path: str
    symbol: str
    kind: str
    """`function`, `method`, `class` or `variable`."""
    signature: str
    start_line: int
    end_line: int


class Reference(Frozen):
    path: str
    line: int
    symbol: str
    """The function or class that holds the line."""
    kind: Literal["call", "import", "use"]
    """A call or an import was resolved through the code graph; a use only spells the name."""
    text: str


class FileOutline(Frozen):
    path: str
    symbols: tuple[str, ...]
    """The signatures of its first top-level classes and functions."""
    more_symbols: int = 0


class Page(Frozen, Generic[Item]):
    items: tuple[Item, ...]
    total: int
    next_offset: int | None
    """Where the next page begins, if there is one."""


def page_of(items: Sequence[Item], offset: int, limit: int) -> Page[Item]:
    if offset < 0 or not 0 < limit <= MAX_PAGE_ITEMS:
        raise InputError(f"A page needs an offset of 0 or more, and a limit from 1 to {MAX_PAGE_ITEMS}.")
    stop = offset + limit
    return Page(items=tuple(items[offset:stop]), total=len(items), next_offset=stop if stop < len(items) else None)
