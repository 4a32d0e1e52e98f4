"""The copy in which tests run."""

import errno

import pytest

from repopilot.domain.errors import SandboxFault
from repopilot.domain.snapshot import FileEntry
from repopilot.sandbox.workspace import files_of, open_workspace
from repopilot.settings import SettingsSource
from tests.environments.interpreter import this_interpreter

SERVE = "python -S -m http.server --bind 127.0.0.1 8000 & until python -S -c '{}' 2>/dev/null; do sleep 0.1; done"
CONNECT = 'import socket; socket.create_connection(("127.0.0.1", 8000))'


def run(environment, tree, store, code, **settings):
    with open_workspace(
        environment, tree, SettingsSource().load(**settings), store, {"ours.py": b"X = 1"}
    ) as workspace:
        return workspace.python(["-c", code], timeout=60)


def test_the_tree_lies_over_the_products(make_tree, store):
    tree = make_tree({"same": "tree", "file": "tree", "folder/a": "tree"})
    product = FileEntry(store.blobs.put(b"product"), 7, "file")
    files = files_of(tree, dict.fromkeys(["same", "file/below", "folder", "folder/b"], product))
    assert {file.path: file.data for file in files} == dict.fromkeys(tree.files, b"tree") | {"folder/b": b"product"}


def test_import_roots_come_before_installed_packages_and_test_variables_are_given_but_not_shown(make_tree, store):
    tree = make_tree({"src/yaml.py": "X = 'snapshot'"})
    code = "import os, ours, yaml; print(ours.X, yaml.X, os.environ['KEY'], len(os.environ['KEY']))"
    done = run(this_interpreter("local", ("src",)), tree, store, code, test_env={"KEY": "hunter2"})
    assert done.output == "1 snapshot [secret] 7\n"


@pytest.mark.bubblewrap
def test_services_run_on_the_sandboxs_own_loopback(make_tree, store):
    assert run(this_interpreter(), make_tree({}), store, CONNECT, services_command=SERVE.format(CONNECT)).ok


def test_a_services_command_that_fails_is_a_fault_and_not_a_test_result(make_tree, store):
    with pytest.raises(SandboxFault, match=r"services command failed \(no database\)"):
        run(this_interpreter("local"), make_tree({}), store, "pass", services_command="echo no database; false; true")


def test_a_command_that_ends_on_a_full_disk_is_a_fault_and_not_a_test_result(store, settings, make_tree, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    tree = make_tree({"a.py": ""})
    with (
        pytest.raises(SandboxFault, match="No space left"),
        open_workspace(this_interpreter("local"), tree, settings, store) as workspace,
    ):
        monkeypatch.setattr("pathlib.Path.write_bytes", full)
        workspace.python(["-c", "exit(1)"], timeout=60)


def test_an_interpreter_that_has_gone_is_a_fault(make_tree, store, tmp_path):
    environment = this_interpreter("local")
    moved = environment.replace(runtime=environment.runtime.replace(readable=(str(tmp_path / "gone"),)))
    with pytest.raises(SandboxFault, match="has gone"):
        run(moved, make_tree({}), store, "pass")
