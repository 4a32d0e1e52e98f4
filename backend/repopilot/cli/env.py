"""`repopilot env`: build, adopt, inspect and remove test environments."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from repopilot.cli.invocation import EnvFile, Json, RepositoryPath, SandboxFlag, invocation

app = Typer(help="Build, adopt and inspect test environments.")

Id = Annotated[str, Argument(metavar="ID", help="An environment's id, or a prefix of it.")]
Agent = Annotated[
    bool | None,
    Option("--agent/--no-agent", help="If the recipe fails in Docker, let a model try. Default: if one is configured."),
]
Many = list[str] | None
With = Annotated[Many, Option("--with", metavar="REQUIREMENT", help="Install this, whatever the repository pins.")]
Setup = Annotated[Many, Option("--setup", metavar="COMMAND", help="Run this after the install, with the network.")]
SystemPackage = Annotated[Many, Option("--system-package", metavar="NAME", help="Install this Debian package.")]
TestArg = Annotated[Many, Option("--test-arg", metavar="ARG", help="Give pytest this argument.")]
TestEnv = Annotated[Many, Option("--test-env", metavar="NAME[=VALUE]", help="Give the tests this secret variable.")]
IncludeIgnored = Annotated[Many, Option("--include-ignored", metavar="REL", help="Give the tests this ignored file.")]
Services = Annotated[str | None, Option("--services", metavar="COMMAND", help="Start services before each test run.")]


@app.command()
def build(
    path: RepositoryPath,
    as_of: Annotated[str | None, Option("--as-of", metavar="DATE", help="Install nothing newer.")] = None,
    python: Annotated[str | None, Option("--python", metavar="X.Y", help="Use this Python.")] = None,
    requirements: With = None,
    upgrade: Annotated[bool, Option("--upgrade", help="Take the newest versions, not the lock file's.")] = False,
    ref: Annotated[str | None, Option("--ref", metavar="REF", help="Build for this commit.")] = None,
    rebuild: Annotated[bool, Option("--rebuild", help="Build even if nothing has changed.")] = False,
    agent: Agent = None,
    setup: Setup = None,
    system_package: SystemPackage = None,
    test_arg: TestArg = None,
    test_env: TestEnv = None,
    include_ignored: IncludeIgnored = None,
    services: Services = None,
    sandbox: SandboxFlag = None,
    as_json: Json = False,
    env_file: EnvFile = None,
) -> None:
    """Install a repository's dependencies and pytest, and check that its tests run offline.

    The flags from --setup to --services are remembered for the repository, because its repairs need them too.
    """
    from repopilot.cli.choices import sandbox_for
    from repopilot.cli.environment_flags import Needs
    from repopilot.cli.environment_views import report_ready
    from repopilot.environments.builder import build_environment
    from repopilot.environments.catalog import locate_project
    from repopilot.environments.failures import BuildFailed, SeveralProjects

    with invocation(as_json, env_file, sandbox=sandbox) as call:
        needs = Needs(setup, system_package, test_arg, test_env, include_ignored, services)
        location = locate_project(path, call.store)
        if location.notice:
            call.monitor.notice(location.notice)
        root, tree, settings = needs.applied(call, location.root, ref)
        chosen, store = sandbox_for(call, settings), call.store
        asked: dict[str, Any] = {
            "python": python,
            "as_of": as_of,
            "requirements": requirements or (),
            "upgrade": upgrade,
        }
        asked |= {"member": location.member, "monitor": call.monitor}
        try:
            environment = build_environment(root, tree, settings, store, sandbox=chosen, rebuild=rebuild, **asked)
        except SeveralProjects:
            raise
        except BuildFailed as failure:
            from repopilot.environments.agent.fallback import agent_for, build_with_agent

            if chosen != "docker" or (provider := agent_for(settings, agent)) is None:
                raise
            environment = build_with_agent(failure, root, tree, settings, store, provider=provider, **asked)
        needs.remember(call, root)
        report_ready(call, environment)


@app.command()
def use(
    path: RepositoryPath,
    python: Annotated[Path, Argument(metavar="PYTHON", help="A virtualenv's interpreter, such as .venv/bin/python.")],
    test_arg: TestArg = None,
    test_env: TestEnv = None,
    include_ignored: IncludeIgnored = None,
    services: Services = None,
    sandbox: SandboxFlag = None,
    as_json: Json = False,
    env_file: EnvFile = None,
) -> None:
    """Adopt your own virtualenv, unchanged. It runs in bubblewrap or local, never in Docker."""
    from repopilot.cli.environment_flags import Needs
    from repopilot.cli.environment_views import report_ready
    from repopilot.environments.adoption import adopt_virtualenv

    with invocation(as_json, env_file, sandbox=sandbox) as call:
        needs = Needs(None, None, test_arg, test_env, include_ignored, services)
        root, tree, settings = needs.applied(call, path, ref=None)
        environment = adopt_virtualenv(root, python, tree, settings, call.store, monitor=call.monitor)
        needs.remember(call, root)
        report_ready(call, environment)


@app.command("list")
def list_(
    path: Annotated[Path | None, Argument(metavar="[PATH]", help="Only this repository's.")] = None,
    as_json: Json = False,
    env_file: EnvFile = None,
) -> None:
    """List the environments, newest first."""
    from repopilot.cli.environment_views import report_list
    from repopilot.environments.catalog import locate_project
    from repopilot.store.environments import Environments

    with invocation(as_json, env_file) as call:
        repository = call.store.repositories.register(locate_project(path, call.store).root).id if path else None
        report_list(call, Environments(call.store).all(repository))


@app.command()
def show(
    id: Id,
    as_dockerfile: Annotated[bool, Option("--dockerfile", help="Print a Dockerfile that builds it again.")] = False,
    as_json: Json = False,
    env_file: EnvFile = None,
) -> None:
    """Show an environment's recipe and exact package versions."""
    from repopilot.cli.environment_views import details
    from repopilot.environments.dockerfile import dockerfile
    from repopilot.store.environments import Environments

    with invocation(as_json, env_file) as call:
        environment = Environments(call.store).get(id)
        if as_dockerfile:
            text = dockerfile(environment)
            call.emit({"id": environment.id, "dockerfile": text}, text.removesuffix("\n"))
        else:
            call.emit(environment.description, *details(environment))


@app.command()
def remove(id: Id, as_json: Json = False, env_file: EnvFile = None) -> None:
    """Remove an environment with its image or folder. Your own virtualenv or image is only forgotten."""
    from repopilot.environments.catalog import remove_environment

    with invocation(as_json, env_file) as call:
        removed = remove_environment(id, call.settings, call.store)
        call.emit({"id": removed.id, "removed": True}, f"Removed the environment {removed.id}.")
