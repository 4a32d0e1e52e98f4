"""A disposable copy of a tree in which an environment's Python can run, offline."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePath, PurePosixPath

from repopilot.domain.environment import Environment
from repopilot.domain.errors import SandboxFault
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.domain.snapshot import FileEntry
from repopilot.sandbox.choice import open_sandbox
from repopilot.sandbox.protocol import Box, Completed, File, Spec
from repopilot.settings import Settings
from repopilot.source.tree import Tree
from repopilot.store.home import Store

MAX_RESULT_BYTES = 500_000_000

_ROOM = File("room", bytes(1 << 18))
_SERVICES_LOG = "services.log"
_SERVICES_READY = "services.ready"
# One shell for both, because a command's processes end with it, and in bubblewrap so does its loopback.
_SERVICES_THEN = f"""
scratch=$1 services=$2; shift 2
sh -ec "$services" >"$scratch/{_SERVICES_LOG}" 2>&1 || {{ tail -n 5 "$scratch/{_SERVICES_LOG}"; exit 1; }}
: >"$scratch/{_SERVICES_READY}"
exec "$@"
"""


def environment_folder(store: Store, name: str) -> Path:
    return store.folder("environments") / name


def missing_part(environment: Environment, store: Store) -> Path | None:
    """A folder of this machine that the environment needs and that has gone."""
    needed = [_own_folder(environment, store), *map(Path, environment.runtime.readable)]
    return next((place for place in needed if place and not place.exists()), None)


def _own_folder(environment: Environment, store: Store) -> Path | None:
    name = environment.runtime.name
    return environment_folder(store, name) if name and environment.sandbox != "docker" else None


def files_of(tree: Tree, products: Mapping[str, FileEntry] = {}) -> Iterator[File]:
    """The tree over the build's products. A product gives way where the tree has a file or a folder in its place."""
    folders = {str(folder) for path in tree.files for folder in PurePosixPath(path).parents} if products else set()
    kept = {
        path: entry
        for path, entry in products.items()
        if path not in folders and not any(str(folder) in tree.files for folder in PurePosixPath(path).parents)
    }
    for path, entry in (kept | tree.files).items():
        yield File(path, tree.blobs.get(entry.sha256, path), entry.kind)


class Workspace:
    def __init__(self, box: Box, environment: Environment, settings: Settings) -> None:
        self.project = box.project
        self.scratch = box.scratch
        self._box = box
        self._environment = environment
        self._settings = settings
        self._path, self._separator = (PurePath, os.pathsep) if environment.sandbox == "local" else (PurePosixPath, ":")

    def python(
        self, arguments: Sequence[str], *, timeout: float, variables: Mapping[str, str] = {}, monitor: Monitor = SILENT
    ) -> Completed:
        """Runs in the project, after the services command. Modules in `scratch` can be imported."""
        command = [self._environment.runtime.python, *arguments]
        if services := self._settings.services_command:
            command = ["sh", "-c", _SERVICES_THEN, "sh", self.scratch, services, *command]
        done = self._box.run(command, timeout=timeout, variables=self._variables(variables), monitor=monitor)
        # Tests that failed for want of room say nothing of the code. On a full disk, this write is a fault.
        self._box.put(self.scratch, [_ROOM])
        if services and self.read(_SERVICES_READY) is None:
            problem = "did not return in time" if done.timed_out else f"failed ({' '.join(done.output.split())[-500:]})"
            raise SandboxFault(
                f"The services command {problem}. It runs offline and not as root, and must leave its services in "
                "the background and return: correct the setting services_command."
            )
        return done

    def read(self, name: str) -> bytes | None:
        """A file that a command left in `scratch`."""
        return self._box.get(str(self._path(self.scratch, name)), MAX_RESULT_BYTES)

    def write(self, name: str, data: bytes) -> None:
        """A file in `scratch`, even while a command runs."""
        self._box.put(self.scratch, [File(name, data)])

    def _variables(self, extra: Mapping[str, str]) -> dict[str, str]:
        runtime = self._environment.runtime
        users = {name: value.get_secret_value() for name, value in self._settings.test_env.items()}
        chosen = self._environment.recipe.test_variables | runtime.variables
        variables = {**self._box.variables, **chosen, **users, **extra}
        roots = [str(self._path(self.project, root)) for root in runtime.import_roots]
        scripts = self._path(runtime.python).parent
        searched = {
            "PYTHONPATH": [*roots, variables.get("PYTHONPATH"), self.scratch],
            "PATH": [str(scripts) if scripts.is_absolute() else None, variables.get("PATH")],
        }
        variables |= {name: self._separator.join(filter(None, places)) for name, places in searched.items()}
        if self._environment.sandbox == "local" and self._environment.origin == "virtualenv":
            variables["PYTHONDONTWRITEBYTECODE"] = "1"  # Nothing else keeps the user's virtualenv unchanged.
        return variables


@contextmanager
def open_workspace(
    environment: Environment, tree: Tree, settings: Settings, store: Store, files: Mapping[str, bytes] = {}
) -> Iterator[Workspace]:
    """`files` go in the workspace's `scratch`, outside the tree."""
    runtime = environment.runtime
    if missing := missing_part(environment, store):
        raise SandboxFault(
            f"The environment {environment.id} needs {missing}, which has gone. "
            f"Make another with `{environment.build_command('PATH')}` or `repopilot env use`."
        )
    folder = _own_folder(environment, store)
    spec = Spec(image=runtime.image_id, folder=folder, readable=runtime.readable, secrets=settings.secrets())
    with open_sandbox(environment.sandbox, settings, store).open(spec) as box:
        box.put(box.project, files_of(tree, runtime.products))
        if files:
            box.put(box.scratch, (File(name, data) for name, data in files.items()))
        yield Workspace(box, environment, settings)
