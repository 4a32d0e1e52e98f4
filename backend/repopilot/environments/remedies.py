"""What to add when tests cannot be collected or run, going by how they complain."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from repopilot.environments.recipe.imports import foreign
from repopilot.environments.recipe.known import is_heavy, package_for, plugins_for, system_packages_for
from repopilot.source.paths import is_test
from repopilot.source.tree import Tree

_MISSING_MODULE = re.compile(r"No module named '?([\w.]+)")
_MISSING_DISTRIBUTION = re.compile(r"(?:No package metadata was found for|pip install) ['\"`]?([A-Za-z][\w.-]*\w)")
_UNKNOWN_OPTIONS = re.compile(r"unrecognized arguments: (.*)")
_UNKNOWN_KEY = re.compile(r"Unknown config (?:option|ini key): (\w+)")
_UNKNOWN_FIXTURE = re.compile(r"fixture '(\w+)' not found")
_UNKNOWN_MARK = re.compile(r"Unknown pytest\.mark\.(\w+)|'(\w+)' not found in `markers`")
_BROKEN_ASIDE = re.compile(r"ERROR (?:collecting )?((?:docs?|examples?|runner\w*|scripts|tools|fuzz\w*|samples?))\b")
_WARNS_AS_IT_COMPILES = re.compile(
    r'site-packages>?/.*\n(?:.*\n){1,2}.*SyntaxError: .*(?:invalid escape sequence|"is(?: not)?" with)'
)
"""pip compiles what it installs, so `filterwarnings = error` never meets these warnings there. uv does not."""
_LET_IT_COMPILE = ["-Wignore::SyntaxWarning", "-Wignore:invalid escape sequence:DeprecationWarning"]
_LOCALE = re.compile(r"""["']([a-z]{2}_[A-Z]{2})(\.[\w-]+)?["']""")
_MOST_LOCALES = 8


@dataclass(frozen=True)
class Remedies:
    requirements: list[str]
    system_packages: list[str]
    locales: list[str]
    test_args: list[str]
    unknown_modules: list[str]
    """Missing, and from no package that we know."""
    unknown_options: bool


def find_remedies(output: str, tree: Tree, named: Mapping[str, str]) -> Remedies:
    modules = {module: package_for(module, named) for module in sorted(foreign(tree, _MISSING_MODULE.findall(output)))}
    options = " ".join(_UNKNOWN_OPTIONS.findall(output)).split()
    plugins = plugins_for(
        options=options,
        keys=_UNKNOWN_KEY.findall(output),
        fixtures=_UNKNOWN_FIXTURE.findall(output),
        marks=map("".join, _UNKNOWN_MARK.findall(output)),
    )
    if options or _UNKNOWN_FIXTURE.search(output):
        plugins = plugins or [each for name, each in named.items() if name.startswith("pytest-")]
    wanted = [
        package for package in modules.values() if package and (package in named.values() or not is_heavy(package))
    ]
    wanted += [named[name] for name in _MISSING_DISTRIBUTION.findall(output.lower()) if name in named]
    arguments = [f"--ignore={folder}" for folder in sorted(set(_BROKEN_ASIDE.findall(output)))]
    return Remedies(
        requirements=wanted + [named.get(plugin, plugin) for plugin in plugins],
        system_packages=system_packages_for(output),
        locales=_locales_named(tree) if "unsupported locale setting" in output else [],
        test_args=arguments + (_LET_IT_COMPILE if _WARNS_AS_IT_COMPILES.search(output) else []),
        unknown_modules=[module for module, package in modules.items() if package is None],
        unknown_options=bool(options),
    )


def _locales_named(tree: Tree) -> list[str]:
    sources = (tree.text(path).text for path in tree.files if path.endswith(".py") and is_test(path))
    names = ["en_US.UTF-8"]
    for language, charset in (found for source in sources for found in _LOCALE.findall(source)):
        spelled = re.sub(r"(?i)^\.utf-?8$", ".UTF-8", charset).replace(".ISO8859", ".ISO-8859")
        names += [f"{language}{spelled}"] if charset else [language, f"{language}.UTF-8"]
    return list(dict.fromkeys(names))[:_MOST_LOCALES]
