"""Installing for a check, where the repository's code is a stranger's.

Three kinds of sandbox share the work, and only files pass between them:

| Sandbox | Network | Login | Runs |
|---|---|---|---|
| The fetcher | yes | yes | uv and apt, which only download |
| The build's own | no | no | The project's build, its conftest.py, and the user's setup commands |
| A workshop for each dependency that has no wheel | only if it must | no | That dependency's build |
"""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import date
from itertools import chain

from packaging.utils import canonicalize_name

from repopilot.domain.environment import SandboxName
from repopilot.domain.errors import SandboxFault
from repopilot.domain.monitor import Monitor
from repopilot.environments.build_sandbox import BuildSandbox, build_lock, discard, new_name, open_build_sandbox
from repopilot.environments.concessions import lacks_network
from repopilot.environments.fetcher import BUILT_WHEELS, Fetcher, is_by_name
from repopilot.environments.index_settings import IndexSettings, anonymous
from repopilot.environments.installer import EDITABLE_SETUPTOOLS, EDITABLE_SINCE, Installer, WheelPolicy
from repopilot.environments.recipe.pythons import PythonChoice
from repopilot.environments.recipe.requirements import extras_of, is_name, name_of, parse
from repopilot.environments.wheels import PackedWheels, Wheel, pack_wheels
from repopilot.sandbox.protocol import Completed, File
from repopilot.settings import Settings
from repopilot.store.home import Store

_NO_INDEX = {"UV_NO_INDEX": "1", "PIP_NO_INDEX": "1"}
_WHEELS = "wheels"
_BUILD_REQUIREMENTS = re.compile(r"No solution found when resolving: (`.+`)")
_LACKS_WHEELS = re.compile(r"Wheels are required for `([\w.-]+)`")
_INSTALLED = re.compile(r"^ \+ (\S+==\S+)", re.MULTILINE)
_PIP_INSTALL = re.compile(r"\bpip3? install ([^;&|\n]+)")
_INSTALL_DEBS = 'DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$1"/*.deb'
_MOST_BUILD_ROUNDS = 4
_MOST_SOURCE_BUILDS = 100


@contextmanager
def open_offline_installer(
    sandbox: SandboxName,
    name: str,
    choice: PythonChoice,
    index: IndexSettings,
    settings: Settings,
    store: Store,
    log: list[str],
    monitor: Monitor,
) -> Iterator["OfflineInstaller"]:
    """Open the sandboxes of a check's build. Only the one called `name` is kept."""

    @contextmanager
    def temporary(python: PythonChoice, given: IndexSettings, *, network: bool) -> Iterator[Installer]:
        own_name = new_name()
        with store.locks.hold(build_lock(own_name)):
            opened = open_build_sandbox(sandbox, own_name, python, given, settings, store, monitor, network=network)
            with opened as place:
                yield Installer(place, given, settings.build_timeout, log, monitor)
            with suppress(SandboxFault):
                discard(sandbox, own_name, settings, store)

    with ExitStack() as stack:
        fetcher = Fetcher(stack.enter_context(temporary(choice, index, network=True)))
        python = PythonChoice((fetcher.installer.sandbox.python,))

        def open_workshop(network: bool) -> AbstractContextManager[Installer]:
            access = anonymous(index) if network else IndexSettings()
            given = IndexSettings(certificates=access.certificates, variables=access.variables | _NO_INDEX)
            return temporary(python, given, network=network)

        opened = open_build_sandbox(sandbox, name, python, IndexSettings(), settings, store, monitor, network=False)
        yield OfflineInstaller(
            stack.enter_context(opened), fetcher, open_workshop, settings.build_timeout, log, monitor
        )


