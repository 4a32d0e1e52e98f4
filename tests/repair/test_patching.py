import random
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from repopilot.diffs.policy import PatchPolicy, check_scope, make_patch
from repopilot.diffs.writing import canonical_diff
from repopilot.domain.errors import Refusal
from repopilot.domain.patch import Replacement
from repopilot.repair.search_replace import apply_replacements
from repopilot.source.snapshots import take_snapshot
from tests.projects import committed_project, git, write_files


def replace(tree, *pairs, path="a.py"):
    return apply_replacements(tree, [Replacement(path=path, old=old, new=new) for old, new in pairs])


def git_apply(root, diff):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "fix.patch").write_bytes(diff)
        git(root, "apply", Path(folder, "fix.patch"))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a = 1\nb = 2\nc = 3\n", b"a = 1\nb = 4\nd = 5\nc = 3\n"),
        (b"a = 1\r\nb = 2\r\nc = 3\r\n", b"a = 1\r\nb = 4\r\nd = 5\r\nc = 3\r\n"),
        (b"a = 1\nb = 2\r\nc = 3\n", b"a = 1\nb = 4\r\nd = 5\r\nc = 3\n"),
        (b"\xef\xbb\xbfa = 1\nb = 2\n", b"\xef\xbb\xbfa = 1\nb = 4\nd = 5\n"),
        (
            b"# coding: cp1252\n# \x80 caf\xe9\na = 1\nb = 2\n",
            b"# coding: cp1252\n# \x80 caf\xe9\na = 1\nb = 4\nd = 5\n",
        ),
        (b"a = 1\nb = 2\n# caf\xe9\n", b"a = 1\nb = 4\nd = 5\n# caf\xe9\n"),
        (b"if x:\n\tpass\n\x0c\na = 1\nb = 2", b"if x:\n\tpass\n\x0c\na = 1\nb = 4\nd = 5"),
        (b"a = 1\r\nb = 2", b"a = 1\r\nb = 4\r\nd = 5"),
    ],
    ids=["lf", "crlf", "mixed", "bom", "cp1252", "undeclared", "tabs-no-newline", "crlf-no-newline"],
)
def test_untouched_bytes_are_kept_and_git_applies_the_diff(make_tree, tmp_path, before, after):
    tree = make_tree({"a.py": before})
    contents = replace(tree, ("a = 1\nb = 2\n", "a = 1\nb = 4\nd = 5\n"))
    assert contents == {"a.py": after}
    git_apply(tmp_path / "project", canonical_diff(tree, contents))
    assert (tmp_path / "project/a.py").read_bytes() == after


@pytest.mark.parametrize("name", ["with space.py", "café/é.py", 'quo"te.py'])
def test_git_applies_unusual_paths_in_a_subfolder_from_either_place(store, tmp_path, name):
    root = committed_project(tmp_path / "repo", {f"sub/{name}": "x = 1\n"})
    tree = take_snapshot(store, root / "sub")
    diff = canonical_diff(tree, replace(tree, ("1", "2"), path=name))
    for place in (root, root / "sub"):
        git_apply(place, diff)
        assert (root / "sub" / name).read_text() == "x = 2\n"
        git(root, "checkout", "--", ".")


