"""`service.environments`: building, adopting, listing and removing the environments in which tests run.

Every build that a user asks for goes through `EnvironmentService.build`. A check builds a stranger's code, which
must never reach the setup agent, so `workflow/checks` has builds of its own.
"""

import json
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from repopilot.domain.environment import Environment, EnvironmentDescription, SandboxName
from repopilot.domain.errors import Explanation, RepoPilotError, about_field
from repopilot.domain.frozen import Frozen
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.environments.catalog import NoEnvironment, find_environment, locate_project, remove_environment
from repopilot.sandbox.choice import NoSandbox, choose_sandbox, fallback_notice
from repopilot.settings import Settings, SettingsSource
from repopilot.settings.config_file import set_setting
from repopilot.source.snapshots import project_root, project_tree
from repopilot.store.environments import Environments
from repopilot.store.home import Store

__all__ = [
    "BuildRequest",
    "EnvironmentService",
    "EnvironmentStatus",
    "ListedEnvironment",
    "NoEnvironment",
    "ProjectNeeds",
    "differs_from_declared",
    "notices_of",
]


@dataclass(frozen=True)
class ProjectNeeds:
    """What a project's tests need beside its packages. Each field is a setting, and is saved if the build works."""

    setup_commands: Sequence[str] = ()
    system_packages: Sequence[str] = ()
    test_args: Sequence[str] = ()
    include_ignored: Sequence[str] = ()
    services_command: str | None = None
    test_env: Mapping[str, str] = field(default_factory=dict)
    """Added to the variables that the repository has already, whereas the other fields replace their setting."""
    test_command: str | None = None
    """An empty one removes the setting."""
    cleared: Sequence[str] = ()
    """The names of lists to make empty, since an empty field here means that its setting stays."""

    def replacements(self) -> dict[str, object]:
        """Return the settings that are given, but for `test_env`."""
        given = {name: value for name, value in asdict(self).items() if value and name not in ("test_env", "cleared")}
        if self.test_command == "":
            given["test_command"] = ""
        return dict.fromkeys(self.cleared, ()) | given


NO_NEEDS = ProjectNeeds()


@dataclass(frozen=True)
class BuildRequest:
    """The arguments of `repopilot env build`."""

    path: Path | str
    ref: str | None = None
    python: str | None = None
    as_of: str | None = None
    requirements: Sequence[str] = ()
    upgrade: bool = False
    rebuild: bool = False
    sandbox: SandboxName | None = None
    agent: bool | None = None
    """Whether a model may try when the recipe fails in Docker. By default it may, if the user has named one."""
    needs: ProjectNeeds = NO_NEEDS


class ListedEnvironment(NamedTuple):
    environment: Environment
    repository_path: str
    created_at: str


class EnvironmentStatus(Frozen):
    """Where the tests of the working tree, or of a commit, would run now."""

    environment: EnvironmentDescription | None
    """If its sandbox is `local`, the task must ask for that sandbox too."""
    problem: Explanation | None
    """Why there is no environment, unless that is only because none has been made."""
    setup_commands: tuple[str, ...]
    test_args: str
    test_command: str | None


