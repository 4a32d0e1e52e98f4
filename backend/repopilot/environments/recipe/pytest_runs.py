"""The arguments that tox, nox or CI give to pytest, and which of them run tests that plain `pytest` would not."""

import posixpath
import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import PurePosixPath

from repopilot.environments.recipe.documents import Documents
from repopilot.environments.recipe.layout import import_roots

_TAKES_A_VALUE = re.compile(
    r"-[ckmnoprW]|--(cov.*|ignore.*|deselect|doctest-glob|tb|dist|durations|timeout|junit-?xml)"
)
_INSTALLED = re.compile(r"\{env_?site_?packages_?dir\}/")
_BUILT_IN_DOCTESTS = re.compile(r"--doctest-(modules|glob=[^{$<]+)")
_TESTS_MORE = re.compile(r"--(doctest-(modules|glob|plus|rst|cython)|xdoc|nbval|nbmake|markdown-docs).*|-Werror.*")


@dataclass
class PytestRun:
    """One command that runs pytest."""

    options: list[str] = field(default_factory=list)
    """Each is one word with its value, as `--ignore=old` and `-Werror` are."""
    paths: list[str] = field(default_factory=list)
    installed_paths: list[str] = field(default_factory=list)
    """Where the packages lie that it names as installed ones, as with `--pyargs`."""
    has_unknown_path: bool = False

    @property
    def doctest_options(self) -> list[str]:
        return list(filter(_BUILT_IN_DOCTESTS.fullmatch, self.options))


def pytest_runs(documents: Documents, commands: Iterable[list[str]]) -> list[PytestRun]:
    """Read those of the commands that run pytest."""
    runs = []
    for words in commands:
        start = next((index for index, word in enumerate(words) if word in ("pytest", "py.test")), None)
        if start is not None and "install" not in words[:start]:
            runs.append(_read_run(documents, words[start + 1 :]))
    return runs


def _read_run(documents: Documents, arguments: list[str]) -> PytestRun:
    run = PytestRun()
    for word in _with_values_attached(arguments):
        path = posixpath.normpath(word)
        if word.startswith("-"):
            run.options.append(word)
        elif "--pyargs" in arguments or _INSTALLED.match(word):
            found = _source_of(documents, _INSTALLED.sub("", word))
            run.installed_paths += found
            run.has_unknown_path |= not found
        elif documents.has_file_or_folder(path):
            run.paths.append(path)
        elif path != ".":
            run.has_unknown_path = True
    return run


def _with_values_attached(arguments: list[str]) -> list[str]:
    """Join each option to its value: `--ignore old -W error` gives `--ignore=old -Werror`."""
    words: list[str] = []
    for word in arguments:
        if not words or word.startswith("-") or "=" in words[-1] or not _TAKES_A_VALUE.fullmatch(words[-1]):
            words.append(word)
        elif words[-1].startswith("--"):
            words[-1] += f"={word}"
        else:
            words[-1] += word
    return words


def _source_of(documents: Documents, installed: str) -> list[str]:
    """Find an installed package or file in the repository: `shop.cart` may give `src/shop/cart`."""
    as_folder = installed.replace(".", "/")
    for root in import_roots(documents):
        for name in (installed, as_folder, f"{as_folder}.py"):
            path = posixpath.normpath(f"{root}/{name}")
            if documents.has_file_or_folder(path):
                return [path]
    return []


def tested_paths(runs: Iterable[PytestRun]) -> list[str]:
    """List the paths that these runs test. The list is empty if one of them runs the whole suite."""
    paths = []
    for run in runs:
        if not run.paths:
            return []
        paths += run.paths
    return list(dict.fromkeys(paths))


@dataclass(frozen=True)
class Doctests:
    """How one run of pytest takes in the project's doctests beside its other tests."""

    options: list[str]
    paths: list[str]
    """All that it tests. With none, pytest looks where it would anyway."""


def doctests_of(runs: list[PytestRun], configured_paths: list[str]) -> Doctests | None:
    """Join the runs into one that has their doctests, or give None if they have none or cannot be joined.

    `configured_paths` are pytest's `testpaths`, which a run that names no path tests.
    """
    with_doctests = [run for run in runs if run.doctest_options]
    if not with_doctests or any(run.has_unknown_path for run in with_doctests):
        return None
    options = []
    for run in with_doctests:
        options += run.doctest_options
        options += [each for each in run.options if _is_ignored_by_all(each, runs)]
    options = list(dict.fromkeys(options))
    paths = list(configured_paths)
    for run in runs:
        named = run.installed_paths + run.paths
        if not named and not configured_paths:
            # Asked of the whole repository, doctests import every script in it. Only the project can know that is safe.
            return Doctests(options, []) if run.doctest_options else None
        paths += named
    return Doctests(options, outermost(paths))


def outermost(paths: list[str]) -> list[str]:
    """Leave out each path that lies in another, which pytest would collect twice."""
    unique = list(dict.fromkeys(map(PurePosixPath, paths)))
    return [str(path) for path in unique if set(path.parents).isdisjoint(unique)]


def _is_ignored_by_all(option: str, runs: list[PytestRun]) -> bool:
    return option.startswith("--ignore") and all(option in run.options for run in runs)


def further_tests(documents: Documents, commands: list[list[str]], given: Iterable[str]) -> list[str]:
    """List the options and commands by which these commands test more than a pytest does that is `given` those words.

    They are those of doctests and notebooks, `-W error`, and the options that the project's conftest.py files define.
    """
    had = _with_values_attached(list(given))
    conftests = [documents.text(path) for path in documents.tree.files if posixpath.basename(path) == "conftest.py"]
    found = []
    for run in pytest_runs(documents, commands):
        for option in run.options:
            defined = re.compile(rf"""addoption\(\s*["']{re.escape(option.partition("=")[0])}["']""")
            if option not in had and (_TESTS_MORE.fullmatch(option) or any(map(defined.search, conftests))):
                found.append(option)
    if not any(map(_BUILT_IN_DOCTESTS.fullmatch, had)):
        found += [shlex.join(words) for words in commands if ("-m", "doctest") in pairwise(words)]
    return list(dict.fromkeys(found))