file_content = st.none() | st.lists(st.sampled_from([b"a", b"-- b", b"\n", b"\r\n", b"\r", b"\xe9", b"\\"])).map(
    b"".join
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(old=file_content, new=file_content)
def test_git_turns_any_old_bytes_into_the_new_ones(make_tree, old, new):
    if old == new:
        return
    tree = make_tree({}).with_files({"a.txt": old})
    with tempfile.TemporaryDirectory() as folder:
        root = write_files(Path(folder), {} if old is None else {"a.txt": old})
        git_apply(root, canonical_diff(tree, {"a.txt": new}))
        assert ((root / "a.txt").read_bytes() if (root / "a.txt").exists() else None) == new


@pytest.mark.parametrize("seed", range(3))
def test_a_long_file_keeps_its_mixed_endings_and_its_diff_holds_only_the_changes(make_tree, tmp_path, seed):
    chance = random.Random(seed)
    lines = [line + chance.choice(["\n", "\r\n"]) for n in range(3000) for line in (f"f{n}()", "pass", "")]
    tree, changed = make_tree({"a.py": "".join(lines)}), chance.sample(range(3000), 60)
    contents = replace(tree, *((f"f{n}()", f"g{n}()") for n in changed))
    for n in changed:
        lines[3 * n] = lines[3 * n].replace("f", "g")
    assert contents == {"a.py": "".join(lines).encode()}
    assert canonical_diff(tree, contents).count(b"\n-") == 1 + len(changed)

    lines[100:100] = lines[5000:5030] + [lines.pop() for _ in range(40)]
    git_apply(tmp_path / "project", canonical_diff(tree, {"a.py": "".join(lines).encode()}))
    assert (tmp_path / "project/a.py").read_bytes() == "".join(lines).encode()


def test_replacements_apply_in_any_order(make_tree):
    tree = make_tree({"a.py": "a = 1\nb = 2\n"})
    assert replace(tree, ("b = 2", "b = 1"), ("a = 1", "a = 2")) == {"a.py": b"a = 2\nb = 1\n"}


def test_an_empty_quotation_creates_a_file(make_tree):
    assert replace(make_tree({"a.py": ""}), ("", "x = 1\n"), path="new.py") == {"new.py": b"x = 1\n"}


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([("b = 2", "b = 3"), ("missing", "x")], "is not in a.py"),
        ([("a = 1", "a = 2")], "at lines 1 and 3"),
        ([("a = 1\nb", "x"), ("b = 2", "y")], "overlap at line 2"),
        ([("", "x")], "exists already"),
    ],
)
def test_stale_ambiguous_and_overlapping_replacements_are_refused(make_tree, pairs, message):
    with pytest.raises(Refusal, match=message):
        replace(make_tree({"a.py": "a = 1\nb = 2\na = 1\n"}), *pairs)


def test_a_character_that_the_encoding_lacks_is_refused(make_tree):
    with pytest.raises(Refusal, match=r"\\u2603"):
        replace(make_tree({"a.py": "# coding: latin-1\nx = 'a'\n"}), ("'a'", "'☃'"))


def test_undecodable_bytes_survive_an_edit_to_their_line_or_the_edit_is_refused(make_tree):
    tree = make_tree({"a.py": b"x = 1  # caf\xe9\n"})
    assert replace(tree, ("x = 1", "x = 2")) == {"a.py": b"x = 2  # caf\xe9\n"}
    with pytest.raises(Refusal, match="would lose them"):
        replace(tree, ("1  # caf\ufffd", "2  # caf\ufffd"))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"b.py": b"y = 2\n"}, "outside the approved scope"),
        ({"new.py": b"y = 2\n"}, "outside the approved scope"),
        ({"a.py": b"x = 1\n"}, "changes nothing"),
        ({"a.py": b"x = '\0'\n"}, "binary"),
        ({"a.py": b"x = 1\n" * 20_000}, "limit is 100,000"),
    ],
)
def test_the_policy_refuses(make_tree, contents, message):
    tree = make_tree({"a.py": "x = 1\n", "b.py": "y = 1\n"})
    with pytest.raises(Refusal, match=message):
        make_patch(tree, contents, PatchPolicy(scope=("a.py",)))


@pytest.mark.parametrize(
    "paths",
    [
        ["../x.py"],
        ["/etc/x"],
        ["C:\\x.py"],
        [".git/config"],
        [".env"],
        ["pkg"],
        ["pkg/A.py"],
        ["logo.png"],
        ["link.py"],
        ["linked/a.py"],
        [f"{n}.py" for n in range(6)],
    ],
    ids=str,
)
def test_a_scope_holds_a_few_text_files_of_the_project(make_tree, tmp_path, paths):
    root = write_files(tmp_path / "project", {"pkg/a.py": "", "logo.png": b"\x89PNG\0"})
    (root / "link.py").symlink_to("pkg/a.py")
    (root / "linked").symlink_to("pkg")
    with pytest.raises(Refusal):
        check_scope(make_tree({}), paths, max_files=5)
