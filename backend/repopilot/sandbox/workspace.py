"""A disposable copy of a tree in which an environment's Python can run, offline."""

import os
import posixpath
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import accumulate
from pathlib import Path, PurePath, PurePosixPath

from repopilot.domain.environment import Environment
from repopilot.domain.errors import Fault, NextStep, SandboxFault
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.domain.snapshot import FileEntry
from repopilot.sandbox.bytecode import bytecode_files
from repopilot.sandbox.choice import open_sandbox
from repopilot.sandbox.copies import Copies, Copy
from repopilot.sandbox.host import HostBox
from repopilot.sandbox.protocol import Box, Completed, File, Spec
from repopilot.settings import Settings
from repopilot.source.git import Git
from repopilot.source.tree import Tree
from repopilot.store.environments import Environments
from repopilot.store.home import Store

MAX_RESULT_BYTES = 500_000_000

_QUOTA_PROBE = File("room", bytes(1 << 18))
_SERVICES_LOG = "services.log"
_SERVICES_READY = "services.ready"
# One shell for both, because a command's processes end with it, and in bubblewrap so does its loopback.
_SERVICES_THEN_COMMAND = f"""
scratch=$1 services=$2; shift 2
sh -ec "$services" >"$scratch/{_SERVICES_LOG}" 2>&1 || {{ tail -n 5 "$scratch/{_SERVICES_LOG}"; exit 1; }}
: >"$scratch/{_SERVICES_READY}"
exec "$@"
"""
_MAY_RUN_IN_TESTS = re.compile(r"(?!docs?/|noxfile).*\.(py|sh)")
_CALLS_GIT = re.compile(rb"""["']git["' ]|["'/]\.git["'/]|git (rev-parse|describe|ls-files|log)|(import|from) git\b""")
_GIT_LIBRARIES = (b"dulwich", b"dunamai", b"pygit2", b"setuptools_scm", b"versioningit")
_blobs_without_git: set[str] = set()
_COMMIT_ALL = """
git init -q --template= && git symbolic-ref HEAD refs/heads/main
git -c core.compression=0 add --all --force && git -c gc.auto=0 -c maintenance.auto=false commit -q -m Snapshot
[ -z "$1" ] || git tag --annotate -m Snapshot -- "$1"
"""
_COMMIT_SECONDS = 300
_FIXED_AUTHOR = {
    "GIT_AUTHOR_NAME": "RepoPilot",
    "GIT_AUTHOR_EMAIL": "repopilot@localhost",
    "GIT_AUTHOR_DATE": "2020-01-01T00:00:00Z",
    "GIT_COMMITTER_NAME": "RepoPilot",
    "GIT_COMMITTER_EMAIL": "repopilot@localhost",
    "GIT_COMMITTER_DATE": "2020-01-01T00:00:00Z",
}
_FOLDER_PLUGIN = "repopilot_folder"
_ENTER_FOLDER = b"""
import os, pytest

@pytest.hookimpl(tryfirst=True)
def pytest_collection():
    os.chdir(os.environ.pop("REPOPILOT_TEST_FOLDER", "."))
"""
"""A pytest plugin that enters the folder of a project below the top, which its tests expect.

pytest itself starts at the top, so that test ids count from there.
"""


def environment_folder(store: Store, name: str) -> Path:
    return store.folder("environments") / name


def missing_part(environment: Environment, settings: Settings, store: Store) -> str | None:
    """Name the image or folder that an environment needs and that has gone, or return None if it is whole."""
    image = environment.runtime.image_id
    if image:
        from repopilot.sandbox.engine import Engine

        return None if Engine(settings).image_id(image) else "its image"
    folder = _own_folder(environment, store)
    needed = [folder, folder / "venv"] if folder else []
    needed += [Path(name) for name in environment.runtime.readable]
    for place in needed:
        if not place.exists():
            return str(place)
    return None


def nearest_tag(root: Path, tree: Tree) -> str | None:
    """Find the tag that `git describe` gives for a tree's base commit."""
    commit = tree.snapshot.base_commit
    if not commit:
        return None
    git = Git.at(root)
    return git.nearest_tag(commit) if git else None


def _own_folder(environment: Environment, store: Store) -> Path | None:
    name = environment.runtime.name
    return environment_folder(store, name) if name and environment.sandbox != "docker" else None


def files_of(tree: Tree, products: Mapping[str, FileEntry] = {}) -> Iterator[File]:
    """Yield a tree's files, after those of the build's `products` that do not clash with them."""
    if products:
        yield from _files(tree, _products_beside(tree, products))
    yield from _files(tree, tree.files)


