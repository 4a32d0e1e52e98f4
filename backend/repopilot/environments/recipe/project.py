"""What the packaging files declare: pyproject.toml in all its dialects, setup.py, setup.cfg, Pipfile, requirements."""

import ast
import copy
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import PurePosixPath
from typing import Any

from packaging.utils import canonicalize_name

from repopilot.environments.recipe import requirements
from repopilot.environments.recipe.documents import Documents, Table, dig, items, strings, table
from repopilot.source import syntax
from repopilot.source.paths import is_test, is_test_module

_MAIN_FILE = re.compile(r"(?i)(requirements/)?(requirements?|base|common|main|default|runtime)\.(txt|in|pip)")
_OWN_SETTINGS = ("pytest.ini", "tox.ini", "pyproject.toml", "setup.py", "setup.cfg")
_MAX_DEPTH = 12


@dataclass(frozen=True)
class Project:
    """What one project declares, whichever tool it is packaged with."""

    name: str | None
    installable: bool
    build_requires: list[str]
    build_backend: str
    requires_python: str
    classifiers: list[str]
    dependencies: list[str]
    """The declared ones. Where setup.py computes these, the installed project's own metadata knows better."""
    extras: dict[str, list[str]]
    groups: dict[str, list[str]]
    """Every other list of requirements, under the name of its group or the path of its file."""
    main_file: list[str]
    """What requirements.txt holds: all that an application needs, or a library's pins."""

    @property
    def every_requirement(self) -> list[str]:
        return list(chain(self.dependencies, self.main_file, *self.extras.values(), *self.groups.values()))


def read_project(documents: Documents) -> Project:
    """Read a project's packaging files, without running any."""
    pyproject = documents.pyproject
    modern = table(pyproject, "project")
    poetry = documents.tool("poetry")
    flit = documents.tool("flit", "metadata")
    setup = read_setup(documents)

    def lines(value: object, *keys: str) -> list[str]:
        return requirements.read_lines(documents, strings(value, *keys))

    names = strings(modern, "name") + strings(poetry, "name") + strings(setup, "name") + strings(flit, "module")
    pythons = strings(modern, "requires-python") + strings(setup, "python_requires") + strings(flit, "requires-python")
    poetry_python = requirements.poetry_versions(str(dig(poetry, "dependencies", "python") or ""))
    extras = table(setup, "extras_require") | table(flit, "requires-extra") | table(modern, "optional-dependencies")
    own_files = [path for path in requirements.requirement_files(documents) if not in_separate_suite(documents, path)]
    files = {path: requirements.read_file(documents, path) for path in own_files}
    groups: dict[str, list[str]] = defaultdict(list, {"tests_require": lines(setup, "tests_require")})
    for group, members in _groups(documents):
        groups[group] += members
    main_file = []
    for path, members in files.items():
        if _MAIN_FILE.fullmatch(path):
            main_file += members
        else:
            groups[path] = members
    classifiers = []
    for source in (modern, poetry, setup, flit):
        classifiers += strings(source, "classifiers")
    is_packaged = bool(modern or poetry or flit or "setup.py" in documents or (setup and "build-system" in pyproject))
    opted_out = poetry.get("package-mode") is False or documents.tool("uv").get("package") is False
    # uv does not install a workspace's root unless it names a build system.
    opted_out |= bool(documents.tool("uv", "workspace")) and "build-system" not in pyproject and not setup
    return Project(
        name=canonicalize_name(names[0]) if names else None,
        installable=is_packaged and not opted_out,
        build_requires=lines(pyproject, "build-system", "requires") + lines(setup, "setup_requires"),
        build_backend="".join(strings(pyproject, "build-system", "build-backend")),
        requires_python=pythons[0] if pythons else poetry_python,
        classifiers=classifiers,
        dependencies=lines(modern, "dependencies")
        + lines(setup, "install_requires")
        + lines(flit, "requires")
        + requirements.from_table(documents, table(poetry, "dependencies")),
        extras={canonicalize_name(extra): lines(extras, extra) for extra in extras},
        groups=groups,
        main_file=main_file + requirements.from_table(documents, table(documents.toml("Pipfile"), "packages")),
    )


def in_separate_suite(documents: Documents, path: str) -> bool:
    """Whether a file lies in a folder inside the tests that has requirements of its own and is run apart from them.

    Such a folder, as for integration tests of plugins, has its own settings or holds nothing that pytest collects.
    """
    for folder in map(str, PurePosixPath(path).parents):
        if "/" not in folder or f"{folder}/requirements.txt" not in documents or not is_test(f"{folder}/x.py"):
            continue
        if any(f"{folder}/{name}" in documents for name in _OWN_SETTINGS):
            return True
        modules = [each for each in documents.tree.files if each.startswith(f"{folder}/") and each.endswith(".py")]
        if modules and not any(map(is_test_module, modules)):
            return True
    return False


