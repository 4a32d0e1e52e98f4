import pytest

from repopilot.batch.stages import setup_by_recipe
from repopilot.domain.errors import NextStep
from repopilot.domain.monitor import SILENT
from repopilot.environments.builder import Build
from repopilot.environments.failures import BuildFailed


def test_a_row_gets_the_whole_cause_of_a_failure_and_no_advice_for_env_build(
    make_tree, tmp_path, settings, store, monkeypatch
):
    def fail(*_):
        raise BuildFailed(
            "No test could run (error: Try --help).", steps=[NextStep("Use another", "env build", asks="python")]
        )

    monkeypatch.setattr(Build, "attempt", fail)
    with pytest.raises(BuildFailed) as failed:
        setup_by_recipe(tmp_path / "project", make_tree({"a.py": ""}), None, settings, store, SILENT)
    assert str(failed.value) == "No test could run (error: Try --help)."
