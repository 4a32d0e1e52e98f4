import pytest

from repopilot.runner.cold import PytestRunner
from tests.judge.cases import quick_environment


@pytest.fixture
def runner(store, settings, forked_pytest):
    return PytestRunner(store, quick_environment(), settings)
