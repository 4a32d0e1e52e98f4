"""`env build`: reuse an environment that was made for the same request, or build one."""

from collections.abc import Sequence
from contextlib import ExitStack
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from repopilot.domain.environment import Environment, SandboxName
from repopilot.domain.errors import InputError
from repopilot.domain.frozen import digest_of
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.environments.build_sandbox import build_lock, discard, new_name
from repopilot.environments.catalog import adopt, matching, why_unusable
from repopilot.environments.failures import BuildFailed
from repopilot.environments.recipe.dates import parse_date
from repopilot.environments.recipe.inputs import dependency_inputs
from repopilot.environments.recipe.pythons import PythonChoice, asked_python
from repopilot.sandbox.output import blank
from repopilot.settings import Settings
from repopilot.source.tree import Tree
from repopilot.store.home import Store

if TYPE_CHECKING:
    from repopilot.environments.attempt import Attempts

_HEALTHY = 0.9
"""With a smaller share of tests passing, another date is worth a try."""


def build_environment(
    root: Path,
    tree: Tree,
    settings: Settings,
    store: Store,
    *,
    sandbox: SandboxName,
    python: str | None = None,
    as_of: str | None = None,
    commands: Sequence[str] | None = None,
    rebuild: bool = False,
    monitor: Monitor = SILENT,
) -> Environment:
    """`commands` are what the setup agent found. They replace the recipe, and their result serves the same request."""
    choice, day = asked_python(python) if python else None, parse_date(as_of) if as_of else None
    if wrong := next((name for name in settings.system_packages if not name[:1].isalnum() or " " in name), None):
        raise InputError(f"{wrong!r} is not the name of a system package. Give one Debian package for each entry.")
    inputs = dependency_inputs(tree)
    asked = [sandbox, choice and choice.good, str(day), settings.setup_commands, settings.system_packages]
    request = digest_of(asked)
    for environment in [] if rebuild else matching(root, tree, inputs, store):
        if environment.runtime.request == request and not why_unusable(environment, tree, settings, store):
            monitor.step(f"Reusing the environment {environment.id}: its dependency files are unchanged")
            return adopt(root, environment, store)

    from repopilot.environments.attempt import Attempts

    attempts = Attempts(root, tree, sandbox, inputs, request, settings, store, [], monitor, commands)
    log_file = store.folder("cache/builds") / f"{store.repositories.register(root).id}.log"
    with ExitStack() as locks:
        try:
            environment = _best(attempts, choice, day, locks)
        except BuildFailed as failure:
            cause = blank(failure.reason, settings.secrets()).strip()
            raise BuildFailed(cause, _text(attempts), f"{failure.advice} The log is {log_file}.") from None
        finally:
            log_file.write_text(_text(attempts), "utf-8")
        return adopt(root, environment, store)


def _best(attempts: "Attempts", python: PythonChoice | None, as_of: date | None, locks: ExitStack) -> Environment:
    """Where the user named no date, the repository's own time is tried as well as today."""
    from repopilot.environments.recipe.dates import dates_to_try

    built: list[Environment] = []
    failures = []
    for day in [as_of] if as_of or attempts.commands is not None else dates_to_try(attempts.root, attempts.tree):
        name = new_name()
        locks.enter_context(attempts.store.locks.hold(build_lock(name)))
        try:
            built.append(attempts.build(name, python, day))
        except BuildFailed as failure:
            failures.append(failure)
        if built and _share_passing(built[-1]) >= _HEALTHY:
            break
    if not built:
        raise failures[0]
    best = max(built, key=_merit)
    for other in built:
        if other is not best and other.runtime.name:
            discard(other.sandbox, other.runtime.name, attempts.settings, attempts.store)
    if best.as_of and not as_of:
        notice = f"Packages are as of {best.as_of}, going by the repository's age. --as-of names another date."
        return best.replace(notices=(notice, *best.notices))
    return best


def _merit(environment: Environment) -> float:
    """How many tests pass. Samples differ in size, so each stands for its whole suite."""
    if environment.sample_of:
        return _share_passing(environment) * environment.sample_of
    return environment.tests.passed if environment.tests else 0


def _share_passing(environment: Environment) -> float:
    tests = environment.tests
    return tests.passed / (tests.passed + tests.failed) if tests and tests.failed else 1


def _text(attempts: "Attempts") -> str:
    return blank("\n".join(attempts.log), attempts.settings.secrets())
