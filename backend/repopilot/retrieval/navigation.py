"""Finding one's way by name: definitions, references and the outline of a file."""

import re
from collections.abc import Iterator
from typing import Literal

from repopilot.domain.errors import InputError
from repopilot.retrieval.corpus import Corpus
from repopilot.retrieval.graph import Graph, Symbol
from repopilot.retrieval.results import Definition, FileOutline, Reference
from repopilot.retrieval.selection import is_python
from repopilot.retrieval.syntax import Syntax
from repopilot.retrieval.terms import terms

MAX_REFERRING_FILES = 300
_MOST_SIGNATURES = 12
_LONGEST_TEXT = 200
_MOST_SIMILAR = 200
_SYMBOL = re.compile(r"(?:(?P<path>[^:]+)::)?(?P<dotted>\w+(?:(?:\.|::)\w+){0,20})")
_ORDER = {"call": 0, "import": 1, "use": 2}


def symbols_named(corpus: Corpus, graph: Graph, name: str) -> list[Symbol]:
    """The project's own source comes before its tests and examples."""
    path, dotted = _parse(name)
    if path in corpus.file_at:
        file = corpus.file_at[path]
        return [Symbol(file, known) for known in corpus.definitions(file) if f".{known}".endswith(f".{dotted}")]
    found = [symbol for symbol in graph.named(dotted) if symbol.name]
    return sorted(found, key=lambda symbol: (corpus.roles[symbol.file], graph.kind(symbol) == "variable", symbol))


def symbols_like(corpus: Corpus, graph: Graph, name: str) -> list[Symbol]:
    """Functions and classes whose names have all the words of this one."""
    holders = [set(rows.tolist()) for rows in corpus.occurrences("name", terms(name)[-1:] + terms(name)[1:])]
    rows = sorted(
        set.intersection(*holders) if holders else (), key=lambda row: (corpus.roles[corpus.file_of[row]], row)
    )
    return list(dict.fromkeys(map(graph.symbol_at, rows[:_MOST_SIMILAR])))


def definitions_of(corpus: Corpus, symbol: Symbol) -> Iterator[Definition]:
    for place in corpus.definitions(symbol.file)[symbol.name]:
        yield Definition(
            path=corpus.paths[symbol.file],
            symbol=place.symbol,
            kind=place.kind,
            signature=place.signature,
            start_line=place.start_line,
            end_line=place.end_line,
        )


def outline_of(corpus: Corpus, file: int) -> FileOutline:
    top_level = [same[-1] for name, same in corpus.definitions(file).items() if "." not in name]
    signatures = [place.signature[:_LONGEST_TEXT] for place in top_level if place.kind != "variable"]
    shown = tuple(signatures[:_MOST_SIGNATURES])
    return FileOutline(path=corpus.paths[file], symbols=shown, more_symbols=len(signatures) - len(shown))


def references_to(corpus: Corpus, graph: Graph, name: str) -> list[Reference]:
    """Calls first, then imports, then other uses. A call that provably reaches a namesake is left out."""
    targets = set(symbols_named(corpus, graph, name))
    word = _parse(name)[1].rpartition(".")[2]
    spelled = terms(word)
    having = (
        corpus.file_of[corpus.phrase_matches([" ".join(spelled)])[0]].tolist() if spelled else range(len(corpus.paths))
    )
    files = sorted({file for file in having if is_python(corpus.paths[file])}, key=lambda f: (corpus.roles[f], f))
    pattern = re.compile(rf"\b{re.escape(word)}\b")
    files = [file for file in files if pattern.search(corpus.source(file).text)]
    found = [
        reference
        for file in files[:MAX_REFERRING_FILES]
        for reference in _references_in(corpus, graph, file, word, targets)
    ]
    return sorted(found, key=lambda reference: _ORDER[reference.kind])


def _references_in(corpus: Corpus, graph: Graph, file: int, word: str, targets: set[Symbol]) -> Iterator[Reference]:
    source = corpus.source(file)
    syntax = Syntax.parse(source.excerpt(1, len(source.lines)))
    calls, imports = syntax.uses() if syntax else ([], [])
    aliases = {alias for alias, target in imports if alias != "*" and graph.imported(file, target) in targets}
    pattern = re.compile(rf"\b({'|'.join(map(re.escape, sorted({word, *aliases})))})\b")
    calls_on: dict[int, list[str]] = {}
    for call in calls:
        if pattern.fullmatch(call.name.rpartition(".")[2]):
            calls_on.setdefault(call.row + 1, []).append(call.name)
    import_lines = syntax.import_lines() if syntax else set()
    for line, text in enumerate(source.lines, 1):
        if not pattern.search(text) or re.match(rf"\s*(async def|def|class) {re.escape(word)}\b", text):
            continue
        holder = graph.symbol_at(corpus.rows_between(file, line, line)[0])
        reached = [graph.called(holder, name, imports) for name in calls_on.get(line, ())]
        kind: Literal["call", "import", "use"] = "use"
        if any(targets.intersection(symbols) for symbols in reached):
            kind = "call"
        elif reached and all(reached):
            continue
        elif line in import_lines and aliases:
            kind = "import"
        shown = source.excerpt(line, line).strip()[:_LONGEST_TEXT]
        yield Reference(path=corpus.paths[file], line=line, symbol=holder.name, kind=kind, text=shown)


def _parse(name: str) -> tuple[str | None, str]:
    found = _SYMBOL.fullmatch(name.strip().strip("`").removesuffix("()"))
    if not found:
        raise InputError(f"{name[:80]!r} is not a name. Give one such as `parse`, `Parser.feed` or `src/app.py::main`.")
    return found["path"], found["dotted"].replace("::", ".")
