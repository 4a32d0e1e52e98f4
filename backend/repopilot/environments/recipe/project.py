"""What the packaging files declare: pyproject.toml in all its dialects, setup.py, setup.cfg, Pipfile, requirements."""

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from packaging.utils import canonicalize_name

from repopilot.environments.recipe import requirements
from repopilot.environments.recipe.documents import Documents, Table, dig, items, strings, table

_MAIN_FILE = re.compile(r"(?i)(requirements/)?(requirements?|base|common|main|default|runtime)\.(txt|in|pip)")
_DEEPEST = 12


@dataclass(frozen=True)
class Project:
    name: str | None
    installable: bool
    build_requires: list[str]
    build_backend: str
    requires_python: str
    classifiers: list[str]
    dependencies: list[str]
    """An installed project's own metadata knows better, where setup.py computes these."""
    extras: dict[str, list[str]]
    groups: dict[str, list[str]]
    """Every other list of requirements, under the name of its group or the path of its file."""
    main_file: list[str]
    """What requirements.txt holds: all that an application needs, or a library's pins."""

    @property
    def every_requirement(self) -> list[str]:
        lists = (self.dependencies, self.main_file, *self.extras.values(), *self.groups.values())
        return [each for members in lists for each in members]


def read_project(documents: Documents) -> Project:
    pyproject, poetry = documents.pyproject, documents.tool("poetry")
    setup, flit = read_setup(documents), documents.tool("flit", "metadata")
    modern = table(pyproject, "project")

    def lines(value: object, *keys: str) -> list[str]:
        return requirements.read_lines(documents, strings(value, *keys))

    names = strings(modern, "name") + strings(poetry, "name") + strings(setup, "name") + strings(flit, "module")
    pythons = strings(modern, "requires-python") + strings(setup, "python_requires") + strings(flit, "requires-python")
    poetry_python = requirements.poetry_versions(str(dig(poetry, "dependencies", "python") or ""))
    extras = table(setup, "extras_require") | table(flit, "requires-extra") | table(modern, "optional-dependencies")
    files = {path: requirements.read_file(documents, path) for path in requirements.requirement_files(documents)}
    groups: dict[str, list[str]] = defaultdict(list, {"tests_require": lines(setup, "tests_require")})
    for group, members in _groups(documents):
        groups[group] += members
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
        classifiers=[each for source in (modern, poetry, setup, flit) for each in strings(source, "classifiers")],
        dependencies=lines(modern, "dependencies")
        + lines(setup, "install_requires")
        + lines(flit, "requires")
        + requirements.from_table(documents, table(poetry, "dependencies")),
        extras={canonicalize_name(extra): lines(extras, extra) for extra in extras},
        groups=groups | {path: members for path, members in files.items() if not _MAIN_FILE.fullmatch(path)},
        main_file=[each for path, members in files.items() if _MAIN_FILE.fullmatch(path) for each in members]
        + requirements.from_table(documents, table(documents.toml("Pipfile"), "packages")),
    )


def read_setup(documents: Documents) -> Table:
    """setup.cfg and setup.py as one table of `setup()` arguments."""
    config = documents.ini("setup.cfg")
    declared = table(config, "metadata") | table(config, "options")
    if extras := table(config, "options.extras_require"):
        declared["extras_require"] = extras
    return declared | {key: value for key, value in setup_arguments(documents.text("setup.py")).items() if value}


def _groups(documents: Documents) -> Iterator[tuple[str, list[str]]]:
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
    seen.add(name)
    included = [str(dig(member, "include-group")) for member in items(groups, name) if isinstance(member, dict)]
    inherited = [each for other in included if other not in seen for each in _with_included(groups, other, seen)]
    return strings(groups, name) + inherited


def setup_arguments(source: str) -> Table:
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {}
    names: dict[str, ast.expr] = {}
    calls = []
    for node in ast.walk(module):
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                names.setdefault(name, value)
            case ast.Call(func=ast.Name(id="setup") | ast.Attribute(attr="setup")):
                calls.append(node)
    return next((found for call in calls if (found := _keywords(call, names, _DEEPEST))), {})


def _keywords(call: ast.Call, names: dict[str, ast.expr], depth: int) -> Table:
    found = {}
    for keyword in call.keywords:
        value = _value(keyword.value, names, depth - 1)
        if keyword.arg:
            found[keyword.arg] = value
        elif isinstance(value, dict):
            found |= value
    return found


def _value(node: ast.expr | None, names: dict[str, ast.expr], depth: int) -> Any:
    """None for whatever would have to be computed."""

    def of(part: ast.expr | None) -> Any:
        return _value(part, names, depth - 1) if depth > 0 else None

    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name(id=name):
            return of(names.get(name))
        case ast.List(elts=parts) | ast.Tuple(elts=parts):
            return [of(part) for part in parts]
        case ast.Dict(keys=keys, values=values):
            return {
                name: of(value) for key, value in zip(keys, values, strict=True) if isinstance(name := of(key), str)
            }
        case ast.Call(func=ast.Name(id="dict")):
            return _keywords(node, names, depth)
        case ast.BinOp(op=ast.Add(), left=left, right=right):
            return [each for side in (of(left), of(right)) if isinstance(side, list) for each in side]
    return None
