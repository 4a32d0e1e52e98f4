"""One try at an environment, for one Python and one date: assemble, verify, mend, and verify again."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from repopilot.domain.environment import Environment, SandboxName
from repopilot.domain.monitor import Monitor
from repopilot.environments.build_sandbox import open_build_sandbox
from repopilot.environments.failures import BuildFailed
from repopilot.environments.index_settings import IndexSettings, anonymous, read_index_settings, without_logins
from repopilot.environments.installation import Installation
from repopilot.environments.installer import Installer
from repopilot.environments.missing import find_missing
from repopilot.environments.recipe.dates import today, version_variables
from repopilot.environments.recipe.documents import Documents
from repopilot.environments.recipe.project import read_project
from repopilot.environments.recipe.pythons import PythonChoice, choose_python, cut_off
from repopilot.environments.verification import EnvironmentCheck, verify
from repopilot.settings import Settings
from repopilot.source.tree import Tree
from repopilot.store.home import Store
from repopilot.testing.scrubbing import Scrubber

_MOST_RUNS = 4
_WHAT_TO_TRY = (
    "Try --as-of DATE, --python X.Y, --setup COMMAND, --system-package NAME or --test-arg ARG, "
    "or adopt a virtualenv that works with `repopilot env use`."
)


@dataclass(frozen=True)
class Attempts:
    root: Path
    tree: Tree
    sandbox: SandboxName
    inputs: str
    request: str
    settings: Settings
    store: Store
    log: list[str]
    monitor: Monitor
    commands: Sequence[str] | None
    """A model's, to be followed in place of the recipe. They get none of the user's credentials."""

    def build(self, name: str, python: PythonChoice | None, as_of: date | None) -> Environment:
        """What it installs is kept under `name`."""
        settings, monitor = self.settings, self.monitor
        documents = Documents(self.tree)
        project = read_project(documents)
        choice = python or choose_python(documents, project, as_of or today())
        index_settings = read_index_settings() if self.commands is None else anonymous(read_index_settings())
        with open_build_sandbox(self.sandbox, name, choice, index_settings, settings, self.store, monitor) as site:
            monitor.step(
                f"Building with Python {site.python} in {self.sandbox}" + (f", as of {as_of}" if as_of else "")
            )
            installer = Installer(site, index_settings, settings.build_timeout, self.log, monitor)
            until = as_of and cut_off(as_of, site.python)
            versions = version_variables(self.root, documents)
            installation = Installation(installer, documents, project, until, versions, settings, monitor)
            if site.python not in choice.good:
                installation.notices.append(f"Python {choice.good[0]} would suit better, but could not be had.")
            if self.commands is None:
                installation.install()
            else:
                installation.follow(self.commands)
            environment, verification = self._settle(installation, as_of)
            notices = self._notices(documents, installation, verification)
            scrub = Scrubber(settings, site.box.project, self.root)
            if problem := verification.problem:
                self.log.append("\n".join(notices))
                causes = " ".join([*notices[:3], *_left_out(index_settings)])
                raise BuildFailed(scrub(f"The environment is not ready: {problem}. {causes}"), advice=_WHAT_TO_TRY)
        return environment.replace(
            tests=verification.run.counts,
            sample_of=verification.sample_of,
            notices=tuple(dict.fromkeys(map(scrub, notices + verification.notices))),
        )

    def _settle(self, installation: Installation, as_of: date | None) -> tuple[Environment, EnvironmentCheck]:
        runs = 0
        while True:
            built = installation.environment()
            environment = built.replace(
                inputs=self.inputs,
                as_of=as_of.isoformat() if as_of else None,
                runtime=built.runtime.replace(request=self.request),
            )
            verification = verify(environment, self.tree, self.settings, self.store, self.monitor)
            self.log.append(f"$ pytest, offline\n{verification.run.log}\n")
            runs += 1
            if runs == _MOST_RUNS or self.commands is not None:
                return environment, verification
            redirected = bool(verification.other_copies) and installation.put_on_search_path()
            if not (installation.mend(verification.complaints) or redirected):
                return environment, verification

    def _notices(self, documents: Documents, installation: Installation, verification: EnvironmentCheck) -> list[str]:
        """Those that may explain why tests do not run."""
        notices = [
            f"{path} was ignored: {why}. Correct it, and save it as UTF-8."
            for path, why in documents.unreadable.items()
        ]
        notices += map(without_logins, installation.notices)
        failures = "\n".join(verification.run.failures.values())
        if modules := find_missing(failures, self.tree, {}).unknown_modules:
            notices.append(
                f"Tests import {', '.join(modules[:5])}, and a module's name is not a safe guess at its package. "
                "Declare the package, or add --setup 'pip install PACKAGE'."
            )
        return notices


def _left_out(index_settings: IndexSettings) -> list[str]:
    folders = ", ".join(dict.fromkeys(index_settings.left_out))
    return [f"The container was not given these folders of packages: {folders}."] if folders else []
