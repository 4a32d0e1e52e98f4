import shlex
from contextlib import contextmanager

import pytest

from repopilot.domain.errors import Refusal
from repopilot.domain.gaps import Gap
from repopilot.environments.catalog import NoEnvironment, adopt
from repopilot.environments.recipe.inputs import dependency_inputs
from repopilot.judge.report import unbuildable
from repopilot.receipts.verification import verify_export
from repopilot.reports.export import write_files as write_out
from repopilot.settings import SettingsSource
from repopilot.source.snapshots import take_snapshot
from repopilot.workflow.checks.environments import SideEnvironments
from repopilot.workflow.checks.rerun import Rerun
from tests.environments.interpreter import this_interpreter
from tests.projects import git, write_files
from tests.receipts.runs import FIX, REPORT, signed_check


@pytest.fixture
def source(project, store, forked_pytest):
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


def signed(project, store, settings, out, report, contents=FIX):
    base = take_snapshot(store, project)
    write_out(signed_check(base, base.with_files(contents), store, settings, report=report), out)
    return out


def test_a_receipts_code_does_not_get_the_verifiers_untracked_secrets(project, source, store, settings, tmp_path):
    looks = {"test_look.py": b"import os\n\n\ndef test_look():\n    assert not os.path.exists('.env')\n"}
    export = signed(project, store, settings, tmp_path / "out", REPORT, FIX | looks)
    write_files(project, {".env": "PIN=1234\n"})
    found = verify_export(export, repository=project, rerun=Rerun(source, allow_unisolated=True))
    assert found.ok
    assert any("ran without your own .env" in notice for notice in found.notices)


def test_a_gap_that_the_verifiers_machine_lacks_is_no_contradiction(project, source, store, settings, tmp_path):
    gap = Gap(cause="no_passing_test", message="No test passes.", hides_regressions=True)
    report = REPORT.replace(verdict="inconclusive", inconclusive_reason="gap", fixed=(), gaps=(gap,))
    export = signed(project, store, settings, tmp_path / "out", report)
    found = verify_export(export, repository=project, rerun=Rerun(source, allow_unisolated=True))
    assert found.ok
    assert found.links[-1].detail == "fixed here, where the receipt says inconclusive, after 2 of 2 tests"


def test_a_head_that_cannot_be_installed_is_built_again(project, source, store, settings, tmp_path, monkeypatch):
    why = "nowhere==1 cannot be installed."
    pinned = {"requirements.txt": b"nowhere==1\n"}
    export = signed(project, store, settings, tmp_path / "out", unbuildable(why, ()), pinned)
    with pytest.raises(NoEnvironment, match="Add `--build-env`"):
        verify_export(export, repository=project, rerun=Rerun(source, allow_unisolated=True))

    @contextmanager
    def built(location, sides, request, *_):
        assert request.build_env
        yield SideEnvironments(this_interpreter("local"), this_interpreter("local"), build_failure=why)

    monkeypatch.setattr("repopilot.workflow.checks.rerun.side_environments", built)
    found = verify_export(export, repository=project, rerun=Rerun(source, allow_unisolated=True, build_env=True))
    assert (found.ok, found.links[-1].detail) == (True, "failed here too: nowhere==1 cannot be installed")
