"""What the tests lack, going by what they import and how pytest complains."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from repopilot.environments.probe import Probe
from repopilot.environments.recipe.documents import Documents
from repopilot.environments.recipe.known import is_heavy, package_for, plugins_for, system_packages_for
from repopilot.environments.recipe.project import in_separate_suite
from repopilot.environments.recipe.pytest_settings import option_name
from repopilot.source.imports import foreign, import_statements
from repopilot.source.paths import is_test
from repopilot.source.tree import Tree

_MISSING_MODULE = re.compile(r"No module named '?([\w.]+)")
_MISSING_DISTRIBUTION = re.compile(r"(?:No package metadata was found for|pip install) ['\"`]?([A-Za-z][\w.-]*\w)")
_UNKNOWN_OPTIONS = re.compile(r"unrecognized arguments: (.*)")
_UNKNOWN_KEY = re.compile(r"Unknown config (?:option|ini key): (\w+)")
_UNKNOWN_FIXTURE = re.compile(r"fixture '(\w+)' not found")
_UNKNOWN_MARK = re.compile(r"Unknown pytest\.mark\.(\w+)|'(\w+)' not found in `markers`")
_BROKEN_NON_TEST_FOLDER = re.compile(
    r"ERROR (?:collecting )?((?:docs?|examples?|bench\w*|scripts|tools|fuzz\w*|samples?))\b"
)
_WARNS_AS_IT_COMPILES = re.compile(
    r'site-packages>?/.*\n(?:.*\n){1,2}.*SyntaxError: .*(?:invalid escape sequence|"is(?: not)?" with)'
)
"""pip compiles what it installs, so `filterwarnings = error` never meets these warnings there. uv does not."""
_IGNORE_COMPILE_WARNINGS = ["-Wignore::SyntaxWarning", "-Wignore:invalid escape sequence:DeprecationWarning"]
_LOCALE = re.compile(r"""["']([a-z]{2}_[A-Z]{2})(\.[\w-]+)?["']""")
_MOST_LOCALES = 8
_IMPORT_OR_SKIP = re.compile(rb"""importorskip\(\s*["']([\w.]+)""")
_MAY_SKIP = re.compile(rb"[sS]kip|ImportError|ModuleNotFoundError")
_LOAD_TESTS = re.compile(rb"^def load_tests\(", re.MULTILINE)
_NOT_SCANNED = re.compile(r"(^|/)(docs?|examples?|bench\w*|scripts|data|fixtures|samples?)/|^setup\.py$")


@dataclass(frozen=True)
class Missing:
    """What would answer the complaints in an output of pytest."""

    requirements: list[str]
    system_packages: list[str]
    locales: list[str]
    test_args: list[str]
    unknown_modules: list[str]
    """Modules that are missing, and come from no package that we know."""
    unknown_options: list[str]
    """The names of the options that pytest refused, without their values."""


def find_missing(output: str, tree: Tree, named: Mapping[str, str]) -> Missing:
    """Read pytest's complaints. `named` holds the requirements that the repository names, by name."""
    modules = {module: package_for(module, named) for module in sorted(foreign(tree, _MISSING_MODULE.findall(output)))}
    options = " ".join(_UNKNOWN_OPTIONS.findall(output)).split()
    wanted = []
    for package in modules.values():
        if package and (package in named.values() or not is_heavy(package)):
            wanted.append(package)
    wanted += [named[name] for name in _MISSING_DISTRIBUTION.findall(output.lower()) if name in named]
    wanted += _missing_plugins(output, options, named)
    arguments = [f"--ignore={folder}" for folder in sorted(set(_BROKEN_NON_TEST_FOLDER.findall(output)))]
    if _WARNS_AS_IT_COMPILES.search(output):
        arguments += _IGNORE_COMPILE_WARNINGS
    return Missing(
        requirements=wanted,
        system_packages=system_packages_for(output),
        locales=_locales_named(tree) if "unsupported locale setting" in output else [],
        test_args=arguments,
        unknown_modules=[module for module, package in modules.items() if package is None],
        unknown_options=[option_name(word) for word in options if word.startswith("-")],
    )


def _missing_plugins(output: str, options: list[str], named: Mapping[str, str]) -> list[str]:
    """List the plugins known to provide what pytest lacks, or failing that all that the repository names."""
    fixtures = _UNKNOWN_FIXTURE.findall(output)
    marks = map("".join, _UNKNOWN_MARK.findall(output))
    plugins = plugins_for(options=options, keys=_UNKNOWN_KEY.findall(output), fixtures=fixtures, marks=marks)
    if not plugins and (options or fixtures):
        plugins = [requirement for name, requirement in named.items() if name.startswith("pytest-")]
    return [named.get(plugin, plugin) for plugin in plugins]


def _locales_named(tree: Tree) -> list[str]:
    """List the first few locales that the tests name, as `localedef` spells them."""
    names = ["en_US.UTF-8"]
    for path in tree.files:
        if not (path.endswith(".py") and is_test(path)):
            continue
        for language, charset in _LOCALE.findall(tree.text(path).text):
            if charset:
                spelled = re.sub(r"(?i)^\.utf-?8$", ".UTF-8", charset).replace(".ISO8859", ".ISO-8859")
                names.append(language + spelled)
            else:
                names += [language, f"{language}.UTF-8"]
    return list(dict.fromkeys(names))[:_MOST_LOCALES]


@dataclass(frozen=True)
class Imports:
    """The modules that a repository's code imports, its own among them."""

    required: set[str]
    optional: set[str]
    """Those given to `importorskip`, or imported under a condition in tests that may be skipped."""
    with_load_tests: list[str]
    """The files that add tests in a way that only unittest knows."""

    @property
    def top_level(self) -> set[str]:
        return {module.partition(".")[0] for module in self.required | self.optional}


def read_imports(tree: Tree, *, tests_only: bool) -> Imports:
    required: set[str] = set()
    optional: set[str] = set()
    with_load_tests = []
    documents = Documents(tree)
    for path in tree.files:
        if not path.endswith(".py") or _NOT_SCANNED.search(path) or (tests_only and not is_test(path)):
            continue
        if in_separate_suite(documents, path):
            continue
        source = tree.read(path)
        may_skip = is_test(path) and _MAY_SKIP.search(source)
        for statement in import_statements(source):
            modules = [module for module in statement.modules if not module.startswith(".")]
            if not statement.indented:
                required.update(modules)
            elif may_skip:  # Any other indented import is met when its test runs.
                optional.update(modules)
        optional.update(name.decode() for name in _IMPORT_OR_SKIP.findall(source))
        if _LOAD_TESTS.search(source):
            with_load_tests.append(path)
    return Imports(required, optional, with_load_tests)


def absent(modules: set[str], tree: Tree, probe: Probe) -> list[str]:
    """Pick the third-party modules that the environment lacks."""
    return [module for module in sorted(foreign(tree, modules)) if probe.origins[module.partition(".")[0]] is None]


def packages_for(modules: list[str], named: Mapping[str, str]) -> list[str]:
    """List the packages to install for these modules. `named` holds the repository's requirements, by name."""
    packages = [package_for(module, named) for module in modules]
    return [package for package in packages if package and not is_heavy(package)]


def lacks_a_module(output: str) -> bool:
    return bool(_MISSING_MODULE.search(output))


def lacks_own_module(output: str, tree: Tree) -> bool:
    """Whether this output misses a module of the project's own, such as one that a build step generates."""
    modules = set(_MISSING_MODULE.findall(output))
    return bool(modules) and not foreign(tree, modules)
