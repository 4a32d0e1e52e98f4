"""A check for people. One outline serves the terminal and report.md, which fits a pull request comment."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from repopilot.check.result import CheckResult, FailingFunction
from repopilot.proof.markdown import render
from repopilot.proof.receipt import GENERATOR
from repopilot.testing.plugin.names import function_of
from repopilot.testing.summaries import counted, listed

_MOST_DIFFERENCES = 3


class Section(NamedTuple):
    title: str
    items: Sequence[str]
    """One line each, with code between backticks."""
    excerpts: Sequence[tuple[str, str]] = ()
    """Each after the names of its tests."""
    are_diffs: bool = False


def markdown(result: CheckResult) -> str:
    values = {"result": result, "sections": sections(result), "compared": compared(result), "ran": ran(result)}
    return render("check.md.j2", values | {"generator": GENERATOR})


def compared(result: CheckResult) -> str:
    """As in "Pull request 3 (1a2b3c4d) against main (5e6f7a8b), 4 files: Say SEK"."""
    change = result.change
    names = {"working_tree": "The working tree", "patch": "A diff", "pull_request": f"Pull request {change.head}"}
    head = _named(names.get(change.kind, change.head), change.head_commit)
    base = _named(change.base, change.base_commit)
    return f"{head} against {base}, {counted(len(result.files), 'file')}" + (f": {change.title}" * bool(change.title))


def sections(result: CheckResult) -> list[Section]:
    """What a reviewer should read, the gravest first."""
    broken, changed = result.broken_functions, result.changed_functions
    rewritten = set(map(function_of, result.changed_tests))
    newly_passing = (test for test in result.fixed if function_of(test) not in rewritten)
    differences = [r.message for r in result.remarks if r.kind == "behaviour" and r.message not in result.reasons]
    findings = [f"`{f.path}:{f.line}` {f'{f.tool} {f.code}'.strip()}: {f.message}" for f in result.findings]
    found = [
        Section("Tests that it breaks", _by_error(broken, with_how=True), _tracebacks(broken)),
        Section("Old tests that no longer hold", _by_error(changed), _edits(changed), are_diffs=True),
        Section("Tests that it removes or switches off", _by_function(result.dropped_tests)),
        Section(f"Why the proof is {result.proof}", result.reasons if result.proof else ()),
        Section("Calls that no test makes, and that now differ", differences[:_MOST_DIFFERENCES]),
        Section("New findings of the project's own checks", findings),
        Section("Tests that fail without it and pass with it", _by_function(newly_passing)),
    ]
    return [section for section in found if section.items]


def ran(result: CheckResult) -> list[str]:
    """What the verdict rests on."""
    counts = result.after
    lines = [
        f"{counts.passed} passed, {counts.failed} failed and {counts.skipped} skipped, "
        f"on Python {result.python} in {result.sandbox}."
    ]
    for title, tests in (("Failing on both sides", result.already_failing), ("Flaky, so not counted", result.flaky)):
        lines += [f"{title}: {listed(_by_function(tests))}."] if tests else []
    return [*lines, *([f"Proof: {result.proof_summary}."] if result.proof_summary else [])]


def _by_error(functions: Sequence[FailingFunction], *, with_how: bool = False) -> list[str]:
    """One cause often fails many tests, and is then one line."""
    alike = defaultdict(list)
    for test in functions:
        how = f" ({test.how})" if with_how and test.how != "fails" else ""
        alike[how + (f": `{test.error}`" if test.error else "")].append(_with_cases(test.id, test.cases))
    return [listed(names) + cause for cause, names in alike.items()]


def _tracebacks(functions: Sequence[FailingFunction]) -> list[tuple[str, str]]:
    """One for each error."""
    first = {test.error: test for test in reversed(functions) if test.traceback}
    return [(f"`{test.id}`", test.traceback) for test in functions if first.get(test.error) is test]


def _edits(functions: Sequence[FailingFunction]) -> list[tuple[str, str]]:
    """Each once, the shortest first: it shows soonest what the change asks of callers."""
    alike = defaultdict(list)
    for test in functions:
        alike[test.edit].append(f"`{test.id}`")
    return [(listed(alike[edit]), edit) for edit in sorted(filter(None, alike), key=len)]


def _by_function(tests: Iterable[str]) -> list[str]:
    return [_with_cases(name, cases) for name, cases in Counter(map(function_of, tests)).items()]


def _with_cases(name: str, cases: int) -> str:
    return f"`{name}`" + (f" ({cases} cases)" if cases > 1 else "")


def _named(name: str, commit: str | None) -> str:
    if commit and commit.startswith(name):
        return commit[:8]
    return f"{name} ({commit[:8]})" if commit else name
