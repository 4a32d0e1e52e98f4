"""A public name that is gone, or a signature that no longer takes old calls.

griffe compares the two sources of each changed module, and imports nothing. It cannot see a name that is inherited,
re-exported or made by `__getattr__`, so each suspect is then proved in the sandbox, on both sides.
"""

import ast
import re
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from repopilot.domain.proof import LintFinding
from repopilot.judge.findings.subject import Subject, finding, mentions
from repopilot.judge.strength.wording import code
from repopilot.source.imports import import_statements
from repopilot.source.paths import is_secret, is_test
from repopilot.source.syntax import parse, source_of
from repopilot.source.text import SourceText

if TYPE_CHECKING:
    import griffe

MOST_SUSPECTS = 20
_MODULE = "checked_module"
"""The name under which griffe reads each file, so that it follows no import."""
_DEPRECATED = re.compile("deprecat", re.IGNORECASE)
_REMOVED = re.compile(r"(?<!will be )\b(remov|drop|delet|no longer)", re.IGNORECASE)
_POSITIONAL = ("positional_only", "positional_or_keyword")


class _Suspect(NamedTuple):
    code: str
    path: str
    line: int
    message: str
    snippet: str


def find_broken_names(subject: Subject) -> Iterator[LintFinding]:
    surface = _Surface(subject)
    suspects: dict[str, _Suspect] = {}
    for path in subject.shipped_paths:
        for suspect in _suspects_in(subject, surface, path):
            suspects.setdefault(suspect.snippet, suspect)
    reported = set()
    for snippet in subject.newly_failing(list(suspects)[:MOST_SUSPECTS]):
        suspect = suspects[snippet]
        if suspect.code == "name-removed" or (suspect.path, suspect.line) not in reported:
            reported.add((suspect.path, suspect.line))
            yield finding(*suspect)


def _suspects_in(subject: Subject, surface: "_Surface", path: str) -> Iterator[_Suspect]:
    import griffe

    old_source, new_source = subject.base.get(path), subject.head.get(path) or b""
    if old_source is None or parse(old_source) is None or parse(new_source) is None:
        return
    old, new = _read_module(path, old_source), _read_module(path, new_source)
    for name, member in old.members.items():
        member.public = not name.startswith("_") and (not member.is_alias or _is_reexport(path, old_source, old, name))

    if path not in subject.head.files:
        yield from _lost_module(subject, surface, path, old)
    yield from _dropped_exports(subject, surface, path, old, new)
    for breakage in griffe.find_breaking_changes(old, new):
        dotted = breakage.obj.path.removeprefix(f"{_MODULE}.")
        used_as = dotted.removesuffix(".__init__")
        is_private = any(part.startswith("_") for part in used_as.split("."))
        if is_private:
            continue
        module = surface.module_offering(path, old, used_as.partition(".")[0]) or surface.module_showing(path, used_as)
        if module is None or _is_announced(subject, used_as.rpartition(".")[2]):
            continue
        if isinstance(breakage, griffe.ObjectRemovedBreakage):
            if used_as == dotted and not surface.was_deprecated(path, dotted):
                line = min(_line_of(breakage.obj), len(new_source.splitlines()) or 1)
                yield _removal(path, line, module, dotted)
        elif breakage.kind.name.startswith("PARAMETER"):
            yield from _signature_change(subject, surface, path, module, old.get_member(dotted), breakage)


def _lost_module(subject: Subject, surface: "_Surface", path: str, old: "griffe.Module") -> Iterator[_Suspect]:
    """Suspect a deleted module whose public names the package exports too, since users import from either."""
    module = _if_public(subject.module_name(path))
    if module is None or _is_announced(subject, module.rpartition(".")[2]):
        return
    for name, member in old.members.items():
        is_own = member.public and not member.is_alias
        offered_by = surface.module_offering(path, old, name) if is_own else None
        if offered_by and offered_by != module and not surface.was_deprecated(path, name):
            message = f"The module {code(module)} is gone, and the change's documentation does not announce that."
            yield _Suspect("name-removed", path, 1, message, f"from {module} import {name}\n")
            return


def _dropped_exports(
    subject: Subject, surface: "_Surface", path: str, old: "griffe.Module", new: "griffe.Module"
) -> Iterator[_Suspect]:
    """Suspect each name that leaves `__all__`. Its module may still have it, and an `import *` no longer brings it."""
    if not old.exports or not new.exports:
        return
    for name in old.exports:
        if not isinstance(name, str) or name in new.exports or name not in new.members:
            continue
        module = surface.module_offering(path, old, name)
        if module and not _is_announced(subject, name) and not surface.was_deprecated(path, name):
            yield _removal(path, _line_of(new.members[name]), module, name)


