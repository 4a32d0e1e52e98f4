"""How much of a suite runs before its environment counts as ready."""

import pytest

from repopilot.domain.monitor import SILENT
from repopilot.environments import verification
from repopilot.environments.failures import cause_in
from repopilot.judge.baseline import run_suite
from repopilot.runner.cold import PytestRunner
from repopilot.settings import SettingsSource
from tests.environments.interpreter import this_interpreter

QUICK = "def test_a(): pass\ndef test_b(): pass\n"


@pytest.fixture
def runner(store):
    settings = SettingsSource().load(sandbox="local", test_env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    return PytestRunner(store, this_interpreter("local"), settings)


def verify(runner, tree):
    return verification.verify(runner.environment, tree, runner.settings, runner.store, SILENT)


def test_a_small_suite_runs_whole_and_is_the_first_repairs_baseline(runner, make_tree, monkeypatch):
    tree = make_tree({"test_a.py": QUICK})
    check = verify(runner, tree)
    assert (check.run.counts.passed, check.sample_of) == (2, None)
    monkeypatch.delattr(PytestRunner, "run")
    assert run_suite(runner, tree).outcomes == check.run.outcomes


def test_a_long_suite_is_sampled_across_its_files_and_a_slow_test_is_no_failure(runner, make_tree, monkeypatch):
    monkeypatch.setattr(verification, "SAMPLE_SECONDS", 3)
    slow = "import time\ndef test_slow(): time.sleep(600)\n"
    check = verify(runner, make_tree({"test_a.py": QUICK, "test_b.py": slow, "test_c.py": QUICK}))
    assert list(check.run.outcomes) == ["test_a.py::test_a", "test_a.py::test_b", "test_c.py::test_b"]
    assert (check.run.counts.failed, check.sample_of, check.problem) == (0, 5, None)


def test_a_large_suite_is_collected_only_once_and_begins_with_files_from_all_over_it(runner, make_tree, monkeypatch):
    monkeypatch.setattr(verification, "LARGE_SUITE_FILES", 3)
    monkeypatch.setattr(verification, "_SPREAD_FILES", 2)
    monkeypatch.setattr(verification, "SAMPLE_SECONDS", 3)
    files = {f"test_{name}.py": "import time\ndef test(): time.sleep(0.6)" for name in "abcd"}
    check = verify(runner, make_tree(files))
    assert {"test_a.py::test"} <= check.run.outcomes.keys() <= {"test_a.py::test", "test_c.py::test"}
    assert check.sample_of == 4


@pytest.mark.parametrize(("most_files", "is_rewritten"), [(0, False), (1, True)])
def test_only_a_large_suite_is_sampled_with_plain_asserts(runner, make_tree, monkeypatch, most_files, is_rewritten):
    monkeypatch.setattr(verification, "LARGE_SUITE_FILES", most_files)
    source = f"def test(): assert ('@pytest_ar' in globals()) is {is_rewritten}"
    assert verify(runner, make_tree({"test_a.py": source})).run.outcomes == {"test_a.py::test": "passed"}


def test_the_cause_of_a_warning_made_an_error_is_not_the_address_that_follows_it():
    output = "in collect\nE   pytest.PytestRemovedIn10Warning: Passing an iterator.\nE   See https://example.invalid"
    assert cause_in(output) == "pytest.PytestRemovedIn10Warning: Passing an iterator"
