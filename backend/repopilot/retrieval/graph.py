"""The code graph: from a name to its definition through imports, re-exports and base classes, and on along calls.

Definitions and imports come from the index. Calls are read from a chunk when first asked for, so that indexing
does not pay for the many that no query reaches.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from repopilot.retrieval.corpus import Corpus
from repopilot.retrieval.selection import Role, is_python
from repopilot.retrieval.syntax import Import, Syntax
from repopilot.source.imports import Modules, absolute_name

_MOST_STEPS = 400
_MOST_ANCESTORS = 12
_MOST_GUESSES = 3


class Symbol(NamedTuple):
    file: int
    name: str = ""
    """Qualified within its file, and empty for the module itself."""

    @property
    def parent(self) -> "Symbol":
        return Symbol(self.file, self.name.rpartition(".")[0])


class Graph:
    def __init__(self, corpus: Corpus) -> None:
        self._corpus = corpus
        remembered = lru_cache(maxsize=4096)
        self.callees = remembered(self._callees)
        self.imported_files = remembered(self._imported_files)
        self.resolve = remembered(self._resolve)
        self.absolute = remembered(self._absolute)
        self._bound = remembered(self._bindings)
        self._starred = lru_cache(maxsize=256)(self._names_by_star)
        self._by_name = remembered(self._group_by_name)

    def symbol_at(self, row: int) -> Symbol:
        return Symbol(int(self._corpus.file_of[row]), self._corpus.span(row).symbol)

    def kind(self, symbol: Symbol) -> str:
        return self._corpus.definitions(symbol.file)[symbol.name][-1].kind if symbol.name else "module"

    def rows(self, symbol: Symbol) -> list[int]:
        """The chunks of a definition; for a class or a module, those of its members too."""
        if not symbol.name:
            return list(self._corpus.rows(symbol.file))
        places = self._corpus.definitions(symbol.file).get(symbol.name, ())
        return [row for at in places for row in self._corpus.rows_between(symbol.file, at.start_line, at.end_line)]

    def named(self, dotted: str, files: Sequence[int] | None = None) -> list[Symbol]:
        """What a name may mean with no imports to go by: `f`, `Class.method`, `module.f` or `package.exported`.

        `files` are those to search for its last part, if not all.
        """
        *qualifiers, last = dotted.split(".")
        if qualifiers:
            if exact := self.absolute(dotted):
                return [exact]
            if members := [found for owner in self.named(qualifiers[-1]) if (found := self.member(owner, last))]:
                return list(dict.fromkeys(members))
        files = self._corpus.files_defining([last])[last] if files is None else files
        within = [file for file in files if qualifiers and f"/{qualifiers[-1]}" in f"/{self._corpus.paths[file]}"]
        return [symbol for file in within or files for symbol in self._by_name(file)[last]]

    def member(self, owner: Symbol, name: str) -> Symbol | None:
        """A class's attribute, its own or inherited."""
        for known in self.lineage(owner) if owner.name else ():
            if f"{known.name}.{name}" in self._corpus.definitions(known.file):
                return Symbol(known.file, f"{known.name}.{name}")
        return None

    def lineage(self, symbol: Symbol) -> list[Symbol]:
        """A class and then its bases, nearest first."""
        found = [symbol]
        for known in found:
            for place in self._corpus.definitions(known.file).get(known.name, ()):
                for base in (self.resolve(known.file, name) for name in place.bases):
                    if base and base.name and base not in found and len(found) <= _MOST_ANCESTORS:
                        found.append(base)
        return found

    def imported(self, file: int, target: str) -> Symbol | None:
        """What an import in this file names, be it relative or absolute."""
        return self.absolute(absolute_name(self._corpus.paths[file], target))

    def _imported_files(self, file: int) -> list[int]:
        """The files that define what this one imports."""
        reached = (self.absolute(target) for targets in self._bound(file).values() for target in targets)
        return sorted({symbol.file for symbol in reached if symbol})

    def called(self, caller: Symbol, name: str, local: Sequence[Import] = ()) -> list[Symbol]:
        """What a call may reach, given the imports made beside it. A receiver of unknown type leaves a few guesses."""
        receiver, _, attribute = name.rpartition(".")
        if receiver in ("self", "cls"):
            exact = self.member(caller.parent, attribute)
        elif receiver == "super()":
            inherited = (self.member(base, attribute) for base in self.lineage(caller.parent)[1:])
            return [found for found in inherited if found][:1]
        elif not (exact := self._meant(caller.file, name, local)) and receiver:
            owner = self._meant(caller.file, receiver, local)
            exact = owner and self.member(owner, attribute)
        if exact or name == attribute or name.partition(".")[0] in self._bound(caller.file):
            return [exact] if exact else []
        defining = self._corpus.files_defining([attribute])[attribute]
        files = [file for file in defining if self._corpus.roles[file] == Role.SOURCE]
        methods = [s for file in files[: _MOST_GUESSES + 1] for s in self._by_name(file)[attribute] if s.parent.name]
        return methods if max(len(files), len(methods)) <= _MOST_GUESSES else []

    def _meant(self, file: int, dotted: str, local: Sequence[Import]) -> Symbol | None:
        head, dot, rest = dotted.partition(".")
        for binding in local:
            if binding.alias == head:
                return self.imported(file, binding.target + dot + rest)
        return self.resolve(file, dotted) if head else None

    def _callees(self, row: int) -> tuple[Symbol, ...]:
        chunk = self._corpus.chunk(row)
        syntax = Syntax.parse(chunk.text) if chunk.kind != "text" else None
        calls, local = syntax.uses() if syntax else ([], [])
        caller = Symbol(int(self._corpus.file_of[row]), chunk.symbol)
        reached = (s for name in dict.fromkeys(call.name for call in calls) for s in self.called(caller, name, local))
        return tuple(dict.fromkeys(symbol for symbol in reached if symbol.name and symbol != caller))

    def _resolve(self, file: int, dotted: str) -> Symbol | None:
        """What a name means at the top level of this file."""
        return self._follow([Symbol(file, dotted)])

    def _absolute(self, dotted: str) -> Symbol | None:
        """What `package.module.Class.method` names."""
        return self._follow(self._readings(dotted))

    def _follow(self, pending: list[Symbol]) -> Symbol | None:
        """Chase names through imports to a function or a class; failing that, to a variable or a module."""
        seen: set[Symbol] = set()
        fallback = None
        while pending and len(seen) < _MOST_STEPS:
            wanted = pending.pop()
            if wanted in seen:
                continue
            seen.add(wanted)
            if not wanted.name or wanted.name in self._corpus.definitions(wanted.file):
                if self.kind(wanted) not in ("variable", "module"):
                    return wanted
                fallback = fallback or wanted
            head, dot, rest = wanted.name.partition(".")
            if head and (targets := self._bound(wanted.file).get(head)):
                pending += [reading for target in targets for reading in self._readings(target + dot + rest)]
            elif head and (provider := self._starred(wanted.file).get(head)) is not None:
                pending.append(Symbol(provider, wanted.name))
        return fallback

    def _readings(self, dotted: str) -> list[Symbol]:
        """The longest module that begins a name, and the rest of it. The likeliest reading is last."""
        parts = dotted.split(".")
        cuts = ((self._module(".".join(parts[:cut])), parts[cut:]) for cut in range(1, len(parts) + 1))
        readings = [Symbol(file, ".".join(rest)) for file, rest in cuts if file is not None]
        # A package often exports a function under the name of the module that holds it.
        return readings[-1:] if readings and readings[-1].name else readings[-2:]

    def _names_by_star(self, file: int) -> dict[str, int]:
        """Each name that `import *` may bring into a file, however indirectly, with the module that binds it."""
        modules = [file]
        for module in modules:
            for target in self._bound(module).get("*", ()):
                starred = self._module(target)
                if starred is not None and starred not in modules and len(modules) < _MOST_STEPS:
                    modules.append(starred)
        providers: dict[str, int] = {}
        for module in reversed(modules[1:]):
            providers |= dict.fromkeys((*self._bound(module), *self._corpus.definitions(module)), module)
        return providers

    def _bindings(self, file: int) -> dict[str, list[str]]:
        bound: dict[str, list[str]] = {}
        for alias, target in self._corpus.imports(file):
            bound.setdefault(alias, []).append(absolute_name(self._corpus.paths[file], target))
        return bound

    def _group_by_name(self, file: int) -> dict[str, list[Symbol]]:
        grouped: dict[str, list[Symbol]] = {}
        for name in self._corpus.definitions(file):
            grouped.setdefault(name.rpartition(".")[2], []).append(Symbol(file, name))
        return grouped

    def _module(self, name: str) -> int | None:
        paths = self._modules.named(name)
        return self._corpus.file_at[paths[0]] if paths else None

    @cached_property
    def _modules(self) -> Modules:
        """The project's own source wins a clash of names."""
        corpus = self._corpus
        by_role = sorted(range(len(corpus.paths)), key=corpus.roles.tolist().__getitem__)
        return Modules((corpus.paths[file] for file in by_role if is_python(corpus.paths[file])), corpus.tree.files)
