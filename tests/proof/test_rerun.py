import shlex

import pytest

from repopilot.domain.errors import Refusal
from repopilot.environments.catalog import adopt
from repopilot.environments.recipe.inputs import dependency_inputs
from repopilot.proof.rerun import Rerun
from repopilot.proof.verification import verify_export
from repopilot.settings import SettingsSource
from repopilot.source.snapshots import take_snapshot
from tests.environments.interpreter import this_interpreter
from tests.projects import git


@pytest.fixture
def source(project, store):
    adopt(project, this_interpreter("local").replace(inputs=dependency_inputs(take_snapshot(store, project))), store)
    return SettingsSource(sandbox="local", test_env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})


def test_the_tests_run_again_in_a_patched_checkout_which_stays_as_it_is(export, project, source):
    git(project, "apply", export / "fix.patch")
    status = git(project, "status", "--porcelain", "--ignored")
    found = verify_export(export, repository=project, rerun=Rerun(source, allow_unisolated=True))
    assert (found.ok, found.links[-1].detail) == (True, "fixed here too, after 2 of 2 tests")
    assert any("the receipt's ran on 3.9.18" in notice for notice in found.notices)
    assert any("no isolation" in notice for notice in found.notices)
    assert git(project, "status", "--porcelain", "--ignored") == status


def test_a_strangers_code_does_not_run_unisolated_on_a_remembered_setting(export, project, source):
    with pytest.raises(Refusal, match="pass `--sandbox local`"):
        verify_export(export, repository=project, rerun=Rerun(source))


def test_with_no_environment_the_build_that_matches_the_receipt_is_named(cli, export, project):
    done = cli("verify", export, "--repo", project, "--rerun")
    assert done.returncode == 1
    assert f"`repopilot env build {shlex.quote(str(project))} --python 3.9 --as-of 2022-06-01`" in done.stderr


def test_nothing_runs_on_the_word_of_a_broken_link(export, project):
    (export / "fix.patch").write_text("other")
    assert verify_export(export, repository=project, rerun=pytest.fail).broken == "diff"
