"""Packages that a repository binds to a source of their own: git, an address, or an index other than the public one.

Anyone may have registered such a name on the default index, so it is never looked up there.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from urllib.parse import parse_qsl

from packaging.utils import canonicalize_name

from repopilot.environments.recipe import requirements
from repopilot.environments.recipe.documents import Documents, Table, dig, items, strings, table
from repopilot.environments.recipe.project import read_project

_PYTEST_AND_ITS_NEEDS = {
    *("pytest", "pluggy", "iniconfig", "packaging", "pygments", "colorama", "exceptiongroup", "tomli", "toml"),
    *("typing-extensions", "attrs", "py", "more-itertools", "wcwidth", "pip", "setuptools", "wheel"),
}
"""A lock file that was made through a mirror names the mirror for these too, and they are known to be public."""


@dataclass(frozen=True)
class Source:
    """Where one package comes from."""

    address: str
    is_index: bool = False
    """Whether the address is that of an index, and not that of the package itself."""
    revision: str = ""
    """The branch, tag or commit of git that the manifest asks for, or asked for when the lock file was made."""


def package_sources(projects: Iterable[Documents]) -> dict[str, Source]:
    """Find the packages that come from git, a URL or a private index, with their sources, by canonical name."""
    found: list[tuple[str, Source]] = []
    locked: list[tuple[str, Source]] = []
    for documents in projects:
        declared = read_project(documents).every_requirement
        found += _in_requirements(declared)
        found += _in_uv(documents)
        found += _in_poetry(documents)
        found += _in_pdm(documents, [*declared, *requirements.locked_versions(documents)])
        found += _in_pipfile(documents)
        locked += _in_lock(documents)
    sources: dict[str, Source] = {canonicalize_name(name): source for name, source in found}
    for name, source in locked:
        name = canonicalize_name(name)
        declared_source = sources.get(name)
        if declared_source is None and not (source.is_index and name in _PYTEST_AND_ITS_NEEDS):
            sources[name] = source
        elif declared_source and _is_locked_by(declared_source, source):
            sources[name] = source  # It has the commit, where the manifest may name a branch.
    return {name: source for name, source in sources.items() if requirements.is_name(name) and not _is_public(source)}


def unbound_indexes(documents: Documents, names: Collection[str] | None = None) -> list[str]:
    """List the other indexes in which the project would look for any package, where no lock file says for which.

    With `names`, a requirements file counts only if it asks for one of those packages.
    """
    found = []
    for path in requirements.requirement_files(documents):
        asked_for = map(requirements.name_of, requirements.read_file(documents, path))
        if names is None or any(name in names for name in asked_for):
            found += requirements.indexes_in(documents, path)
    indexes = items(documents.tool("pdm"), "source")  # pdm.lock does not name the index of a package.
    if not documents.nearest("uv.lock"):
        for uv in (documents.tool("uv"), documents.toml("uv.toml")):
            indexes += items(uv, "index")
            found += strings(uv, "index-url") + strings(uv, "extra-index-url") + strings(uv, "find-links")
    if not documents.nearest("poetry.lock"):
        indexes += items(documents.tool("poetry"), "source")
    if not documents.nearest("Pipfile.lock"):
        indexes += items(documents.toml("Pipfile"), "source")[:1]  # Pipenv looks in the others only when told to.
    for index in indexes:
        if not dig(index, "explicit") and dig(index, "priority") != "explicit":
            found += strings(index, "url")
    return [address for address in dict.fromkeys(found) if not _is_public(Source(address, is_index=True))]


def _is_public(source: Source) -> bool:
    if not source.is_index:
        return False
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    public = [PYPI_SIMPLE_ENDPOINT, PYPI_SIMPLE_ENDPOINT.replace("pypi.", "pypi.python."), "pypi"]
    return source.address.lower().rstrip("/") in [address.rstrip("/") for address in public]


def _is_locked_by(declared: Source, locked: Source) -> bool:
    """Whether the lock file's entry was made for this very declaration, and is not out of date."""
    is_same_repository = declared.address.startswith("git+") and _repository(declared) == _repository(locked)
    return is_same_repository and declared.revision in ("", locked.revision)


def _repository(source: Source) -> str:
    """Cut the revision off a git address: `git+https://host/a.git@v1` gives `git+https://host/a`."""
    folder, _, last = source.address.partition("#")[0].rpartition("/")
    return f"{folder}/{last.partition('@')[0].removesuffix('.git')}"


def _in_requirements(declared: list[str]) -> Iterator[tuple[str, Source]]:
    for line in declared:
        parsed = requirements.parse(line)
        if parsed and parsed.url and not parsed.marker:
            revision = parsed.url.partition("#")[0].rpartition("/")[2].partition("@")[2]
            yield parsed.name, Source(parsed.url, revision=revision)


