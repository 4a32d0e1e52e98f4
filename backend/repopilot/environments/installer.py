"""The commands of a build: uv, apt and the user's own, each run in the build's sandbox and kept in the log."""

import itertools
import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Literal

from repopilot.domain.errors import NextStep
from repopilot.domain.monitor import Monitor
from repopilot.environments.build_sandbox import BuildSandbox, virtualenv_python
from repopilot.environments.failures import BuildFailed, IndexUnreachable, cause_in
from repopilot.environments.index_settings import IndexSettings
from repopilot.environments.probe import ANSWER, Probe, probe_arguments
from repopilot.environments.recipe.known import slow_to_compile
from repopilot.environments.recipe.pytest_settings import PytestSettings
from repopilot.runner.packing import COMMAND_PLUGIN, command_arguments, command_plugin_source
from repopilot.sandbox.protocol import Completed, File, step_past
from repopilot.sandbox.workspace import MAX_RESULT_BYTES

EDITABLE_SINCE = date(2023, 6, 1)
"""By then every common build back end could install in editable mode."""
EDITABLE_SETUPTOOLS = "setuptools>=64"
APT_INSTALL = 'apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"'

WheelPolicy = Literal["only", "preferred", "any"]
"""Which packages may be built from source: none for "only", those that compile quickly for "preferred", or any."""

_IMPORT_SECONDS = 60
_INDEX_UNREACHABLE = re.compile(r"Failed to fetch:? `?https?://\S+/`?\s")


def cut_off_arguments(until: date, *, editable: bool = True) -> list[str]:
    """Give uv's options for installing nothing newer than a date.

    For an editable install, setuptools and wheel have a date of their own: older ones cannot make it.
    Otherwise they age with the rest, since a newer setuptools warns of what the tests of its day still use.
    """
    arguments = [f"--exclude-newer={until}T23:59:59Z"]
    if editable and until < EDITABLE_SINCE:
        arguments += [f"--exclude-newer-package={name}={EDITABLE_SINCE}T23:59:59Z" for name in ("setuptools", "wheel")]
    return arguments


def only_binary_arguments(wheels: WheelPolicy) -> list[str]:
    """Give uv's option that names the packages which must come as wheels, and never be built from source."""
    match wheels:
        case "only":
            return ["--only-binary=:all:"]
        case "preferred":
            return [f"--only-binary={','.join(slow_to_compile())}"]
        case "any":
            return []


def define_locale_command(name: str, folder: str) -> list[str]:
    source, _, charset = name.partition(".")
    script = 'mkdir -p "$1" && localedef -i "$2" -f "$3" "$1/$4"'
    return ["sh", "-c", script, "sh", folder, source, charset or "UTF-8", name]


