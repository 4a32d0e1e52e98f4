"""Installing the repository itself, in editable mode, by whichever way works."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date

from packaging.markers import UndefinedComparison, UndefinedEnvironmentName
from packaging.utils import canonicalize_name

from repopilot.environments.dependencies import Dependencies
from repopilot.environments.failures import cause_in
from repopilot.environments.installer import EDITABLE_SINCE, Installer
from repopilot.environments.probe import Probe
from repopilot.environments.recipe import requirements
from repopilot.environments.recipe.known import system_packages_for
from repopilot.environments.recipe.project import Project

_REBUILDS_ON_IMPORT = "mesonpy"
_MOST_TRIES = 5


@dataclass(frozen=True)
class Editable:
    """How the last try went."""

    failure: str | None = None
    """Its output, if it failed."""
    isolated: bool = True
    tools_as_of: date | None = None


def install_editable(
    project: Project,
    variables: Mapping[str, str],
    installer: Installer,
    dependencies: Dependencies,
    mend: Callable[[str], object],
) -> Editable:
    """`mend` installs what an output says is missing."""
    if project.build_backend == _REBUILDS_ON_IMPORT:
        output, tools = "", ["ninja"]
    else:
        tried = _in_isolation(variables, installer, dependencies)
        if tried.failure is None or not _lacks_module(tried.failure):
            return tried
        output, tools = tried.failure, ["setuptools>=64", "wheel"]
    # Among the dependencies, then: for a setup.py that imports what it does not declare.
    dependencies.add([*project.build_requires, *tools, *project.dependencies])
    for _ in range(_MOST_TRIES):
        mend(output)
        done = installer.install_project(None, variables, isolated=False)
        if done.ok:
            return Editable(isolated=False)
        if cause_in(done.output) == cause_in(output):
            break
        output = done.output
    return Editable(failure=output)


def _in_isolation(variables: Mapping[str, str], installer: Installer, dependencies: Dependencies) -> Editable:
    """With the build tools of the repository's day, and failing that with ever newer ones."""
    until = dependencies.until
    days = list(dict.fromkeys([until, until and max(until, EDITABLE_SINCE), None]))
    while not (done := installer.install_project(days[0], variables, isolated=True)).ok:
        if dependencies.add_system_packages(system_packages_for(done.output)):
            continue
        if len(days) == 1 or _lacks_module(done.output):
            return Editable(failure=done.output)
        del days[0]
    return Editable(tools_as_of=days[0])


def _lacks_module(output: str) -> bool:
    return "No module named" in output or "ImportError" in output


def as_installed(project: Project, probe: Probe) -> Project:
    """With the dependencies and extras that the build itself reported, for the Python that it ran on."""
    if probe.project is None:
        return project
    by_extra = defaultdict(list)
    for requirement in filter(None, map(requirements.parse, probe.project.requires)):
        marker, requirement.marker = requirement.marker, None
        for extra in re.findall(r'extra == "([^"]+)"', str(marker)) or [""]:
            with suppress(UndefinedComparison, UndefinedEnvironmentName):
                if marker is None or marker.evaluate(probe.markers | {"extra": extra}):
                    by_extra[str(canonicalize_name(extra))].append(_inside_or_as_is(str(requirement)))
    name = canonicalize_name(probe.project.name)
    return replace(project, name=name, dependencies=by_extra.pop("", []), extras=dict(by_extra))


def _inside_or_as_is(requirement: str) -> str:
    """A path dependency comes back as an address in the box. Installed from there, it would be a stale copy."""
    return re.sub(r"^[^@]+@ file://\S*?/project/(\S+)$", r"-e ./\1", requirement)
