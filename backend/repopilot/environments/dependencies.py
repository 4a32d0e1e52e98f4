"""Installing as much of what a repository asks for as can be had, and saying what had to give."""

from collections.abc import Sequence
from datetime import date

from repopilot.environments.failures import BuildFailed, cause_in
from repopilot.environments.installer import Installer
from repopilot.environments.recipe.known import system_packages_for
from repopilot.environments.recipe.requirements import name_of, unpinned

_OLDEST_PYTEST = {8: "4.6", 9: "4.6", 10: "6.2.5", 11: "6.2.5", 12: "7.3.2"}
"""That works, by minor version of Python."""


class Dependencies:
    """Every install names all that was accepted before, so that nothing new breaks what is there."""

    def __init__(
        self, installer: Installer, project: str | None, until: date | None, locked: Sequence[str], notices: list[str]
    ) -> None:
        self.until = until
        self.project = project
        """Never taken from the index, even if it cannot be built: tests would run on that copy."""
        self.accepted: list[str] = []
        self.system_packages: list[str] = []
        self._installer = installer
        self._locked = locked
        self._notices = notices
        self._asked: set[str] = set()
        self._cause = ""

    def add(self, requirements: Sequence[str]) -> bool:
        """Whether anything new was accepted."""
        new = [
            each for each in dict.fromkeys(requirements) if each not in self._asked and name_of(each) != self.project
        ]
        self._asked.update(new)
        before = len(self.accepted)
        if new and not self._install(new, self.until):
            self._install_pytest()
            self._install_in_halves(new)
        return len(self.accepted) > before

    def add_system_packages(self, packages: Sequence[str]) -> bool:
        new = [each for each in dict.fromkeys(packages) if f"apt:{each}" not in self._asked]
        self._asked.update(f"apt:{each}" for each in new)
        if not new:
            return False
        if self._installer.site.sandbox != "docker":
            self._notices.append(
                f"Only Docker can install system packages, so this machine must have: {' '.join(new)}."
            )
            return False
        done = self._installer.install_system_packages(new)
        if done.ok:
            self.system_packages += new
        else:
            self._notices.append(f"apt could not install {' '.join(new)} ({cause_in(done.output)}).")
        return done.ok

    def _install(self, new: Sequence[str], until: date | None, *, prefer_wheels: bool = True) -> bool:
        oldest = _OLDEST_PYTEST.get(int(self._installer.site.python.split(".")[1]), "8.2")
        requirements = [f"pytest>={oldest}", *self.accepted, *new]
        while True:
            done = self._installer.install(
                requirements, until, constraints=self._locked, project=self.project, prefer_wheels=prefer_wheels
            )
            if done.ok:
                self.accepted += new
                return True
            self._cause = cause_in(done.output)
            if not self.add_system_packages(system_packages_for(done.output)):
                return False

    def _install_pytest(self) -> None:
        """If not even this works, the fault is not in what the repository asks for."""
        while not self._install([], self.until):
            if self._locked:
                self._unlock()
            elif self.until:
                self.until = None
                self._notices.append("The date was ignored: as of it, the package index offers no usable pytest.")
            else:
                raise BuildFailed(f"pytest could not be installed ({self._cause}). Check your package index settings.")

    def _install_in_halves(self, failed: Sequence[str]) -> None:
        if len(failed) == 1:
            self._give_way(failed[0])
            return
        for half in (failed[: len(failed) // 2], failed[len(failed) // 2 :]):
            if not self._install(half, self.until):
                self._install_in_halves(half)

    def _give_way(self, requirement: str) -> None:
        cause, loose = self._cause, unpinned(requirement)
        if self._locked:
            locked, self._locked = self._locked, ()
            if self._install([requirement], self.until):
                self._unlock()
                return
            self._locked = locked
        if self._install([requirement], None, prefer_wheels=False):
            if self.until:
                self._notices.append(f"{requirement} may be newer than {self.until}: no older one could be installed.")
        elif loose != requirement and (self._install([loose], self.until) or self._install([loose], None)):
            self._notices.append(f"{name_of(requirement)} is not held to {requirement}, which failed ({cause}).")
        else:
            self._notices.append(f"{requirement} was left out: it could not be installed ({cause}).")

    def _unlock(self) -> None:
        self._locked = ()
        self._notices.append("Not all of the lock file's versions could be installed, so some may differ.")
