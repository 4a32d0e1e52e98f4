"""A green verdict needs evidence for each part of the change, and says what it has none for."""

from dataclasses import replace

import pytest

from repopilot.domain.monitor import SILENT
from repopilot.domain.plan import Checks
from repopilot.domain.snapshot import Skipped
from repopilot.judge import repeats
from repopilot.judge.baseline import baseline_request
from repopilot.judge.evaluate import evaluate
from repopilot.judge.policy import CHECK
from repopilot.runner.guest.dropped_options import without_options
from repopilot.runner.observation import observe
from repopilot.runner.request import Selection
from repopilot.runner.results import Result, SessionResult
from repopilot.runner.scrubbing import Scrubber
from repopilot.sandbox.protocol import Completed
from repopilot.source.tree import Tree
from tests.judge.cases import BREAKING, BUGGY, DOUBLE, FIXED, HALF, HARMLESS, TEST_DOUBLE, judged, reproduction

TEST_HALF = "tests/test_half.py::test_half"
NEEDS_VARIABLE = "import os, calc\n\ndef test_half():\n    assert calc.half(4) == int(os.environ['TWO'])\n"


@pytest.fixture
def checked(verdict_on):
    return lambda changes, files={}, **checks: verdict_on(changes, files, policy=CHECK, **checks)


def causes_of(report):
    return [(gap.cause, gap.hides_regressions) for gap in report.gaps]


def test_each_changed_file_is_run_read_a_test_prose_or_unreached(checked):
    files = {
        "shop/__init__.py": "",
        "shop/rates.csv": "1",
        "shop/active.sql": "SELECT 1",
        "shop/mail.md": "Dear",
        "shop/old.py": "def gone():\n    return 1\n",
        "shop/noted.py": "X = 1\n",
        "tests/test_rates.py": "def test_rates():\n    assert open('shop/rates.csv').read()\n",
    }
    changes = {
        "calc.py": BUGGY.replace("n * 2", "n + n"),
        "shop/rates.csv": "2",
        "shop/active.sql": "SELEC 1",
        "shop/mail.md": "Hello",
        "shop/old.py": None,
        "shop/noted.py": "X = 1  # One.\n",
        "tests/test_more.py": DOUBLE,
        "README.md": "Words.",
    }
    report = checked(changes, files)
    assert {file.path: (file.state, file.tests) for file in report.reach} == {
        "README.md": ("prose", 0),
        "calc.py": ("run", 2),
        "shop/active.sql": ("unreached", 0),
        "shop/mail.md": ("unreached", 0),
        "shop/noted.py": ("prose", 0),
        "shop/old.py": ("unreached", 0),
        "shop/rates.csv": ("read", 1),
        "tests/test_more.py": ("test", 0),
    }
    assert (report.verdict, causes_of(report)) == ("no_regressions", [("unreached", False)])
    assert "shop/active.sql; shop/mail.md; the deleted shop/old.py" in report.gaps[0].message


def test_importing_a_module_does_not_reach_its_changed_function_and_skips_give_their_reasons(checked):
    skipped = "import pytest\n" + HALF.replace("def ", "@pytest.mark.skip('needs Windows')\ndef ")
    files = {
        "tests/test_half.py": skipped,
        "tests/test_frames.py": "import calc, pytest\npytest.importorskip('absent')",
    }
    report = checked({"calc.py": FIXED}, files)
    assert report.summary.endswith("No passing test was seen to reach the change.")
    assert report.gaps[0].message == (
        "No passing test was seen to reach `half` in calc.py. "
        "Skipped: needs Windows (1), could not import 'absent': No module named 'absent' (1)."
    )


def test_a_changed_constant_is_reached_by_the_tests_of_its_module(checked):
    report = checked({"calc.py": HARMLESS})
    assert ([file.state for file in report.reach], report.gaps) == (["run"], ())


WITH_HELPER = BUGGY.replace("n // 2", "floor(n / 2)") + "\n\ndef floor(n):\n    return int(n)\n"