def _read_module(path: str, source: bytes) -> "griffe.Module":
    import griffe

    collection = griffe.ModulesCollection()
    text = SourceText.decode(source).text.removeprefix("\ufeff")
    module = griffe.visit(_MODULE, Path(path), text, modules_collection=collection)
    collection.set_member(_MODULE, module)
    return module


def _is_reexport(path: str, source: bytes, module: "griffe.Module", name: str) -> bool:
    """Whether an imported name is there for others: it is in `__all__`, or an `__init__.py` has no use for it."""
    if module.exports:
        return name in module.exports
    tree = parse(source)
    if tree is None or not path.endswith("__init__.py") or name == "annotations":
        return False
    if module.imports.get(name, "").partition(".")[0] in sys.stdlib_module_names:
        return False
    return not any(isinstance(node, ast.Name) and node.id == name for node in ast.walk(tree))


def _line_of(member: "griffe.Object | griffe.Alias") -> int:
    line = member.alias_lineno if member.is_alias else member.lineno  # type: ignore[union-attr]
    return line or 1


def _removal(path: str, line: int, module: str, dotted: str) -> _Suspect:
    top = dotted.partition(".")[0]
    snippet = f"from {module} import {top}\n"
    if top != dotted:
        snippet += f"{dotted}\n"
    message = f"{code(f'{module}.{dotted}')} is gone, and the change's documentation does not announce that."
    return _Suspect("name-removed", path, line, message, snippet)


def _is_announced(subject: Subject, name: str) -> bool:
    """Whether new documentation names it. To call a name deprecated, and no more, promises that it still works."""
    naming = [paragraph for paragraph in subject.announcements if mentions(paragraph, name)]
    if any(map(_DEPRECATED.search, naming)):
        return any(map(_REMOVED.search, naming))
    return bool(naming)


def _signature_change(
    subject: Subject, surface: "_Surface", path: str, module: str, old: "griffe.Function", breakage: "griffe.Breakage"
) -> Iterator[_Suspect]:
    dotted = old.path.removeprefix(f"{_MODULE}.")
    used_as = dotted.removesuffix(".__init__")
    name = (breakage.old_value or breakage.new_value).name
    added = subject.added_text(path)
    if _is_announced(subject, name) or ("versionchanged" in added and mentions(added, name)):
        return
    if breakage.kind.name != "PARAMETER_ADDED_REQUIRED" and surface.was_deprecated(path, used_as):
        return
    parameters = list(old.parameters)
    if old.name == "__init__" or "classmethod" in old.labels:  # `signature` leaves out what is bound.
        parameters = parameters[1:]
    old_call = _old_call(breakage, parameters, name, surface)
    if old_call:
        what, check = old_call
        snippet = f"from inspect import signature\nfrom {module} import {used_as.partition('.')[0]}\n"
        snippet += check.format(f"signature({used_as})") + "\n"
        message = f"{code(f'{module}.{used_as}')} {what}, and the change's documentation does not announce that."
        yield _Suspect("signature-changed", path, _line_of(breakage.obj), message, snippet)


def _old_call(
    breakage: "griffe.Breakage", parameters: list["griffe.Parameter"], name: str, surface: "_Surface"
) -> tuple[str, str] | None:
    """Say what changed, and write a check of an old call that it breaks, with `{}` for the signature."""
    kinds = {each.name: each.kind.name for each in parameters if each.kind}
    positional = [each for each, kind in kinds.items() if kind in _POSITIONAL]
    up_to_it = ", ".join("..." for _ in positional[: positional.index(name) + 1]) if name in positional else ""
    change = breakage.kind.name

    if change in ("PARAMETER_ADDED_REQUIRED", "PARAMETER_CHANGED_REQUIRED"):
        required = [each.name for each in parameters if each.required and not kinds[each.name].startswith("var_")]
        by_position = ["..." for each in required if each in positional]
        by_keyword = [f"{each}=..." for each in required if each not in positional]
        arguments = ", ".join([*by_position, *by_keyword])
        return f"now requires {code(name)}", f"{{}}.bind({arguments})"
    if name not in kinds or kinds[name].startswith("var_") or change == "PARAMETER_CHANGED_DEFAULT":
        return None
    if change == "PARAMETER_MOVED":
        check = f'assert list({{}}.parameters).index("{name}") == {positional.index(name)}'
        return f"takes {code(name)} in another position", check
    if change == "PARAMETER_CHANGED_KIND" and breakage.new_value.kind.name == "keyword_only":
        return (
            f"no longer takes {code(name)} by position",
            f'assert "{name}" in {{}}.bind_partial({up_to_it}).arguments',
        )
    is_passed_by_position = kinds[name] == "positional_only" or (
        name in positional and breakage.old_value.required and not surface.passes_by_keyword(name)
    )
    if is_passed_by_position:  # Its name may change freely.
        return f"no longer takes {code(name)}", f"{{}}.bind_partial({up_to_it})"
    return f"no longer takes the keyword {code(name)}", f"{{}}.bind_partial({name}=...)"


