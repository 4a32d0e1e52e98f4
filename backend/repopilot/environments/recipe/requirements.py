"""Requirements in the spellings of pip, Poetry, PDM and Hatch, brought to one form, and the versions that lock them.

That form is PEP 508, an address, `.[extra]` for the project's own extras, or `-e ./folder` for another project of the
repository, counted from its top.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from repopilot.domain.errors import InputError
from repopilot.environments.recipe.documents import Documents, Table, dig, items, strings, table

_FILE = re.compile(
    r"(?i)(?:[^/]+/){0,2}(?:[^/]*\b_?req(?:uire(?:ment)?)?s[^/]*|[^/]*_requirements|requirements/[^/]+)\.(?:txt|in|pip)"
)
_NOT_THE_PROJECTS = re.compile(
    r"(?i)(^|/)(docs?|examples?|samples?|bench\w*|releases?|vendor|fixtures|data|\w+\.egg-info)/"
)
_COMPILED = re.compile(r"(?i)#.*\b(auto-?generated|via)\b|--hash=")
_INCLUDE = re.compile(r"(?:-r|--requirement)[=\s]*(\S+)")
_CONSTRAIN = re.compile(r"(?:-c|--constraint)[=\s]*(\S+)")
_INDEX_OPTION = re.compile(r"^[ \t]*(?:-[if]|--(?:extra-)?index-url|--find-links)[= \t]*(\S+)", re.MULTILINE)
_PROJECT_ROOT = re.compile(r"(file:/*)?(\$\{(PROJECT_ROOT|PWD)\}|\{root:uri\})")
_FOLDER = re.compile(
    r"""((?P<name>[\w.-]+)\s*(?P<extras>\[[^\]]*\])?\s*@\s*)?
        (file:(//)?)?(?P<path>[./][^\[\s#;]*|[\w-]+/[^\[\s#;]*)
        (\#egg=(?P<egg>[\w.-]+))?(?P<later_extras>\[[^\]]*\])?(\s*;.*)?""",
    re.VERBOSE,
)
_ADDRESS = re.compile(r"(git\+|hg\+)?(https?|ssh)://\S+")
_OPERATOR = re.compile(r"(\^|~=|~|===?|!=|<=?|>=?|=)?\s*(\d[\w.*+!-]*)")
LOCK_FILES = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "Pipfile.lock")
REVISION_KEYS = ("rev", "tag", "branch", "ref")


def parse(requirement: str) -> Requirement | None:
    try:
        return Requirement(requirement)
    except InvalidRequirement:
        return None


def is_name(text: str) -> bool:
    """Whether this is a package's name and nothing more."""
    return bool(re.fullmatch(r"[A-Za-z0-9][\w.-]*", text, re.ASCII))


def asked_requirement(given: str) -> str:
    """Check a requirement that the user typed, and give it in its plainest spelling."""
    parsed = parse(given.strip())
    if parsed is None:
        raise InputError(
            f"{given.rpartition('@')[2]!r} is not a requirement. Write one as pip does, such as pytest==9.2.0."
        )
    return str(parsed)


def name_of(requirement: str) -> str:
    """Give a requirement's canonical name, or the whole of one that has no name."""
    parsed = parse(requirement)
    return canonicalize_name(parsed.name) if parsed else requirement


def extras_of(requirement: str) -> list[str]:
    brackets = re.match(r"(?:-e )?[^\[;@\s]*\s*\[([^\]]*)", requirement)
    if brackets is None:
        return []
    return [canonicalize_name(extra) for extra in re.findall(r"[\w.-]+", brackets[1])]


def unpinned(requirement: str) -> str:
    parsed = parse(requirement)
    if parsed is None:
        return requirement
    parsed.specifier = SpecifierSet()
    return str(parsed)


def requirement_files(documents: Documents) -> list[str]:
    """List the project's requirements files. A compiled one stands in for its `.in` source: it has the versions."""
    found = [path for path in documents.tree.files if _FILE.fullmatch(path) and not _NOT_THE_PROJECTS.search(path)]
    return sorted(path for path in found if not (path.endswith(".in") and f"{path[:-3]}.txt" in documents))


def read_file(documents: Documents, path: str, seen: set[str] | None = None) -> list[str]:
    """Read a requirements file and those that it includes. `seen` gathers their paths, so that none is read twice."""
    seen = set() if seen is None else seen
    if path in seen:
        return []
    seen.add(path)
    folder = posixpath.dirname(path)
    found = []
    for line in documents.requirements_text(path).replace("\\\n", " ").splitlines():
        found += read_lines(documents, [line], folder, seen)
        fault = _fault_in(documents, _without_comment(line), folder)
        if fault:
            documents.unreadable.setdefault(documents.path_of(path), fault)
    return found


def _fault_in(documents: Documents, line: str, folder: str) -> str | None:
    """Say why a line of a requirements file cannot be followed."""
    included = _INCLUDE.fullmatch(line)
    if included:
        if posixpath.join(folder, included[1]) in documents:
            return None
        return f"it includes {included[1].rpartition('@')[2]}, which is not in the repository"
    plain = _without_editable(line)
    if not plain or plain.startswith("-") or _FOLDER.fullmatch(plain) or _ADDRESS.fullmatch(plain) or parse(plain):
        return None
    # What comes before an @ may be a login.
    return f"{line.rpartition('@')[2][:60]!r} is not a requirement"


def _without_comment(line: str) -> str:
    return re.sub(r"(^|\s)#.*|\s--(hash|config-settings|global-option)\b.*", "", line).strip()


def indexes_in(documents: Documents, path: str) -> list[str]:
    """List the places where a requirements file says to look for packages, which a build does not follow."""
    return _INDEX_OPTION.findall(documents.requirements_text(path))


def read_lines(documents: Documents, lines: Iterable[str], folder: str = "", seen: set[str] | None = None) -> list[str]:
    """Bring the lines of a requirements file in `folder` to our one form.

    Options such as `--index-url` are dropped: which index to trust is the user's choice.
    """
    found = []
    for raw in lines:
        line = _without_comment(raw)
        included = _INCLUDE.fullmatch(line)
        if included:
            found += read_file(documents, posixpath.normpath(posixpath.join(folder, included[1])), seen)
        else:
            found += _read_line(documents, _without_editable(line), folder)
    return found


def _without_editable(line: str) -> str:
    """Cut `-e` off a line. What follows it may be quoted, and is a folder even where it looks like a name."""
    editable = re.fullmatch(r"""(?:-e|--editable)[=\s]*["']?(.*?)["']?""", line)
    if editable:
        line = re.sub(r"^[\w-]+(\[.*\])?$", r"./\g<0>", editable[1])
    return _PROJECT_ROOT.sub(".", line).replace("\\", "/")


def _read_line(documents: Documents, line: str, file_folder: str) -> list[str]:
    """Bring one line to our form. A folder outside the tree gives nothing, and is noted in `documents.outside`."""
    place = _FOLDER.fullmatch(line)
    if place is None:
        if _ADDRESS.fullmatch(line) or parse(line):
            return [line]
        return []
    extras = place["extras"] or place["later_extras"] or ""
    folder = _project_folder(documents, place["path"], file_folder)
    if folder == documents.folder:
        return [f".[{extra}]" for extra in re.findall(r"[\w.-]+", extras)]
    if folder is not None:
        return [f"-e ./{folder}{extras}"]
    name = place["name"] or place["egg"]
    key = canonicalize_name(name) if name else place["path"]
    documents.outside[key] = place["path"]
    return []


def _project_folder(documents: Documents, path: str, file_folder: str) -> str | None:
    """Find the project that a path in a requirements file means."""
    # pip counts from where it is run: most often the project's folder, else the file's, else the top.
    candidates = [
        documents.path_of(path),
        documents.path_of(posixpath.join(file_folder, path)),
        documents.at("").path_of(path),
    ]
    for folder in candidates:
        if folder == documents.folder or _is_packaged(documents.at(folder)):
            return folder
    return None


def _is_packaged(documents: Documents) -> bool:
    return "pyproject.toml" in documents or "setup.py" in documents


def from_table(documents: Documents, dependencies: Table) -> list[str]:
    """Read a table of dependencies as Poetry and Pipenv write it: each name has a version or a table."""
    lines = []
    for name, value in dependencies.items():
        if isinstance(value, dict):
            details = value
        elif isinstance(value, str):
            details = {"version": value}
        else:
            # A list holds one constraint for each Python version, of which the resolver will find one that fits.
            details = {"version": "*"}
        if name != "python" and not details.get("optional"):
            lines.append(_table_entry_line(name, details))
    return read_lines(documents, lines)


def _table_entry_line(name: str, details: Table) -> str:
    """Spell a dependency's table as a line of a requirements file."""
    extras = f"[{','.join(strings(details, 'extras'))}]".replace("[]", "")
    if details.get("path"):
        path = str(details["path"])
        if not path.startswith((".", "/")):
            path = f"./{path}"
        return f"{name}{extras} @ {path}"
    if details.get("git"):
        revision = next((f"@{details[key]}" for key in REVISION_KEYS if key in details), "")
        return f"{name}{extras} @ git+{details['git']}{revision}"
    pythons = SpecifierSet(poetry_versions(str(details.get("python", ""))))
    markers = [f"python_version {each.operator} '{each.version}'" for each in sorted(pythons, key=str)]
    markers += [f"({marker})" for marker in strings(details, "markers")]
    line = name + extras + poetry_versions(str(details.get("version", "")))
    if markers:
        line += "; " + " and ".join(markers)
    return line


def poetry_versions(constraint: str) -> str:
    """Translate Poetry's version constraint to PEP 440: `^1.2` gives `<2,>=1.2`.

    PEP 440 has no alternatives, so of those only the last is kept, as the newest.
    """
    parts = []
    for operator, version in _OPERATOR.findall(constraint.rpartition("|")[2]):
        if operator in ("^", "~"):
            parts += [f">={version}", f"<{_upper_bound(operator, version)}"]
        elif operator in ("", "="):
            parts.append(f"=={version}")
        else:
            parts.append(f"{operator}{version}")
    try:
        return str(SpecifierSet(",".join(parts)))
    except InvalidSpecifier:
        return ""


def _upper_bound(operator: str, version: str) -> str:
    """Give the first version that is too new: 2 for `^1.2`, 0.3 for `^0.2.1`, and 1.3 for `~1.2`."""
    release = re.split(r"[a-z+]", version)[0]
    numbers = [int(number) for number in re.findall(r"\d+", release)]
    last = len(numbers) - 1
    first_not_zero = next((index for index, number in enumerate(numbers) if number), last)
    raised = first_not_zero if operator == "^" else min(1, last)
    return ".".join(map(str, [*numbers[:raised], numbers[raised] + 1]))


def locked_versions(documents: Documents) -> list[str]:
    """Read the nearest lock file as `name==version` constraints.

    A package with several versions, one for each Python or platform, is left to the resolver.
    """
    lock = documents.nearest(*LOCK_FILES)
    versions = defaultdict(set)
    if lock and lock.endswith("Pipfile.lock"):
        pinned = documents.json(lock)
        for name, package in (table(pinned, "develop") | table(pinned, "default")).items():
            versions[name].add(str(dig(package, "version")).removeprefix("=="))
    elif lock:
        for package in items(documents.toml(lock), "package") + items(documents.toml(lock), "packages"):
            versions[dig(package, "name")].add(dig(package, "version"))
    pins = [f"{canonicalize_name(str(name))}=={found.pop()}" for name, found in versions.items() if len(found) == 1]
    return [pin for pin in pins if parse(pin)]


def constraints(documents: Documents) -> list[str]:
    """Read the files that requirements files name with `-c`. A package on which they disagree is left free."""
    by_name = defaultdict(set)
    for path in requirement_files(documents):
        for line in documents.requirements_text(path).splitlines():
            named = _CONSTRAIN.fullmatch(_without_comment(line))
            if named:
                for constraint in read_file(documents, posixpath.join(posixpath.dirname(path), named[1])):
                    by_name[name_of(constraint)].add(constraint)
    agreed = [found.pop() for found in by_name.values() if len(found) == 1]
    return [each for each in agreed if _limits_versions(each)]


def _limits_versions(requirement: str) -> bool:
    parsed = parse(requirement)
    return parsed is not None and bool(parsed.specifier)


def compiled_pins(documents: Documents) -> dict[str, str]:
    """Map each pin of a compiled requirements file to what was asked for. Such a file is a lock file too."""
    asked: dict[str, str] = {}
    for path in requirement_files(documents):
        source = f"{path.removesuffix('.txt')}.in"
        if source in documents or _COMPILED.search(documents.requirements_text(path)):
            written = {name_of(each): each for each in read_file(documents, source)}
            asked |= {each: written.get(name_of(each), unpinned(each)) for each in read_file(documents, path)}
    return asked
