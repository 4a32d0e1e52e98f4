import contextlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from repopilot.diffs.reading import read_diff
from repopilot.diffs.writing import canonical_diff
from repopilot.domain.errors import InputError, Refusal, RepoPilotError
from repopilot.source.snapshots import take_snapshot
from tests.projects import committed_project, git, write_files

BEFORE = "a = 1\n\nb = 2\nc = 3\n"
AFTER = b"a = 1\n\nb = 5\nc = 3\n"
DIFF = "--- a/pkg/m.py\n+++ b/pkg/m.py\n@@ -1,4 +1,4 @@\n a = 1\n \n-b = 2\n+b = 5\n c = 3\n"


@pytest.fixture
def tree(make_tree):
    return make_tree({"pkg/m.py": BEFORE})


@pytest.mark.parametrize(
    "diff",
    [
        DIFF,
        DIFF.replace("\n", "\r\n"),
        DIFF.replace("\n", "\r"),
        "\ufeff" + DIFF,
        DIFF.rstrip("\n"),
        f"Here it is:\n\n```diff\n{DIFF}```\n",
        DIFF.replace("a/", "").replace("b/", ""),
        DIFF.replace("a/", "old/").replace("b/", "new/").replace(".py\n", ".py\t2024-01-01 10:00:00\n"),
        DIFF.replace("a/pkg/m.py", "pkg/m.py.orig").replace("b/", "./"),
        DIFF.replace("\n \n", "\n\n"),
        DIFF.replace("-1,4 +1,4", "-11,4 +11,4"),
        DIFF + "\n\n",
    ],
)
def test_a_diff_is_read_as_people_save_it(tree, diff):
    assert read_diff(tree, diff.encode()) == {"pkg/m.py": AFTER}


def test_a_series_from_format_patch_is_read_with_quoted_names_and_a_subfolder(store, tmp_path):
    root = committed_project(tmp_path / "repo", {"sub/café m.py": "x = 1\n", "sub/gone.py": "y = 1\n"})
    tree = take_snapshot(store, root / "sub")
    (root / "sub/gone.py").unlink()
    for value in (2, 3):
        write_files(root, {"sub/café m.py": f"x = {value}\n", "sub/new.py": "z = 1", "sub/empty.py": ""})
        git(root, "add", "--all")
        git(root, "commit", "-m", "Change\n\n- one thing\n- another")
    diff = git(root, "format-patch", "--stdout", "--no-renames", "-2").encode()
    assert read_diff(tree, diff) == {"café m.py": b"x = 3\n", "gone.py": None, "new.py": b"z = 1", "empty.py": b""}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a = 1\r\nb = 2\r\n", b"a = 1\r\nb = 3\r\nc = 4\r\n"),
        (b"\xef\xbb\xbfa = 1\nb = 2\n", b"\xef\xbb\xbfa = 2\nb = 2\n"),
        (b"# coding: cp1252\nx = '\x80'\n", b"# coding: cp1252\nx = '\x80\xe9'\n"),
        (b"x = '\xe9'\ny = 1\n", b"x = '\xe9\xe9'\ny = 1\n"),
        (b"a = 1\nb = 2", b"a = 1\nb = 2\n"),
        (b"a = 1\nb = 2\n", b"a = 1\nb = 3"),
    ],
)
def test_our_own_diff_reads_back_to_the_same_bytes(make_tree, before, after):
    tree = make_tree({"m.py": before})
    assert read_diff(tree, canonical_diff(tree, {"m.py": after})) == {"m.py": after}


def test_a_diff_pasted_with_lf_keeps_the_files_crlf(make_tree):
    tree = make_tree({"pkg/m.py": BEFORE.replace("\n", "\r\n")})
    assert read_diff(tree, DIFF.encode()) == {"pkg/m.py": AFTER.replace(b"\n", b"\r\n")}


@pytest.mark.parametrize(
    ("diff", "error", "message"),
    [
        ("just words\n", InputError, "names no file"),
        (DIFF.replace("+b = 5", "b = 5"), InputError, "at line 7"),
        (DIFF.replace("@@ -", "\x1b[36m@@ -"), InputError, "--no-color"),
        (DIFF.replace("-1,4", "-" + "9" * 5000), InputError, "at line 3"),
        (DIFF + "+d = 4\n", InputError, "at line 9"),
        (DIFF.replace(" c = 3\n", ""), InputError, "at line 7"),
        (DIFF.replace("@@ -1,4 +1,4 @@", "@@"), InputError, "no @@ hunk"),
        (DIFF.replace("-b = 2", "-b = 9"), Refusal, "line 3 of the diff does not match pkg/m.py"),
        (DIFF.replace("pkg/m", "pkg/other"), Refusal, "not in the repository"),
        (DIFF.replace("pkg/m", "../m"), Refusal, "not a file inside"),
        ("diff --git a/pkg/m.py b/pkg/m.py\nold mode 100644\nnew mode 100755\n", Refusal, "mode"),
        ("diff --git a/pkg/m.py b/n.py\nrename from pkg/m.py\nrename to n.py\n", Refusal, "--no-renames"),
    ],
)
def test_a_bad_diff_is_refused_with_its_cause(tree, diff, error, message):
    with pytest.raises(error, match=message):
        read_diff(tree, diff.encode())


def test_utf16_is_named_as_the_cause(tree):
    with pytest.raises(InputError, match="UTF-16"):
        read_diff(tree, DIFF.encode("utf-16"))


ODD_LINES = ["@@ -0,0 +0,0 @@\n", "\\ No newline at end of file\n", "--- /dev/null\n", '+++ "\\9\n', "+++ \n", "\n"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=300)
@given(st.lists(st.sampled_from([*DIFF.splitlines(keepends=True), *ODD_LINES, DIFF]), max_size=8))
def test_any_text_gives_files_or_an_error_of_ours(tree, lines):
    with contextlib.suppress(RepoPilotError):
        assert read_diff(tree, "".join(lines).encode())
