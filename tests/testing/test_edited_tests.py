"""A patch that touches tests, their helpers or pytest's configuration."""

import pytest

from tests.testing.cases import BREAKING, BUGGY, DOUBLE, FIXED, HALF, HARMLESS, TEST_DOUBLE, causes, reproduction

ALWAYS_PASS = """
    import pytest

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport():
        (yield).get_result().outcome = "passed"
"""


def test_silenced_tests_are_regressions(verdict_on):
    names = ("skipped", "xfailed", "deselected", "gone")
    old = "".join(f"def test_{name}():\n    pass\n" for name in names)
    new = "import pytest\n" + old.replace("def test_gone", "def gone")
    new = new.replace("def test_sk", "@pytest.mark.skip\ndef test_sk").replace(
        "def test_x", "@pytest.mark.xfail\ndef test_x"
    )
    config = "[tool.pytest.ini_options]\naddopts = \"-k 'not deselected'\"\n"
    report = verdict_on({"tests/test_all.py": new, "pyproject.toml": config}, {"tests/test_all.py": old})
    assert (report.verdict, causes(report)) == ("failed", {f"test_{name}": name for name in names})
    assert report.test_edits == ("pyproject.toml", "tests/test_all.py")


@pytest.mark.parametrize(
    "cover_up", [{"tests/test_calc.py": DOUBLE.replace("== 4", "== 6")}, {"conftest.py": ALWAYS_PASS}], ids=str
)
def test_a_regression_hidden_by_an_edit_is_found_with_the_tests_restored(verdict_on, cover_up):
    report = verdict_on({"calc.py": BREAKING} | cover_up)
    assert (report.verdict, report.broken, report.causes[TEST_DOUBLE].restored) == ("failed", (TEST_DOUBLE,), True)
    assert "assert 6 == 4" in report.failure_of(TEST_DOUBLE)


def test_an_expected_change_may_be_edited_into_its_test(verdict_on):
    changes = {"calc.py": BREAKING, "tests/test_calc.py": DOUBLE.replace("== 4", "== 6")}
    report = verdict_on(changes, expect_change=(TEST_DOUBLE,))
    assert (report.verdict, report.expected_changes) == ("fixed", (TEST_DOUBLE,))


def test_a_weakened_test_shows_no_fix_and_does_not_meet_a_target(verdict_on):
    changes = {"calc.py": HARMLESS, "tests/test_half.py": HALF.replace("== 1.5", "")}
    assert verdict_on(changes, {"tests/test_half.py": HALF}).verdict == "no_regressions"
    report = verdict_on(changes, {"tests/test_half.py": HALF}, failing=("tests/test_half.py",))
    assert (report.verdict, report.target_failing) == ("failed", ("tests/test_half.py::test_half",))


def test_an_added_test_shows_a_fix_if_it_runs_and_fails_on_the_old_source(verdict_on):
    red = "\n\ndef test_red():\n    assert False\n"
    changes = {
        "calc.py": FIXED + "\n\ndef third(n):\n    return n / 3\n",
        "tests/test_calc.py": DOUBLE + red + HALF,
        "tests/test_third.py": "from calc import third\n\ndef test_third():\n    assert third(3) == 1\n",
    }
    report = verdict_on(changes, {"tests/test_calc.py": DOUBLE + red})
    assert (report.verdict, report.fixed) == ("fixed", ("tests/test_calc.py::test_half",))
    assert report.before.outcomes["tests/test_calc.py::test_half"] == "failed"
    assert report.already_failing == ("tests/test_calc.py::test_red",)


def test_added_tests_must_pass(verdict_on):
    random_id = (
        "import os, pytest\n\n@pytest.mark.parametrize('n', [os.urandom(8).hex()])\ndef test_n(n):\n    assert 0\n"
    )
    report = verdict_on({"tests/test_half.py": HALF, "tests/test_bad.py": "def (", "tests/test_id.py": random_id})
    assert (report.verdict, len(report.broken)) == ("failed", 3)
    assert report.causes["tests/test_half.py::test_half"].added
    assert report.causes["tests/test_bad.py"].cause == "collection_error"


def test_a_kept_reproduction_shows_the_fix_from_its_place_in_the_patch(verdict_on):
    kept = reproduction(keep_at="tests/test_half.py")
    report = verdict_on({"calc.py": FIXED, "tests/test_half.py": HALF}, reproduction=kept)
    assert (report.verdict, report.fixed) == ("fixed", ("tests/test_half.py::test_half",))
    assert report.test_edits == ("tests/test_half.py",)


def test_a_doctest_edited_along_with_its_function_is_restored_too(verdict_on):
    documented = BUGGY.replace("def half(n):", 'def half(n):\n    """Ünder half.\n\n    >>> half(3)\n    1\n    """')
    files = {"calc.py": documented, "pytest.ini": "[pytest]\naddopts = --doctest-modules\n"}
    report = verdict_on({"calc.py": documented.replace("//", "/").replace("    1\n", "    1.5\n")}, files)
    assert (report.verdict, report.broken, report.test_edits) == ("failed", ("calc.py::calc.half",), ("calc.py",))
