"""Choosing the whole chunks that a model is shown, under a hard budget."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, zip_longest

import numpy as np

from repopilot.domain.errors import RepoPilotError
from repopilot.domain.evidence import Chunk, ContextPack, Evidence, SearchMode
from repopilot.domain.plan import Suspect
from repopilot.llm.profiles import estimate_tokens
from repopilot.retrieval.clues import Clues
from repopilot.retrieval.corpus import Corpus
from repopilot.retrieval.graph import Graph, Symbol
from repopilot.retrieval.index import Index, Ranked
from repopilot.retrieval.ranking import Ranking
from repopilot.retrieval.reading import read_lines
from repopilot.retrieval.selection import Role
from repopilot.retrieval.terms import terms

_HEADING_TOKENS = 12
_CANDIDATES = 120
_EXPANDED = 2
_PLAIN_PINS = 3
_SUSPECT_PINS = 4
_PINNED_SHARE = 0.7
_NAMED = "named in the feedback"
_THRIFT = 0.7
"""At 0 chunks are taken by their share of suspicion, and at 1 by their share for each token."""
_EXPANSION_SHARE = 0.1
_NEGLIGIBLE = 0.001
"""Of the best chunk's share. Less than this is not worth a model's time, even if there is room."""
_MOST_OF_A_KIND = 3
_TESTS_READ = 12


def evidence_tokens(chunk: Chunk) -> int:
    """Its text, and the heading that a prompt puts above it."""
    return estimate_tokens(chunk.path + chunk.symbol + chunk.text) + _HEADING_TOKENS


def pack_context(
    index: Index,
    query: str,
    *,
    budget_tokens: int,
    scope: Sequence[str] = (),
    feedback: str = "",
    mode: SearchMode = "hybrid",
    suspects: Sequence[Suspect] = (),
) -> ContextPack:
    """What the reviewer named comes first, then the likeliest places of the fault, then the code around them."""
    ranked = index.rank(index.clues(f"{query}\n\n{feedback}"), mode)
    return pack_ranked(index, ranked, budget_tokens, scope, feedback, suspects)


def pack_ranked(
    index: Index,
    ranked: Ranked,
    budget_tokens: int,
    scope: Sequence[str] = (),
    feedback: str = "",
    suspects: Sequence[Suspect] = (),
) -> ContextPack:
    ranking, pack = ranked.ranking, _Pack(index, ranked.ranking, budget_tokens)
    said = index.clues(feedback) if feedback.strip() else None
    pack.pin(list(_pins(index, scope, said)), scope)
    for number, row in enumerate(_holding(index.corpus, suspects)[:_SUSPECT_PINS]):
        pack.add(row, round(budget_tokens * (_PINNED_SHARE if number else 1)), "holds a suspect line")
    likeliest = _by_worth(index, ranking)
    for row in likeliest[:1]:
        pack.add(row, budget_tokens)
    # "Add a check" may or may not mean the function `add`, so a plain word's pin does not lead the pack.
    for symbol in _named_in(said, as_code=False)[:_PLAIN_PINS] if said else ():
        pack.add(pack.best_first(index.graph.rows(symbol))[0], budget_tokens, _NAMED)
    for row in likeliest:
        pack.add(row, round(budget_tokens * (1 - _EXPANSION_SHARE)))
    for row, reason in _neighbours(index.corpus, index.graph, ranking, list(pack.rows)[:_EXPANDED]):
        pack.add(row, budget_tokens, reason)
    for row in likeliest:
        pack.add(row, budget_tokens)
    if not likeliest:
        # A small project can still be shown whole, and a model may see what no word gave away.
        for row in np.argsort(index.corpus.roles[index.corpus.file_of], kind="stable")[:_CANDIDATES].tolist():
            pack.add(row, budget_tokens, "nothing matched the issue")
    return ContextPack(
        evidence=tuple(pack.evidence), budget_tokens=budget_tokens, mode=ranked.mode, degraded=ranked.degraded
    )


class _Pack:
    def __init__(self, index: Index, ranking: Ranking, budget: int) -> None:
        self._index, self._ranking, self._budget = index, ranking, budget
        self._shares = np.zeros(len(index.corpus))
        self._shares[ranking.chunks.items] = ranking.chunks.shares
        self._used = 0
        self.rows: dict[int, int] = {}
        self.evidence: list[Evidence] = []

    def best_first(self, rows: Sequence[int]) -> list[int]:
        return sorted(rows, key=lambda row: -self._shares[row])

    def pin(self, pins: Sequence[tuple[Sequence[int], str]], scope: Sequence[str]) -> None:
        # Pins take turns, so that a long file cannot crowd out the next one.
        turns = list(zip_longest(*([(row, reason) for row in self.best_first(rows)] for rows, reason in pins)))
        for row, reason in filter(None, turns[0] if turns else ()):
            self.add(row, self._budget, reason)
        for path in scope:
            self._add_unindexed(path)
        for row, reason in (pin for turn in turns[1:] for pin in turn if pin):
            self.add(row, round(self._budget * _PINNED_SHARE), reason)

    def add(self, row: int, ceiling: int, reason: str | None = None) -> None:
        """Unless it would take the pack past `ceiling` tokens. One that is there already gains the reason."""
        corpus = self._index.corpus
        if row in self.rows:
            held = self.evidence[self.rows[row]]
            if reason and reason not in held.reasons:
                self.evidence[self.rows[row]] = held.replace(reasons=(*held.reasons, reason))
        elif self._used + corpus.characters[row] // 3 <= ceiling:
            reasons = (reason,) if reason else self._ranking.reasons(row)
            if self._admit(corpus.chunk(row), ceiling, reasons):
                self.rows[row] = len(self.evidence) - 1

    def _add_unindexed(self, path: str) -> None:
        """A file in scope may be new, empty or a secret, and then there is nothing to show."""
        if path not in self._index.corpus.file_at:
            with suppress(RepoPilotError):
                if (opening := read_lines(self._index.tree, path, 1, 40)).text.strip():
                    self._admit(opening, self._budget, ("in the scope",))

    def _admit(self, chunk: Chunk, ceiling: int, reasons: tuple[str, ...]) -> bool:
        tokens = evidence_tokens(chunk)
        if self._used + tokens > ceiling:
            return False
        self._used += tokens
        self.evidence.append(Evidence(id=f"E{len(self.evidence) + 1}", chunk=chunk, reasons=reasons, tokens=tokens))
        return True


def _pins(index: Index, scope: Sequence[str], feedback: Clues | None) -> Iterator[tuple[Sequence[int], str]]:
    corpus = index.corpus
    if feedback:
        for symbol in _named_in(feedback, as_code=True):
            yield index.graph.rows(symbol), _NAMED
        for file in (file for path in feedback.issue.paths for file in feedback.files_at(path)[:3]):
            yield corpus.rows(file), "its file is named in the feedback"
    for path in scope:
        if path in corpus.file_at:
            yield corpus.rows(corpus.file_at[path]), "in the scope"


def _holding(corpus: Corpus, suspects: Sequence[Suspect]) -> list[int]:
    lines = ((corpus.file_at[suspect.path], suspect.line) for suspect in suspects if suspect.path in corpus.file_at)
    return list(dict.fromkeys(row for file, line in lines for row in corpus.rows_between(file, line, line)))


def _named_in(feedback: Clues, *, as_code: bool) -> list[Symbol]:
    """Those spelled as code, or those that are plain words. `Class.method` names the method and not its class."""
    plain = {mention.name for mention in feedback.issue.mentions if not mention.as_code}
    owners = {symbol.parent for symbol in feedback.named}
    named = [
        s for s in feedback.named if s.name and s not in owners and (s.name.rpartition(".")[2] in plain) != as_code
    ]
    return sorted(named, key=lambda symbol: -feedback.named[symbol])


def _by_worth(index: Index, ranking: Ranking) -> list[int]:
    """The best chunk, and then the others by what they are likely to give for their length."""
    rows, shares = ranking.chunks.items[:_CANDIDATES], ranking.chunks.shares[:_CANDIDATES]
    worth = shares / (index.corpus.characters[rows] + 100) ** _THRIFT
    worth[:1] = np.inf
    return [int(rows[at]) for at in np.argsort(-worth, kind="stable") if shares[at] >= shares[0] * _NEGLIGIBLE]


def _neighbours(corpus: Corpus, graph: Graph, ranking: Ranking, seeds: Sequence[int]) -> Iterator[tuple[int, str]]:
    """Rows with the reason for each. The kinds take turns, and within a kind the better ranked come first."""
    ranks = np.full(len(corpus), len(corpus))
    ranks[ranking.chunks.items] = np.arange(len(ranking.chunks.items))

    def best_first(rows: Sequence[int]) -> list[int]:
        return sorted(rows, key=ranks.__getitem__)

    for seed in seeds:
        symbol, span = graph.symbol_at(seed), corpus.span(seed)
        label = symbol.name or corpus.path(seed)
        own = [row for row in best_first(graph.rows(symbol)) if row != seed] if symbol.name else []
        opening = corpus.rows(symbol.file)[0]
        kinds = {
            f"{'a member' if span.kind == 'class' else 'the rest'} of {label}": own,
            f"tests {label}": _tests(corpus, symbol.name, best_first(_test_rows(corpus, symbol.name))),
            f"the imports of {corpus.path(seed)}": [opening] if corpus.span(opening).kind == "module" else [],
            f"the class of {label}": graph.rows(symbol.parent)[:1] if symbol.parent.name else [],
            f"called by {label}": best_first([row for callee in graph.callees(seed) for row in graph.rows(callee)[:1]]),
        }
        for turn in zip_longest(*(rows[:_MOST_OF_A_KIND] for rows in kinds.values())):
            yield from ((row, reason) for row, reason in zip(turn, kinds, strict=True) if row is not None)


def _public_name(symbol: str) -> str:
    """Tests reach `Class.__init__` through `Class`."""
    return next((name for name in reversed(symbol.split(".")) if not name.startswith("__")), "")


def _test_rows(corpus: Corpus, symbol: str) -> list[int]:
    if not (spelled := terms(_public_name(symbol))):
        return []
    rows = np.sort(corpus.phrase_matches([" ".join(spelled)])[0])
    return list(rows[(corpus.roles[corpus.file_of[rows]] == Role.TEST) & (corpus.is_function[rows] == 1)].tolist())


def _tests(corpus: Corpus, symbol: str, rows: Sequence[int]) -> list[int]:
    """Terms ignore case and endings, so the text has the last word."""
    name = re.compile(rf"\b{re.escape(_public_name(symbol))}\b")
    return [row for row in islice(rows, _TESTS_READ) if name.search(corpus.chunk(row).text)]
