"""The report that a reviewer reads, and whether a fresh one bears out a recorded one. Pure."""

from collections.abc import Iterator
from typing import NamedTuple

from repopilot.domain.report import EXPORTABLE, Omission, TestReport
from repopilot.source.paths import is_test_module
from repopilot.testing.findings import Findings
from repopilot.testing.plugin.names import STRICT_XPASS, file_of, is_named
from repopilot.testing.request import normalize_selector
from repopilot.testing.results import FAILING, PASSING
from repopilot.testing.summaries import counted, listed

_OMISSIONS: dict[Omission, str] = {
    "only": "since --only leaves them out",
    "budget": "to keep within the time budget",
    "stopped_early": "since the run stopped at an earlier failure",
    "interrupted": "since crashes or hangs kept the unpatched run from reaching them",
}


def notices_on(report: TestReport, found: Findings) -> Iterator[str]:
    yield from _on_the_target(report, found)
    yield from _on_test_edits(report, found)
    yield from _on_what_ran(report, found)
    if report.verdict in EXPORTABLE:
        yield from _on_what_shows_no_fix(report, found)


def _on_the_target(report: TestReport, found: Findings) -> Iterator[str]:
    if report.reproduction and report.reproduction.set_aside:
        yield f"The reproduction was set aside and proves nothing. {report.reproduction.set_aside}"
    if report.doubt_reproduction:
        yield (
            "Only the model's own reproduction still fails, and it may be the test that is wrong. "
            "Revise with --test FILE to replace it or --no-test to drop it: the same diff is then judged again."
        )
    if found.checks.failing and all(runs.target.files for runs in found.targets):
        yield f"{listed(found.checks.failing)} does not fail without the patch, so it is no target."
    for selector in found.checks.expect_change:
        if report.verdict in EXPORTABLE and not any(
            is_named(test, {normalize_selector(selector)}) for test in report.causes
        ):
            yield f"{selector} was expected to change, but no test of that name broke."


def _on_test_edits(report: TestReport, found: Findings) -> Iterator[str]:
    if report.test_edits:
        also = " The tests were also run with those edits undone." if report.restored else ""
        yield f"The patch edits tests or what they depend on: {listed(report.test_edits, 10)}.{also}"
    causes = [report.causes[test] for test in (*report.broken, *report.target_failing)]
    if report.test_edits and any(how.restored or how.cause in ("gone", "skipped", "xfailed") for how in causes):
        yield "If a test is meant to change, name it with --expect-change."
    after = found.suite.after
    seen = {file_of(test) for test in (*after.collected, *after.uncollected, *report.target)}
    added = (path for path in report.test_edits if is_test_module(path) and path in found.edits.patched.files)
    if after.collected and (unseen := [path for path in added if path not in seen]):
        yield f"pytest ran no test from {listed(unseen)}."


def _on_what_ran(report: TestReport, found: Findings) -> Iterator[str]:
    for omission in report.extent.left_out:
        files = listed([f"{path} ({number})" for path, number in omission.files.items()], 5)
        yield f"{counted(sum(omission.files.values()))} did not run, {_OMISSIONS[omission.reason]}: {files}."
    if report.flaky:
        yield f"Flaky, and counted neither for nor against the patch: {listed(report.flaky)}."
    if errors := [path for path in report.before.collection_errors if path in report.after.collection_errors]:
        yield f"Not collected, with or without the patch: {listed(errors)}."
    if strict := [test for test, result in found.suite.after.results.items() if result.text.startswith(STRICT_XPASS)]:
        yield f"Now passing, which pytest reports as a failure until its xfail mark goes: {listed(strict)}."


def _on_what_shows_no_fix(report: TestReport, found: Findings) -> Iterator[str]:
    before, after, edits = found.suite.before, found.suite.after, found.edits
    loaded = {module.path for module in report.loaded}
    modules = (path for path in edits.source_paths if path.endswith(".py") and path in edits.patched.files)
    if unloaded := [path for path in modules if path not in loaded]:
        yield f"No test was seen to import {listed(unloaded)}. Imports in a subprocess are not seen."
    if report.verdict == "fixed":
        return
    green = (test for test in before.results if before.state(test) in FAILING and after.state(test) in PASSING)
    if not edits.changes_code:
        yield "The patch changes only comments, layout or tests, so no test can show a fix."
    elif mended := [path for path in before.collection_errors if path not in after.collection_errors]:
        yield (
            f"{listed(mended)} can now be collected, but a collection error shows no fix. "
            "A test that imports the module in its own body would."
        )
    elif unproven := [test for test in green if test not in report.flaky]:
        yield f"{listed(unproven)} now passes, but was not shown to do so through the change to the source."


class Agreement(NamedTuple):
    mismatches: tuple[str, ...]
    """Claims of the record that the fresh run does not bear out."""
    notices: tuple[str, ...]
    """Differences on which no claim rests, as another machine or a flaky test may cause."""


def compare_reports(recorded: TestReport, fresh: TestReport) -> Agreement:
    if fresh.verdict == "inconclusive":
        return Agreement((f"The tests prove nothing here. {fresh.summary}",), ())
    mismatches: list[str] = []
    notices: list[str] = []
    if fresh.verdict != recorded.verdict:
        stronger = (recorded.verdict, fresh.verdict) == ("no_regressions", "fixed")
        difference = f"The verdict here is {fresh.verdict}, where the record says {recorded.verdict}. {fresh.summary}"
        (notices if stronger else mismatches).append(difference)

    omitted = {path for omission in fresh.extent.left_out for path in omission.files}
    not_run = {test for test in recorded.after.outcomes.keys() - fresh.after.outcomes if file_of(test) in omitted}
    if unproven := sorted(set(recorded.fixed) - set(fresh.fixed) - not_run):
        mismatches.append(f"Recorded as fixed, but not going from failing to passing here: {listed(unproven)}.")

    old, new = recorded.after.outcomes, fresh.after.outcomes
    reported = {*unproven, *fresh.broken, *fresh.target_failing}
    both = sorted(old.keys() & new.keys() - reported)
    if differing := [test for test in both if (old[test] in PASSING) != (new[test] in PASSING)]:
        notices.append(f"{counted(len(differing))} ended otherwise here: {listed(differing)}.")
    if missing := sorted(old.keys() - new.keys() - reported):
        notices.append(f"{counted(len(missing))} of the record did not run here: {listed(missing)}.")
    return Agreement(tuple(mismatches), tuple(notices))
