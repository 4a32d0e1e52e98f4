"""Installing as much of what a repository asks for as can be had, and saying what had to give.

What the user asks for never gives: it is installed or refused, and nothing later may change it.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import date

from packaging.specifiers import SpecifierSet

from repopilot.domain.environment import Concession, ConcessionKind
from repopilot.domain.wording import listed
from repopilot.environments.concessions import fails_anywhere
from repopilot.environments.failures import BuildFailed, cause_in
from repopilot.environments.installer import Installer
from repopilot.environments.probe import Probe
from repopilot.environments.recipe.known import system_packages_for
from repopilot.environments.recipe.requirements import name_of, parse, unpinned
from repopilot.environments.recipe.sources import Source

_OLDEST_PYTEST = {8: "4.6", 9: "4.6", 10: "6.2.5", 11: "6.2.5", 12: "7.3.2", 13: "7.4"}
"""The oldest pytest that works, by minor version of Python."""


class Dependencies:
    """Installs requirements into a virtualenv, loosening or leaving out those that cannot be met.

    Every install names all that was accepted before, so that nothing new breaks what is there.
    """

    def __init__(
        self,
        installer: Installer,
        until: date | None,
        locked: Sequence[str],
        notices: list[str],
        insisted: Sequence[str] = (),
    ) -> None:
        """No package is newer than `until`. `locked` holds pins, and `insisted` is what the user asked."""
        self.until = until
        self.excluded: set[str] = set()
        """Names never to take from the index. A project of the repository is one, even if it cannot be built."""
        self.sources: dict[str, Source] = {}
        """Packages that come only from a source of their own, and never by name from the index."""
        self.concessions: list[Concession] = []
        self.left_out: dict[str, str] = {}
        """Why each requirement could not be installed, where the cause may lie with this machine."""
        self.accepted: list[str] = []
        self.system_packages: list[str] = []
        self._installer = installer
        self._insisted = insisted
        self._locked = locked
        self._held: list[str] = []
        """The pins that `hold` made, which never give way."""
        self._notices = notices
        self._asked: set[str] = set()
        self._failure = ""
        """The output of the last install that failed."""

    def add(self, requirements: Sequence[str]) -> bool:
        """Install as many of these as can be had, and say whether anything new was accepted."""
        new = [each for each in self._installable(requirements) if each not in self._asked]
        self._asked.update(new)
        before = len(self.accepted)
        if new and not self._install(new, self.until):
            self._install_pytest()
            self._install_in_halves(new)
        return len(self.accepted) > before

    def add_packages_with_own_source(self) -> None:
        """Add the required packages that come from git, a URL or a private index, which the resolver passed over."""
        while self.sources:
            probe = self._installer.probe()
            missing = self.sources.keys() - probe.packages.keys()
            wanted = []
            for distribution in probe.distributions:
                wanted += [
                    each for each in distribution.requires if name_of(each) in missing and "extra ==" not in each
                ]
            if not self.add(wanted):
                break

    def concede(self, kind: ConcessionKind, subject: str, message: str, fault: str | None = None) -> None:
        """Record that the build gave way, and say so. `fault` is the output that shows the declaration to be wrong."""
        concession = Concession(kind=kind, subject=subject, message=message, fault=fault and cause_in(fault))
        self.concessions.append(concession)
        if message not in self._notices:
            self._notices.append(message)

    def call_optional(self, requirement: str) -> None:
        """Record that the tests do without a requirement that was left out, in place of what was said of it."""
        for concession in [each for each in self.concessions if each.subject == requirement]:
            self.concessions.remove(concession)
            self._notices.remove(concession.message)
        message = (
            f"The optional {name_of(requirement)} is left out, since it cannot be installed here "
            f"({self.left_out[requirement]}). It is declared only for development, and no test that ran missed it."
        )
        self.concede("optional", requirement, message)

    def insist(self, requirements: Sequence[str]) -> None:
        """Install the newest that each of the user's requirements allows, or fail.

        The date, the lock and the repository's declarations all give way. Little else moves.
        """
        names = set(map(name_of, requirements))
        own = sorted(names & self.excluded)
        if own:
            raise BuildFailed(f"{own[0]} is a project of this repository, so it is never taken from the index.")
        declared = self.accepted
        same_names_freed = _unpin_where(declared, lambda each: name_of(each) in names)
        all_pins_freed = _unpin_where(same_names_freed, lambda each: "==" in each.partition(";")[0])
        for others in (same_names_freed, all_pins_freed):
            wanted = [*others, *requirements]
            done = self._installer.install(wanted, None, excluded=self._passed_over(wanted), upgraded=names)
            if done.ok:
                self.accepted = list(dict.fromkeys(wanted))
                break
        else:
            raise BuildFailed(f"{', '.join(requirements)} cannot be installed here ({cause_in(done.output)}).")
        overruled = unmet(declared, self._installer.probe().packages)
        message = f"To install what you asked for, these were not kept to: {', '.join(overruled)}."
        for requirement in overruled:
            self.concede("requirement", requirement, message)

    def hold(self, before: Probe, now: Probe) -> None:
        """Fix the installed versions, so that packages are only added. None that the user removed comes back."""
        removed = before.packages.keys() - now.packages.keys()
        self.excluded |= removed | now.not_from_index
        self._held = _pins(now.packages)
        self._locked = [pin for pin in self._locked if name_of(pin) not in now.packages]
        for each in unmet(self.accepted, now.packages):
            self.accepted[self.accepted.index(each)] = unpinned(each)

    def add_if_harmless(self, requirements: Sequence[str]) -> list[str]:
        """Install those requirements that have wheels and change no installed package, and list the rest."""
        wanted = self._installable(requirements)
        if not wanted:
            return []
        packages = self._installer.probe().packages
        constraints = _pins(packages) + [pin for pin in self._locked if name_of(pin) not in packages]

        def installs(some: Sequence[str]) -> bool:
            return self._installer.install(some, self.until, constraints, self._passed_over(some), wheels="only").ok

        if installs(wanted):
            return []
        return [each for each in wanted if not installs([each])]

    def remove(self, requirement: str) -> None:
        """Uninstall a package that was accepted, and let nothing bring it back."""
        name = name_of(requirement)
        self.accepted.remove(requirement)
        self.excluded.add(name)
        self._installer.uninstall(name)

    def restore(self, packages: Mapping[str, str]) -> None:
        """Install these exact versions, as far as the index still has them."""
        pins = [pin for pin in _pins(packages) if name_of(pin) not in self._passed_over([])]
        if pins:
            self._installer.install(["--no-deps", *pins], None, wheels="any")

    def add_system_packages(self, packages: Sequence[str]) -> bool:
        """Install those Debian packages that were not tried before, and say whether any was installed."""
        new = [each for each in dict.fromkeys(packages) if f"apt:{each}" not in self._asked]
        self._asked.update(f"apt:{each}" for each in new)
        if not new:
            return False
        if self._installer.sandbox.name != "docker":
            self._notices.append(f"These system packages were not added, which takes Docker: {' '.join(new)}.")
            return False
        done = self._installer.install_system_packages(new)
        if done.ok:
            self.system_packages += new
        else:
            self._notices.append(f"apt could not install {' '.join(new)} ({cause_in(done.output)}).")
        return done.ok

    def _installable(self, requirements: Sequence[str]) -> list[str]:
        """Leave out the repository's own projects, and point each package that has a source of its own at it."""
        found = []
        for requirement in requirements:
            name = name_of(requirement)
            if name in self.excluded:
                continue
            if name not in self.sources:
                found.append(requirement)
                continue
            pointed = self._from_its_source(requirement, self.sources[name])
            if pointed:
                found.append(pointed)
        return list(dict.fromkeys(found))

    def _from_its_source(self, requirement: str, source: Source) -> str | None:
        """Point a requirement at its address. One from an index that the user has not set up is left out."""
        parsed = parse(requirement)
        if parsed is None:
            return None
        if not source.is_index:
            parsed.url, parsed.specifier = source.address, SpecifierSet()
            return str(parsed)
        if parsed.url:
            return requirement
        name = name_of(requirement)
        if name not in map(name_of, self._insisted):
            message = (
                f"{name} was left out: the repository takes it from the index {source.address}, and another index "
                "may have a stranger's package of that name. Add that index to your uv settings, as with UV_INDEX."
            )
            self.concede("requirement", f"{requirement} from {source.address}", message)
        return None

    def _passed_over(self, requirements: Sequence[str]) -> set[str]:
        """Name what the resolver must not look for on behalf of these requirements."""
        return self.excluded | (self.sources.keys() - set(map(name_of, requirements)))

    @property
    def _usable_pytest(self) -> str:
        minor = int(self._installer.sandbox.python.split(".")[1])
        return f"pytest>={_OLDEST_PYTEST.get(minor, '8.2')}"

    def _install(self, new: Sequence[str], until: date | None, *, compiling: bool = False) -> bool:
        """Try to install these beside what was accepted, adding any system package that the failure asks for."""
        wanted = list(new) if self._held else [self._usable_pytest, *self.accepted, *new]
        while True:
            done = self._installer.install(
                wanted,
                until,
                [*self._held, *self._locked],
                self._passed_over(wanted),
                wheels="any" if compiling else "preferred",
            )
            if done.ok:
                self.accepted += new
                return True
            self._failure = done.output
            if not self.add_system_packages(system_packages_for(done.output)):
                return False

    def _install_pytest(self) -> None:
        """Install pytest alone, giving up the lock and then the date if need be.

        If not even this works, the fault is not in what the repository asks for.
        """
        while not self._held and not self._install([], self.until):
            if self._locked:
                self._unlock(self._contested() or self._locked, self._failure)
            elif self.until:
                self.until = None
                self._notices.append("The date was ignored: as of it, the package index offers no usable pytest.")
            else:
                raise BuildFailed(
                    f"pytest could not be installed ({cause_in(self._failure)}). Check your package index settings."
                )

    def _install_in_halves(self, failed: Sequence[str]) -> None:
        """Bisect a list that failed to install, down to the requirements that are to blame."""
        if len(failed) == 1:
            self._give_way(failed[0])
            return
        middle = len(failed) // 2
        for half in (failed[:middle], failed[middle:]):
            if not self._install(half, self.until):
                self._install_in_halves(half)

    def _give_way(self, requirement: str) -> None:
        """Get one requirement in by giving up the lock, then the date, then its own versions. Else leave it out."""
        first_failure = self._failure
        cause = cause_in(first_failure)
        loose = unpinned(requirement)
        locked = self._locked
        while self._locked:
            freed = self._contested() or self._locked
            self._locked = [pin for pin in self._locked if pin not in freed]
            if self._install([requirement], self.until):
                self._unlock([pin for pin in locked if pin not in self._locked], first_failure)
                return
        self._locked = locked
        if self._install([requirement], None, compiling=True):
            if self.until:
                self._notices.append(f"{requirement} may be newer than {self.until}: no older one could be installed.")
            return
        fault = self._failure if self._has_no_solution(self._failure) else None
        if loose != requirement and (self._install([loose], self.until) or self._install([loose], None)):
            message = f"{name_of(requirement)} is not held to {requirement}, which failed ({cause})."
        else:
            message = f"{requirement} was left out: it could not be installed ({cause})."
            if fault is None:
                self.left_out[requirement] = cause
        self.concede("requirement", requirement, message, fault)

    def _has_no_solution(self, failure: str) -> bool:
        """Whether the index answered, and the requirements cannot be met for a reason that is not our own."""
        is_ours = self._usable_pytest in failure
        return "No solution found" in failure and fails_anywhere(failure) and not is_ours

    def _contested(self) -> list[str]:
        """List the pins that the last failure names. The rest of the lock need not go with them."""
        return [pin for pin in self._locked if re.search(rf"(?<![\w-]){re.escape(pin)}(?!\.?\w)", self._failure)]

    def _unlock(self, pins: Sequence[str], failure: str) -> None:
        self._locked = [pin for pin in self._locked if pin not in pins]
        message = f"The lock file's versions could not all be installed, so these may differ: {listed(pins)}."
        for pin in pins:
            # As of a date, a version that came out later is not found either.
            does_not_exist = f"no version of {pin} " in failure and not self.until
            is_wrong = does_not_exist and self._has_no_solution(failure)
            self.concede("lock", pin, message, failure if is_wrong else None)


def unmet(requirements: Sequence[str], packages: Mapping[str, str]) -> list[str]:
    """List the requirements whose package is installed in another version. One with a marker may not apply at all."""
    found = []
    for requirement in requirements:
        parsed = parse(requirement)
        if parsed is None or parsed.marker:
            continue
        version = packages.get(name_of(requirement))
        if version and not parsed.specifier.contains(version, prereleases=True):
            found.append(requirement)
    return found


def _unpin_where(requirements: Sequence[str], should_unpin: Callable[[str], bool]) -> list[str]:
    result = []
    for requirement in requirements:
        result.append(unpinned(requirement) if should_unpin(requirement) else requirement)
    return result


def _pins(packages: Mapping[str, str]) -> list[str]:
    return [f"{name}=={version}" for name, version in packages.items()]
