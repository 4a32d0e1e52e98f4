"""`repopilot check`: judging a branch, a commit, a pull request or a diff."""

import os
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from repopilot.cli.invocation import EnvFile, Invocation, Json, SandboxFlag, invocation
from repopilot.cli.options import Model, Only, ProviderFlag, TestBudget, issue_given
from repopilot.domain.errors import InputError, Refusal

if TYPE_CHECKING:
    from repopilot.reports.check_result import CheckResult
    from repopilot.workflow.checks.request import CheckRequest

Format = Literal["text", "markdown", "sarif", "github"]

_STRICT_HELP = (
    "Also exit 1 for changed behaviour, removed or switched-off tests, proof that is not strong, or findings."
)
_ISSUE_HELP = "Have a model test the change against this issue. With no value, it is the pull request's own."
_NO_VALUE = "\0"
"""Stands for the value of a bare --issue. No real argument can hold this character."""


class CheckCommand(TyperCommand):
    """A command whose --issue may have no value, which Typer does not allow an option."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = {"--"}
        for parameter in self.get_params(ctx):
            options.update(name for name in parameter.opts if name.startswith("-"))
        words = list(args)
        for index, (word, following) in enumerate(pairwise([*args, "--"])):
            if word == "--":
                break
            if word == "--issue" and following.partition("=")[0] in options:
                words[index] = f"--issue={_NO_VALUE}"
        return super().parse_args(ctx, words)


def check(
    path: Annotated[Path, Argument(metavar="[PATH]", help="The repository's folder.", show_default=False)] = Path(),
    base: Annotated[str | None, Option(metavar="REF", help="Compare with this, not the default branch.")] = None,
    head: Annotated[str | None, Option(metavar="REF", help="Check this branch, not the working tree.")] = None,
    commit: Annotated[str | None, Option(metavar="REF", help="Check one commit against its first parent.")] = None,
    pr: Annotated[str | None, Option(metavar="NUMBER_OR_URL", help="Check a GitHub pull request.")] = None,
    patch: Annotated[Path | None, Option(metavar="FILE", help="Check a diff; - is standard input.")] = None,
    tracked_only: Annotated[
        bool, Option("--tracked-only", help="Leave out untracked files, as a commit would.")
    ] = False,
    build_env: Annotated[bool, Option("--build-env", help="Build the environments that are missing.")] = False,
    env: Annotated[str | None, Option(metavar="ID", help="Test both sides in this environment.")] = None,
    only: Only = None,
    test_budget: TestBudget = None,
    reaching_tests: Annotated[
        bool, Option("--reaching-tests", help="Run only the tests that reach the change.")
    ] = False,
    fresh: Annotated[bool, Option("--fresh", help="Run both sides, and reuse no earlier result.")] = False,
    proof_seconds: Annotated[
        float | None, Option(metavar="SECONDS", help="The time for weighing the proof; 0 gives the verdict alone.")
    ] = None,
    issue: Annotated[str | None, Option(metavar="[TEXT_OR_ADDRESS]", help=_ISSUE_HELP)] = None,
    issue_file: Annotated[Path | None, Option(metavar="FILE", help="Read the issue from here; - is stdin.")] = None,
    provider: ProviderFlag = None,
    model: Model = None,
    strict: Annotated[bool, Option("--strict", help=_STRICT_HELP)] = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write the report and its receipt here.")] = None,
    format: Annotated[Format, Option(help="What to print; `github` is a workflow's annotations.")] = "text",
    sandbox: SandboxFlag = None,
    as_json: Json = False,
    env_file: EnvFile = None,
) -> None:
    """Judge a change by the project's own tests. No model is called unless you give an issue.

    By default the change is the working tree, against its merge base with the default branch. Any other change may
    be someone else's code, and runs with no isolation only if this very command has `--sandbox local`.
    """
    with invocation(as_json, env_file, sandbox=sandbox, proof_seconds=proof_seconds) as call:
        from repopilot.workflow.checks.request import MAX_DIFF_BYTES, CheckRequest
        from repopilot.workflow.service_parts.values import read_user_bytes

        if as_json and format != "text":
            raise InputError("--json and --format each say what to print. Give one; --out writes every format.")
        if str(patch) == "-" and "-" in (issue, str(issue_file)):
            raise InputError("Standard input cannot give both the diff and the issue. Put one of them in a file.")
        request = CheckRequest(
            base=base,
            head=head,
            commit=commit,
            pr=pr,
            patch=read_user_bytes(patch, "the diff", MAX_DIFF_BYTES) if patch else None,
            patch_file=patch,
            tracked_only=tracked_only,
            build_env=build_env,
            environment=env,
            only=tuple(only or ()),
            test_budget=test_budget,
            reaching_tests=reaching_tests,
            issue=_issue_of(issue, issue_file),
            issue_file=issue_file,
            provider=provider,
            model=model,
            fresh=fresh,
        )
        result = _check_with_offer(call, path, request, sandbox, out)
        _print(call, result, format, strict)
    if not result.passes(strict=strict):
        raise typer.Exit(1)


def _issue_of(issue: str | None, issue_file: Path | None) -> str | Literal[True] | None:
    """Read the issue from the two options. `True` is the pull request's own."""
    given = issue_given(issue, issue_file)
    if issue == _NO_VALUE:
        return True
    if issue and os.path.exists(issue):  # noqa: PTH110 (`Path.exists` raises for a long text)
        raise InputError(
            f"--issue takes the issue's text or address, and {issue} is a path. "
            "Give the issue's file with --issue-file, or the repository's folder before --issue."
        )
    return given


def _check_with_offer(
    call: Invocation, path: Path, request: "CheckRequest", sandbox: str | None, out: Path | None
) -> "CheckResult":
    """Run the check. If it lacks an environment, offer to build one and run it again."""
    from repopilot.workflow.service_parts.checks import run_check

    try:
        return run_check(call.source, path, request, sandbox=sandbox, out=out, monitor=call.monitor)
    except Refusal as lack:
        from repopilot.workflow.service_parts.environments import NoEnvironment

        if not isinstance(lack, NoEnvironment):
            raise
        question = f"{lack.explanation.message} Build it now? That downloads its dependencies."
        if request.environment or request.build_env or not call.confirm(question):
            raise
    return run_check(
        call.source, path, replace(request, build_env=True), sandbox=sandbox, out=out, monitor=call.monitor
    )


def _print(call: Invocation, result: "CheckResult", format: Format, strict: bool) -> None:
    from repopilot.cli.check_display import check_view

    if format == "text":
        call.emit(result, *check_view(result, strict))
        return

    from repopilot.reports.annotations import sarif, workflow_commands
    from repopilot.reports.check_report import markdown

    call.monitor.clear()
    if format == "github":
        typer.echo("\n".join(workflow_commands(result)))
    elif format == "markdown":
        typer.echo(markdown(result).encode(), nl=False)
    else:
        typer.echo(sarif(result).encode(), nl=False)
