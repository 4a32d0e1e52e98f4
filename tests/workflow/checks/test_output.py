import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt

from repopilot.domain.environment import TestCounts
from repopilot.domain.errors import NextStep
from repopilot.domain.gaps import FileReach, Gap
from repopilot.domain.proof import LintFinding, UncoveredLine
from repopilot.receipts.receipt import CheckedChange
from repopilot.reports.annotations import sarif, workflow_commands
from repopilot.reports.assessment import FailingFunction, ProofRemark
from repopilot.reports.check_report import markdown
from repopilot.reports.check_result import CheckResult
from tests.projects import git
from tests.workflow.checks.shop import NEW_LABEL, commit

ACTION = yaml.safe_load((Path(__file__).parents[3] / "action.yml").read_bytes())
HOSTILE = (
    "````\n</details><img src=x> [a](http://a.invalid) www.b.invalid `` <b>`x`</b> | @team #1 \x1b[2J\u202e\n"
    "::error::forged\r::add-mask::x %0A,title=y\n# H"
)


def result_with(text, times=1):
    place = {"path": text, "line": 3}
    test = FailingFunction(id=text, cases=2, how=text, error=text, traceback=text, edit=text, **place)
    return CheckResult(
        format=1,
        id="c1",
        verdict="failed",
        proof="weak",
        change=CheckedChange(kind="range", base=text, head=text, title=text),
        prefix="backend/",
        files=(),
        uncovered=(UncoveredLine(message=text, **place),) * times,
        remarks=(ProofRemark(kind="survivor", message=text, **place),) * times,
        findings=(LintFinding(tool=text, code=text, message=text, **place),) * times,
        gaps=(Gap(cause="limit", message=text, paths=(text,), steps=(NextStep(text, "check", {"base": text}),)),)
        * times,
        reach=(FileReach(path=text, state="run", tests=2),) * times,
        before=TestCounts(),
        after=TestCounts(passed=1),
        sandbox="docker",
        directory=Path("out"),
        **dict.fromkeys(("summary", "proof_summary", "python", "signer"), text),
        **dict.fromkeys(("broken_functions", "changed_functions"), (test,) * times),
        **dict.fromkeys(("reasons", "notices", "fixed", "broken", "changed_tests"), (text,) * times),
        **dict.fromkeys(("dropped_tests", "flaky", "already_failing"), (text,) * times),
    )


def test_a_changes_text_stays_text_in_markdown():
    text = markdown(result_with(HOSTILE))
    html = MarkdownIt().enable("table").render(text)
    assert [tag for tag in ("<img", "<a ", "<b>", "<h1", "\x1b", "\u202e") if tag in html] == []
    assert html.count("<details") == html.count("</details>") == 3
    prose = [t.content for block in MarkdownIt().parse(text) for t in block.children or () if t.type == "text"]
    assert [word for word in ("@team", "#1", "http://", "www.") if word in "".join(prose)] == []


@pytest.mark.parametrize("text", ["x" * 2000, "@a" * 1000, "\U000e0001" * 2000], ids=["plain", "escaped", "spelled"])
def test_the_markdown_of_any_change_fits_a_comment(text):
    assert len(markdown(result_with(text, times=100))) < 65_536


def test_a_changes_text_cannot_end_or_add_a_workflow_command():
    commands = list(workflow_commands(result_with(HOSTILE)))
    assert "\n".join(commands).splitlines() == commands
    properties = [command.split("::")[1].partition(" ")[2].split(",") for command in commands]
    names = Counter(",".join(each.partition("=")[0] for each in found) for found in properties)
    assert names == {"title": 2, "file,line,title": 6}


def test_sarif_places_each_finding_from_the_root_of_the_repository():
    (run,) = json.loads(sarif(result_with("a b.py")))["runs"]
    rules = {rule["id"] for rule in run["tool"]["driver"]["rules"]}
    assert [(found["ruleId"], found["level"]) for found in run["results"] if found["ruleId"] in rules] == [
        ("broken", "error"),
        ("gap", "warning"),
        ("changed-test", "warning"),
        ("survivor", "warning"),
        ("finding", "warning"),
        ("uncovered", "note"),
    ]
    place = run["results"][0]["locations"][0]["physicalLocation"]
    assert (place["artifactLocation"]["uri"], place["region"]) == ("backend/a%20b.py", {"startLine": 3})


def with_a_fault(text):
    fault = LintFinding(tool="repopilot", code="call-raises", path="a.py", line=2, message="It raises.", input=text)
    return result_with("x", times=0).replace(verdict="no_regressions", proof="strong", findings=(fault,))


def test_a_fault_is_shown_with_its_input_in_markdown_and_in_sarif():
    result = with_a_fault("def test_it():\n    f('')\n")
    assert "```python\ndef test_it():\n    f('')\n```" in markdown(result)
    assert markdown(result).splitlines()[0].endswith(", 1 finding")
    (found,) = json.loads(sarif(result))["runs"][0]["results"]
    assert found["ruleId"] == "fault"
    assert found["message"]["text"].endswith("def test_it():\n    f('')\n")


def test_a_faults_input_stays_text():
    result = with_a_fault(HOSTILE)
    assert "<img" not in MarkdownIt().render(markdown(result))
    commands = list(workflow_commands(result))
    assert "\n".join(commands).splitlines() == commands


def test_a_fault_fails_only_a_strict_check():
    assert with_a_fault("f('')").passes()
    assert not with_a_fault("f('')").passes(strict=True)


def test_no_expression_is_written_into_a_script_of_the_action():
    assert [step["name"] for step in ACTION["runs"]["steps"] if "${{" in step["run"]] == []


def test_the_actions_script_writes_the_summary_the_annotations_and_its_outputs(ready, tmp_path):
    branch = "x$(touch${IFS}ran)"
    git(ready, "switch", "--quiet", "--create", branch)
    commit(ready, NEW_LABEL | dict.fromkeys(("json.py", "secrets.py"), "raise SystemExit('imported')\n"))
    git(ready, "rm", "--quiet", "json.py", "secrets.py", "--cached")
    git(ready, "commit", "--quiet", "--message", "Keep these in the checkout alone")
    (tmp_path / "repopilot").symlink_to(sys.prefix)
    given = {"PROJECT": ".", "BASE": "0" * 40, "HEAD": branch, "STRICT": "false", "SANDBOX": "local"}
    given |= {"ISSUE": "", "PULL_REQUEST": ""}
    files = {"RUNNER_TEMP": tmp_path, "GITHUB_STEP_SUMMARY": tmp_path / "summary", "GITHUB_OUTPUT": tmp_path / "output"}
    step = ACTION["runs"]["steps"][-1]
    assert step["env"].keys() == given.keys()

    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    done = subprocess.run(command, cwd=ready, env=os.environ | given | files, capture_output=True, text=True)

    assert (done.returncode, done.stderr) == (1, "")
    assert not (ready / "ran").exists()
    token = done.stdout.splitlines()[0].removeprefix("::stop-commands::")
    progress, _, obeyed = done.stdout.partition(f"\n::{token}::\n")
    assert "Reading the change" in progress
    assert "\n::error file=test_prices.py,line=8,title=The change breaks a test::" in obeyed
    assert (tmp_path / "summary").read_text().startswith("## RepoPilot: `failed`")
    assert (tmp_path / "output").read_text().startswith("verdict=failed\nproof=\ndirectory=")
