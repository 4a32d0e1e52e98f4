"""The user's own virtualenv or image."""

import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from repopilot.domain.errors import InputError, Refusal
from repopilot.environments.adoption import adopt_virtualenv, environment_from_image
from repopilot.environments.catalog import NoEnvironment, find_environment, remove_environment
from repopilot.sandbox.docker import DockerSandbox
from repopilot.sandbox.protocol import Spec
from repopilot.settings import SettingsSource
from repopilot.source.snapshots import take_snapshot
from tests.projects import committed_project, git, write_files

PROJECT = {
    ".gitignore": "_version.py\n",
    "src/shop/__init__.py": "from ._version import version\nCOPY = 'snapshot'\n",
    "src/shop/_version.py": "version = '1'\n",
    "tests/test_shop.py": "import shop\ndef test_which_copy():\n    assert shop.COPY == 'snapshot'\n",
}


@pytest.fixture
def root(tmp_path):
    return write_files(tmp_path / "project", PROJECT)


@pytest.fixture
def bare(tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    return tmp_path / "venv"


@pytest.fixture
def virtualenv(bare, tmp_path):
    """With our pytest, and with another checkout of the project in editable mode."""
    other = write_files(tmp_path / "other", {"shop/__init__.py": "COPY = 'other'\n"})
    next(bare.glob("lib/*/site-packages")).joinpath("links.pth").write_text(
        f"{other}\n{sysconfig.get_path('purelib')}\n"
    )
    return bare


def adopt(root, python, store, sandbox="local"):
    settings = SettingsSource().load(sandbox=sandbox, test_env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    return adopt_virtualenv(root, python, take_snapshot(store, root), settings, store)


@pytest.mark.parametrize("sandbox", ["local", pytest.param("auto", marks=pytest.mark.bubblewrap)])
def test_a_virtualenv_runs_the_snapshot_with_its_generated_files_and_stays_as_it_was(root, virtualenv, store, sandbox):
    before = sorted(virtualenv.parent.glob("[vo]*/**/*"))
    environment = adopt(root, virtualenv, store, sandbox)
    assert (environment.tests.passed, environment.tests.failed) == (1, 0)
    assert environment.sandbox == {"auto": "bubblewrap"}.get(sandbox, sandbox)
    settings = SettingsSource().load(sandbox=sandbox)
    assert find_environment(root, take_snapshot(store, root), settings, store) == environment
    remove_environment(environment.id, settings, store)
    assert sorted(virtualenv.parent.glob("[vo]*/**/*")) == before


def test_an_environment_with_no_isolation_is_used_only_when_asked_for(root, virtualenv, settings, store):
    environment, tree = adopt(root, virtualenv, store), take_snapshot(store, root)
    with pytest.raises(NoEnvironment, match="the sandbox is set to local"):
        find_environment(root, tree, settings, store)
    assert find_environment(root, tree, settings, store, id=environment.id[:6]) == environment
    changed = tree.with_files({"requirements.txt": b"six"})
    assert "other dependency files" in find_environment(root, changed, settings, store, id=environment.id).notices[-1]


def test_what_cannot_be_adopted_is_refused_with_its_cause(root, bare, store):
    with pytest.raises(Refusal, match="does not have pytest"):
        adopt(root, bare / "bin/python", store)
    with pytest.raises(InputError, match="not a Python interpreter"):
        adopt(root, root / "absent", store)
    with pytest.raises(InputError, match="cannot run in Docker"):
        adopt(root, Path(sys.executable), store, "docker")


@pytest.mark.services
def test_an_image_runs_the_snapshot_and_not_its_own_copy_and_is_never_pulled(root, settings, store):
    tree, docker = take_snapshot(store, root), DockerSandbox(settings, store)
    name = f"repopilot-test:{root.parent.name[-8:]}{id(tree)}"
    with pytest.raises(Refusal, match="never pulls"):
        environment_from_image(root, name, tree, settings, store)
    script = """pip install -q pytest; mkdir -p /checkout/src/shop; cd /checkout/src/shop
        echo "COPY = 'other'" > __init__.py; echo "version = '1'" > _version.py
        echo /checkout/src > "$(python -c 'import site; print(site.getsitepackages()[0])')/links.pth"
    """
    with docker.open(Spec(image="python:3.12-slim", installs=True, network=True)) as box:
        assert box.run(["sh", "-ec", script], timeout=300).ok
        box.save(name)
    try:
        environment = environment_from_image(root, name, tree, settings, store)
        assert (environment.tests.passed, environment.tests.failed) == (1, 0)
        assert environment_from_image(root, name, tree, settings, store) == environment
    finally:
        docker.engine.remove(name)


def test_a_second_worktree_gets_what_the_first_ones_install_generated_and_tests_can_ask_git(bare, tmp_path, store):
    asks_git = """import shop, subprocess
def test_git():
    def git(*words): return subprocess.check_output(["git", *words], text=True).split()
    assert git("describe") == ["v1.2"] and git("ls-files", "src") == ["src/shop/__init__.py"]
    assert not git("status", "--porcelain", "--untracked-files=no")
"""
    first = committed_project(
        tmp_path / "first", PROJECT | {"tests/test_git.py": asks_git, "src/shop/old_version.py": ""}
    )
    git(first, "tag", "v1.2")
    git(first, "worktree", "add", "--detach", second := tmp_path / "second")
    (second / "src/shop/old_version.py").unlink()
    links = f"{first / 'src'}\n{sysconfig.get_path('purelib')}\n"
    next(bare.glob("lib/*/site-packages")).joinpath("links.pth").write_text(links)
    environment = adopt(second, bare, store)
    assert list(environment.runtime.products) == ["src/shop/_version.py"]
    assert (environment.tests.passed, environment.tests.failed) == (2, 0)
