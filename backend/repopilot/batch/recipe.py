"""A Python row's set-up with no model: what the recipe builds, as commands that stand alone."""

import json
import shlex
from pathlib import Path

from repopilot.domain.environment import Environment
from repopilot.domain.monitor import Monitor
from repopilot.environments.agent.setup import Setup
from repopilot.environments.agent.systems import LINUX
from repopilot.environments.builder import build_environment
from repopilot.environments.catalog import remove_environment
from repopilot.environments.dockerfile import dockerfile
from repopilot.environments.failures import BuildFailed
from repopilot.environments.sites import base_image
from repopilot.sandbox.protocol import PROJECT
from repopilot.settings import Settings
from repopilot.source.tree import Tree
from repopilot.store.home import Store

_UV_SETTINGS = r"mkdir -p /etc/uv && printf 'no-cache = true\n[pip]\nsystem = true\n' > /etc/uv/uv.toml"
"""Packages go into the image's own Python, so that no variable and no activation is needed to use them."""


def setup_by_recipe(
    root: Path, tree: Tree, as_of: str | None, settings: Settings, store: Store, monitor: Monitor
) -> tuple[Setup, tuple[str, ...]]:
    """With the recipe's notices."""
    try:
        environment = build_environment(root, tree, settings, store, sandbox="docker", as_of=as_of, monitor=monitor)
    except BuildFailed as failure:
        raise BuildFailed(failure.reason, failure.log) from None
    remove_environment(environment.id, settings, store)
    return as_setup(environment), environment.notices


def as_setup(environment: Environment) -> Setup:
    """The steps of its exported Dockerfile, moved to the launched image's folder."""
    commands, assignments = [_UV_SETTINGS], []
    for line in dockerfile(environment).replace("\\\n    ", "").replace(PROJECT, LINUX.folder).splitlines():
        instruction, _, rest = line.partition(" ")
        if instruction == "RUN" and not rest.startswith("uv venv"):
            commands.append(shlex.join(json.loads(rest)) if rest.startswith("[") else rest)
        elif instruction == "ENV" and "VIRTUAL_ENV=" not in rest:
            name, _, value = rest.partition("=")
            assignments.append(f"{name}={shlex.quote(json.loads(value))}")
    pytest = ["python", "-m", "pytest", *environment.recipe.test_args, "--maxfail=0", "--continue-on-collection-errors"]
    return Setup(
        base_image=base_image(environment.python_minor),
        commands=tuple(commands),
        test_command=" ".join([*assignments, shlex.join(pytest)]),
    )
