import pytest

from repopilot.runner.cold import PytestRunner
from tests.judge.cases import quick_environment


@pytest.fixture
def runner_with(store, settings, forked_pytest):
    """`runner_with("ruff", proof_seconds=0)`: this interpreter, said to hold those tools, under those settings."""

    def make(*tools, **changes):
        environment = quick_environment().replace(packages=dict.fromkeys(tools, "1"))
        return PytestRunner(store, environment, settings.model_copy(update=changes))

    return make
