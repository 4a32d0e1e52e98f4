"""How commands are spelt on each operating system."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

SystemName = Literal["linux", "android", "windows"]


@dataclass(frozen=True)
class System:
    """The commands are templates. A `{command}` has a line of its own, since it may end in a comment."""

    engine: str
    """What Docker calls it."""
    folder: str
    """Where an image holds the repository: RepoLaunch's place, on which its users' scripts rely."""
    temporary: str
    shell: tuple[str, ...]
    quote: Callable[[str], str]
    in_folder: str
    to_file: str
    tolerated: str
    remove: str
    copy: str
    new_reports: str
    """Lists the JUnit XML files that are newer than `{marker}`."""
    extensions: str
    """Lists the compiled Python extensions in the repository."""


LINUX = System(
    engine="linux",
    folder="/testbed",
    temporary="/tmp",
    shell=("bash", "-c"),
    quote=shlex.quote,
    in_folder="cd {folder} || exit\n{command}",
    to_file="( {command}\n) > {file} 2>&1",
    tolerated="( {command}\n) || true",
    remove="rm -f {files}",
    copy="mkdir -p {target} && cp -a {source}/. {target}",
    new_reports="find . /tmp -name node_modules -prune -o -name '*.xml' -newer {marker} "
    "-exec grep -l '<testcase' {{}} + 2>/dev/null",
    extensions="find . -name '*.so'",
)

WINDOWS = System(
    engine="windows",
    folder="C:/testbed",
    temporary="C:/Windows/Temp",
    shell=("powershell", "-NoProfile", "-NonInteractive", "-Command"),
    quote=lambda word: "'" + word.replace("'", "''") + "'",
    in_folder="Set-Location {folder}\n{command}\nif (-not $?) {{ exit 1 }}",
    to_file="& {{ {command}\n}} 2>&1 | Out-File -Encoding utf8 -Width 4096 {file}",
    tolerated="& {{ {command}\n}}; exit 0",
    remove="Remove-Item -Force -ErrorAction Ignore {files}",
    copy="Copy-Item -Recurse -Force {source} {target}",
    new_reports="Get-ChildItem -Recurse -Filter *.xml"
    " | Where-Object LastWriteTime -gt (Get-Item {marker}).LastWriteTime"
    " | Select-String -List '<testcase' | ForEach-Object Path",
    extensions="Get-ChildItem -Recurse -Name -Filter *.pyd",
)


def system_named(name: SystemName) -> System:
    return WINDOWS if name == "windows" else LINUX


def fill(template: str, command: str, **values: str) -> str:
    """One of a system's templates around a command, on a single line where that means the same."""
    filled = template.format(command=command, **values)
    plain = not any(mark in command for mark in "#\n")
    return filled.replace(f"{command}\n", f"{command} ") if plain else filled
