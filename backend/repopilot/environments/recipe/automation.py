"""How the maintainers run the tests, going by tox, nox and the CI workflows."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise

from repopilot.environments.recipe import requirements
from repopilot.environments.recipe.documents import Documents, Table, dig, items, strings, table
from repopilot.environments.recipe.noxfile import RUNS_TESTS, Session, sessions_that_test
from repopilot.environments.recipe.pytest_runs import pytest_runs, tested_paths

_NAME = re.compile(r"[\w.-]+")
_CONDITION = re.compile(r"([\w{}!,.-]+):\s+(.*)")
_REFERENCE = re.compile(r"\{\[([^\]]+)\](\w+)\}")
_ROOT = re.compile(r"\{(toxinidir|tox_root)\}(/|\{/\})?")
_VARIABLE = re.compile(r"([A-Z][A-Z0-9_]*)\s*=\s*([^{}$\0]*)")
_IGNORED_VARIABLE = re.compile(
    r"PYTHON(?!HASHSEED|IOENCODING)|PYTEST|COV|PIP_|UV_|LD_|PATH$|HOME$|LANG|LC_|.*(KEY|TOKEN|SECRET|PASS|URL)"
)


@dataclass
class Automation:
    """What tox, nox and the CI workflows install and run for the tests."""

    tox: list[str] = field(default_factory=list)
    """What tox or nox installs for the tests on our Python."""
    ci: list[str] = field(default_factory=list)
    """What the CI jobs that run tests install."""
    mentioned: list[str] = field(default_factory=list)
    """What tox and nox install only in other environments that run tests."""
    groups: list[str] = field(default_factory=list)
    folder: str = ""
    """Where tox runs the tests from, if not from the top."""
    test_paths: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)


def read_automation(documents: Documents, python: str) -> Automation:
    """Read what tox and CI do on this version of Python, given as X.Y."""
    tox = _tox_settings(documents)
    found = Automation(tox=requirements.read_lines(documents, _lines_for(tox, "deps", python)))
    for line in tox.get("deps", []):
        conditional = _CONDITION.fullmatch(line)
        if conditional and not _condition_holds(conditional[1], python):
            found.mentioned += map(requirements.unpinned, requirements.read_lines(documents, [conditional[2]]))
    for line in _lines_for(tox, "extras", python):
        found.tox += [f".[{extra}]" for extra in _NAME.findall(line)]
    for line in _lines_for(tox, "dependency_groups", python):
        found.groups += _NAME.findall(line)
    for line in _lines_for(tox, "setenv", python):
        assignment = _VARIABLE.fullmatch(line)
        if assignment and not _IGNORED_VARIABLE.match(assignment[1]):
            found.variables[assignment[1]] = assignment[2]
    if tox.get("changedir"):
        found.folder = posixpath.normpath(tox["changedir"][0])
    else:
        found.test_paths = tested_paths(pytest_runs(documents, _tox_commands(tox, python)))
    found.mentioned += _other_tox_requirements(documents)
    _read_nox(found, documents)
    for words in _ci_commands(documents):
        found.ci += requirements.read_lines(documents, _pip_install_lines(words))
    return found


def suite_commands(documents: Documents, python: str) -> tuple[str, list[list[str]]]:
    """Name the first of tox, nox and CI that runs the tests, and give the words of each command that it runs then."""
    in_tox = _tox_commands(_tox_settings(documents), python) + _native_tox_commands(documents)
    if any(RUNS_TESTS.search(" ".join(words)) for words in in_tox):
        return "tox", in_tox
    sessions = sessions_that_test(documents)
    if sessions:
        return "nox", sessions[0].commands
    return "CI", _ci_commands(documents)


def _tox_commands(tox: dict[str, list[str]], python: str) -> list[list[str]]:
    """Split the commands of tox's INI settings into words, as they are when the user gives no arguments."""
    commands = []
    for line in _lines_for(tox, "commands", python):
        commands.append(_shell_words(re.sub(r"\{posargs:?([^{}]*)\}", r"\1", line)))
    return commands


