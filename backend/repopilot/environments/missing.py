"""What the tests lack, going by what they import and how pytest complains."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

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
# Only at the margin: an indented import is conditional, or is met when its test runs.
_IMPORT = re.compile(rb"^(?:from|import) +([A-Za-z_][\w.]*)", re.MULTILINE)
_IMPORT_OR_SKIP = re.compile(rb"""importorskip\(\s*["']([\w.]+)""")
_LOAD_TESTS = re.compile(rb"^def load_tests\(", re.MULTILINE)
_ASIDE = re.compile(r"(^|/)(docs?|examples?|runner\w*|scripts|data|fixtures|samples?)/|^setup\.py$")


@dataclass(frozen=True)
class Missing:
    requirements: list[str]
    system_packages: list[str]
    locales: list[str]
    test_args: list[str]
    unknown_modules: list[str]
    """Missing, and from no package that we know."""
    unknown_options: bool


def find_missing(output: str, tree: Tree, named: Mapping[str, str]) -> Missing:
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
    return Missing(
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


@dataclass(frozen=True)
class Imports:
    required: set[str]
    optional: set[str]
    """Tests are skipped without these."""
    load_tests: list[str]
    """Files that build their suite in a way that only unittest follows."""


def read_imports(tree: Tree, *, tests_only: bool) -> Imports:
    paths = [path for path in tree.files if path.endswith(".py") and not _ASIDE.search(path)]
    sources = {path: tree.read(path) for path in paths if is_test(path) or not tests_only}

    def found(pattern: re.Pattern[bytes]) -> set[str]:
        return {name.decode() for source in sources.values() for name in pattern.findall(source)}

    return Imports(
        required=foreign(tree, found(_IMPORT)),
        optional=foreign(tree, found(_IMPORT_OR_SKIP)),
        load_tests=[path for path, source in sources.items() if _LOAD_TESTS.search(source)],
    )


def foreign(tree: Tree, modules: Iterable[str]) -> set[str]:
    """Those that the repository does not hold itself, at its top or beside its tests."""
    own = set()
    for path in (path for path in tree.files if path.endswith(".py")):
        parts = path.removesuffix(".py").split("/")
        inside = next((n for n in range(1, len(parts)) if f"{'/'.join(parts[:n])}/__init__.py" in tree.files), None)
        own.add(parts[-1] if inside is None else parts[inside - 1])
    return {module for module in modules if module.partition(".")[0] not in own}
