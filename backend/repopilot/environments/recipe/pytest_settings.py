"""What pytest must be given, and told, in order to run a repository's tests."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import PurePosixPath

from repopilot.domain.wording import listed
from repopilot.environments.recipe.automation import Automation, read_automation, suite_commands
from repopilot.environments.recipe.documents import Documents, Table, strings, table
from repopilot.environments.recipe.known import plugins_for
from repopilot.environments.recipe.layout import import_roots
from repopilot.environments.recipe.project import in_separate_suite
from repopilot.environments.recipe.pytest_runs import doctests_of, further_tests, outermost, pytest_runs
from repopilot.environments.recipe.unittest_commands import PYTEST, RUNNER_SCRIPT, own_command
from repopilot.source.paths import is_test

_DEFAULT_FILES = ("test_*.py", "*_test.py")
_OTHER_FILES = ("test*.py", "*_tests.py", "*Test.py", "*Tests.py", "*tests.py", "unittest_*.py")
_DEFINES_TESTS = re.compile(r"^[ \t]*(async )?def test", re.MULTILINE)
_CHECKS = re.compile(r"\bassert|TestCase|\bimport (pytest|nose)|\bfrom (pytest|nose)")
_NOT_THE_SUITE = re.compile(r"(^|/)(docs?|examples?|bench\w*|scripts|tools|vendor|_vendor)/")
_LINTING = re.compile(
    r"--(black|flake8|flakes|isort|mypy.*|pep8|pep257|pycodestyle|(py)?docstyle|pylint.*|ruff.*|mccabe)"
)
_RUNS_DJANGO = re.compile(r"(manage\.py|-m django) test\b")
_SETTINGS_VARIABLE = "DJANGO_SETTINGS_MODULE"
_NAMES_SETTINGS = re.compile(_SETTINGS_VARIABLE + r"""["']\]?\s*[,=]\s*["']([\w.]+)["']""")


@dataclass
class PytestSettings:
    """The plugins, arguments and variables that a repository's tests need."""

    requirements: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)
    """The names of the options in `addopts`."""
    command: str | None = None
    """The command that finds the tests and prepares for them, where pytest does not."""


def option_name(word: str) -> str:
    """Cut the value off an option: `--seed=1` gives `--seed`, and `-n4` gives `-n`."""
    return word.partition("=")[0] if word.startswith("--") else word[:2]


def addopts_override(arguments: Sequence[str]) -> str | None:
    """Find the argument that stands in for the project's `addopts`."""
    return next((each for each in arguments if each.startswith("addopts=")), None)


def own_addopts(documents: Documents) -> str:
    """Spell the project's `addopts` as an override, without linters and with paths that count from the top."""
    file, config = _configuration(documents)
    config = config or table(documents.ini("setup.cfg"), "pytest")
    kept = [option for option in _words(config, "addopts") if not _LINTING.fullmatch(option)]
    if "/" not in file:
        kept = [_from_the_top(documents, option) for option in kept]
    return f"addopts={shlex.join(kept)}"


def read_pytest_settings(tested: Sequence[Documents], python: str, command: str | None = None) -> PytestSettings:
    """Work out how to run the tests of these projects. pytest follows the first one's settings, and collects all.

    `command` is the user's choice: one that runs unittest, or `pytest`.
    """
    main, *members = tested
    automation = read_automation(main, python)
    if command is None and not members and not _configuration(main)[0]:
        command = own_command(main, automation.folder)
    if command and command != PYTEST:
        return _command_settings(main, automation, command)
    found = _project_settings(main, automation, python)
    with_test_package = [each for each in tested if "tests/__init__.py" in each or "test/__init__.py" in each]
    if len(with_test_package) > 1:
        found.arguments.append("--import-mode=importlib")
    configured = [each.folder for each in members if _has_own_configuration(each)]
    if configured:
        found.notices.append(
            f"pytest runs from the top, so the settings that it has in {listed(configured)} do not apply. "
            "To use a project's own, give its folder."
        )
    return found