def _native_tox_commands(documents: Documents) -> list[list[str]]:
    commands = []
    for command in items(_native_tox(documents), "env_run_base", "commands"):
        words = []
        for word in items(command):
            words += [word] if isinstance(word, str) else strings(word, "default")
        commands.append([_ROOT.sub("./", word).replace("{/}", "/") for word in words if word != "{posargs}"])
    return commands


def _other_tox_requirements(documents: Documents) -> list[str]:
    """List what tox installs in its named environments that run the same tests, such as `py312-numpy`."""
    sections = _tox_sections(documents)
    base = table(sections, "testenv")
    lines = []
    for name, section in sections.items():
        settings = base | section
        has_own_folder = any(settings.get(key) != base.get(key) for key in ("changedir", "change_dir"))
        commands = " ".join(_substitute(sections, settings.get("commands") or ""))
        if name.startswith("testenv:") and RUNS_TESTS.search(commands) and not has_own_folder:
            lines += _substitute(sections, section.get("deps") or "")
    native = _native_tox(documents)
    for environment in table(native, "env").values():
        commands = repr(dig(environment, "commands") or dig(native, "env_run_base", "commands"))
        if RUNS_TESTS.search(commands):
            lines += strings(environment, "deps")
    found = []
    for line in lines:
        conditional = _CONDITION.fullmatch(line)
        found += requirements.read_lines(documents, [conditional[2] if conditional else line])
    return _by_name_alone(found)


def _by_name_alone(found: list[str]) -> list[str]:
    """Drop the versions and addresses of another environment, which are often the oldest or the unreleased."""
    names = []
    for parsed in map(requirements.parse, found):
        if parsed and not parsed.url:
            names.append(requirements.unpinned(str(parsed)))
    return names


def _read_nox(found: Automation, documents: Documents) -> None:
    """Add what the main session of nox does, unless tox has said already what the tests need."""
    sessions = sessions_that_test(documents)
    if sessions and not (found.tox or found.groups):
        main = sessions.pop(0)
        found.tox += nox_requirements(documents, main)
        found.groups += main.groups
        for name, value in main.variables.items():
            if _VARIABLE.fullmatch(f"{name}={value}") and "=" not in name and not _IGNORED_VARIABLE.match(name):
                found.variables[name] = value
    for session in sessions:
        found.mentioned += _by_name_alone(nox_requirements(documents, session))


def nox_requirements(documents: Documents, session: Session) -> list[str]:
    found = []
    for arguments in session.installs:
        found += requirements.read_lines(documents, _pip_install_lines(["pip", "install", *arguments]))
    return found


def tested_pythons(documents: Documents) -> set[int]:
    """Find the minor versions of Python 3 that tox, nox and CI name."""
    environments = " ".join(_tox_settings(documents).get("envlist", []))
    minors = re.findall(r"(?:py|[{,]\s*)3\.?(\d{1,2})\b", environments)
    for session in sessions_that_test(documents):
        minors += [python.removeprefix("3.") for python in session.pythons]
    for path in [*_workflows(documents), ".travis.yml"]:
        minors += re.findall(r"(?<![\w.@])3\.(\d{1,2})(?![\d.]|-dev)", documents.text(path))
    return set(map(int, minors))


def _tox_settings(documents: Documents) -> dict[str, list[str]]:
    """Read the settings of tox's base environment, from TOML or INI, as lines under their INI names."""
    native = _native_tox(documents)
    base = table(native, "env_run_base")
    if base:
        settings = {key: strings(base, key) for key in ("deps", "extras", "dependency_groups")}
        settings["envlist"] = strings(native, "env_list")
        settings["setenv"] = [f"{name}={value}" for name, value in table(base, "set_env").items()]
        return settings
    sections = _tox_sections(documents)
    envlist = dig(sections, "tox", "envlist") or dig(sections, "tox", "env_list")
    testenv = table(sections, "testenv") | {"envlist": envlist}
    old_names = {"set_env": "setenv", "change_dir": "changedir"}
    return {old_names.get(key, key): _substitute(sections, value or "") for key, value in testenv.items()}


