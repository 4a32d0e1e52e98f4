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
    folder: str | None
    """Where in the repository it was installed from."""
    has_extension: bool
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
    def not_from_index(self) -> set[str]:
        return {canonicalize_name(each.name) for each in self.distributions if each.by_address}

    @property
    def holds_own_extension(self) -> bool:
        """Whether a project of the repository was compiled into the virtualenv."""
        return any(each.has_extension for each in self.distributions if each.folder is not None)


def probe_arguments(scratch: str, modules: Iterable[str] = ()) -> list[str]:
    """For the interpreter, which leaves its answer in the scratch folder."""
    script = resources.files(__package__).joinpath("probe_script.py").read_text("utf-8")
    return ["-c", script, f"{scratch}/{ANSWER}", *sorted(modules)]