def left_undone(documents: Documents, python: str, arguments: Sequence[str]) -> tuple[str, list[str]]:
    """Name the tool that runs the project's tests, and list what it tests by that a pytest with `arguments` lacks."""
    tool, commands = suite_commands(documents, python)
    config = _configuration(documents)[1]
    given = [*arguments, *_words(config, "addopts")]
    given += [f"-W{each}" for each in strings(config, "filterwarnings")]
    undone = further_tests(documents, commands, given)
    if tool == "CI":  # Its other options are most often those of one unusual job.
        undone = [each for each in undone if "doctest" in each]
    return tool, undone


def _command_settings(documents: Documents, automation: Automation, command: str) -> PytestSettings:
    found = PytestSettings(requirements=["pytest>=7"], variables=dict(automation.variables), command=command)
    if _RUNS_DJANGO.search(command) and _SETTINGS_VARIABLE not in found.variables:
        module = _django_settings(documents, import_roots(documents))
        if module:
            found.variables[_SETTINGS_VARIABLE] = module
    return found


def _has_own_configuration(documents: Documents) -> bool:
    file, _ = _configuration(documents)
    return bool(file) and "/" not in file


def _project_settings(documents: Documents, automation: Automation, python: str) -> PytestSettings:
    roots = import_roots(documents)
    file, config = _configuration(documents)
    found = PytestSettings(variables=dict(automation.variables))
    if not config:
        config = table(documents.ini("setup.cfg"), "pytest")
        found.arguments += _obsolete_section_arguments(config)
    _read_addopts(found, documents, config)
    if documents.folder:
        _point_at_member(found, documents, file, config, automation.test_paths)
    elif not _add_doctests(found, documents, config, python, automation.folder):
        _add_tox_paths(found, documents, config, automation.test_paths)
    if "python_files" not in config:
        patterns = _other_test_files(documents)
        if patterns:
            found.arguments += ["-o", f"python_files={' '.join([*_DEFAULT_FILES, *patterns])}"]
    has_django_key = any(key.upper() == _SETTINGS_VARIABLE for key in config)
    has_django_option = any("--ds" in option for option in _words(config, "addopts"))
    is_django_configured = has_django_key or has_django_option
    if not is_django_configured:
        _name_django_settings(found, documents, roots, may_set_path="pythonpath" not in config)
    if is_django_configured or _SETTINGS_VARIABLE in found.variables:
        found.requirements += ["django", "pytest-django"]
    return found


def _obsolete_section_arguments(section: Table) -> list[str]:
    """Give pytest the `[pytest]` section of setup.cfg key by key. Since version 4 it refuses to start beside one."""
    if not section:
        return []
    arguments = ["-c", "/dev/null", "--rootdir=."]
    for key, value in section.items():
        arguments += ["-o", f"{key}={' '.join(strings(value))}"]
    return arguments


def _read_addopts(found: PytestSettings, documents: Documents, config: Table) -> None:
    """Override `addopts` where it runs linters or names paths, and add the plugins that the settings need."""
    options = _words(config, "addopts")
    kept = [option for option in options if not _LINTING.fullmatch(option)]
    found.options = [option_name(word) for word in options if word.startswith("-")]
    override = own_addopts(documents)
    if override != f"addopts={shlex.join(options)}":
        found.arguments += ["-o", override]
    if kept != options:
        dropped = sorted(set(options) - set(kept))
        found.notices.append(f"pytest runs without {' '.join(dropped)}: linters are not tests.")
    found.requirements = plugins_for(options=kept, keys=config) + _words(config, "required_plugins")


def _point_at_member(
    found: PytestSettings, documents: Documents, file: str, config: Table, tox_paths: list[str]
) -> None:
    """Tell pytest, which starts at the top of the tree, where a project below that keeps its settings and tests."""
    found.arguments.append("--rootdir=.")
    if file:
        found.arguments += ["-c", documents.path_of(file)]
    found.notices.append(f"The tests that run are those of the project in {documents.folder}/.")
    own_config = {} if "/" in file else config
    paths = _words(own_config, "testpaths") or tox_paths or ["."]
    found.arguments += ["-o", f"testpaths={shlex.join(map(documents.path_of, paths))}"]


