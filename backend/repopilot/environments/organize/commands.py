"""Commands that follow from a set-up by rule: for rebuilding, for pytest's listing, and for a single test."""

import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from repopilot.environments.agent.languages import Language

_CALLS_PYTEST = re.compile(r"(?P<call>.*(?:^|[\s/])py\.?test)(?P<arguments>(?: [^;&|<>\n#]*)?)", re.DOTALL)
_LISTING = ("--verbosity=1", "--capture=fd", "--maxfail=0", "--continue-on-collection-errors", "-o log_cli=false")
_TAKE_A_PATH = ("-c", "--rootdir", "--ignore", "--deselect", "--confcutdir", "--cov", "-k", "-m", "-p")
_EDITABLE = re.compile(r"\s(-e|--editable|develop)\b")
_PLACEHOLDER = re.compile(r"\{(test|suite|name|pattern)\}")


def rebuild_commands(commands: Sequence[str], language: Language, *, compiled: bool) -> list[str]:
    """Those parts of a set-up that build the project. An editable install is one only if it compiles something."""

    def builds(command: str) -> bool:
        editable = language.name == "python" and _EDITABLE.search(command)
        installs_tools = re.search(r"\b(apt(-get)?|choco|apk)\b", command)
        return bool(re.search(language.builds, command)) and not installs_tools and (compiled or not editable)

    kept = []
    for command in commands:
        parts = [command] if re.search(r"""["'(\n;]""", command) else [part.strip() for part in command.split("&&")]
        if any(map(builds, parts)):
            kept.append(
                " && ".join(part for part in parts if builds(part) or re.match(r"(cd|export|source|\.) ", part))
            )
    return list(dict.fromkeys(kept))


def pytest_listing(command: str) -> str | None:
    """If the command ends in a call of pytest: the same, made to list every test whatever the project's settings."""
    options = [option for option in _LISTING if option not in command or option.startswith("--verbosity")]
    return " ".join([command, *options]) if _CALLS_PYTEST.fullmatch(command) else None


def pytest_single_test(command: str, tests: Iterable[str]) -> list[str]:
    """Templates to try. The paths that choose the suite must go, from the command and perhaps from `addopts`."""
    found, places = _CALLS_PYTEST.fullmatch(command), {f"{test.partition('::')[0]}/" for test in tests}

    def chooses_tests(word: str) -> bool:
        folder = word.removeprefix("./").rstrip("/")
        return folder in ("", ".") or any(place.startswith(f"{folder}/") for place in places)

    with suppress(ValueError):
        if found:
            words = shlex.split(found["arguments"])
            kept = [
                word
                for before, word in zip(["", *words], words, strict=False)
                if before in _TAKE_A_PATH or not chooses_tests(word)
            ]
            template = f"{found['call']} {shlex.join(kept)}"
            return [f"{template} {{test}}", f"{template} -o addopts= {{test}}"]
    return []


def single_test(template: str, test: str, quote: Callable[[str], str]) -> str:
    """A test's name stays one word, whatever is in it."""
    suite, _, name = test.rpartition("::")
    pattern = re.sub(r"[\\^$.|?*+()\[\]{}]", r"\\\g<0>", name)
    values = {"test": test, "suite": suite, "name": name, "pattern": pattern}

    def spell(word: re.Match[str]) -> str:
        if not _PLACEHOLDER.search(word[0]):
            return word[0]
        bare = re.sub("[\"']", "", word[0])
        return quote(_PLACEHOLDER.sub(lambda placeholder: values[placeholder[1]], bare))

    return re.sub(r"""(?:[^\s"';&|<>()]|"[^"]*"|'[^']*')+""", spell, template)