class OfflineInstaller(Installer):
    """Installs into a sandbox with no network and no login, from wheels that a `Fetcher` brings."""

    def __init__(
        self,
        sandbox: BuildSandbox,
        fetcher: Fetcher,
        open_workshop: Callable[[bool], AbstractContextManager[Installer]],
        timeout: float,
        log: list[str],
        monitor: Monitor,
    ) -> None:
        """`open_workshop` opens a sandbox for one dependency's build, with the network or without."""
        super().__init__(sandbox, IndexSettings(variables=_NO_INDEX), timeout, log, monitor)
        self._fetcher = fetcher
        self._open_workshop = open_workshop
        self._fetched = fetcher.installer.new_folder("fetched")
        self._received: set[str] = set()
        self._releases: dict[str, Completed] = {}
        """How the build of each release that has no wheel went, by its pin."""
        self._addressed: dict[str, Wheel | Completed] = {}
        """The wheel of each package that comes from an address, or how its build failed."""
        self._has_system_packages = False
        self.add_wheel_folder(_WHEELS)

    def looks_first_in(self, index: str) -> bool:
        return self._fetcher.installer.looks_first_in(index)

    def looks_in(self, place: str) -> bool:
        return self._fetcher.installer.looks_in(place)

    def install_project(
        self, folder: str, until: date | None, variables: Mapping[str, str], *, isolated: bool
    ) -> Completed:
        if not isolated:
            return super().install_project(folder, None, variables, isolated=False)
        return self._build(self, [f"--editable=./{folder}"], until, variables)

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
        """Have the fetcher resolve and download, then copy the wheels in and install exactly those."""
        excluded = set(excluded)
        wanted = list(requirements)
        addressed = {}
        for requirement in wanted:  # It grows by what each package from an address requires.
            if is_by_name(requirement) or not self._applies(requirement):
                continue
            wheel = self._wheel_from_address(requirement, until)
            if isinstance(wheel, Completed):
                return wheel
            addressed[wheel.name] = wheel
            further = _with_extras(wheel.requires, extras_of(requirement))
            wanted += [each for each in further if each not in wanted and name_of(each) not in excluded]
        passed_over = excluded | addressed.keys()
        by_name = [each for each in wanted if is_by_name(each) and name_of(each) not in addressed]
        done = self._fetch(by_name, self._fetched, until, list(constraints), passed_over, list(upgraded), wheels)
        if not done.ok:
            return done
        packed = pack_wheels(self._fetcher.installer, self._fetched, self._received)
        packed.copy_to(self.sandbox.box, _WHEELS)
        self._received |= {wheel.file for wheel in packed.wheels}
        pins = [wheel.pin for wheel in packed.wheels if wheel.name not in passed_over]
        files = [f"{self.sandbox.box.scratch}/addressed/{wheel.file}" for wheel in addressed.values()]
        if not pins and not files:
            return done
        return self.uv_pip("install", ["--no-deps", *pins, *files])

    def install_system_packages(self, packages: Sequence[str]) -> Completed:
        done = self._fetcher.download_system_packages(packages)
        if not done.ok or next(self._fetcher.system_packages(), None) is None:
            return done
        self._has_system_packages = True
        return self._copy_system_packages(self)

    def shell(self, command: str) -> Completed:
        """Run a setup command offline, with wheels at hand for the packages that it names to `pip install`."""
        for arguments in _PIP_INSTALL.findall(command):
            with suppress(ValueError):
                for requirement in filter(is_by_name, shlex.split(arguments)):
                    self._supply(self, [requirement], None, _WHEELS)
        return super().shell(command)

    def _applies(self, requirement: str) -> bool:
        parsed = parse(requirement)
        return parsed is None or parsed.marker is None or parsed.marker.evaluate(self.probe().markers)

    def _fetch(
        self,
        requirements: Sequence[str],
        target: str,
        until: date | None,
        constraints: Sequence[str] = (),
        excluded: Iterable[str] = (),
        upgraded: Sequence[str] = (),
        wheels: WheelPolicy = "preferred",
    ) -> Completed:
        """Fetch wheels, and have one built for each release that has none, so that no older one stands in for it."""
        upgraded = list(upgraded)
        if not requirements:
            return Completed(0, "", 0)
        fetched: dict[str, str] = {}
        while True:
            done = self._fetcher.fetch(requirements, target, until, constraints, excluded, upgraded)
            if wheels == "only" or len(self._releases) >= _MOST_SOURCE_BUILDS:
                return done
            lacking = _lacking_wheels(done.output, requirements)
            if done.ok:
                fetched |= {name_of(pin): pin for pin in _INSTALLED.findall(done.output)}
                held_back = self._held_back(requirements, fetched, until, constraints, excluded, wheels)
                upgraded += held_back.keys()
                lacking = list(chain.from_iterable(held_back.values()))
            releases = self._fetcher.without_wheels(lacking, until, constraints, wheels)
            new = [release for release in releases if release not in self._releases]
            for release in new:
                self._releases[release] = done  # A release may need itself in order to be built.
                self._releases[release] = self._build_release(release, until)
            for release in releases:
                if not self._releases[release].ok:
                    return self._releases[release]
            if not new:
                return done

    def _held_back(
        self,
        requirements: Sequence[str],
        fetched: Mapping[str, str],
        until: date | None,
        constraints: Sequence[str],
        excluded: Iterable[str],
        wheels: WheelPolicy,
    ) -> dict[str, list[str]]:
        """Find the packages of which uv fetched an older release because the newest needs a build from source.

        `fetched` maps a package's name to its pin, as in `{"lxml": "lxml==4.9.3"}`. The result maps the name of each
        package that was held back to the requirements that have no wheel: its own, or those of its dependencies.
        """
        if not fetched:
            return {}
        requested = [requirement for requirement in requirements if name_of(requirement) in fetched]
        held_back = {}
        for newest_pin in self._fetcher.newest([*fetched, *requested], until, constraints, wheels):
            if newest_pin in fetched.values():
                continue
            with_newest = [*requirements, newest_pin]
            trial = self._fetcher.fetch(with_newest, None, until, constraints, excluded)
            lacking = _lacking_wheels(trial.output, with_newest)
            if lacking:
                held_back[name_of(newest_pin)] = lacking
        return held_back

    def _build_release(self, release: str, until: date | None) -> Completed:
        """Build a wheel offline, and online only if the build turns out to need that."""
        self._monitor.step(f"Building {release} from its source")
        archive = self._fetcher.download(release)
        if isinstance(archive, Completed):
            return archive
        for network in (False, True):
            with self._workshop(network) as workshop:
                box = workshop.sandbox.box
                box.put(box.scratch, [archive])
                done, packed = self._build_wheel(workshop, f"{box.scratch}/{archive.path}", until)
                if packed:
                    own = [wheel for wheel in packed.wheels if wheel.name == name_of(release)]
                    replace(packed, wheels=own).copy_to(self._fetcher.installer.sandbox.box, BUILT_WHEELS)
            if done.ok or not lacks_network(done.output):
                break
        return done

    def _wheel_from_address(self, requirement: str, until: date | None) -> Wheel | Completed:
        """Get a package from git or another address, which the change chose and which so gets no login."""
        if requirement.startswith("-") or not requirement.isprintable():
            return Completed(1, f"error: {requirement!r} is not a requirement", 0)
        parsed = parse(requirement)
        address = f"{parsed.name} @ {parsed.url}" if parsed and parsed.url else requirement
        if address not in self._addressed:
            with self._workshop(network=True) as workshop:
                done, packed = self._build_wheel(workshop, address, until)
                self._addressed[address] = replace(done, exit_code=1)
                if packed and packed.wheels:
                    packed.copy_to(self.sandbox.box, "addressed")
                    self._addressed[address] = packed.wheels[0]
        return self._addressed[address]

    @contextmanager
    def _workshop(self, network: bool) -> Iterator[Installer]:
        with self._open_workshop(network) as workshop:
            workshop.create_virtualenv()
            if self._has_system_packages:
                self._copy_system_packages(workshop)
            yield workshop

    def _build_wheel(
        self, workshop: Installer, source: str, until: date | None
    ) -> tuple[Completed, PackedWheels | None]:
        target = workshop.new_folder("target")
        done = self._build(workshop, [f"--target={target}", source], until, {})
        if not done.ok:
            return done, None
        return done, pack_wheels(workshop, target)

    def _build(
        self, place: Installer, arguments: list[str], until: date | None, variables: Mapping[str, str]
    ) -> Completed:
        """Build and install one package, bringing its build requirements each time that uv says what they are."""
        tools = place.new_folder("tools")
        folder = tools.rpartition("/")[2]
        place.sandbox.box.put(place.sandbox.box.scratch, [File(f"{folder}/.keep", b"")])
        brought: list[str] = []
        for _ in range(_MOST_BUILD_ROUNDS):
            done = place.uv_pip("install", ["--no-deps", f"--find-links={tools}", *arguments], variables)
            asked = _BUILD_REQUIREMENTS.search(done.output)
            wanted = re.findall(r"`([^`]+)`", asked[1]) if asked else []
            if done.ok or not wanted or wanted == brought:
                break
            supplied = self._supply(place, wanted, until, folder)
            if not supplied.ok:
                return supplied
            brought = wanted
        return done

    def _supply(self, place: Installer, requirements: Sequence[str], until: date | None, folder: str) -> Completed:
        """Put wheels for these requirements into a folder below a sandbox's scratch."""
        target = self._fetcher.installer.new_folder("supplied")
        wanted = list(filter(is_by_name, requirements))
        if until and until < EDITABLE_SINCE and "setuptools" in map(name_of, wanted):
            wanted.append(EDITABLE_SETUPTOOLS)  # This spares it the date, as of which it could not install editably.
        done = self._fetch(wanted, target, until)
        if done.ok:
            pack_wheels(self._fetcher.installer, target).copy_to(place.sandbox.box, folder)
        return done

    def _copy_system_packages(self, place: Installer) -> Completed:
        box = place.sandbox.box
        box.put(box.scratch, self._fetcher.system_packages())
        return place.apt(_INSTALL_DEBS, [f"{box.scratch}/debs"])


def _lacking_wheels(output: str, requirements: Sequence[str]) -> list[str]:
    """Read from uv's complaint which packages have no wheel, each with the versions that are wanted of it."""
    found = []
    for name in filter(is_name, _LACKS_WHEELS.findall(output)):
        found += [each for each in requirements if name_of(each) == name] or [name]
        found += re.findall(rf"depends? on ({re.escape(name)}(?:,?[<>=!~]=?[\w.*!+]*[\w*])+)", output)[:1]
    return found


def _with_extras(requires: Iterable[str], extras: list[str]) -> Iterator[str]:
    """Settle each `extra == "name"` of a package's requirements, and leave the other markers to uv."""

    def settled(marker: re.Match[str]) -> str:
        return "python_version >= '3'" if canonicalize_name(marker[1]) in extras else "python_version < '3'"

    for requirement in filter(parse, requires):
        yield re.sub(r"""extra\s*==\s*["']([^"']*)["']""", settled, requirement)
