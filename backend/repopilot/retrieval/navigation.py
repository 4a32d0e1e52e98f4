"""Finding one's way by name: definitions, references and the outline of a file."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Literal

from repopilot.domain.errors import InputError, Refusal
from repopilot.retrieval.corpus import Corpus
from repopilot.retrieval.graph import Graph, Symbol
from repopilot.retrieval.results import Definition, FileOutline, Reference
from repopilot.retrieval.selection import is_python
from repopilot.retrieval.syntax import Syntax
from repopilot.retrieval.terms import terms

MAX_REFERRING_FILES = 1000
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
    holders = [set(rows.tolist()) for rows in corpus.occurrences("name", terms(name)[1:] or terms(name))]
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
    words = {_parse(name)[1].rpartition(".")[2], *(target.name.rpartition(".")[2] for target in targets)}
    files = _files_spelling(corpus, words)
    # A re-export may give the name a new spelling, under which further files use it.
    exported = {
        alias
        for file in files
        for alias, target in corpus.imports(file)
        if alias not in words | {"*"} and target.rpartition(".")[2] in words and graph.imported(file, target) in targets
    }
    if exported:
        files = _files_spelling(corpus, words | exported)
    found = [at for file in files for at in _references_in(corpus, graph, file, words, exported, targets)]
    return sorted(found, key=lambda reference: _ORDER[reference.kind])


def _files_spelling(corpus: Corpus, words: set[str]) -> list[int]:
    """Python files, the project's own source first."""
    phrases = [" ".join(terms(word)) for word in words]
    if all(phrases):
        having = {file for rows in corpus.phrase_matches(phrases) for file in corpus.file_of[rows].tolist()}
    else:
        having = set(range(len(corpus.paths)))
    ordered = sorted((file for file in having if is_python(corpus.paths[file])), key=lambda f: (corpus.roles[f], f))
    pattern = _any_of(words)
    files = list(
        islice((file for file in ordered if pattern.search(corpus.source(file).text)), MAX_REFERRING_FILES + 1)
    )
    if len(files) > MAX_REFERRING_FILES:
        raise Refusal(
            f"{min(words)} occurs in over {MAX_REFERRING_FILES:,} files, which is the limit for references. "
            "Look up a rarer name, or search by text."
        )
    return files


def _any_of(words: set[str]) -> re.Pattern[str]:
    return re.compile(rf"\b({'|'.join(sorted(words))})\b")


def _references_in(
    corpus: Corpus, graph: Graph, file: int, words: set[str], exported: set[str], targets: set[Symbol]
) -> Iterator[Reference]:
    source = corpus.source(file)
    syntax = Syntax.parse(source.excerpt(1, len(source.lines)))
    calls, imports = syntax.uses() if syntax else ([], [])
    aliases = {alias for alias, target in imports if alias.isidentifier() and graph.imported(file, target) in targets}
    certain, pattern = _any_of(words | aliases), _any_of(words | aliases | exported)
    calls_on: dict[int, list[str]] = {}
    for call in calls:
        if pattern.fullmatch(call.name.rpartition(".")[2]):
            calls_on.setdefault(call.row + 1, []).append(call.name)
    import_lines = syntax.import_lines() if syntax else set()
    for line, text in enumerate(source.lines, 1):
        if not pattern.search(text) or re.match(rf"\s*(async def|def|class) {pattern.pattern}", text):
            continue
        holder = graph.symbol_at(corpus.rows_between(file, line, line)[0])
        reached = [graph.called(holder, name, imports) for name in calls_on.get(line, ())]
        kind: Literal["call", "import", "use"] = "use"
        if any(targets.intersection(symbols) for symbols in reached):
            kind = "call"
        elif (reached and all(reached)) or not certain.search(text):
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
