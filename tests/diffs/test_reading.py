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
        DIFF + "\nThat should do it.\n",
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


LONG = "def f():\n" + "".join(f"    x{n} = {n}\n" for n in range(20))


@pytest.mark.parametrize("stray", ["y = 1\n", "    y = 1\n", "\ty = 1\n"])
def test_a_line_with_no_sign_is_named_wherever_in_a_hunk_it_stands(make_tree, stray):
    tree = make_tree({"m.py": LONG})
    lines = canonical_diff(tree, {"m.py": LONG.replace("x3 ", "y3 ").replace("x15 ", "y15 ").encode()}).splitlines(True)
    for index in range(4, len(lines) + 1):
        with pytest.raises(RepoPilotError, match=rf"line {index + 1}\b.*begin|line {index + 1}\b.*Begin"):
            read_diff(tree, b"".join([*lines[:index], stray.encode(), *lines[index:]]))


@pytest.mark.parametrize(("before", "after"), [("\r\n", "\n"), ("\n", "\r\n")])
def test_a_diff_may_convert_every_line_end_of_a_file_but_not_some(make_tree, before, after):
    tree = make_tree({"m.py": LONG.replace("\n", before)})
    converted = LONG.replace("x3", "y3").replace("\n", after).encode()
    assert read_diff(tree, canonical_diff(tree, {"m.py": converted})) == {"m.py": converted}
    with pytest.raises(Refusal, match="both CRLF and LF"):
        read_diff(tree, canonical_diff(tree, {"m.py": tree.read("m.py").replace(before.encode(), after.encode(), 2)}))


@pytest.mark.parametrize(("own", "typed"), [("\r\n", "\n"), ("\n", "\r\n")])
def test_a_new_line_typed_with_the_other_end_takes_the_files(make_tree, own, typed):
    tree = make_tree({"m.py": f"a{own}b{own}"})
    diff = f"--- a/m.py\n+++ b/m.py\n@@ -1,2 +1,3 @@\n a{own}+c{typed} b{own}"
    assert read_diff(tree, diff.encode()) == {"m.py": f"a{own}c{own}b{own}".encode()}


@pytest.mark.parametrize(
    ("before", "body", "line"),
    [
        ("x = 'e'\n", "@@ -1 +1 @@\n-x = 'e'\n+x = 'é'\n", 5),
        ("x = 'é'\n", "@@ -1 +1 @@\n-x = 'é'\n+x = 'e'\n", 4),
        (None, "@@ -0,0 +1 @@\n+x = 'é'\n", 4),
    ],
)
def test_a_diff_saved_in_another_encoding_than_its_file_is_refused(make_tree, before, body, line):
    tree = make_tree({"m.py" if before else "other.py": before or ""})
    with pytest.raises(InputError, match=f"Line {line} .* not utf-8"):
        read_diff(tree, f"--- a/m.py\n+++ b/m.py\n{body}".encode("cp1252"))


def test_characters_that_a_browser_has_replaced_already_are_refused(tree):
    with pytest.raises(InputError, match=r"Line 7 .* not utf-8"):
        read_diff(tree, DIFF.replace("5", "'\ufffd'").encode())


def test_a_pasted_diff_takes_the_encoding_of_its_file(make_tree):
    tree = make_tree({"m.py": b"# coding: cp1252\nx = 1\n"})
    diff = "--- a/m.py\n+++ b/m.py\n@@ -2 +2 @@\n-x = 1\n+x = 'é'\n"
    assert read_diff(tree, diff.encode()) == {"m.py": b"# coding: cp1252\nx = '\xe9'\n"}


@pytest.mark.parametrize(
    ("diff", "cause"),
    [
        (DIFF.replace("\n", "  \n"), "line 4 of the diff differs only in trailing spaces"),
        (DIFF.replace("-b = 2", "-b\t= 2"), "line 6 of the diff differs only in tabs or spaces"),
        (DIFF.replace("-b = 2\n+b = 5", "-b = 0\n+b = 2"), "holds that change already"),
        (DIFF + "\\ No newline at end of file\n", "ends with a newline"),
    ],
)
def test_a_hunk_that_does_not_match_says_why(tree, diff, cause):
    with pytest.raises(Refusal, match=cause):
        read_diff(tree, diff.encode())


@pytest.mark.parametrize(("link", "target", "path"), [("l.py", "pkg/m.py", "l.py"), ("lib", "pkg", "lib/m.py")])
def test_a_diff_through_a_symlink_names_the_link(store, tmp_path, link, target, path):
    root = write_files(tmp_path / "repo", {"pkg/m.py": BEFORE})
    (root / link).symlink_to(target)
    with pytest.raises(Refusal, match=f"a symlink to '{target}'"):
        read_diff(take_snapshot(store, root), DIFF.replace("pkg/m.py", path).encode())
