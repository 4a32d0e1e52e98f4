"""How the maintainers run the tests, going by tox and the CI workflows."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from repopilot.environments.recipe import requirements
from repopilot.environments.recipe.documents import Documents, Table, dig, items, strings, table

_CONDITION = re.compile(r"([\w{}!,.-]+):\s+(.*)")
_REFERENCE = re.compile(r"\{\[([^\]]+)\](\w+)\}")
_ROOT = re.compile(r"\{(toxinidir|tox_root)\}(/|\{/\})?")
_RUNS_TESTS = re.compile(r"\b(py\.?test|unittest|nosetests|manage\.py test)\b")
_VARIABLE = re.compile(r"([A-Z][A-Z0-9_]*)\s*=\s*([^{}$]*)")
_NOT_FOR_US = re.compile(
    r"PYTHON(?!HASHSEED|IOENCODING)|PYTEST|COV|PIP_|UV_|LD_|PATH$|HOME$|LANG|LC_|.*(KEY|TOKEN|SECRET|PASS|URL)"
)


@dataclass
class Automation:
    tox: list[str] = field(default_factory=list)
    """What tox installs for the tests on our Python."""
    ci: list[str] = field(default_factory=list)
    """What the CI jobs that run tests install."""
    mentioned: list[str] = field(default_factory=list)
    """What tox installs only in other variants."""
    groups: list[str] = field(default_factory=list)
    test_paths: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)


def read_automation(documents: Documents, python: str) -> Automation:
    tox = _tox_settings(documents)
    found = Automation()

    def applying(key: str) -> Iterator[str]:
        for line in tox.get(key, []):
            condition = _CONDITION.fullmatch(line)
            if condition is None or _holds(condition[1], python):
                yield condition[2] if condition else line
            elif key == "deps":
                found.mentioned += map(requirements.unpinned, requirements.read_lines(documents, [condition[2]]))

    found.tox = requirements.read_lines(documents, applying("deps"))
    found.tox += [f".[{extra}]" for line in applying("extras") for extra in re.findall(r"[\w.-]+", line)]
    found.groups = [group for line in applying("dependency_groups") for group in re.findall(r"[\w.-]+", line)]
    settings = filter(None, map(_VARIABLE.fullmatch, applying("setenv")))
    found.variables = {match[1]: match[2] for match in settings if not _NOT_FOR_US.match(match[1])}
    commands = [] if tox.get("changedir") else list(applying("commands"))
    runs = [paths for command in commands if (paths := _test_paths(documents, command)) is not None]
    # A run that names no path takes the whole suite.
    found.test_paths = list(dict.fromkeys(path for paths in runs for path in paths)) if all(runs) else []
    for script in _test_jobs(documents):
        for words in map(_words, re.split(r"\n|&&|;\s", script.replace("\\\n", " "))):
            found.ci += requirements.read_lines(documents, _installed(words))
    return found


def tested_pythons(documents: Documents) -> set[int]:
    """The minor versions of Python 3 that tox and CI name."""
    environments = " ".join(_tox_settings(documents).get("envlist", []))
    minors = re.findall(r"(?:py|[{,]\s*)3\.?(\d{1,2})\b", environments)
    for path in [*_workflows(documents), ".travis.yml"]:
        minors += re.findall(r"(?<![\w.@])3\.(\d{1,2})(?![\d.]|-dev)", documents.text(path))
    return set(map(int, minors))


def _tox_settings(documents: Documents) -> dict[str, list[str]]:
    native = documents.toml("tox.toml") or documents.tool("tox")
    if base := table(native, "env_run_base"):
        return {key: strings(base, key) for key in ("deps", "extras", "dependency_groups")} | {
            "envlist": strings(native, "env_list"),
            "setenv": [f"{name}={value}" for name, value in table(base, "set_env").items()],
        }
    embedded = "\n".join(str(native.get("legacy_tox_ini", "")).splitlines())
    sections = documents.ini("tox.ini") or documents.ini("pyproject.toml", embedded) or documents.ini("setup.cfg")
    own = table(sections, "testenv") | {"envlist": dig(sections, "tox", "envlist") or dig(sections, "tox", "env_list")}
    spelled = {"set_env": "setenv", "change_dir": "changedir"}
    return {spelled.get(key, key): _expanded(sections, value or "") for key, value in own.items()}


def _expanded(sections: Table, value: str) -> list[str]:
    value = _REFERENCE.sub(lambda match: dig(sections, match[1], match[2]) or "", value)
    return strings(_ROOT.sub("./", value).replace("\\\n", " ").replace("{/}", "/"))


def _holds(condition: str, python: str) -> bool:
    """Whether a tox condition such as `py{38,39}-!pypy` holds where the only factor is our Python."""
    ours = {f"py{python.replace('.', '')}", f"py{python}", python, "py3", "py", "test", "tests"}
    spread = re.sub(r"([\w!]*)\{([^}]*)\}", lambda m: ",".join(m[1] + each for each in m[2].split(",")), condition)
    return any(
        all((factor.lstrip("!") in ours) != factor.startswith("!") for factor in alternative.split("-"))
        for alternative in spread.split(",")
    )


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command, comments=True)
    except ValueError:
        return []


def _test_paths(documents: Documents, command: str) -> list[str] | None:
    """None if it does not run pytest."""
    words = _words(re.sub(r"\{posargs:?([^{}]*)\}", r"\1", command))
    start = next((place for place, word in enumerate(words) if word in ("pytest", "py.test")), None)
    if start is None:
        return None
    pairs = zip(words[start:], words[start + 1 :], strict=False)
    # A word after an option may be that option's value.
    paths = [
        posixpath.normpath(word) for before, word in pairs if not re.fullmatch(r"--(cov|ignore|pyargs).*|-c", before)
    ]
    return [path for path in paths if any(file == path or file.startswith(f"{path}/") for file in documents.tree.files)]


def _workflows(documents: Documents) -> list[str]:
    return [path for path in documents.tree.files if re.fullmatch(r"\.github/workflows/[^/]+\.ya?ml", path)]


def _test_jobs(documents: Documents) -> Iterator[str]:
    import yaml

    for path in _workflows(documents):
        with suppress(yaml.YAMLError, ValueError, RecursionError):
            for job in table(yaml.safe_load(documents.text(path)), "jobs").values():
                script = "\n".join(line for step in items(job, "steps") for line in strings(step, "run"))
                if _RUNS_TESTS.search(script):
                    yield script


def _installed(words: list[str]) -> Iterator[str]:
    """The lines of a requirements file that says what this `pip install` command says."""
    if "install" not in words or not any(word.startswith("pip") for word in words[: words.index("install")]):
        return
    rest = words[words.index("install") :]
    for before, word in zip(rest, rest[1:], strict=False):  # noqa: RUF007
        if before in ("-r", "--requirement"):
            yield f"-r {word}"
        elif not re.fullmatch(r"-[cfit]|--(only-binary|no-binary|group|python|upgrade-strategy|\S+-url)", before):
            if "$" in word or word in ("fi", "||", "|", ">"):
                return
            yield word
