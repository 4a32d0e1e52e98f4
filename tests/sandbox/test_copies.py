"""A copy that one run has finished with holds nothing of that run for the next."""

import os
import py_compile
import struct
import sys
from functools import partial
from pathlib import Path

import pytest

from repopilot.sandbox.copies import shared_copies
from repopilot.sandbox.workspace import open_workspace
from tests.environments.interpreter import this_interpreter
from tests.projects import write_files

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Copies are reused only on Linux.")

FILES = {"a.py": "A = 1\n", "pkg/b.py": "B = 1\n", "pkg/deep/c.py": "C = 1\n"}


@pytest.fixture
def opened(settings, store):
    with shared_copies() as copies:
        yield partial(open_workspace, this_interpreter("local"), settings=settings, store=store, copies=copies)


def contents(workspace):
    top = Path(workspace.project)
    found = {}
    for path in (top, *top.rglob("*")):
        found[str(path.relative_to(top))] = (path.lstat().st_mode, path.read_bytes() if path.is_file() else None)
    return found


def rewrite_with_the_old_time(top):
    status = (top / "a.py").stat()
    while (top / "a.py").stat().st_ctime_ns == status.st_ctime_ns:  # Starting a program takes longer than a tick.
        (top / "a.py").write_text("A = 2\n")
        os.utime(top / "a.py", ns=(status.st_atime_ns, status.st_mtime_ns))


def swap_a_folder_for_a_link(top):
    (top / "pkg").rename(top / "other")
    (top / "pkg").symlink_to("other")


TRACES = {
    "edit": rewrite_with_the_old_time,
    "bytecode": lambda top: write_files(top, {"pkg/__pycache__/b.pyc": "forged"}),
    "deletion": lambda top: (top / "pkg/b.py").unlink(),
    "mode of a folder": lambda top: (top / "pkg").chmod(0o500),
    "mode of the top": lambda top: top.chmod(0o777),
    "link": swap_a_folder_for_a_link,
}


@pytest.mark.parametrize("leave", TRACES.values(), ids=TRACES)
def test_the_next_run_finds_no_trace(opened, make_tree, leave):
    tree = make_tree(FILES)
    with opened(tree) as workspace:
        fresh = contents(workspace)
        leave(Path(workspace.project))
    with opened(tree) as workspace:
        assert contents(workspace) == fresh


def compile_b(workspace):
    py_compile.compile(f"{workspace.project}/pkg/b.py", invalidation_mode=py_compile.PycInvalidationMode.TIMESTAMP)


def bytecode_in(workspace):
    return list(Path(workspace.project).rglob("*.pyc"))


def test_bytecode_is_made_to_fit_another_copy_of_the_same_tree(opened, make_tree, monkeypatch):
    tree = make_tree(FILES)
    with opened(tree) as workspace:
        compile_b(workspace)
    with opened(tree) as workspace:
        (Path(workspace.project) / "pkg/b.py").unlink()
    write_bytes = Path.write_bytes
    monkeypatch.setattr(Path, "write_bytes", lambda path, data: (write_bytes(path, data), os.utime(path, (7, 7))))
    with opened(tree, reuse_bytecode=True) as workspace:
        (file,) = bytecode_in(workspace)
        assert file.read_bytes()[4:16] == struct.pack("<III", 0, 7, len(FILES["pkg/b.py"]))


def test_bytecode_never_reaches_another_tree(opened, make_tree):
    tree = make_tree(FILES)
    with opened(tree) as workspace:
        compile_b(workspace)
    with opened(tree.with_files({"a.py": b""}), reuse_bytecode=True) as workspace:
        assert bytecode_in(workspace) == []


def test_the_bytecode_of_a_module_that_a_run_rewrote_is_dropped(opened, make_tree):
    tree = make_tree(FILES)
    with opened(tree) as workspace:
        write_files(Path(workspace.project), {"pkg/b.py": "B = 22\n"})
        compile_b(workspace)
    with opened(tree, reuse_bytecode=True) as workspace:
        assert bytecode_in(workspace) == []


def test_a_copy_of_one_tree_becomes_a_copy_of_another(opened, make_tree, settings, store):
    tree = make_tree(FILES)
    other = tree.with_files({"a.py": b"A = 2\n", "pkg/deep/c.py": None, "pkg/b.py": None, "pkg/b.py/d.py": b""})
    with opened(tree):
        pass
    with opened(other) as reused, open_workspace(this_interpreter("local"), other, settings, store) as fresh:
        assert contents(reused) == contents(fresh)


def test_a_file_that_is_the_same_is_not_written_again(opened, make_tree, monkeypatch):
    monkeypatch.setattr("repopilot.sandbox.host._tmpfs_devices", set)
    tree = make_tree(FILES)
    with opened(tree) as workspace:
        written = Path(workspace.project, "pkg/b.py").stat()
    with opened(tree.with_files({"a.py": b""})) as workspace:
        assert Path(workspace.project, "pkg/b.py").stat() == written