def read_setup(documents: Documents) -> Table:
    """Read setup.cfg and setup.py as one table of `setup()` arguments."""
    config = documents.ini("setup.cfg")
    declared = table(config, "metadata") | table(config, "options")
    extras = table(config, "options.extras_require")
    if extras:
        declared["extras_require"] = extras
    return declared | {key: value for key, value in setup_arguments(documents.text("setup.py")).items() if value}


def _groups(documents: Documents) -> Iterator[tuple[str, list[str]]]:
    """Give the name and the requirements of each dependency group, in every tool's spelling. Names may repeat."""
    poetry = documents.tool("poetry")
    yield "dev", requirements.from_table(documents, table(poetry, "dev-dependencies"))
    yield "dev", requirements.from_table(documents, table(documents.toml("Pipfile"), "dev-packages"))
    for name, group in table(poetry, "group").items():
        yield name, requirements.from_table(documents, table(group, "dependencies"))
    standard = table(documents.pyproject, "dependency-groups")
    listed = [(name, _with_included(standard, name, set())) for name in standard]
    listed += [(name, strings(members)) for name, members in documents.tool("pdm", "dev-dependencies").items()]
    listed += [("dev", strings(documents.tool(tool), "dev-dependencies")) for tool in ("uv", "rye")]
    for name, hatch in (documents.tool("hatch", "envs") | table(documents.toml("hatch.toml"), "envs")).items():
        members = strings(hatch, "dependencies") + strings(hatch, "extra-dependencies")
        members += [f".[{extra}]" for extra in strings(hatch, "features")]
        listed.append(("dev" if name == "default" else name, members))
    for name, members in listed:
        yield name, requirements.read_lines(documents, members)


def _with_included(groups: Table, name: str, seen: set[str]) -> list[str]:
    """List the members of a `[dependency-groups]` group, and those of the groups that it includes."""
    seen.add(name)
    members = strings(groups, name)
    for member in items(groups, name):
        if isinstance(member, dict):
            included = str(member.get("include-group"))
            if included not in seen:
                members += _with_included(groups, included, seen)
    return members


def setup_arguments(source: str) -> Table:
    """Read the keyword arguments of the `setup()` call in a setup.py, as far as they are written out."""
    return copy.deepcopy(_setup_arguments(source))


@lru_cache(maxsize=8)  # One check asks dozens of times.
def _setup_arguments(source: str) -> Table:
    module = syntax.parse(source)
    if module is None:
        return {}
    names = assigned_names(module)
    for node in ast.walk(module):
        match node:
            case ast.Call(func=ast.Name(id="setup") | ast.Attribute(attr="setup")):
                arguments = _keyword_arguments(node, names, _MAX_DEPTH)
                if arguments:
                    return arguments
    return {}


def assigned_names(code: ast.AST) -> dict[str, ast.expr]:
    """Map each variable in some code to the first expression that is assigned to it."""
    names: dict[str, ast.expr] = {}
    for node in ast.walk(code):
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                names.setdefault(name, value)
    return names


def _keyword_arguments(call: ast.Call, names: dict[str, ast.expr], depth: int) -> Table:
    """Read a call's keyword arguments, those of `**options` included, without running any code.

    `names` holds the expression assigned to each variable of the file. `depth` limits how far they are followed.
    """
    found = {}
    for keyword in call.keywords:
        value = literal(keyword.value, names, depth - 1)
        if keyword.arg:
            found[keyword.arg] = value
        elif isinstance(value, dict):
            found |= value
    return found


def literal(node: ast.expr | None, names: dict[str, ast.expr], depth: int = _MAX_DEPTH) -> Any:
    """Evaluate literals, names for them and sums of lists. Whatever would have to be computed gives None."""

    def evaluate(part: ast.expr | None) -> Any:
        return literal(part, names, depth - 1) if depth > 0 else None

    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name(id=name):
            return evaluate(names.get(name))
        case ast.List(elts=parts) | ast.Tuple(elts=parts):
            return [evaluate(part) for part in parts]
        case ast.Dict(keys=keys, values=values):
            entries = zip(map(evaluate, keys), values, strict=True)
            return {key: evaluate(value) for key, value in entries if isinstance(key, str)}
        case ast.Call(func=ast.Name(id="dict")):
            return _keyword_arguments(node, names, depth)
        case ast.BinOp(op=ast.Add(), left=left, right=right):
            return items(evaluate(left)) + items(evaluate(right))
    return None
