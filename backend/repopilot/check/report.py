"""A check for people: what was compared, and report.md, which fits a pull request comment."""

from collections import defaultdict

from repopilot.check.result import CheckResult
from repopilot.proof.markdown import render
from repopilot.proof.receipt import GENERATOR
from repopilot.testing.summaries import counted


def markdown(result: CheckResult) -> str:
    values = {"compared": compared(result), "uncovered": uncovered_by_file(result), "generator": GENERATOR}
    return render("check.md.j2", dict(result) | values)


def compared(result: CheckResult) -> str:
    """As in "Pull request 3 (1a2b3c4d) against main (5e6f7a8b), 4 files"."""
    change = result.change
    head = {
        "working_tree": "The working tree",
        "patch": "A diff",
        "pull_request": _named(f"Pull request {change.head}", change.head_commit),
    }.get(change.kind) or _named(change.head, change.head_commit)
    return f"{head} against {_named(change.base, change.base_commit)}, {counted(len(result.files), 'file')}"


def uncovered_by_file(result: CheckResult) -> dict[str, list[int]]:
    lines = defaultdict(list)
    for statement in result.uncovered:
        lines[statement.path].append(statement.line)
    return dict(lines)


def _named(name: str, commit: str | None) -> str:
    if commit and commit.startswith(name):
        return commit[:8]
    return f"{name} ({commit[:8]})" if commit else name
