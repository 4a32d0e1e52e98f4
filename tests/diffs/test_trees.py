"""Diffs between whole trees, held against git in both directions."""

import random
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from repopilot.diffs.changes import changed_files, changed_lines, line_edits, reverted
from repopilot.diffs.reading import apply_diff
from repopilot.diffs.writing import tree_diff
from repopilot.domain.errors import InputError, Refusal
from repopilot.domain.snapshot import Snapshot
from repopilot.source.snapshots import take_snapshot
from repopilot.source.tree import Tree
from tests.projects import committed_project, git, write_files

MODULE = "".join(f"value_{n} = {n}\n" for n in range(30))
NOISE = b"\0" + random.Random(0).randbytes(3000)


@pytest.fixture
def change(store, tmp_path):
    """A repository whose working tree holds one change of every kind, and its trees before and after."""
    before = {"moved.py": "x = 1\n", "edited name.py": MODULE, "run.sh": "true\n", "gone.py": "y = 2\n", "empty": ""}
    before |= {"logo.png": NOISE, "old.png": b"\0old", "to_link": "text\n", "folder/a": "a\n", "dos.txt": "a\r\nb\r\n"}
    root = write_files(tmp_path / "repo", before)
    (root / "link").symlink_to("run.sh")
    committed_project(root, {})
    old = take_snapshot(store, root)
    for name in ("moved.py", "edited name.py", "gone.py", "empty", "old.png", "to_link", "link", "folder/a"):
        (root / name).unlink()
    (root / "folder").rmdir()
    after = {"pkg/moved.py": "x = 1\n", 'café "b".py': MODULE + "z = 3", "logo.png": NOISE + b"more", "folder": "f\n"}
    write_files(root, after | {"new.bin": b"\0new", "pkg/__init__.py": "", "dos.txt": "a\nb\r\n", "latin": b"\xe9\n"})
    (root / "run.sh").chmod(0o755)
    (root / "link").symlink_to("pkg")
    (root / "to_link").symlink_to("run.sh")
    git(root, "add", "--all")
    return root, old, take_snapshot(store, root)


def output(root, *arguments, **options):
    return subprocess.run(["git", *arguments], cwd=root, stdout=subprocess.PIPE, check=True, **options).stdout


def test_git_applies_our_diff_forwards_and_backwards(store, change):
    root, old, new = change
    output(root, "apply", "--reverse", input=tree_diff(old, new).partition(b"diff --git a/to_link")[0])
    assert take_snapshot(store, root).changed_paths(old) == ("to_link",)
    git(root, "reset", "--hard")
    output(root, "apply", input=tree_diff(old, new))
    assert take_snapshot(store, root).files == new.files


def test_we_apply_our_own_diff_and_gits(change):
    root, old, new = change
    assert apply_diff(old, tree_diff(old, new)).files == new.files
    theirs = output(root, "diff", "--cached", "--binary")
    assert b"\ndelta " in theirs
    assert apply_diff(old, theirs).files == new.files
    with pytest.raises(InputError, match="--binary"):
        apply_diff(old, output(root, "diff", "--cached"))


def test_a_copy_is_made_of_the_file_before_its_edit(store, tmp_path):
    root = committed_project(tmp_path / "repo", {"a.py": MODULE})
    old = take_snapshot(store, root)
    write_files(root, {"a.py": MODULE + "more = 1\n", "b.py": MODULE})
    git(root, "add", "--all")
    diff = output(root, "diff", "--cached", "-C")
    assert b"copy from" in diff
    assert apply_diff(old, diff).files == take_snapshot(store, root).files


def test_changed_files_have_their_status(change):
    found = {file.path: (file.status, file.source, file.binary) for file in changed_files(*change[1:])}
    assert found["pkg/moved.py"] == ("renamed", "moved.py", False)
    assert found['café "b".py'] == ("renamed", "edited name.py", False)
    assert found["run.sh"] == ("modified", "run.sh", False)
    assert found["old.png"] == ("deleted", "old.png", True)
    assert found["pkg/__init__.py"] == ("added", None, False)
    assert "moved.py" not in found


def test_no_file_is_put_inside_a_symlink(make_tree):
    link = "diff --git a/out b/out\nnew file mode 120000\n--- /dev/null\n+++ b/out\n@@ -0,0 +1 @@\n+..\n\\ No newline\n"
    inside = "--- /dev/null\n+++ b/out/a.py\n@@ -0,0 +1 @@\n+x = 1\n"
    for diff in (link + inside, inside + link):
        with pytest.raises(Refusal, match=r"not a folder|is a folder"):
            apply_diff(make_tree({"a.py": ""}), diff.encode())


def test_changed_lines_are_numbered_as_python_does_whatever_their_ends():
    assert changed_lines(b"a\r\nb\r\nc", b"a\nnew\nb\nc\nd\n") == [2, 5]
    assert changed_lines(None, b"a\n") == [1]
    assert changed_lines(b"a\nx\nx\nb\n", b"c\nx\nx\nd\n") == [1, 4]


def test_one_edit_can_be_undone_alone():
    old, new = b"a\nb\nc\nd\n", b"A\nb\nd\ne\n"
    assert [reverted(old, new, edit) for edit in line_edits(old, new)] == [
        b"a\nb\nd\ne\n",
        b"A\nb\nc\nd\ne\n",
        b"A\nb\nd\n",
    ]


PIECES = [
    b"a\n",
    b"b\r\n",
    b"\n",
    b"\r",
    b"-- x\n",
    b"++ y\n",
    b"\xe9",
    b"\0",
    b"\xef\xbb\xbf",
    b"@@ -1 +1 @@\r\n",
    b"\\",
]
TREES = st.dictionaries(
    st.sampled_from(["a", "b c", "d/é"]), st.lists(st.sampled_from(PIECES), max_size=8).map(b"".join)
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=200)
@given(TREES, TREES)
def test_any_change_reads_back_to_the_same_bytes(store, before, after):
    old, new = (Tree(Snapshot(files={}), store.blobs).with_files(files) for files in (before, after))
    assert before == after or apply_diff(old, tree_diff(old, new)).files == new.files