class _Surface:
    """Tells which of the base's names are meant for users. A name without an underscore is often only a helper."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self._base = subject.base

    def module_offering(self, path: str, module: "griffe.Module", name: str) -> str | None:
        """Give the module from which users import a top-level name, or None if it is not for them."""
        dotted = self._subject.module_name(path)
        packages = self._packages_above(path)
        for package in packages:
            if self._exports(package, name, path):
                return _if_public(self._subject.module_name(package))
        if module.exports:
            return _if_public(dotted) if name in module.exports else None
        if self._is_documented(dotted, name):
            return _if_public(dotted)
        member = module.members.get(name)
        if member is None or (not member.is_alias and member.is_attribute):  # A logger, a table or a type variable.
            return None
        is_top_package = path.endswith("__init__.py") and not packages
        if is_top_package or member.is_alias:
            return _if_public(dotted)
        # Where the top package gathers the public names, the rest are not public.
        has_front = bool(packages) and any(import_statements(self._base.read(packages[0])))
        if has_front or self._is_used_inside(name):
            return None
        return _if_public(dotted)

    def module_showing(self, path: str, method: str) -> str | None:
        """Give the module of a method that the manual calls, as it may for a class that users get and never import."""
        owner, _, name = method.rpartition(".")
        manual = self._subject.old_documentation
        if owner and f".{name}(" in manual and mentions(manual, owner):
            return _if_public(self._subject.module_name(path))
        return None

    def was_deprecated(self, path: str, dotted: str) -> bool:
        """Whether the base warned of it: in its definition, wherever the change takes that from, or in the manual."""
        definitions = [source_of(self._base.get(each) or b"", dotted) for each in self._subject.shipped_paths]
        if path not in self._subject.head.files:
            definitions.append(self._base.read(path))
        if any(b"deprecat" in definition.lower() for definition in definitions):
            return True
        name = dotted.rpartition(".")[2]
        lines = self._subject.old_documentation.splitlines()
        return any(_DEPRECATED.search(line) and mentions(line, name) for line in lines if name in line)

    def passes_by_keyword(self, name: str) -> bool:
        """Whether the old documentation or tests show a parameter being passed by its name."""
        keyword = re.compile(rf"[(,]\s*{re.escape(name)}=")
        tests = (self._text(path) for path in self._modules if is_test(path))
        return bool(keyword.search(self._subject.old_documentation)) or any(map(keyword.search, tests))

    def _packages_above(self, path: str) -> list[str]:
        """List the `__init__.py` files above a module, the outermost first."""
        markers = [(folder / "__init__.py").as_posix() for folder in reversed(Path(path).parents)]
        return [marker for marker in markers if marker in self._base.files and marker != path]

    def _exports(self, package: str, name: str, path: str) -> bool:
        source = self._base.read(package)
        stem = self._subject.module_name(path).rpartition(".")[2]
        if re.search(rf"from [\w.]*\b{re.escape(stem)} import \*", self._text(package)):
            return True
        is_imported = any(name in statement.names for statement in import_statements(source) if statement.origin)
        if not is_imported or parse(source) is None:
            return False
        return _is_reexport(package, source, _read_module(package, source), name)

    def _is_documented(self, module: str, name: str) -> bool:
        module, name = re.escape(module), re.escape(name)
        forms = rf"\b{module}\.{name}\b|from {module} import .*\b{name}\b|\.\. auto\w+:: {name}\b"
        return re.search(forms, self._subject.old_documentation) is not None

    def _is_used_inside(self, name: str) -> bool:
        use = re.compile(rf"(?<!def )(?<!class )\b{re.escape(name)}\b")
        return any(use.search(self._text(path)) for path in self._modules if not is_test(path))

    @cached_property
    def _modules(self) -> list[str]:
        return [path for path in self._base.files if path.endswith(".py") and not is_secret(path)]

    def _text(self, path: str) -> str:
        return self._base.text(path).text


def _if_public(module: str) -> str | None:
    is_public = all(part.isidentifier() and not part.startswith("_") for part in module.split("."))
    return module if is_public else None
