"""The languages that the agent can set up, and the image from which each starts."""

import tomllib
from functools import cache
from importlib.resources import files

from repopilot.domain.errors import InputError
from repopilot.domain.frozen import Frozen
from repopilot.environments.agent.systems import SystemName

_ANDROID_IMAGE = "ghcr.io/cirruslabs/android-sdk:35"
_BARE_WINDOWS_IMAGE = "mcr.microsoft.com/windows/servercore:ltsc2022"


class Language(Frozen):
    name: str
    aliases: tuple[str, ...] = ()
    image: str
    windows_image: str = _BARE_WINDOWS_IMAGE
    """Where a language has no image for Windows, the agent installs its tools."""
    advice: str
    builds: str
    """Matches a setup command that must run again after the source has changed."""
    cut_off: str | None = None
    """Makes the package manager install nothing newer than `{day}`."""
    tests_fetch: bool = False
    """Whether the test runner downloads on its first run, which must therefore have the network."""
    junit: tuple[str, ...] = ()
    """Templates worth a try for making `{command}` report in JUnit XML."""
    single_test: tuple[str, ...] = ()
    """Templates worth a try for running one test."""

    def image_for(self, system: SystemName) -> str:
        return {"linux": self.image, "android": _ANDROID_IMAGE, "windows": self.windows_image}[system]


def language_named(name: str) -> Language:
    spelled = name.strip().lower()
    if found := next((each for each in _languages() if spelled in (each.name, *each.aliases)), None):
        return found
    raise InputError(
        f"{name!r} is not a language that can be set up. "
        "Name python, javascript, typescript, go, rust, java, c, c++ or c#."
    )


@cache
def _languages() -> list[Language]:
    tables = tomllib.loads(files(__package__).joinpath("languages.toml").read_text("utf-8"))
    return [Language(name=name, **table) for name, table in tables.items()]
