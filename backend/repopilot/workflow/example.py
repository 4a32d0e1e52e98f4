"""The examples that a first-time user tries."""

import shutil
from importlib.resources import files
from pathlib import Path

from repopilot.domain.environment import SandboxName
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.environments.builder import build_environment
from repopilot.sandbox.choice import NoSandbox, choose_sandbox
from repopilot.source.snapshots import take_snapshot
from repopilot.workflow.service import Job, Service
from repopilot.workflow.steering import Steering

ISSUE = "divide should raise a clear ValueError when right is zero"
"""The calculator's, which has no failing test and so needs a model."""


def start_example(service: Service, monitor: Monitor = SILENT, *, with_model: bool = True) -> Job:
    """Copies an example into the data folder, builds its environment, and starts a run on it."""
    name = "buggy_calculator" if with_model else "meeting_rooms"
    root = service.store.folder("examples") / name
    shutil.copytree(_source(name), root, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    issue = ISSUE if with_model else (root / "ISSUE.md").read_text("utf-8")
    monitor.step(f'Repairing the example {name}{"" if with_model else ", with no model"}: "{issue.splitlines()[0]}"')
    settings = service.source.load(root)
    sandbox: SandboxName
    try:
        sandbox = choose_sandbox(settings)
    except NoSandbox:
        sandbox = "local"
        monitor.notice("Neither Docker nor bubblewrap is here, so the example's tests run with no isolation.")
    tree = take_snapshot(service.store, root, monitor=monitor)
    environment = build_environment(root, tree, settings, service.store, sandbox=sandbox, monitor=monitor)
    no_download = {} if with_model else {"provider": "none", "embedder": "none"}
    steering = Steering(environment=environment.id, sandbox=sandbox)
    return service.start(root, issue, steering, flags=no_download, monitor=monitor)


def _source(name: str) -> Path:
    """A wheel carries the examples inside the package; a checkout has them beside `backend`."""
    package = Path(str(files("repopilot")))
    return (package.parent.parent if package.parent.name == "backend" else package) / "examples" / name