def _files(tree: Tree, entries: Mapping[str, FileEntry], but: Container[str] = ()) -> Iterator[File]:
    for path, entry in entries.items():
        if path not in but:
            yield File(path, tree.blobs.get(entry.sha256, path), entry.kind)


def _products_beside(tree: Tree, products: Mapping[str, FileEntry]) -> dict[str, FileEntry]:
    """Pick the files that the build made, except where the tree has a file or a folder in their way."""
    if not products:
        return {}
    taken = set(tree.files)
    for path in tree.files:
        taken.update(_folders_above(path))
    beside = {}
    for path, entry in products.items():
        lies_under_a_file = any(folder in tree.files for folder in _folders_above(path))
        if path not in taken and not lies_under_a_file:
            beside[path] = entry
    return beside


def _folders_above(path: str) -> list[str]:
    """`a/b/c.py` gives `a` and `a/b`. pathlib would take a second for a large tree."""
    return list(accumulate(path.split("/")[:-1], posixpath.join))


def copy_tree(
    box: Box,
    tree: Tree,
    products: Mapping[str, FileEntry] = {},
    git_tag: str | None = None,
    present: Container[str] = (),
) -> None:
    """Put a tree and the build's products into a box, but for the paths that are `present` there.

    If the code calls git and came from a checkout, the copy becomes a repository of one commit, with no other history.
    """
    box.put(box.project, _files(tree, tree.files, but=present))
    if tree.snapshot.base_commit and _tree_calls_git(tree):
        # Where there is no git this fails, and so do the tests, which then say what they lack.
        box.run(["sh", "-ec", _COMMIT_ALL, "sh", git_tag or ""], timeout=_COMMIT_SECONDS, variables=_FIXED_AUTHOR)
    if products:
        box.put(box.project, _files(tree, _products_beside(tree, products)))


def _refill(copy: Copy, box: Box, tree: Tree, products: Mapping[str, FileEntry], git_tag: str | None) -> None:
    """Make a copy that an earlier run may have used hold this tree, writing only the files that differ."""
    if copy.is_whole and copy.entries == tree.files:
        return
    copy_tree(box, tree, products, git_tag, present=copy.keep_only(tree.files))
    copy.note_written(tree.files)


def _tree_calls_git(tree: Tree) -> bool:
    for path, entry in tree.files.items():
        if entry.sha256 in _blobs_without_git or not _MAY_RUN_IN_TESTS.fullmatch(path):
            continue
        if _calls_git(tree.read(path)):
            return True
        _blobs_without_git.add(entry.sha256)
    return False


def _calls_git(source: bytes) -> bool:
    if any(name in source for name in _GIT_LIBRARIES):
        return True
    # Every module comes by here, and `in` is far quicker than the pattern.
    return b"git" in source and bool(_CALLS_GIT.search(source))


class Workspace:
    """A box that holds a copy of the project, and runs the environment's Python in it."""

    def __init__(self, box: Box, environment: Environment, settings: Settings) -> None:
        self.project = box.project
        self.scratch = box.scratch
        self._box = box
        self._environment = environment
        self._settings = settings
        is_local = environment.sandbox == "local"  # The others are Linux, whatever this machine is.
        self._path = PurePath if is_local else PurePosixPath
        self._separator = os.pathsep if is_local else ":"

    def python(
        self, arguments: Sequence[str], *, timeout: float, variables: Mapping[str, str] = {}, monitor: Monitor = SILENT
    ) -> Completed:
        """Run Python in the project, after the services command. Modules in `scratch` can be imported."""
        command = [self._environment.runtime.python, *arguments]
        services = self._settings.services_command
        if services:
            command = ["sh", "-c", _SERVICES_THEN_COMMAND, "sh", self.scratch, services, *command]
        done = self._box.run(command, timeout=timeout, variables=self._variables(variables), monitor=monitor)
        if done.limit:
            return done
        # A quota does not show as free space. Where one was used up, this write is a fault.
        self._box.put(self.scratch, [_QUOTA_PROBE])
        if services and self.read(_SERVICES_READY) is None:
            problem = "did not return in time" if done.timed_out else f"failed ({' '.join(done.output.split())[-500:]})"
            raise SandboxFault(
                f"The services command {problem}. It runs offline and not as root, and must leave its services in "
                "the background and return: correct the setting services_command."
            )
        return done

    def read(self, name: str) -> bytes | None:
        """Read a file that a command left in `scratch`, or return None if there is none."""
        return self._box.get(str(self._path(self.scratch, name)), MAX_RESULT_BYTES)

    def write(self, name: str, data: bytes) -> None:
        """Write a file into `scratch`, even while a command runs."""
        self._box.put(self.scratch, [File(name, data)])

    def _variables(self, extra: Mapping[str, str]) -> dict[str, str]:
        """Build a command's variables: the box's, overridden by the environment's, the user's and then `extra`."""
        recipe = self._environment.recipe
        runtime = self._environment.runtime
        from_user = {name: value.get_secret_value() for name, value in self._settings.test_env.items()}
        variables = {**self._box.variables, **recipe.test_variables, **runtime.variables, **from_user, **extra}
        if recipe.folder:
            variables["PYTEST_PLUGINS"] = _join_present(",", [variables.get("PYTEST_PLUGINS"), _FOLDER_PLUGIN])
            variables["REPOPILOT_TEST_FOLDER"] = str(self._path(self.project, recipe.folder))

        roots = [str(self._path(self.project, root)) for root in runtime.import_roots]
        variables["PYTHONPATH"] = _join_present(self._separator, [*roots, variables.get("PYTHONPATH"), self.scratch])
        scripts = self._path(runtime.python).parent
        scripts_folder = str(scripts) if scripts.is_absolute() else None
        variables["PATH"] = _join_present(self._separator, [scripts_folder, variables.get("PATH")])
        if self._environment.sandbox == "local" and self._environment.origin == "virtualenv":
            variables["PYTHONDONTWRITEBYTECODE"] = "1"  # Nothing else keeps the user's virtualenv unchanged.
        return variables