def _in_uv(documents: Documents) -> Iterator[tuple[str, Source]]:
    indexes = _addresses(items(documents.tool("uv"), "index") + items(documents.toml("uv.toml"), "index"))
    for name, given in documents.tool("uv", "sources").items():
        yield from _in_entry(name, items(given) or [given], indexes, "index")


def _in_poetry(documents: Documents) -> Iterator[tuple[str, Source]]:
    poetry = documents.tool("poetry")
    indexes = _addresses(items(poetry, "source"))
    lists = [table(poetry, "dependencies"), table(poetry, "dev-dependencies")]
    lists += [table(group, "dependencies") for group in table(poetry, "group").values()]
    for dependencies in lists:
        for name, given in dependencies.items():
            yield from _in_entry(name, items(given) or [given], indexes, "source")


def _in_pdm(documents: Documents, named: list[str]) -> Iterator[tuple[str, Source]]:
    for index in items(documents.tool("pdm"), "source"):
        source = Source(str(dig(index, "url") or dig(index, "name")), is_index=True)
        for pattern in strings(index, "include_packages"):
            for name in [pattern, *map(requirements.name_of, named)]:
                if fnmatch(canonicalize_name(name), canonicalize_name(pattern)):
                    yield name, source


def _in_pipfile(documents: Documents) -> Iterator[tuple[str, Source]]:
    pipfile = documents.toml("Pipfile")
    indexes = _addresses(items(pipfile, "source"))
    for name, details in (table(pipfile, "packages") | table(pipfile, "dev-packages")).items():
        yield from _in_entry(name, [details], indexes, "index")


def _in_lock(documents: Documents) -> Iterator[tuple[str, Source]]:
    lock = documents.nearest(*requirements.LOCK_FILES)
    if lock is None:
        return
    if lock.endswith("Pipfile.lock"):
        yield from _in_pipfile_lock(documents.json(lock))
        return
    for package in items(documents.toml(lock), "package") + items(documents.toml(lock), "packages"):
        source = _locked_source(table(package))
        if source:
            yield str(dig(package, "name")), source


def _in_pipfile_lock(lock: Table) -> Iterator[tuple[str, Source]]:
    indexes = _addresses(items(lock, "_meta", "sources"))
    for name, details in (table(lock, "develop") | table(lock, "default")).items():
        yield from _in_entry(name, [details], indexes, "index")


def _locked_source(package: Table) -> Source | None:
    """Read one package of uv.lock, poetry.lock, pdm.lock or pylock.toml."""
    source, vcs = table(package, "source"), table(package, "vcs")
    index = source.get("registry") or package.get("index")
    if index:
        return Source(str(index), is_index=True)
    if source.get("type") == "legacy":
        return Source(str(source.get("url")), is_index=True)
    if source.get("type") == "git":
        return _git(
            source.get("url"), source.get("reference"), source.get("subdirectory"), source.get("resolved_reference")
        )
    if source.get("git"):
        # uv writes ADDRESS?subdirectory=FOLDER&tag=TAG#COMMIT.
        address, _, commit = str(source["git"]).partition("#")
        address, _, query = address.partition("?")
        details = dict(parse_qsl(query))
        return _git(address, _revision(details), details.get("subdirectory"), commit)
    if package.get("git"):
        return _git(package["git"], package.get("ref"), package.get("subdirectory"), package.get("revision"))
    if vcs:
        return _git(vcs.get("url"), vcs.get("requested-revision"), vcs.get("subdirectory"), vcs.get("commit-id"))
    address = str(source.get("url") or package.get("url") or dig(package, "archive", "url"))
    return Source(address) if "://" in address else None


def _in_entry(
    name: str, variants: list[object], indexes: dict[str, str], index_key: str
) -> Iterator[tuple[str, Source]]:
    """Read the tables of one dependency, which uv, Poetry and Pipenv write much alike."""
    for details in map(table, variants):
        address = details.get("url") or details.get("file")
        if details.get("git"):
            yield name, _git(details["git"], _revision(details), details.get("subdirectory"))
        elif address:
            yield name, Source(str(address))
        elif details.get(index_key):
            index = str(details[index_key])
            yield name, Source(indexes.get(index, index), is_index=True)


def _revision(details: Table) -> object:
    return next((details[key] for key in requirements.REVISION_KEYS if key in details), None)


def _git(repository: object, revision: object, subdirectory: object, commit: object = None) -> Source:
    """Spell a git source as pip does: `git+https://host/a.git@v1#subdirectory=b`."""
    address = str(repository).removeprefix("git+")
    if "://" not in address:
        address = f"ssh://{address.replace(':', '/', 1)}"  # git@host:team/a.git
    if commit or revision:
        address += f"@{commit or revision}"
    if subdirectory:
        address += f"#subdirectory={subdirectory}"
    return Source(f"git+{address}", revision=str(revision or ""))


def _addresses(indexes: list[object]) -> dict[str, str]:
    return {str(dig(index, "name")): str(dig(index, "url")) for index in indexes if dig(index, "url")}
