"""Finding, recording and removing environments."""

import shlex
from pathlib import Path

from repopilot.domain.environment import Environment
from repopilot.domain.errors import Refusal, SandboxFault
from repopilot.environments.build_sandbox import discard
from repopilot.environments.recipe.inputs import dependency_inputs
from repopilot.sandbox.choice import is_usable, require_sandbox
from repopilot.sandbox.workspace import missing_part
from repopilot.settings import Settings
from repopilot.source.tree import Tree
from repopilot.store.environments import Environments
from repopilot.store.home import Store


class NoEnvironment(Refusal):
    """None is ready for this repository as it now is."""


def find_environment(root: Path, tree: Tree, settings: Settings, store: Store, *, id: str | None = None) -> Environment:
    """The one named, or the newest that matches the dependency files and that the `sandbox` setting allows."""
    inputs = dependency_inputs(tree)
    if id:
        return _named(Environments(store).get(id), inputs, settings)
    if settings.sandbox != "auto":
        require_sandbox(settings.sandbox, settings)
    reasons = []
    for environment in matching(root, tree, inputs, store):
        if environment.origin == "image":
            continue  # It was named for one run, and is not the repository's choice from then on.
        reason = _why_not_allowed(environment, settings) or why_unusable(environment, tree, settings, store)
        if reason is None:
            return environment
        reasons.append(f"The environment {environment.id} cannot be used: {reason}.")
    if not reasons and Environments(store).all(store.repositories.register(root).id):
        reasons.append("Its dependency files have changed since the last one was made.")
    place = shlex.quote(str(root))
    raise NoEnvironment(
        f"{root} has no test environment that is ready. {''.join(f'{reason} ' for reason in reasons[:1])}"
        f"Run `repopilot env build {place}`, or adopt a virtualenv with `repopilot env use {place} PYTHON`."
    )


def matching(root: Path, tree: Tree, inputs: str, store: Store) -> list[Environment]:
    """The repository's own, newest first; then those built for another checkout of the same project."""
    repository = store.repositories.register(root).id
    listed = Environments(store).all(inputs=inputs)
    own = [each.environment for each in listed if each.repository_id == repository]
    # Without a project's name among the inputs, two repositories can declare the same and import different things.
    others = [
        each.environment for each in listed if each.repository_id != repository and each.environment.recipe.project
    ]
    return own + [environment for environment in others if environment not in own]


def why_unusable(environment: Environment, tree: Tree, settings: Settings, store: Store) -> str | None:
    if stale := environment.stale_sources(tree.files):
        return f"{stale[0]} has changed since it was compiled"
    if missing := missing_part(environment, store):
        return f"{missing} has gone"
    if image := environment.runtime.image_id:
        from repopilot.sandbox.engine import Engine

        try:
            return None if Engine(settings).image_id(image) else "its image has been removed"
        except SandboxFault:
            return "Docker does not answer"
    return None if is_usable(environment.sandbox, settings) else f"{environment.sandbox} does not work here"


def adopt(root: Path, environment: Environment, store: Store) -> Environment:
    """Make it the repository's newest."""
    Environments(store).record(store.repositories.register(root).id, environment)
    return environment


def remove_environment(id: str, settings: Settings, store: Store) -> Environment:
    """What we built goes with it. The user's own image or virtualenv is only forgotten."""
    environment = Environments(store).get(id)
    if name := environment.runtime.name:
        discard(environment.sandbox, name, settings, store)
    Environments(store).forget(environment.id)
    return environment


def _named(environment: Environment, inputs: str, settings: Settings) -> Environment:
    if settings.sandbox not in ("auto", environment.sandbox):
        raise Refusal(
            f"The environment {environment.id} runs in {environment.sandbox}, and the sandbox is set to "
            f"{settings.sandbox}. Pass `--sandbox {environment.sandbox}`, or name another environment."
        )
    require_sandbox(environment.sandbox, settings)
    if environment.inputs == inputs:
        return environment
    notice = f"The environment {environment.id} was made for other dependency files than the repository now has."
    return environment.replace(notices=(*environment.notices, notice))


def _why_not_allowed(environment: Environment, settings: Settings) -> str | None:
    """`auto` never comes down to no isolation by itself."""
    allowed = ("docker", "bubblewrap") if settings.sandbox == "auto" else (settings.sandbox,)
    return None if environment.sandbox in allowed else f"it needs `--sandbox {environment.sandbox}`"