class Installer:
    """Runs the commands of a build in its sandbox, with the virtualenv active, and logs each."""

    def __init__(
        self, sandbox: BuildSandbox, index_settings: IndexSettings, timeout: float, log: list[str], monitor: Monitor
    ) -> None:
        self.sandbox = sandbox
        self._index_settings = index_settings
        self._log = log
        self._timeout = timeout
        self._monitor = monitor
        box = sandbox.box
        self._python = virtualenv_python(sandbox)
        self._separator = os.pathsep if sandbox.name == "local" else ":"
        self._activation = {
            "VIRTUAL_ENV": f"{box.installed}/venv",
            "PATH": self._separator.join(
                [self._python.rpartition("/")[0], *sandbox.programs, box.variables.get("PATH", "")]
            ),
        }
        self._index_variables = index_settings.grant(box, in_container=sandbox.name == "docker")
        # A cache that builds shared would let one repository's setup.py plant code in another's environment.
        self.cache = f"{box.scratch}/uv"
        self._tool_variables = {
            "UV_CACHE_DIR": self.cache,
            "UV_LINK_MODE": "copy",
            "PIP_NO_CACHE_DIR": "1",
            "UV_NO_CONFIG": "1",
            "UV_PYTHON_DOWNLOADS": "never",
            "UV_NO_WRAP": "1",
            "NO_COLOR": "1",
            "CARGO_TARGET_DIR": f"{box.scratch}/cargo",
        }
        self._folder_numbers = itertools.count(1)

    def looks_first_in(self, index: str) -> bool:
        """Whether the user's own settings take packages from this index before the default one."""
        return self._index_settings.looks_first_in(index)

    def looks_in(self, place: str) -> bool:
        """Whether the user's own settings name this index or folder of packages."""
        return self._index_settings.looks_in(place)

    def new_folder(self, purpose: str) -> str:
        """Name a place in scratch that nothing has used yet."""
        return f"{self.sandbox.box.scratch}/{purpose}-{next(self._folder_numbers)}"

    def add_wheel_folder(self, name: str) -> None:
        """Make a folder below scratch, in which every later install also looks for wheels."""
        box = self.sandbox.box
        box.put(box.scratch, [File(f"{name}/.keep", b"")])
        for variable, separator in {"UV_FIND_LINKS": ",", "PIP_FIND_LINKS": " "}.items():
            places = [self._index_variables.get(variable), f"{box.scratch}/{name}"]
            self._index_variables[variable] = separator.join(filter(None, places))

    def create_virtualenv(self) -> None:
        folder = self._activation["VIRTUAL_ENV"]
        done = self._run([self.sandbox.uv, "venv", "--no-project", "--python", self.sandbox.interpreter, folder])
        if not done.ok:
            raise BuildFailed(
                f"uv could not make a virtualenv with Python {self.sandbox.python} ({cause_in(done.output)})."
            )

    def install_project(
        self, folder: str, until: date | None, variables: Mapping[str, str], *, isolated: bool
    ) -> Completed:
        """Install the project in a folder, in editable mode and without its dependencies."""
        arguments = ["--no-deps"]
        if not isolated:
            arguments.append("--no-build-isolation")
        return self._uv_install([*arguments, f"--editable=./{folder}"], until, variables)

    def install(
        self,
        requirements: Sequence[str],
        until: date | None,
        constraints: Iterable[str] = (),
        excluded: Iterable[str] = (),
        *,
        upgraded: Iterable[str] = (),
        wheels: WheelPolicy = "preferred",
        target: str | None = None,
    ) -> Completed:
        """Run `uv pip install`, with no package newer than `until`.

        A package that depends on one of `excluded`, as pytest may on the project, does not bring in a copy of it.
        """
        box = self.sandbox.box
        arguments = [f"--upgrade-package={name}" for name in sorted(upgraded)]
        for option, lines in {"constraints": constraints, "excludes": excluded}.items():
            text = "\n".join(sorted(lines))
            if text:
                box.put(box.scratch, [File(f"{option}.txt", text.encode())])
                arguments.append(f"--{option}={box.scratch}/{option}.txt")
        if target:
            arguments.append(f"--target={target}")
        return self._uv_install([*arguments, *only_binary_arguments(wheels), *requirements], until)

    def install_system_packages(self, packages: Sequence[str]) -> Completed:
        return self.apt(f"{APT_INSTALL} && rm -rf /var/lib/apt/lists/*", packages)

    def apt(self, script: str, arguments: Sequence[str]) -> Completed:
        # apt reads only the lower-case spelling of the proxy variables.
        proxies = {name.lower(): value for name, value in self._index_variables.items() if name.endswith("_PROXY")}
        return self._run(["sh", "-c", script, "apt-get", *arguments], proxies | self._index_variables)

    def define_locale(self, name: str) -> bool:
        return self._run(define_locale_command(name, self.locale_folder)).ok

    @property
    def locale_folder(self) -> str:
        return f"{self.sandbox.box.installed}/locales"

    def has_program(self, name: str) -> bool:
        return self.sandbox.box.run(["sh", "-c", 'command -v "$1"', "sh", name], timeout=self._timeout).ok

    def shell(self, command: str) -> Completed:
        return self.run(["sh", "-ec", command])

    def run(self, command: Sequence[str]) -> Completed:
        """Run a program with the index settings."""
        return self._run(command, self._index_variables)

    def uv_pip(self, action: str, arguments: Sequence[str], variables: Mapping[str, str] = {}) -> Completed:
        command = [self.sandbox.uv, "pip", action, "--python", self._python, "--no-sources"]
        if "UV_NO_INDEX" in self._index_variables:
            command.append("--no-index")
        return self._run([*command, *arguments], {**self._index_variables, **variables})

    def collect(self, settings: PytestSettings, roots: Iterable[str], seconds: float) -> str:
        """Collect the tests, and give pytest's output.

        This also leaves the bytecode of what the tests import, which a read-only run could not keep.
        """
        box = self.sandbox.box
        folders = [f"{box.project}/{root}" for root in roots]
        command = [self._python, "-m", "pytest", "--collect-only", "-qq", "--maxfail=0", "--color=no"]
        if settings.command:
            box.put(box.scratch, [File(f"plugins/{COMMAND_PLUGIN}.py", command_plugin_source())])
            folders.append(f"{box.scratch}/plugins")
            command += command_arguments(settings.command)
        variables = {**settings.variables, "PYTHONPATH": self._separator.join(folders)}
        return self._run([*command, *settings.arguments], variables, seconds).output

    def failure_to_import(self, modules: Sequence[str]) -> str:
        """Import these modules, and give the output if that fails. One that only takes long is no failure."""
        done = self._run([self._python, "-c", f"import {', '.join(modules)}"], timeout=_IMPORT_SECONDS)
        return "" if done.ok or done.timed_out else done.output or "it ends Python"

    def uninstall(self, name: str) -> None:
        self._run([self.sandbox.uv, "pip", "uninstall", "--python", self._python, name])

    def probe(self, modules: Iterable[str] = ()) -> Probe:
        """Ask the virtualenv's Python what is installed, and where it finds these modules."""
        box = self.sandbox.box
        command = [self._python, *probe_arguments(box.scratch, modules)]
        done = box.run(command, timeout=self._timeout, variables=self._activation)
        answer = box.get(f"{box.scratch}/{ANSWER}", MAX_RESULT_BYTES) if done.ok else None
        if answer is None:
            self._log.append(done.output)
            raise BuildFailed(f"Python no longer starts after the installation ({cause_in(done.output)}).")
        return Probe.model_validate_json(answer)

    def _uv_install(self, arguments: list[str], until: date | None, variables: Mapping[str, str] = {}) -> Completed:
        if until:
            editable = any(each == EDITABLE_SETUPTOOLS or each.startswith("--editable") for each in arguments)
            arguments = [*cut_off_arguments(until, editable=editable), *arguments]
        done = self.uv_pip("install", arguments, variables)
        if not done.ok and _INDEX_UNREACHABLE.search(done.output):
            raise IndexUnreachable(
                f"The package index cannot be reached from the sandbox ({cause_in(done.output)}). Check the network "
                "and your index, proxy and certificate settings; in Docker, REPOPILOT_BUILD_NETWORK=host often helps."
            )
        return done

    def _run(
        self, command: Sequence[str], variables: Mapping[str, str] = {}, timeout: float | None = None
    ) -> Completed:
        """Run a command and log it. With a `timeout` of its own, running out of time is no failure of the build."""
        variables = {**self._activation, **self._tool_variables, **variables}
        done = self.sandbox.box.run(
            command, timeout=timeout or self._timeout, variables=variables, monitor=self._monitor
        )
        self._log.append(f"$ {shlex.join(command)}\n{done.output}[exit {done.exit_code} after {done.seconds:.1f} s]\n")
        if done.limit and timeout is None:  # Whatever the command did says nothing of the packages.
            raise BuildFailed(f"A command met RepoPilot's limit on {done.limit}.", steps=[step_past(done.limit)])
        if done.timed_out and timeout is None:
            longer = NextStep("Allow twice as long", "config set", {"key": "build_timeout", "value": 2 * self._timeout})
            raise BuildFailed(f"A command ran for over {self._timeout:g} s.", steps=[longer])
        return done
