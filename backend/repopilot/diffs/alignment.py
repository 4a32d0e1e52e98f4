"""Which lines two versions of a file share, in time that grows with the file and not with its square."""

from collections.abc import Hashable, Iterator, Sequence
from difflib import Match, SequenceMatcher
from typing import TypeVar

from patiencediff import PatienceSequenceMatcher

Line = TypeVar("Line", bound=Hashable)

_MOST_COMPARISONS = 4_000_000


class Alignment(SequenceMatcher[Line]):
    """Patience diff pairs only lines that are unique, so difflib looks between those, as Myers does for git."""

    def __init__(self, old: Sequence[Line], new: Sequence[Line]) -> None:
        super().__init__(None, (), ())
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[Match] = []
        for block in self._shared():
            if blocks and (last := blocks[-1]) and (last.a + last.size, last.b + last.size) == block[:2]:
                blocks[-1] = last._replace(size=last.size + block.size)
            elif block.size:
                blocks.append(block)
        return [*blocks, Match(len(self._old), len(self._new), 0)]

    def _shared(self) -> Iterator[Match]:
        a = b = 0
        for next_a, next_b, size in PatienceSequenceMatcher(None, self._old, self._new).get_matching_blocks():
            old, new = self._old[a:next_a], self._new[b:next_b]
            if old and new:
                between = SequenceMatcher(None, old, new, autojunk=len(old) * len(new) > _MOST_COMPARISONS)
                yield from (Match(a + i, b + j, length) for i, j, length in between.get_matching_blocks())
            yield Match(next_a, next_b, size)
            a, b = next_a + size, next_b + size