@pytest.mark.parametrize(
    ("files", "added", "checks", "gaps"),
    [
        ({"tests/test_half.py": HALF}, {}, {}, []),
        ({}, {"tests/test_half.py": HALF}, {}, []),
        ({}, {}, {"reproduction": reproduction()}, []),
        ({"tests/test_half.py": HALF, "calc.py": WITH_HELPER.replace("floor(n / 2)", "n // 2")}, {}, {}, ["unreached"]),
    ],
    ids=["old test", "new test", "reproduction", "never called"],
)
def test_a_removed_function_is_reached_by_the_fixed_test_that_ran_it(checked, files, added, checks, gaps):
    report = checked({"calc.py": FIXED} | added, {"calc.py": WITH_HELPER} | files, **checks)
    assert report.verdict == "fixed"
    assert [gap.cause for gap in report.gaps] == gaps


def test_a_change_to_code_is_inconclusive_when_no_test_passes(checked):
    files = {"tests/test_calc.py": NEEDS_VARIABLE}
    report = checked({"calc.py": FIXED}, files)
    assert (report.verdict, causes_of(report)) == ("inconclusive", [("no_passing_test", True)])
    assert "KeyError: 'TWO'" in report.summary
    assert checked({"README.md": "Words."}, files).verdict == "no_regressions"


BRANCHING = BUGGY.replace("    return n // 2", "    if n == 0:\n        return 0\n    return n // 2")
SCALED = BUGGY.replace("n // 2", "n // BY") + "\nBY = 2\n"
ZERO = "import calc\n\ndef test_zero():\n    assert calc.half(0) == 0\n"
NO_DATABASE = "import calc, pytest\n@pytest.fixture\ndef db():\n    raise OSError\ndef test_half(db):\n    pass\n"
VARIABLE_FIRST = "import os, calc\n\ndef test_it():\n    assert int(os.environ['TWO']) == calc.half(4)\n"


@pytest.mark.parametrize(
    "files, source, place",
    [
        ({"tests/test_half.py": NEEDS_VARIABLE}, FIXED, "`half` in calc.py"),
        ({"tests/test_half.py": VARIABLE_FIRST}, FIXED, "`half` in calc.py"),
        ({"tests/test_half.py": NO_DATABASE}, FIXED, "`half` in calc.py"),
        ({"tests/test_half.py": "import absent\n" + HALF}, FIXED, "`half` in calc.py"),
        ({"tests/test_half.py": NEEDS_VARIABLE, "calc.py": SCALED}, SCALED.replace("= 2", "= 3"), "changed values"),
        (
            {"tests/test_half.py": NEEDS_VARIABLE, "tests/test_zero.py": ZERO, "calc.py": BRANCHING},
            BRANCHING.replace("// 2", "// 3"),
            "line 4 of calc.py",
        ),
    ],
    ids=["function", "fails before the call", "set-up", "collection", "constant", "branch"],
)
def test_changed_code_that_only_red_tests_reach_is_inconclusive(checked, files, source, place):
    report = checked({"calc.py": source}, files)
    assert (report.verdict, causes_of(report)) == ("inconclusive", [("failing_tests", True)])
    assert place in report.summary


def test_a_red_test_beside_passing_ones_is_shown_when_it_fails_differently(checked):
    files = {"tests/test_half.py": HALF.replace("1.5", "7"), "tests/test_zero.py": ZERO}
    report = checked({"calc.py": FIXED}, files)
    assert (report.verdict, causes_of(report)) == ("no_regressions", [("failing_tests", False)])
    assert (
        f"{TEST_HALF} now fails with `assert 1.5 == 7`, where it failed with `assert 1 == 7`" in report.gaps[0].message
    )


def test_a_red_test_that_has_nothing_to_do_with_the_change_is_no_gap(checked):
    report = checked({"calc.py": BUGGY.replace("n * 2", "n + n")}, {"tests/test_half.py": HALF})
    assert (report.verdict, report.gaps) == ("no_regressions", ())


