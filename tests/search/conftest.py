import pytest

from repopilot.testing.runner import PytestRunner
from tests.testing.cases import quick_environment


@pytest.fixture
def runner(store, settings):
    return PytestRunner(store, quick_environment(), settings)