def _join_present(separator: str, parts: Sequence[str | None]) -> str:
    return separator.join(part for part in parts if part)


@contextmanager
def open_workspace(
    environment: Environment,
    tree: Tree,
    settings: Settings,
    store: Store,
    files: Mapping[str, bytes] = {},
    copies: Copies | None = None,
    *,
    reuse_bytecode: bool = False,
) -> Iterator[Workspace]:
    """Open the environment's sandbox with a copy of the tree. `files` go in `scratch`, outside the tree.

    `copies` may hold one that an earlier run in this environment has finished with, and the bytecode that it compiled.
    """
    missing = missing_part(environment, settings, store)
    if missing:
        environment = _replacement_for(environment, missing, tree, settings, store)
    runtime = environment.runtime
    folder = _own_folder(environment, store)
    spec = Spec(image=runtime.image_id, folder=folder, readable=runtime.readable, secrets=settings.secrets())
    if environment.recipe.folder:
        files = {**files, f"{_FOLDER_PLUGIN}.py": _ENTER_FOLDER}
    with open_sandbox(environment.sandbox, settings, store).open(spec) as box, ExitStack() as stack:
        if copies and isinstance(box, HostBox) and box.can_reuse_copies:
            copy = stack.enter_context(copies.lent(box.project_on_host, tree.files))
            _refill(copy, box, tree, runtime.products, runtime.git_tag)
            if reuse_bytecode:
                box.put(box.project, bytecode_files(copy.folder, copies.bytecode_of(tree.files) or ()))
        else:
            copy_tree(box, tree, runtime.products, runtime.git_tag)
        if files:
            box.put(box.scratch, (File(name, data) for name, data in files.items()))
        yield Workspace(box, environment, settings)


def _replacement_for(lost: Environment, missing: str, tree: Tree, settings: Settings, store: Store) -> Environment:
    """Find an environment with the same versions as one that has gone, or raise a fault that says how to get one.

    A run keeps the environment that it began with, so only the other's place on this machine is taken over.
    """
    listed = Environments(store).all(inputs=lost.inputs)
    for record in listed:
        other = record.environment
        if other.can_replace(lost) and not missing_part(other, settings, store):
            place = other.runtime.model_dump(include={"python", "image_id", "name", "readable", "variables"})
            return lost.replace(runtime=lost.runtime.replace(**place))
    message = f"The environment {lost.id} needs {missing}, which has gone."
    if lost.origin != "built":
        raise SandboxFault(f"{message} It is your own {lost.origin}, so put it back.", cause="no_environment")
    repository_ids = {record.repository_id for record in listed if record.environment.id == lost.id}
    repositories = [repository for repository in store.repositories.all() if repository.id in repository_ids]
    paths = [repository.path for repository in repositories if Path(repository.path).is_dir()]
    known = {
        "path": str(Path(paths[0], lost.runtime.member)) if paths else None,
        "ref": tree.snapshot.ref,
        "sandbox": lost.sandbox,
    }
    arguments = {name: value for name, value in known.items() if value} | lost.build_arguments
    step = NextStep("Build it again", "env build", arguments, asks=None if paths else "path")
    # No SandboxFault, which would be recorded as an inconclusive test run and lose the step.
    raise Fault(message, cause="no_environment", steps=[step])