@pytest.mark.parametrize("opened, verdict", [("cases/a.json", "inconclusive"), ("other.json", "no_regressions")])
def test_a_missing_file_hides_regressions_if_a_red_test_needs_it(forking_runner, project, opened, verdict):
    tree = project({"tests/test_cases.py": f"import calc\ndef test_cases():\n    open({opened!r})\n"})
    tree = Tree(tree.snapshot.replace(skipped=(Skipped("cases", "a submodule that is not here"),)), tree.blobs)
    report = judged(forking_runner, tree, {"calc.py": BUGGY.replace("n * 2", "n + n")}, policy=CHECK)
    assert (report.verdict, [gap.paths for gap in report.gaps]) == (verdict, [("cases",)])


@pytest.mark.parametrize("only_with_change", [False, True])
def test_a_test_that_runs_out_of_memory_is_a_gap_that_names_the_setting(checked, only_with_change):
    condition = "calc.half(3) == 1.5" if only_with_change else "True"
    hungry = f"import calc\ndef test_big():\n    if {condition}:\n        raise MemoryError\n"
    report = checked({"calc.py": FIXED}, {"tests/test_big.py": hungry, "tests/test_zero.py": ZERO})
    assert (report.verdict, causes_of(report)) == ("inconclusive", [("limit", True)])
    assert report.gaps[0].steps[0].arguments == {"key": "sandbox_memory_mb"}


def test_a_run_that_a_limit_ended_is_never_cached(runner, project, settings):
    journal = b'{"event": "collected", "process": 1, "tests": ["a"]}\n{"event": "started", "process": 1, "test": "a"}'
    seen = observe(journal, "", Completed(137, "", 1, limit="disk"), Scrubber(settings))
    assert seen.limited == {"a": "disk"}
    tree = project()
    request = baseline_request(runner, tree, Selection())
    runner.remember(tree, request, seen)
    assert runner.recall(tree, request) is None


def test_a_failure_in_the_cache_hides_no_regression(runner, project, monkeypatch):
    monkeypatch.setattr(repeats, "REGRESSION_ROUNDS", 1)
    tree = project()
    request = baseline_request(runner, tree, Selection())
    unlucky = Result("failed", text="E  OSError: gone", faults=("call",))
    runner.remember(tree, request, SessionResult(collected=(TEST_DOUBLE,), results={TEST_DOUBLE: unlucky}))
    report = evaluate(tree, tree.with_files({"calc.py": BREAKING.encode()}), Checks(), runner, SILENT, policy=CHECK)
    assert (report.verdict, report.broken) == ("failed", (TEST_DOUBLE,))
    assert runner.recall(tree, request).state(TEST_DOUBLE) == "passed"


def test_an_unknown_option_is_dropped_alone_and_is_a_gap(runner, project, monkeypatch):
    monkeypatch.setattr(repeats, "REGRESSION_ROUNDS", 1)
    documented = BUGGY.replace("def half(n):", 'def half(n):\n    """\n    >>> half(3)\n    1\n    """')
    tree = project({"calc.py": documented, "pytest.ini": "[pytest]\naddopts = --seed 12 --doctest-modules\n"})
    recipe = runner.environment.recipe.replace(dropped_options=("--seed",))
    runner = replace(runner, environment=runner.environment.replace(recipe=recipe))
    report = judged(runner, tree, {"calc.py": documented.replace("//", "/")}, policy=CHECK)
    assert report.broken == ("calc.py::calc.half",)
    assert ("dropped_option", False) in causes_of(report)


@pytest.mark.parametrize(
    "given, kept",
    [
        ("--seed=1 -x", "-x"),
        ("--seed 1 -x", "-x"),
        ("--seed . -x", ". -x"),
        ("-n4 -W error", "-W error"),
        ("-n auto", ""),
    ],
)
def test_a_dropped_option_takes_its_value_and_nothing_else(given, kept):
    assert without_options(given.split(), ["--seed", "-n"]) == kept.split()
