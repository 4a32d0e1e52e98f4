from textwrap import dedent

import pytest

from repopilot.testing import baseline, comparison
from repopilot.testing.runner import PytestRunner
from tests.testing.cases import PROJECT, judged, quick_environment


@pytest.fixture
def runner(store, settings):
    return PytestRunner(store, quick_environment(), settings)


@pytest.fixture
def project(make_tree):
    """The small project, with these files added or replaced."""
    return lambda files={}: make_tree(PROJECT | {path: dedent(text) for path, text in files.items()})


@pytest.fixture
def verdict_on(runner, project, monkeypatch):
    """Nothing is flaky in these projects, so one round of re-runs serves."""
    monkeypatch.setattr(comparison, "ROUNDS", 1)
    monkeypatch.setattr(comparison, "WARY_ROUNDS", 1)
    return lambda changes, files={}, **checks: judged(runner, project(files), changes, **checks)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(baseline, "HANG_SECONDS", 1.5)
    monkeypatch.setattr(baseline, "UNTIMED_SECONDS", 4)