def _native_tox(documents: Documents) -> Table:
    return documents.toml("tox.toml") or documents.tool("tox")


def _tox_sections(documents: Documents) -> Table:
    embedded = "\n".join(str(_native_tox(documents).get("legacy_tox_ini", "")).splitlines())
    return documents.ini("tox.ini") or documents.ini("pyproject.toml", embedded) or documents.ini("setup.cfg")


def _substitute(sections: Table, value: str) -> list[str]:
    """Fill in tox's `{[section]key}` and `{toxinidir}`, and split the value into lines."""
    value = _REFERENCE.sub(lambda match: dig(sections, match[1], match[2]) or "", value)
    return strings(_ROOT.sub("./", value).replace("\\\n", " ").replace("{/}", "/"))


def _lines_for(tox: dict[str, list[str]], key: str, python: str) -> Iterator[str]:
    """Give the lines of a tox setting that apply to this Python, without their conditions."""
    for line in tox.get(key, []):
        conditional = _CONDITION.fullmatch(line)
        if conditional is None:
            yield line
        elif _condition_holds(conditional[1], python):
            yield conditional[2]


def _condition_holds(condition: str, python: str) -> bool:
    """Whether a tox condition such as `py{38,39}-!pypy` holds where the only factor is our Python."""
    our_factors = {f"py{python.replace('.', '')}", f"py{python}", python, "py3", "py", "test", "tests"}

    def expand_braces(match: re.Match[str]) -> str:
        return ",".join(match[1] + ending for ending in match[2].split(","))

    def factor_holds(factor: str) -> bool:
        if factor.startswith("!"):
            return factor.lstrip("!") not in our_factors
        return factor in our_factors

    alternatives = re.sub(r"([\w!]*)\{([^}]*)\}", expand_braces, condition).split(",")
    return any(all(map(factor_holds, alternative.split("-"))) for alternative in alternatives)


def _shell_words(command: str) -> list[str]:
    try:
        return shlex.split(command, comments=True)
    except ValueError:
        return []


def _workflows(documents: Documents) -> list[str]:
    return [path for path in documents.tree.files if re.fullmatch(r"\.github/workflows/[^/]+\.ya?ml", path)]


def _ci_commands(documents: Documents) -> list[list[str]]:
    commands: list[list[str]] = []
    for script in _ci_test_scripts(documents):
        commands += map(_shell_words, re.split(r"\n|&&|;\s", script.replace("\\\n", " ")))
    return commands


def _ci_test_scripts(documents: Documents) -> Iterator[str]:
    """Give the `run` steps of each GitHub Actions job that runs tests, as one script a job."""
    import yaml

    for path in _workflows(documents):
        if not RUNS_TESTS.search(documents.text(path)):
            continue  # YAML is slow to read.
        with suppress(yaml.YAMLError, ValueError, RecursionError):
            for job in table(yaml.safe_load(documents.text(path)), "jobs").values():
                lines = []
                for step in items(job, "steps"):
                    lines += strings(step, "run")
                script = "\n".join(lines)
                if RUNS_TESTS.search(script):
                    yield script


def _pip_install_lines(words: list[str]) -> Iterator[str]:
    """Turn a `pip install` command into the lines of a requirements file. Any other command gives none."""
    if "install" not in words:
        return
    start = words.index("install")
    if not any(word.startswith("pip") for word in words[:start]):
        return
    for before, word in pairwise(words[start:]):
        if before in ("-r", "--requirement"):
            yield f"-r {word}"
        elif not re.fullmatch(r"-[cfit]|--(only-binary|no-binary|group|python|upgrade-strategy|\S+-url)", before):
            if "$" in word or word in ("fi", "||", "|", ">"):
                return
            yield word
