"""The Python projects of one repository: whose tests run, and which are installed from their folders beside it."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from packaging.utils import canonicalize_name

from repopilot.environments.recipe import layout, requirements
from repopilot.environments.recipe.documents import Documents, dig, items, strings
from repopilot.environments.recipe.project import read_project
from repopilot.source.paths import is_test

_PACKAGING = ("pyproject.toml", "setup.py", "setup.cfg")
_ASIDE = re.compile(
    r"(?i)(^|/)(docs?|examples?|samples?|demos?|tests?|testing|fixtures|data|templates?|bench\w*|scripts|tools"
    r"|_?vendor|third.party|\.[^/]+|[^/]*\{\{[^/]*)(/|$)"
)


@dataclass(frozen=True)
class Monorepo:
    """Folders count from the top of the tree, which is "". Most repositories have no other."""

    documents: Documents
    """Those of the member that the user gave, or of the top."""

    def tested(self) -> list[str]:
        """The project whose settings pytest follows, then others whose tests run. None if only the user can say."""
        if self.documents.folder:
            return [self.documents.folder]
        if members := self._members(""):
            return ["", *filter(self._holds_tests, members)]
        if not self.candidates or self._top_is_a_project:
            listed = [] if read_project(self.documents).name else self.needed_by([""])[1:]
            return ["", *filter(self._holds_tests, listed)]
        if len(self.candidates) == 1:
            return self.candidates
        together = any(set(self.needed_by([folder])) >= set(self.candidates) for folder in self.candidates)
        return ["", *filter(self._holds_tests, self.candidates)] if together or self._share_a_dependency else []

    def needed_by(self, folders: Iterable[str]) -> list[str]:
        """These projects, and the others that they require in any list, directly or through one another."""
        found = list(folders)
        for folder in found:
            needed = map(self.folder_of, read_project(self.documents.at(folder)).every_requirement)
            found += [each for each in dict.fromkeys(needed) if each is not None and each not in found]
        return found

    def offering(self, modules: Iterable[str], user: Documents) -> list[str]:
        """The other projects that offer any of these modules, where the one that imports them does not."""
        wanted = {module.partition(".")[0] for module in modules} - _top_modules(user)
        return [folder for folder in self.by_name.values() if folder and wanted & _top_modules(user.at(folder))]

    def folder_of(self, requirement: str) -> str | None:
        """Where this repository holds what a requirement names, by its path or by its name."""
        if requirement.startswith("-e ./"):
            return requirement.removeprefix("-e ./").partition("[")[0]
        return self.by_name.get(requirements.name_of(requirement))

    def workspace_of(self, folder: str) -> str | None:
        """The root of the uv, Rye or PDM workspace that has this member."""
        return next((root for root in _above(folder) if folder in self._members(root)), None)

    @cached_property
    def by_name(self) -> dict[str, str]:
        """None of these is ever looked up on an index, where anyone may have registered the name."""
        usual = [folder for folder in self._packaged if not _ASIDE.search(folder)]
        folders = list(dict.fromkeys([*usual, self.documents.folder]))
        named = {}
        for folder in folders:
            documents = self.documents.at(folder)
            project = read_project(documents)
            paths = [each for each in project.every_requirement if each.startswith("-e ./")] + _uv_paths(documents)
            linked = [*self._members(folder), *(each.removeprefix("-e ./").partition("[")[0] for each in paths)]
            folders += [each for each in dict.fromkeys(linked) if each not in folders]
            if project.name:
                named[project.name] = folder
        return named | ({name: ""} if (name := read_project(self.documents.at("")).name) else {})

    def outside(self, folders: Iterable[str]) -> dict[str, str]:
        """What these projects take from a folder that the tree does not hold: its place, by its name."""
        afresh = Documents(self.documents.whole)  # CI scripts, which were read too, name folders of their own machine.
        for documents in map(afresh.at, folders):
            read_project(documents)
            _uv_paths(documents)
        return {name: place for name, place in afresh.outside.items() if name not in self.by_name}

    @cached_property
    def candidates(self) -> list[str]:
        """The outermost projects below the top, applications with only a list of requirements among them."""
        files = self.documents.whole.files
        listing = {posixpath.dirname(path) for path in files if re.search(r"/(requirements\.txt|Pipfile)$", path)}
        applications = [folder for folder in listing if f"{folder}/__init__.py" not in files and self._modules(folder)]
        found = {folder for folder in (*self._packaged, *applications) if folder and not _ASIDE.search(folder)}
        return sorted(folder for folder in found if found.isdisjoint(_above(folder)))

    @property
    def _top_is_a_project(self) -> bool:
        project, inner = read_project(self.documents.at("")), tuple(f"{folder}/" for folder in self.candidates)
        lists = [project.main_file, *(each for name, each in project.groups.items() if not name.startswith(inner))]
        if project.name or project.installable or any(self.folder_of(line) for each in lists for line in each):
            return True
        own = [path for path in self._modules("") if not path.startswith(inner)]
        tested = any(map(self._holds_tests, self.candidates))
        return any(map(_is_test_module, own)) if tested else bool(own)

    @property
    def _share_a_dependency(self) -> bool:
        return bool(set.intersection(*(set(self.needed_by([folder])) for folder in self.candidates)))

    @cached_property
    def _packaged(self) -> list[str]:
        folders = {
            posixpath.dirname(path) for path in self.documents.whole.files if posixpath.basename(path) in _PACKAGING
        }
        # A package may well have a module called setup.py.
        folders -= {folder for folder in folders if self._is_package(folder)}
        return [
            folder
            for folder in sorted(folders)
            if (each := read_project(self.documents.at(folder))).name or each.installable
        ]

    def _is_package(self, folder: str) -> bool:
        documents = self.documents.at(folder)
        return bool(folder) and "__init__.py" in documents and "pyproject.toml" not in documents

    def _members(self, root: str) -> list[str]:
        documents = self.documents.at(root)
        workspace = next(filter(None, (documents.tool(tool, "workspace") for tool in ("uv", "rye", "pdm"))), {})

        def matched(key: str) -> set[str]:
            patterns = [re.escape(documents.path_of(pattern)) for pattern in strings(workspace, key)]
            globs = [each.replace(r"\*\*", ".+").replace(r"\*", "[^/]*").replace(r"\?", "[^/]") for each in patterns]
            return {folder for glob in globs for folder in self._packaged if re.fullmatch(glob, folder)}

        return sorted(matched("members") - matched("exclude") - {root})

    def _modules(self, folder: str) -> list[str]:
        return [path for path in self.documents.at(folder).tree.files if path.endswith(".py")]

    def _holds_tests(self, folder: str) -> bool:
        return any(map(_is_test_module, self._modules(folder)))


def _uv_paths(documents: Documents) -> list[str]:
    lines = []
    for name, given in documents.tool("uv", "sources").items():
        for source in items(given) or [given]:
            if path := dig(source, "path"):
                lines += requirements.from_table(documents, {name: {"path": path}})
            elif dig(source, "workspace"):
                documents.outside.setdefault(canonicalize_name(name), "its uv workspace")
    return lines


def _top_modules(documents: Documents) -> set[str]:
    return set(layout.top_modules(documents.tree, layout.import_roots(documents)))


def _is_test_module(path: str) -> bool:
    return is_test(path) and posixpath.basename(path) not in ("conftest.py", "__init__.py")


def _above(folder: str) -> Iterator[str]:
    while folder:
        yield (folder := posixpath.dirname(folder))