@dataclass(frozen=True)
class EnvironmentService:
    source: SettingsSource
    store: Store

    def build(
        self, request: BuildRequest, monitor: Monitor = SILENT, *, allows_unisolated: Callable[[], bool] | None = None
    ) -> Environment:
        """Install a project's dependencies by the recipe and, if that fails in Docker, let the setup agent try.

        `allows_unisolated` is called when neither Docker nor bubblewrap works, and may consent to the `local` sandbox.
        """
        from repopilot.environments.builder import build_environment
        from repopilot.environments.failures import BuildFailed, SeveralProjects

        location = locate_project(Path(request.path), self.store)
        if location.notice:
            monitor.notice(location.notice)
        root = location.root
        settings = self._settings(root, request.sandbox, request.needs)
        tree = project_tree(self.store, settings, root, request.ref, monitor)
        sandbox = _sandbox_for_build(settings, allows_unisolated)
        options: dict[str, Any] = {
            "python": request.python,
            "as_of": request.as_of,
            "requirements": request.requirements,
            "upgrade": request.upgrade,
            "member": location.member,
            "monitor": monitor,
        }
        try:
            environment = build_environment(
                root, tree, settings, self.store, sandbox=sandbox, rebuild=request.rebuild, **options
            )
        except SeveralProjects:
            raise  # Only the user can say which project is meant.
        except BuildFailed as failure:
            from repopilot.environments.agent.fallback import agent_for, build_with_agent

            provider = agent_for(settings, request.agent) if sandbox == "docker" else None
            if provider is None:
                raise
            environment = build_with_agent(failure, root, tree, settings, self.store, provider=provider, **options)
        self._remember(request.needs, root, monitor)
        return environment

    def adopt(
        self,
        path: Path,
        interpreter: Path,
        *,
        ref: str | None = None,
        sandbox: SandboxName | None = None,
        needs: ProjectNeeds = NO_NEEDS,
        monitor: Monitor = SILENT,
    ) -> Environment:
        """Take the user's own virtualenv, unchanged, as a project's environment."""
        from repopilot.environments.adoption import adopt_virtualenv

        root = project_root(path)
        settings = self._settings(root, sandbox, needs)
        tree = project_tree(self.store, settings, root, ref, monitor)
        environment = adopt_virtualenv(root, interpreter, tree, settings, self.store, monitor=monitor)
        self._remember(needs, root, monitor)
        return environment

    def build_root(self, path: Path) -> Path:
        """Return the folder that a build of `path` takes in, which is higher up if it depends on projects beside it."""
        return locate_project(path, self.store).root

    def status(self, path: Path, ref: str | None = None) -> EnvironmentStatus:
        """Find the environment in which the tests of a working tree or a commit would run now, or why there is none."""
        root, member = locate_project(path, self.store)
        existing = self.of_repository(self.store.repositories.register(root).id)
        settings = self.source.load(root)
        # `auto` never takes an environment with no isolation. One that the user made last is offered, and says so.
        if settings.sandbox == "auto" and existing and existing[0].sandbox == "local":
            settings = self.source.load(root, sandbox="local")
        environment = None
        problem = None
        try:
            with about_field("ref" if ref else "path"):
                tree = project_tree(self.store, settings, root, ref)
            environment = find_environment(root, tree, settings, self.store, member=member).description
        except NoEnvironment as error:
            problem = _why_no_sandbox(settings)
            if existing and not problem:
                problem = error.explanation
        except RepoPilotError as error:
            problem = error.explanation
        return EnvironmentStatus(
            environment=environment,
            problem=problem,
            setup_commands=settings.setup_commands,
            test_args=shlex.join(settings.test_args),
            test_command=settings.test_command,
        )

    def of_repository(self, repository_id: str) -> list[EnvironmentDescription]:
        """Describe a repository's environments, the newest first."""
        return [listed.environment.description for listed in Environments(self.store).all(repository_id)]

    def listed(self, path: Path | None = None) -> list[ListedEnvironment]:
        """List the environments of one project or of all, the newest first."""
        repository_id = None
        if path:
            repository_id = self.store.repositories.register(self.build_root(path)).id
        rows = Environments(self.store).all(repository_id)
        paths = {repository.id: repository.path for repository in self.store.repositories.all()}
        return [ListedEnvironment(row.environment, paths[row.repository_id], row.created_at) for row in rows]

    def get(self, id_or_prefix: str) -> Environment:
        return Environments(self.store).get(id_or_prefix)

    def dockerfile(self, environment: Environment) -> str:
        """Write a Dockerfile that builds an environment again."""
        from repopilot.environments.dockerfile import dockerfile

        return dockerfile(environment)

    def remove(self, id_or_prefix: str) -> Environment:
        return remove_environment(id_or_prefix, self.source.load(), self.store)

    def _settings(self, root: Path, sandbox: SandboxName | None, needs: ProjectNeeds) -> Settings:
        overrides = needs.replacements()
        if needs.test_env:
            variables = {**self.source.load(root).test_env, **needs.test_env}
            # Saving an empty value removes the variable, so the build goes without it too.
            overrides["test_env"] = {name: value for name, value in variables.items() if value != ""}
        return self.source.load(root, sandbox=sandbox, **overrides)

    def _remember(self, needs: ProjectNeeds, root: Path, monitor: Monitor) -> None:
        """Save the needs as the repository's settings, since its repairs have them too."""
        values = {}
        for key, value in needs.replacements().items():
            values[key] = value if isinstance(value, str) else json.dumps(value)
        for name, variable in needs.test_env.items():
            values[f"test_env.{name}"] = variable
        for key, text in values.items():
            set_setting(self.source.config_file, key, text, root)
        if values:
            monitor.notice(f"Remembered for this repository in {self.source.config_file}: {', '.join(values)}.")
        if needs.test_env:
            monitor.notice("That file holds the values of --test-env as plain text. Only you can read it.")


def notices_of(environment: Environment) -> list[str]:
    """List what a user should know of a new environment, beginning with a weaker sandbox."""
    notices = [fallback_notice(environment.sandbox), *environment.notices]
    return [notice for notice in notices if notice]


def differs_from_declared(environment: Environment) -> bool:
    """Tell whether the build had to give up something that the repository declares, such as a pinned version."""
    from repopilot.environments.concessions import concessions_of, is_shortfall

    return any(map(is_shortfall, concessions_of(environment)))


def _why_no_sandbox(settings: Settings) -> Explanation | None:
    try:
        choose_sandbox(settings)
    except NoSandbox as error:
        return error.explanation
    return None


def _sandbox_for_build(settings: Settings, allows_unisolated: Callable[[], bool] | None) -> SandboxName:
    try:
        return choose_sandbox(settings)
    except NoSandbox:
        if allows_unisolated and allows_unisolated():
            return "local"
        raise
