"""The first step of a check. It loads little, so that a tree with nothing new in it is answered at once."""

import time
from dataclasses import dataclass
from pathlib import Path

from repopilot.domain.monitor import Monitor
from repopilot.settings import Settings, SettingsSource
from repopilot.source.git import prefix_of
from repopilot.source.snapshots import project_root
from repopilot.store.home import Store
from repopilot.workflow.checks.request import CheckRequest
from repopilot.workflow.checks.sides import SideReader, Sides


@dataclass(frozen=True)
class ReadChange:
    """A change that has been read, with all else that its check starts from."""

    id: str
    root: Path
    member: str
    """The folder that the user gave, counted from `root`."""
    request: CheckRequest
    sides: Sides
    source: SettingsSource
    settings: Settings
    store: Store
    out: Path | None
    directory: Path
    """Where the check's files go: `out`, or a folder of the data folder."""
    environments_stamp: str
    """Which environments there were to choose from."""
    began: float
    """When the reading began, by `time.monotonic`."""


def read_change(
    check_id: str,
    path: Path | str,
    request: CheckRequest,
    source: SettingsSource,
    store: Store,
    out: Path | None,
    monitor: Monitor,
) -> ReadChange:
    began = time.monotonic()
    root, member = project_root(Path(path)), ""
    if prefix_of(root):  # Only a project below the top of its repository can depend on others beside it.
        from repopilot.environments.catalog import locate_project

        location = locate_project(root, store)
        root, member = location
        if location.notice:
            monitor.notice(location.notice)
    settings = source.load(root)
    directory = (out or store.check_folder(check_id)).resolve()
    sides = SideReader(root, request, settings, store, monitor, directory).read()
    stamp = store.environments_stamp()
    return ReadChange(check_id, root, member, request, sides, source, settings, store, out, directory, stamp, began)