def _add_doctests(found: PytestSettings, documents: Documents, config: Table, python: str, folder: str) -> bool:
    """Take in the doctests that only tox or nox asks for, and say whether there are any.

    `folder` is where tox runs pytest, if not from the top.
    """
    tool, commands = suite_commands(documents, python)
    if tool == "CI":  # Each job has an environment of its own, so what one runs may not work in ours.
        return False
    doctests = doctests_of(pytest_runs(documents, commands), _words(config, "testpaths"))
    if doctests is None or (folder and not doctests.paths):
        return False
    lacking = further_tests(documents, commands, _words(config, "addopts"))
    if set(lacking).isdisjoint(doctests.options):
        return False
    found.arguments += doctests.options
    found.notices.append(f"As in {tool}, doctests run too: pytest gets {shlex.join(doctests.options)}.")
    if doctests.paths:
        _keep_to_paths(found, documents, doctests.paths, tool)
    return True


def _add_tox_paths(found: PytestSettings, documents: Documents, config: Table, tox_paths: list[str]) -> None:
    configured = outermost(_words(config, "testpaths"))
    own_paths = [path for path in tox_paths if not _holds_example_projects(documents, path)]
    paths = outermost(configured + own_paths)
    if paths != configured:
        _keep_to_paths(found, documents, paths, "tox")


def _holds_example_projects(documents: Documents, folder: str) -> bool:
    """Whether a folder such as `examples` holds projects of its own, which tox installs before it tests them."""
    if not _NOT_THE_SUITE.search(f"{folder}/"):
        return False
    inside = [path for path in documents.tree.files if path.startswith(f"{folder}/")]
    return any(posixpath.basename(path) in ("setup.py", "pyproject.toml") for path in inside)


def _keep_to_paths(found: PytestSettings, documents: Documents, paths: list[str], tool: str) -> None:
    found.arguments += ["-o", f"testpaths={shlex.join(paths)}"]
    left_out = _test_files_outside(documents, paths)
    if left_out:
        found.notices.append(
            f"As in {tool}, only {', '.join(paths)} is tested, which leaves out {listed(left_out)}. "
            "For the whole suite, give the test argument `-otestpaths=.`."
        )


def _name_django_settings(
    found: PytestSettings, documents: Documents, roots: tuple[str, ...], *, may_set_path: bool
) -> None:
    module = found.variables.get(_SETTINGS_VARIABLE) or _django_settings(documents, roots)
    if not module:
        return
    found.variables[_SETTINGS_VARIABLE] = module
    # A runner script finds the modules beside it, and pytest would not.
    folders = [posixpath.dirname(path) for path in documents.tree.files if RUNNER_SCRIPT.fullmatch(path)]
    beside = [folder for folder in folders if folder and f"{folder}/{module.replace('.', '/')}.py" in documents]
    if beside and may_set_path:
        found.arguments += ["-o", f"pythonpath={shlex.quote(beside[0])}"]


def _configuration(documents: Documents) -> tuple[str, Table]:
    """Find pytest's configuration file and read it, looking in pytest's own order from the project's folder upwards."""
    for up in documents.ways_up():
        pyproject = table(documents.toml(f"{up}pyproject.toml"), "tool", "pytest")
        native = {key: value for key, value in pyproject.items() if key != "ini_options"}
        candidates = {
            **{name: table(documents.toml(up + name), "pytest") for name in ("pytest.toml", ".pytest.toml")},
            **{name: table(documents.ini(up + name), "pytest") for name in ("pytest.ini", ".pytest.ini")},
            "pyproject.toml": native or table(pyproject, "ini_options"),
            "tox.ini": table(documents.ini(f"{up}tox.ini"), "pytest"),
            "setup.cfg": table(documents.ini(f"{up}setup.cfg"), "tool:pytest"),
        }
        for name, config in candidates.items():
            if config:
                return up + name, config
    return "", {}


