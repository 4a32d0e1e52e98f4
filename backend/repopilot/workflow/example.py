"""The example that a first-time user tries."""

import shutil
from importlib.resources import files
from pathlib import Path

from repopilot.domain.environment import SandboxName
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.environments.builder import build_environment
from repopilot.sandbox.choice import NoSandbox, choose_sandbox
from repopilot.source.snapshots import take_snapshot
from repopilot.workflow.job import Job
from repopilot.workflow.service import Service
from repopilot.workflow.steering import Steering

NAME = "buggy_calculator"
ISSUE = "divide should raise a clear ValueError when right is zero"


def start_example(service: Service, monitor: Monitor = SILENT, *, with_model: bool = True) -> Job:
    """Copies the example into the data folder, builds its environment, and starts a run on it."""
    root = service.store.folder("examples") / NAME
    shutil.copytree(_source(), root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    settings = service.source.load(root)
    sandbox: SandboxName
    try:
        sandbox = choose_sandbox(settings)
    except NoSandbox:
        sandbox = "local"
        monitor.notice("Neither Docker nor bubblewrap is here, so the example's tests run with no isolation.")
    tree = take_snapshot(service.store, root, monitor=monitor)
    environment = build_environment(root, tree, settings, service.store, sandbox=sandbox, monitor=monitor)
    steering = Steering(environment=environment.id, sandbox=sandbox, provider=None if with_model else "none")
    return service.start(root, ISSUE, steering, monitor=monitor)


def _source() -> Path:
    """A wheel carries the example inside the package; a checkout has it beside `backend`."""
    package = Path(str(files("repopilot")))
    checkout = package.parent.parent / "examples" / NAME
    return checkout if package.parent.name == "backend" else package / "examples" / NAME
