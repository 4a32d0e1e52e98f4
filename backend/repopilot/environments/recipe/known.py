"""Which well-known package provides a module, a pytest option, a fixture or a program.

A module's name is not a safe package name: anyone may have registered it. So a package that the repository does not
name itself is installed only if known.toml does.
"""

import re
import tomllib
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import resources
from typing import Any

from packaging.utils import canonicalize_name

from repopilot.environments.recipe.requirements import name_of


@cache
def _known() -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath("known.toml").read_text("utf-8"))


def package_for(module: str, named: Mapping[str, str]) -> str | None:
    """`named` holds the requirements that the repository names, which come first."""
    parts = module.split(".")
    for prefix in (".".join(parts[:length]) for length in range(len(parts), 0, -1)):
        name = canonicalize_name(prefix)
        known = _known()["modules"].get(prefix) or (name if name in _known()["same_name"].split() else None)
        spellings = [name_of(known)] if known else []
        spellings += [form.format(name) for form in ("{}", "python-{}", "py{}", "{}-py", "{}-python", "{}-binary")]
        spellings += [f"django-{name}", f"pytest-{name}"]
        if found := next((named[each] for each in spellings if each in named), known):
            return found
    return None


def is_heavy(requirement: str) -> bool:
    """Gigabytes: never installed on a guess."""
    return name_of(requirement) in _known()["heavy"].split()


def slow_to_compile() -> list[str]:
    return list(_known()["slow_to_compile"].split())


def plugins_for(
    *, options: Iterable[str] = (), keys: Iterable[str] = (), fixtures: Iterable[str] = (), marks: Iterable[str] = ()
) -> list[str]:
    used = {"options": list(options), "keys": list(keys), "fixtures": list(fixtures), "marks": list(marks)}
    return [
        plugin
        for plugin, signs in _known()["plugins"].items()
        if any(re.fullmatch(pattern, word) for kind, pattern in signs.items() for word in used[kind])
    ]


def system_packages_for(log: str) -> list[str]:
    """The Debian packages whose absence this log complains of."""
    return [each for packages, sign in _known()["system"].items() if re.search(sign, log) for each in packages.split()]