def _from_the_top(documents: Documents, option: str) -> str:
    """Make a path in an option count from the top: `--ignore=old` in `app/` gives `--ignore=app/old`."""
    flag, equals, value = option.rpartition("=")
    path = posixpath.normpath(value.partition("::")[0] or "-")
    if documents.folder and documents.has_file_or_folder(path):
        return f"{flag}{equals}{documents.path_of(value)}"
    return option


def _words(config: Table, key: str) -> list[str]:
    if not isinstance(config.get(key), str):
        return strings(config, key)
    try:
        return shlex.split(config[key], comments=True)
    except ValueError:
        return []


def _has_usual_name(path: str) -> bool:
    return any(fnmatch(PurePosixPath(path).name, each) for each in _DEFAULT_FILES)


def _test_files_outside(documents: Documents, places: list[str]) -> list[str]:
    outside = []
    for path in documents.tree.files:
        if not _has_usual_name(path) or _NOT_THE_SUITE.search(path):
            continue
        if not any(PurePosixPath(path).is_relative_to(place) for place in places):
            outside.append(path)
    return outside


def _other_test_files(documents: Documents) -> list[str]:
    """List `python_files` patterns for the files that unittest, nose or Django would run, and pytest would not."""
    modules = [path for path in documents.tree.files if path.endswith(".py") and not _NOT_THE_SUITE.search(path)]
    usual = set(filter(_has_usual_name, modules))
    patterns = []
    for path in map(PurePosixPath, sorted(set(modules) - usual)):
        if usual and path.name != "tests.py":
            continue  # Where the usual names are in use, the others are most likely helpers.
        pattern = _pattern_for(path)
        if pattern is None:
            continue
        text = documents.text(str(path))
        if _DEFINES_TESTS.search(text) and _CHECKS.search(text):
            patterns.append(pattern)
    return list(dict.fromkeys(patterns))


def _pattern_for(path: PurePosixPath) -> str | None:
    """Choose a `python_files` pattern for a file whose name or folder suggests tests."""
    if path.name in ("test.py", "tests.py"):
        return path.name
    for pattern in _OTHER_FILES:
        if fnmatch(path.name, pattern):
            return pattern
    is_in_test_folder = "test" in path.parent.parts or "tests" in path.parent.parts
    if is_in_test_folder and path.name != "conftest.py":
        return f"{path.parent.name}/*.py"
    return None


def _django_settings(documents: Documents, roots: tuple[str, ...]) -> str | None:
    """Find the module of Django settings for the tests.

    It is the one that a test runner or the tests name, else one that was made for them, else the one in manage.py.
    """
    paths = [path for path in documents.tree.files if path.endswith(".py") and not _NOT_THE_SUITE.search(path)]
    paths = [path for path in paths if not in_separate_suite(documents, path)]
    paths.sort(key=lambda path: path.count("/"))
    if any("settings.configure(" in documents.text(path) for path in paths if path.endswith("conftest.py")):
        return None
    for files in (filter(RUNNER_SCRIPT.fullmatch, paths), filter(is_test, paths)):
        named: set[str] = set()
        for path in files:
            named.update(_NAMES_SETTINGS.findall(documents.text(path)))
        if len(named) == 1:
            return named.pop()
    for path in paths:
        if _is_test_settings(documents, path) and any("django" in documents.text(each) for each in paths):
            root = next((f"{root}/" for root in roots if path.startswith(f"{root}/")), "")
            return path.removeprefix(root).removesuffix(".py").removesuffix("/__init__").replace("/", ".")
    for path in paths:
        if re.fullmatch(r"([^/]+/)?(manage|run_?tests)\.py", path):
            match = _NAMES_SETTINGS.search(documents.text(path))
            if match:
                return match[1]
    return None


def _is_test_settings(documents: Documents, path: str) -> bool:
    """Whether a module looks like Django settings that were made for tests, as `tests/settings.py` does."""
    if "settings" not in path or not re.search(r"(^|[/_])test(s|ing|app|project)?[/_.]", path):
        return False
    text = documents.text(path)
    has_settings = re.search(r"^(INSTALLED_APPS|DATABASES|SECRET_KEY)\b|^from \S+ import \*", text, re.MULTILINE)
    return bool(has_settings) and not _DEFINES_TESTS.search(text)
