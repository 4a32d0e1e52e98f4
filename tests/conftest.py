import gc
import os
import shutil
import socket
import subprocess
import sys
from collections import Counter

import pytest
from hypothesis import settings as hypothesis_settings

from repopilot.domain.frozen import digest_of
from repopilot.sandbox.bubblewrap import bubblewrap_problem
from repopilot.settings import SettingsSource
from repopilot.source.snapshots import take_snapshot
from repopilot.store.blobs import write_atomically
from repopilot.store.database import Database
from repopilot.store.home import Store
from tests.environments.interpreter import this_interpreter
from tests.forked_pytest import ForkedPytest
from tests.projects import EXAMPLE, committed_project, write_files

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
hypothesis_settings.load_profile("seeded")

_DISTINCT_REPEATS = 3
_SETTINGS_OF_A_RUN = {"test_args", "services_command", "test_timeout", "sandbox_memory_mb", "sandbox_processes"}
_FOLDERS_THAT_MIGRATE = ("store", "faults")
_SERVICE_VARIABLES = ("DOCKER_HOST", "OLLAMA_HOST", "REPOPILOT_BUILD_NETWORK")


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would walk every module and test again.
    gc.set_threshold(50_000)  # As the command line does.


def pytest_runtest_setup(item):
    if item.get_closest_marker("bubblewrap") and not os.environ.get("CI") and (problem := bubblewrap_problem()):
        pytest.skip(problem)


@pytest.fixture(autouse=True)
def isolated(request, tmp_path, monkeypatch):
    """No test sees the developer's settings or keys, or reaches a service that it was not given."""
    services = {name: os.environ.get(name) for name in _SERVICE_VARIABLES}
    for name in list(os.environ):
        if name.startswith("REPOPILOT_") or name.endswith(("_API_KEY", "_BASE_URL", "GITHUB_TOKEN")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("REPOPILOT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("REPOPILOT_EMBEDDER", "none")
    if request.node.get_closest_marker("services"):
        assert services["DOCKER_HOST"] and services["OLLAMA_HOST"], "set DOCKER_HOST and OLLAMA_HOST"
        monkeypatch.setenv("REPOPILOT_BUILD_NETWORK", services["REPOPILOT_BUILD_NETWORK"] or "")
    else:
        monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-docker.sock")
        monkeypatch.setenv("OLLAMA_HOST", request.getfixturevalue("closed_address"))


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("empty"))
    store.database.close()
    return (store.home / "repopilot.db").read_bytes()


@pytest.fixture(autouse=True)
def copied_database(request, monkeypatch, empty_database):
    """A new database is a copy of one that was migrated once, except in the tests of the store and its faults."""
    if request.path.parent.name not in _FOLDERS_THAT_MIGRATE:
        monkeypatch.setattr(Database, "_create", lambda database: write_atomically(database._file, empty_database))


@pytest.fixture(scope="session")
def closed_address():
    """A loopback port that we hold and never listen on: a service that is stopped."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def settings(isolated):
    return SettingsSource().load()


@pytest.fixture
def store(settings):
    return Store(settings.home)


@pytest.fixture
def make_tree(store, tmp_path):
    """`make_tree({"pkg/a.py": "..."})` writes the files under tmp_path/project and snapshots them."""
    return lambda files: take_snapshot(store, write_files(tmp_path / "project", files))


@pytest.fixture
def cli():
    """`cli("runs", "--json")` runs the real command in its own process."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "repopilot", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, **({"input": ""} | options))

    return run


@pytest.fixture
def calculator(tmp_path, store, monkeypatch, forked_pytest):
    """The example as a git repository whose tests run in this interpreter."""
    from repopilot.environments.catalog import adopt
    from repopilot.environments.recipe.inputs import dependency_inputs

    monkeypatch.setenv("REPOPILOT_SANDBOX", "local")
    # Loading the plugins of our own development takes longer than the example's tests.
    monkeypatch.setenv("REPOPILOT_TEST_ENV", '{"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}')
    # Each starts a warm session. The tests that are about them turn them on.
    monkeypatch.setenv("REPOPILOT_SUSPECT_SECONDS", "0")
    monkeypatch.setenv("REPOPILOT_PROOF_SECONDS", "0")
    root = committed_project(shutil.copytree(EXAMPLE, tmp_path / "calculator"), {".gitignore": "__pycache__/\n"})
    inputs = dependency_inputs(take_snapshot(store, root))
    adopt(root, this_interpreter("local").replace(inputs=inputs, packages={"pytest": pytest.__version__}), store)
    return root


@pytest.fixture(scope="session")
def remembered_runs(tmp_path_factory):
    """A folder that the workers of one session share."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if "PYTEST_XDIST_WORKER" in os.environ else own) / "remembered-runs"
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture(scope="session")
def forking_interpreter():
    with ForkedPytest() as server:
        yield server


@pytest.fixture
def forked_pytest(request, monkeypatch):
    """For tests that are not about the sandbox: each run of pytest is real, and is spared importing pytest."""
    if sys.platform != "linux":
        return None
    server = request.getfixturevalue("forking_interpreter")
    server.take_over(monkeypatch)
    return server


@pytest.fixture
def remembered_pytest(monkeypatch, remembered_runs, forked_pytest):
    """For tests that are not about running tests: pytest really runs, and other tests are given what it saw.

    A run is remembered under its tree, request, environment and settings. A repeat of it is a run of its own, so the
    two can disagree.
    """
    from repopilot.runner.cold import PytestRunner
    from repopilot.runner.results import SessionResult

    turns = Counter()

    def run(runner, tree, request, monitor, really=PytestRunner.run):
        settings = runner.settings.model_dump(mode="json", include=_SETTINGS_OF_A_RUN)
        variables = {name: value.get_secret_value() for name, value in runner.settings.test_env.items()}
        key = digest_of([tree.files, request.digest, runner.environment.digest, settings, variables])
        turns[key] += 1
        file = remembered_runs / f"{key}-{turns[key] % _DISTINCT_REPEATS}"
        if file.exists():
            return SessionResult.model_validate_json(file.read_bytes())
        seen = really(runner, tree, request, monitor)
        write_atomically(file, seen.model_dump_json().encode())
        return seen

    monkeypatch.setattr(PytestRunner, "run", run)
