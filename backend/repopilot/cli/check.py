"""`repopilot check`: judging a branch, a commit, a pull request or a diff."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from repopilot.cli.invocation import EnvFile, Invocation, Json, SandboxFlag, invocation
from repopilot.cli.options import Only, TestBudget

if TYPE_CHECKING:
    from rich.console import RenderableType

    from repopilot.check.request import CheckRequest
    from repopilot.check.result import CheckResult, FailingFunction

Format = Literal["text", "markdown", "sarif", "github"]

_LISTED = 10
_EXPLAINED = 3
_EXPLAINING_LINES = 20


def check(
    path: Annotated[Path, Argument(metavar="[PATH]", help="The repository's folder.", show_default=False)] = Path(),
    base: Annotated[str | None, Option(metavar="REF", help="Compare with this, not the default branch.")] = None,
    head: Annotated[str | None, Option(metavar="REF", help="Check this branch, not the working tree.")] = None,
    commit: Annotated[str | None, Option(metavar="REF", help="Check one commit against its first parent.")] = None,
    pr: Annotated[str | None, Option(metavar="NUMBER_OR_URL", help="Check a GitHub pull request.")] = None,
    patch: Annotated[Path | None, Option(metavar="FILE", help="Check a diff; - is standard input.")] = None,
    build_env: Annotated[bool, Option("--build-env", help="Build the environments that are missing.")] = False,
    env: Annotated[str | None, Option(metavar="ID", help="Test both sides in this environment.")] = None,
    only: Only = None,
    test_budget: TestBudget = None,
    proof_seconds: Annotated[
        float | None, Option(metavar="SECONDS", help="The time for weighing the proof; 0 gives the verdict alone.")
    ] = None,
    strict: Annotated[
        bool, Option("--strict", help="Also exit 1 for changed behaviour, proof that is not strong, or lint findings.")
    ] = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="Write the report and its receipt here.")] = None,
    format: Annotated[Format, Option(help="What to print; `github` is a workflow's annotations.")] = "text",
    sandbox: SandboxFlag = None,
    as_json: Json = False,
    env_file: EnvFile = None,
) -> None:
    """Judge a change by the project's own tests, with no model.

    By default the change is the working tree, against its merge base with the default branch.
    """
    with invocation(as_json, env_file, sandbox=sandbox, proof_seconds=proof_seconds) as call:
        from repopilot.check.request import MAX_DIFF_BYTES, CheckRequest
        from repopilot.domain.errors import InputError
        from repopilot.source.user_files import read_user_bytes

        if as_json and format != "text":
            raise InputError("--json and --format each say what to print. Give one; --out writes every format.")
        request = CheckRequest(
            base=base,
            head=head,
            commit=commit,
            pr=pr,
            patch=read_user_bytes(patch, "the diff", MAX_DIFF_BYTES) if patch else None,
            patch_file=patch,
            build_env=build_env,
            environment=env,
            only=tuple(only or ()),
            test_budget=test_budget,
        )
        result = _check_with_offer(call, path, request, out)
        _print(call, result, format, strict)
    if not result.passes(strict=strict):
        raise typer.Exit(1)


def _check_with_offer(call: Invocation, path: Path, request: "CheckRequest", out: Path | None) -> "CheckResult":
    from repopilot.check.judge import check_change
    from repopilot.environments.catalog import NoEnvironment

    try:
        return check_change(path, request, call.source, out=out, monitor=call.monitor)
    except NoEnvironment as lack:
        question = f"{lack.explanation.message} Build it now? That runs the project's build code, with the network."
        if request.environment or not call.confirm(question):
            raise
    return check_change(path, replace(request, build_env=True), call.source, out=out, monitor=call.monitor)


def _print(call: Invocation, result: "CheckResult", format: Format, strict: bool) -> None:
    from repopilot.check.annotations import sarif, workflow_commands
    from repopilot.check.report import markdown

    if format == "text":
        call.emit(result, *_view(result, strict))
        return
    call.monitor.clear()
    if format == "github":
        typer.echo("\n".join(workflow_commands(result)))
    else:
        typer.echo((markdown if format == "markdown" else sarif)(result).encode(), nl=False)


def _view(result: "CheckResult", strict: bool) -> "Iterator[RenderableType]":
    """The verdict comes last, where the eye is when the command ends."""
    from rich.text import Text

    from repopilot.check.report import compared, uncovered_by_file
    from repopilot.proof.markdown import spans

    yield Text(_line(compared(result) + (f": {result.change.title}" if result.change.title else "")), "bold")
    yield from _section("Tests that it breaks", [_failing(test, old=False) for test in result.broken_functions])
    yield from _explanations([(test.id, test.traceback) for test in result.broken_functions])
    changed = [_failing(test, old=True) for test in result.changed_functions]
    yield from _section("Old tests that no longer hold, and that it edits or removes", changed)
    yield from _explanations([(test.id, test.edit) for test in result.changed_functions])
    yield from _section("Other tests that it removes or switches off", result.dropped_tests)
    yield from _section("Worth a look", [f"{each.path}:{each.line}  {each.message}" for each in result.remarks])
    unrun = [f"{path}: {spans(lines)}" for path, lines in uncovered_by_file(result).items()]
    yield from _section("Changed lines that no test runs", unrun)
    findings = [f"{each.path}:{each.line}  {each.tool} {each.code}: {each.message}" for each in result.findings]
    yield from _section("New findings of the project's own checks", findings)
    yield from _section("Failed before, and pass now", result.fixed)
    yield ""
    yield from (Text(f"Note: {_line(notice)}", "yellow") for notice in result.notices)
    before, after = result.before, result.after
    counts = f"{before.passed} → {after.passed} passing, {before.failed} → {after.failed} failing"
    yield _line(f"{counts}, on Python {result.python} in {result.sandbox}.")
    yield from [_line(f"Proof: {result.proof_summary}.")] if result.proof_summary else []
    yield _line(f"Report: {result.directory / 'report.md'}")
    headline = result.verdict + (f", proof {result.proof}" if result.proof else "")
    yield Text.assemble(
        (headline, "bold green" if result.passes(strict=strict) else "bold red"), "  ", _line(result.summary)
    )


def _failing(test: "FailingFunction", *, old: bool) -> str:
    cases = f" ({test.cases} cases)" if test.cases > 1 else ""
    return f"{test.id}{cases}{'' if old else f' {test.how}'}" + (f": {test.error}" if test.error else "")


def _section(title: str, items: Sequence[str]) -> "Iterator[RenderableType]":
    from rich.text import Text

    if items:
        yield Text(f"\n{title}", "bold")
        yield from (f"  {_line(item)}" for item in items[:_LISTED])
        yield from [f"  and {len(items) - _LISTED} more"] if len(items) > _LISTED else []


def _explanations(texts: list[tuple[str, str]]) -> Iterator[str]:
    for test, text in [pair for pair in texts if pair[1]][:_EXPLAINED]:
        yield f"\n  {_line(test)}"
        yield from (f"  │ {line}" for line in text.splitlines()[-_EXPLAINING_LINES:])


def _line(text: str) -> str:
    """A change's text must not be able to pass for a line of ours."""
    from repopilot.cli.terminal import plain

    return plain(" ".join(text.splitlines()).strip())
