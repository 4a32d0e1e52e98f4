"""Which lines two versions of a file share, in time that grows with the file and not with its square."""

from bisect import bisect
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from difflib import Match, SequenceMatcher
from typing import TypeVar

Line = TypeVar("Line", bound=Hashable)

_SHORT = 200
_MOST_COMPARISONS = 4_000_000


class Alignment(SequenceMatcher[Line]):
    """Long stretches are first split at lines that occur once on each side, as in git's patience diff."""

    def __init__(self, old: Sequence[Line], new: Sequence[Line]) -> None:
        super().__init__(None, (), ())
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[Match] = []
        for block in _shared(self._old, self._new, 0, 0, may_split=True):
            if blocks and (last := blocks[-1]) and (last.a + last.size, last.b + last.size) == block[:2]:
                blocks[-1] = last._replace(size=last.size + block.size)
            elif block.size:
                blocks.append(block)
        return [*blocks, Match(len(self._old), len(self._new), 0)]


def _shared(old: Sequence[Line], new: Sequence[Line], a: int, b: int, *, may_split: bool) -> Iterator[Match]:
    """`a` and `b` are where `old` and `new` begin in their files."""
    head = _common_length(old, new)
    tail = _common_length(old[head:][::-1], new[head:][::-1])
    yield Match(a, b, head)
    old, new, a, b = old[head : len(old) - tail], new[head : len(new) - tail], a + head, b + head
    if may_split and len(old) > _SHORT:
        i = j = 0
        for next_i, next_j in [*_anchors(old, new), (len(old), len(new))]:
            yield from _shared(old[i:next_i], new[j:next_j], a + i, b + j, may_split=False)
            i, j = next_i, next_j
    elif old and new:
        matcher = SequenceMatcher(None, old, new, autojunk=len(old) * len(new) > _MOST_COMPARISONS)
        yield from (Match(a + i, b + j, size) for i, j, size in matcher.get_matching_blocks())
    yield Match(a + len(old), b + len(new), tail)


def _anchors(old: Sequence[Line], new: Sequence[Line]) -> list[tuple[int, int]]:
    """The longest series of unique lines that both sides hold in the same order."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: j for j, line in enumerate(new) if in_old[line] == in_new[line] == 1}
    ends: list[tuple[int, int]] = []
    previous: dict[tuple[int, int], tuple[int, int] | None] = {}
    for pair in ((i, places[line]) for i, line in enumerate(old) if line in places):
        length = bisect(ends, pair[1], key=lambda end: end[1])
        previous[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    series = ends[-1:]
    while series and (before := previous[series[-1]]):
        series.append(before)
    return series[::-1]


def _common_length(old: Sequence[Line], new: Sequence[Line]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (left, right) in pairs if left != right), min(len(old), len(new)))
