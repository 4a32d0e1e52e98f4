from textwrap import dedent

import pytest

from repopilot.judge import baseline, repeats
from repopilot.runner.cold import PytestRunner
from tests.judge.cases import PROJECT, judged, quick_environment
from tests.judge.runners import ForkingRunner, ForkServer


@pytest.fixture
def runner(store, settings, forked_pytest):
    return PytestRunner(store, quick_environment(), settings)


@pytest.fixture(scope="session")
def fork_server(tmp_path_factory):
    with ForkServer(tmp_path_factory.mktemp("pytests")) as server:
        yield server


@pytest.fixture
def forking_runner(fork_server, settings):
    return ForkingRunner(fork_server, quick_environment(), settings)


@pytest.fixture
def project(make_tree):
    """The small project, with these files added or replaced."""
    return lambda files={}: make_tree(PROJECT | {path: dedent(text) for path, text in files.items()})


@pytest.fixture
def verdict_on(forking_runner, project, monkeypatch):
    """Nothing is flaky in these projects, so one round of re-runs serves."""
    monkeypatch.setattr(repeats, "FIX_ROUNDS", 1)
    monkeypatch.setattr(repeats, "REGRESSION_ROUNDS", 1)
    return lambda changes, files={}, **checks: judged(forking_runner, project(files), changes, **checks)


@pytest.fixture(params=["quick", "slow"])
def either_speed(request, monkeypatch):
    """A quick suite is repeated whole, and a slow one test by test. The verdict must not depend on which."""
    monkeypatch.setattr(repeats, "QUICK_SECONDS", 100 if request.param == "quick" else 0)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(baseline, "HANG_SECONDS", 1.5)
    monkeypatch.setattr(baseline, "UNTIMED_SECONDS", 4)
