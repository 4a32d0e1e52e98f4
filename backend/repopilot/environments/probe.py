"""Asking an environment's interpreter what it is, what it has, and where it would find a module."""

from collections.abc import Iterable
from importlib import resources

from packaging.utils import canonicalize_name

from repopilot.domain.frozen import Frozen

ANSWER = "probe.json"


class Distribution(Frozen):
    name: str
    version: str
    editable: bool
    by_address: bool
    is_project: bool
    requires: tuple[str, ...]


class Probe(Frozen):
    python: str
    markers: dict[str, str]
    distributions: tuple[Distribution, ...]
    origins: dict[str, str | None]
    """For each module asked about, its file; None where it cannot be found."""

    @property
    def packages(self) -> dict[str, str]:
        """Without what is installed in editable mode, whose version says nothing of its code."""
        found = {canonicalize_name(each.name): each.version for each in self.distributions[::-1] if not each.editable}
        return dict(sorted(found.items()))

    @property
    def project(self) -> Distribution | None:
        return next((each for each in self.distributions if each.is_project), None)


def probe_arguments(scratch: str, modules: Iterable[str] = ()) -> list[str]:
    """For the interpreter, which leaves its answer in the scratch folder."""
    script = resources.files(__package__).joinpath("probe_script.py").read_text("utf-8")
    return ["-c", script, f"{scratch}/{ANSWER}", *sorted(modules)]
