"""Which of all the requirements that a repository names its tests need."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from repopilot.environments.recipe.automation import Automation
from repopilot.environments.recipe.project import Project
from repopilot.environments.recipe.requirements import extras_of, name_of, parse

_FOR_TESTS = re.compile(r"(py|unit)?test(s|ing)?")
_FOR_DEVELOPERS = re.compile(r"dev(el(op(ment|er)?)?)?|ci|local")
_FILLER = re.compile(r"req(uire(ment)?)?s?|txt|in|pip|hatch|deps|unit|core|base|github|py3?|")
_TOOLING = re.compile(
    r"""(
        sphinx|mkdocs|mkdocstrings|furo|myst|numpydoc|pdoc|towncrier|readme-renderer|doc8
      | rst-linker|reno|portray|jaraco-(packaging|tidelift)|python-semantic-release|commitizen
      | flake8|pylint|pyflakes|pycodestyle|pydocstyle|pep8|autopep8|black|isort|yapf|ruff|bandit|safety|codespell|pylama
      | mypy(?!-extensions)|pyright|basedpyright|pytype|ty|types|.*-stubs|pre-commit|prek|pyupgrade|autoflake
      | tox|nox|twine|bump2?version|bump-my-version|zest|check-manifest|pip-tools|cibuildwheel
      | coveralls|python-coveralls|codecov|codacy-coverage|ipython|ipdb|pdbpp|pudb|jupyter|jupyterlab|notebook|asv
      | pytest-(black|checkdocs|enabler|flake8|flakes|isort|mypy(?!-)|pep8|pycodestyle|pydocstyle|pylint|ruff|perf)
      | pytest-(randomly|random-order|sugar|runner|watch|watcher|pretty|clarity|icdiff|github-actions-annotate-failures)
    )(-.*)?""",
    re.VERBOSE,
)
"""Linters, documentation and release tools, and plugins that only restyle or shuffle. Tests that import one get it."""
_LINTER = re.compile(r"ruff|mypy|black|flake8(-.+)?|pep8-naming")
_STUBS = re.compile(r"types-.+")


@dataclass(frozen=True)
class RequirementChoice:
    needed: list[str]
    named: dict[str, str]
    """Everything that the repository names anywhere, by name: these are safe to install when an import fails."""


def select(project: Project, automation: Automation) -> RequirementChoice:
    lists = [*project.groups.items(), *project.extras.items()]
    for_tests = _called(_FOR_TESTS, lists) + automation.tox
    for_tests += [each for group in automation.groups for each in project.groups.get(group, [])]
    further = for_tests or automation.ci or _called(_FOR_DEVELOPERS, lists)
    # A library's requirements.txt is its developers' list; an application's is all that it has.
    main = project.main_file if not (project.dependencies and for_tests) else []
    wanted = [each for each in _spelled_out([*main, *further], project, set()) if not _TOOLING.fullmatch(name_of(each))]
    needed = [*run_time_requirements(project), *wanted]
    elsewhere = [*automation.mentioned, *automation.ci, *project.build_requires, *project.main_file]
    elsewhere += [each for _, members in lists for each in members] + for_tests
    named = {name_of(each): each for each in elsewhere if parse(each) and name_of(each) != project.name}
    # A marker says where the maintainers need it. If an import fails, we need it here.
    return RequirementChoice(
        list(dict.fromkeys(needed)), {name: each.partition(";")[0] for name, each in named.items()}
    )


def run_time_requirements(project: Project, extras: Iterable[str] = ()) -> list[str]:
    return list(_spelled_out([*project.dependencies, *(f".[{extra}]" for extra in extras)], project, set()))


def linters(named: Mapping[str, str]) -> list[str]:
    """Those that a patch is checked with, where the repository declares them. pyright would download Node.js."""
    found = [each for name, each in named.items() if _LINTER.fullmatch(name)]
    return found + [each for name, each in named.items() if "mypy" in named and _STUBS.fullmatch(name)]


def _called(purpose: re.Pattern[str], lists: list[tuple[str, list[str]]]) -> list[str]:
    """The members of lists named for this purpose alone: `requirements/test.txt`, but not `test-gpu`."""
    chosen = []
    for name, members in lists:
        words = [word for word in re.split(r"[^a-z0-9]+", name.lower()) if not _FILLER.fullmatch(word)]
        plain = all(purpose.fullmatch(word) or _FOR_DEVELOPERS.fullmatch(word) for word in words)
        if plain and any(map(purpose.fullmatch, words)):
            chosen += members
    return chosen


def _spelled_out(requirements: Iterable[str], project: Project, seen: set[str]) -> Iterator[str]:
    """With what the project's own extras hold in place of each mention of them."""
    for requirement in requirements:
        if not requirement.startswith(".[") and name_of(requirement) != project.name:
            yield requirement
            continue
        for extra in extras_of(requirement):
            if extra not in seen:
                seen.add(extra)
                yield from _spelled_out(project.extras.get(extra, []), project, seen)
