"""One snapshot's chunks as a table, whichever segments they are stored in.

Files are numbered in the order of their paths, and chunks (`rows`) by file and line. Nothing else in a segment
is visible from here, which is why a ranking depends on its snapshot alone.
"""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from repopilot.domain.evidence import Chunk
from repopilot.domain.frozen import digest_of
from repopilot.domain.monitor import Monitor
from repopilot.domain.snapshot import FileEntry, Skipped
from repopilot.retrieval.chunking import Defined, Span
from repopilot.retrieval.segment_writer import Source
from repopilot.retrieval.segments import FOLDER, Segment, StoredFile, cover
from repopilot.retrieval.selection import is_python, role_of, select_files
from repopilot.retrieval.syntax import Import
from repopilot.source.tree import Tree
from repopilot.store.home import Store

Integers = NDArray[np.int64]
Scores = NDArray[np.float64]
Field = Literal["body", "name"]

_COLUMNS = """SELECT group_concat(start_line), group_concat(characters), group_concat(terms), group_concat(name_terms),
                     group_concat(kind IN ('function', 'method')) FROM chunks"""


class Corpus:
    def __init__(self, store: Store, tree: Tree, monitor: Monitor) -> None:
        self.tree = tree
        chosen, skipped = select_files(tree.snapshot)
        sources = dict(_sources(tree, chosen))
        holders = cover(store.folder(FOLDER), tree, sources, monitor)
        self._segments = list(dict.fromkeys(holders.values()))
        self.paths: list[str] = []
        self._stored: list[tuple[Segment, StoredFile]] = []
        for path, source in sources.items():
            stored = holders[source.key].files[source.key]
            if stored.skipped:
                skipped.append(Skipped(path, stored.skipped))
            elif stored.chunks:
                self.paths.append(path)
                self._stored.append((holders[source.key], stored))
        self.skipped = tuple(sorted(skipped))
        self.file_at = {path: file for file, path in enumerate(self.paths)}
        self._files_by_name: dict[str, list[int]] = {}
        for file, path in enumerate(self.paths):
            self._files_by_name.setdefault(path.rpartition("/")[2], []).append(file)
        self.roles = np.array([role_of(path) for path in self.paths], dtype=np.int64)
        counts = np.array([stored.chunks for _, stored in self._stored], dtype=np.int64)
        self._first_rows: list[int] = [0, *np.cumsum(counts).tolist()]
        self.file_of: Integers = np.repeat(np.arange(len(counts)), counts)
        folders: dict[str, int] = {}
        in_folder = [folders.setdefault(path.rpartition("/")[0], len(folders)) for path in self.paths]
        self.folder_of: Integers = np.repeat(np.array(in_folder, np.int64), counts)
        self._load_columns()
        self.source = lru_cache(maxsize=64)(lambda file: tree.text(self.paths[file]))
        self.definitions = lru_cache(maxsize=2048)(self._definitions)

    def __len__(self) -> int:
        return len(self.file_of)

    def close(self) -> None:
        for segment in self._segments:
            segment.close()

    def rows(self, file: int) -> range:
        return range(self._first_rows[file], self._first_rows[file + 1])

    def rows_between(self, file: int, start_line: int, end_line: int) -> range:
        """The chunks that hold these lines."""
        rows = self.rows(file)
        first, stop = np.searchsorted(self._start_lines[rows.start : rows.stop], (start_line, end_line), "right")
        return rows[max(0, first - 1) : max(1, stop)]

    def path(self, row: int) -> str:
        return self.paths[int(self.file_of[row])]

    def span(self, row: int) -> Span:
        file = int(self.file_of[row])
        segment, stored = self._stored[file]
        statement = "SELECT start_line, end_line, kind, symbol, signature FROM chunks WHERE id = ?"
        return Span(*segment.select(statement, stored.first_chunk + int(row) - self._first_rows[file])[0])

    def chunk(self, row: int) -> Chunk:
        span, path = self.span(row), self.path(row)
        text = self.source(int(self.file_of[row])).excerpt(span.start_line, span.end_line)
        return Chunk(path=path, text=text, file_sha256=self.tree.files[path].sha256, **span._asdict())

    def files_called(self, file_name: str) -> list[int]:
        return self._files_by_name.get(file_name, [])

    def imports(self, file: int) -> list[Import]:
        return [Import(*values) for values in self._listed(file, "imports")]

    def files_defining(self, names: Sequence[str]) -> dict[str, list[int]]:
        """For each plain name, the files with a function, method, class or variable of that name."""
        found: dict[str, list[int]] = {name: [] for name in names}
        statement = "SELECT name, file FROM symbols WHERE name IN (SELECT value FROM json_each(?))"
        for segment, files in self._files_in.items():
            for name, number in segment.select(statement, json.dumps(list(names))):
                if number in files:
                    found[name].append(files[number])
        return {name: sorted(files) for name, files in found.items()}

    def occurrences(self, field: Field, terms: Sequence[str]) -> list[Integers]:
        """For each term, the row of its every occurrence. Those in one row, and in one file, are adjacent."""
        # FTS5's own bm25() would take its statistics from whole segments, other snapshots' files included.
        return self._gather(f"SELECT group_concat(doc) FROM {field}_postings WHERE term = value", terms)

    def phrase_matches(self, phrases: Sequence[str]) -> list[Integers]:
        """For each phrase of spaced terms, the rows that have them in that order."""
        return self._gather("""SELECT group_concat(rowid) FROM body WHERE body MATCH '"' || value || '"' """, phrases)

    def _gather(self, listing: str, values: Sequence[str]) -> list[Integers]:
        found = [[np.zeros(0, np.int64)] for _ in values]
        for segment, row_of in self._rows_in.items():
            for index, listed in segment.select(f"SELECT key, ({listing}) FROM json_each(?)", json.dumps(values)):
                if listed:
                    found[index].append(row_of[_integers(listed)])
        return [rows[rows >= 0] for rows in map(np.concatenate, found)]

    def _definitions(self, file: int) -> dict[str, list[Defined]]:
        """By qualified name. Overloads, property setters and conditional definitions share one."""
        found: dict[str, list[Defined]] = {}
        for values in self._listed(file, "definitions"):
            found.setdefault(values[0], []).append(Defined(*values))
        return found

    def _listed(self, file: int, column: str) -> list[list]:  # type: ignore[type-arg]
        segment, stored = self._stored[file]
        return list(json.loads(segment.select(f"SELECT {column} FROM files WHERE rowid = ?", stored.number)[0][0]))

    def _load_columns(self) -> None:
        stored_columns = {s: np.array([_integers(c or "") for c in s.select(_COLUMNS)[0]]) for s in self._segments}
        self._rows_in = {segment: np.full(stored.shape[1], -1) for segment, stored in stored_columns.items()}
        self._files_in: dict[Segment, dict[int, int]] = {segment: {} for segment in self._segments}
        for file, (segment, stored) in enumerate(self._stored):
            self._files_in[segment][stored.number] = file
            rows = np.arange(self._first_rows[file], self._first_rows[file + 1])
            self._rows_in[segment][stored.first_chunk : stored.first_chunk + stored.chunks] = rows
        columns = np.zeros((5, len(self)), np.int64)
        for segment, row_of in self._rows_in.items():
            columns[:, row_of[row_of >= 0]] = stored_columns[segment][:, row_of >= 0]
        self._start_lines, self.characters, body_lengths, name_lengths, self.is_function = columns
        self.lengths: dict[Field, Integers] = {"body": body_lengths, "name": name_lengths}


def _sources(tree: Tree, chosen: dict[str, FileEntry]) -> Iterator[tuple[str, Source]]:
    """Copies of one content get keys of their own, so that a stored chunk is never in two places."""
    copies: Counter[str] = Counter()
    for path, entry in chosen.items():
        copy, kind = copies[entry.sha256], "python" if is_python(path) else "text"
        # Segments are found by how their keys begin, so a copy's must begin differently.
        digest = digest_of([entry.sha256, copy]) if copy else entry.sha256
        yield path, Source(f"{digest[:32]}:{kind}:{copy}", tree.blobs.place(entry.sha256), is_python(path))
        copies[entry.sha256] += 1


def _integers(listed: str) -> Integers:
    return np.fromstring(listed, np.int64, sep=",")
