"""Checking the tests that a user or a plan names, and a user's reproduction, before they reach gate 1."""

import sys

from packaging.version import Version

from repopilot.domain.errors import InputError, NextStep
from repopilot.judge.baseline import baseline, unmatched
from repopilot.judge.targets import try_reproduction
from repopilot.runner.guest.names import EVERYTHING, file_of, function_of
from repopilot.runner.request import RUN_NONE, Selection
from repopilot.source.syntax import parse, parse_uncached, scopes_of
from repopilot.workflow.advice import GIVE_TEST
from repopilot.workflow.context import RunContext

_SYNTAX_ERRORS = ("SyntaxError", "IndentationError", "TabError")


def require_valid_syntax(reproduction: str, python: str) -> None:
    """Refuse a reproduction that is not Python, unless the environment's `python` may know newer syntax than ours."""
    if _is_newer_than_ours(python):
        return
    try:
        parse_uncached(reproduction)
    except SyntaxError as error:
        where = f" on line {error.lineno}" if error.lineno else ""
        raise InputError(f"The reproduction has a syntax error{where}: {error.msg}. Correct it.") from None
    except (ValueError, RecursionError, MemoryError):
        raise InputError("The reproduction cannot be read as Python. Give the source of a pytest file.") from None


def require_collectable(run: RunContext) -> None:
    """Refuse what only the environment's own pytest can tell: a test that does not exist, or syntax that it rejects."""
    _require_expected_tests(run)
    reproduction = run.inputs.checks.reproduction
    if reproduction is None or reproduction.author != "user" or parse(reproduction.source):
        return
    flaw = try_reproduction(run.runner, run.tree, reproduction, run.monitor).set_aside or ""
    if any(name in flaw for name in _SYNTAX_ERRORS):
        raise InputError(f"The reproduction has a syntax error. {flaw}", steps=[GIVE_TEST], field="test")


def as_collected(run: RunContext, function: str) -> list[str]:
    """Give the ids under which pytest collects a test function that a plan names. There are none if it is no test.

    A mixin's `test_a.py::Mixin::test_b` is collected as `test_a.py::TestC::test_b`, for each class that inherits it.
    """
    path = file_of(function)
    seen = baseline(run.runner, run.tree, Selection.named([path], run.tree, insist=True), RUN_NONE, run.monitor)
    if seen.uncollected:
        return [function]
    written = {f"{path}::{name.replace('.', '::')}" for name in scopes_of(run.tree.read(path))}
    collected = dict.fromkeys(map(function_of, seen.collected))
    if function not in collected and function not in written:
        return []
    method = function.rpartition("::")[2]
    namesakes = [test for test in collected if test.endswith(f"::{method}")]
    return [test for test in namesakes if test == function or test not in written]


def _require_expected_tests(run: RunContext) -> None:
    named = tuple(test for test in run.inputs.checks.expect_change if test not in run.inputs.critic_excused)
    if not named:
        return
    seen = baseline(run.runner, run.tree, Selection.named(named, run.tree, insist=True), RUN_NONE, run.monitor)
    missing = unmatched(named, seen)
    if not missing or EVERYTHING in seen.uncollected:
        return
    steps = [
        NextStep("Correct the test that is meant to change", "revise", asks="expect_change"),
        NextStep("Expect no test to change", "revise", {"clear": ("expect_change",)}),
    ]
    raise InputError(
        f"{missing[0]} is meant to change, but it names no test that pytest collects here. "
        "Give a file or an id as pytest prints it, such as tests/test_app.py::test_add.",
        steps=steps,
        field="expect_change",
    )


def _is_newer_than_ours(python: str) -> bool:
    return Version(python).release[:2] > sys.version_info[:2]
