"""Which change the Action's script asks for, with a stand-in for RepoPilot that prints its options."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.projects import git, write_files
from tests.workflow.checks.shop import NEW_LABEL, commit

SCRIPT = yaml.safe_load((Path(__file__).parents[3] / "action.yml").read_bytes())["runs"]["steps"][-1]["run"]


@pytest.fixture
def asked(shop, tmp_path):
    """Runs the script in a fresh clone of the shop."""

    def run(event, base, head, **variables):
        git(tmp_path, "clone", "--quiet", "--no-local", shop, "clone")
        stand_in = '#!/bin/sh\nif [ "$2" = -m ]; then echo "$@" > "$RUNNER_TEMP/asked"; fi\n'
        write_files(tmp_path, {"repopilot/bin/python": stand_in, "event.json": json.dumps({"commit": base})})
        (tmp_path / "repopilot/bin/python").chmod(0o755)
        variables |= {"PROJECT": "clone", "BASE": base, "HEAD": head, "STRICT": "false", "SANDBOX": "auto"}
        variables |= {"GITHUB_EVENT_NAME": event, "GITHUB_EVENT_PATH": "event.json", "RUNNER_TEMP": str(tmp_path)}
        command = ["bash", "-eo", "pipefail", "-c", SCRIPT]
        subprocess.run(command, cwd=tmp_path, env={"PATH": os.environ["PATH"], **variables}, capture_output=True)
        if not (tmp_path / "asked").exists():
            return None
        options = (tmp_path / "asked").read_text().split()
        return [option for option in options if option.startswith(("--base", "--head", "--commit", "--issue"))]

    return run


def rewritten(shop):
    """The commit that was replaced, and the one that took its place."""
    before = commit(shop, NEW_LABEL)
    git(shop, "reset", "--quiet", "--hard", "HEAD~1")
    commit(shop, {"first.py": ""})
    return before, commit(shop, {"second.py": ""})


def test_a_push_is_compared_with_the_commit_before_it(asked, shop):
    before, head = commit(shop, NEW_LABEL), commit(shop, {"new.py": ""})
    assert asked("push", before, head) == [f"--head={head}", f"--base={before}"]


def test_a_force_pushed_branch_is_compared_with_the_default_branch(asked, shop):
    before, head = rewritten(shop)
    git(shop, "switch", "--quiet", "main")
    assert asked("push", before, head) == [f"--head={head}", "--base=origin/HEAD"]


def test_a_force_pushed_default_branch_is_compared_with_where_it_was_rewritten_from(asked, shop):
    git(shop, "switch", "--quiet", "main")
    start = git(shop, "rev-parse", "HEAD").strip()
    before, head = rewritten(shop)
    assert asked("push", before, head) == [f"--head={head}", f"--base={start}"]


def test_the_first_push_of_the_default_branch_checks_its_last_commit(asked, shop):
    head = commit(shop, NEW_LABEL)
    assert asked("push", "0" * 40, head) == [f"--commit={head}"]


def test_a_pull_request_is_compared_with_the_tip_of_its_base(asked, shop):
    start, head = git(shop, "rev-parse", "HEAD").strip(), commit(shop, NEW_LABEL)
    git(shop, "switch", "--quiet", "main")
    commit(shop, {"on_main.py": ""})
    assert asked("pull_request", start, head, GITHUB_BASE_REF="main") == [f"--head={head}", "--base=origin/main"]


@pytest.mark.parametrize(("issue", "options"), [("true", ["--issue=the-address"]), ("false", []), ("", [])])
def test_a_pull_requests_own_issue_is_taken_only_on_request(asked, issue, options):
    assert asked("pull_request", "", "HEAD", ISSUE=issue, PULL_REQUEST="the-address") == ["--head=HEAD", *options]


def test_a_push_has_no_issue_of_its_own(asked):
    assert asked("push", "", "HEAD", ISSUE="true", PULL_REQUEST="") is None
