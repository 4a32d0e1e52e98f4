"""The remarks in a report that explain its verdict without changing it. Pure.

To add one, yield its sentence from the function for its subject, or list a new function in `notices_for`.
"""

from collections.abc import Iterator

from repopilot.domain.report import EXPORTABLE, Omission, TestReport
from repopilot.domain.wording import counted, listed
from repopilot.judge.baseline import hung_tests
from repopilot.judge.outcomes import Comparisons
from repopilot.judge.targets import reproduction_file
from repopilot.runner.guest.names import UNEXPECTED_PASS, file_of, is_named
from repopilot.runner.request import normalize_selector
from repopilot.runner.results import FAILING, PASSING
from repopilot.runner.summaries import gist
from repopilot.source.paths import is_test_module
from repopilot.source.syntax import same_code

_ONCE_ONLY = "did not run again, since a sample of the failures settled the verdict or the test budget had ended."
_OMISSIONS: dict[Omission, str] = {
    "only": "since the suite was narrowed to others",
    "budget": "to keep within the test budget",
    "reach": "since they were not seen to reach the change",
    "stopped_early": "since the run stopped at an earlier failure",
    "interrupted": "since crashes or hangs kept the unpatched run from reaching them",
}


def notices_for(report: TestReport, found: Comparisons) -> Iterator[str]:
    """Every remark on a report, in the order in which it is shown."""
    yield from _on_the_target(report, found)
    if report.verdict in EXPORTABLE:
        yield from _on_unused_expectations(report, found)
    if report.test_edits and not found.policy.accepts_test_edits and not _only_gains_the_reproduction(report, found):
        yield from _on_test_edits(report)
    yield from _on_test_files_that_did_not_run(report, found)
    yield from _on_what_ran(report, found)
    yield from _on_new_tests_that_hung(found)
    yield from _on_collection(report, found)
    yield from _on_strict_xfails(found)
    if report.verdict in EXPORTABLE and report.verdict != "fixed" and found.policy.must_show_fix:
        yield from _on_why_no_fix_shows(report, found)


def _on_the_target(report: TestReport, found: Comparisons) -> Iterator[str]:
    if report.reproduction and report.reproduction.set_aside:
        yield f"The reproduction was set aside and proves nothing. {report.reproduction.set_aside}"
    if report.doubt_reproduction:
        yield "Only the model's own reproduction still fails, and it may be the test that is wrong."
    if report.tests_only:
        yield "The patch changes tests alone: the target can now be collected, and its assertions are as they were."
    has_only_reproductions = all(runs.target.files for runs in found.targets)
    if found.checks.failing and has_only_reproductions:
        yield f"{listed(found.checks.failing)} does not fail without the patch, so it is no target."


def _on_unused_expectations(report: TestReport, found: Comparisons) -> Iterator[str]:
    old_ids = [old for old, new in report.renamed.items() if new in report.causes]
    changed = [*report.causes, *old_ids]
    for selector in found.checks.expect_change:
        if not any(is_named(test, {normalize_selector(selector)}) for test in changed):
            yield f"{selector} was expected to change, but no test of that name broke."


def _only_gains_the_reproduction(report: TestReport, found: Comparisons) -> bool:
    """Whether the patch's one edit to tests is the reproduction that gate 1 showed, which calls for no warning."""
    reproduction = found.checks.reproduction
    if not reproduction or report.test_edits != (reproduction.keep_at,):
        return False
    (path,) = report.test_edits
    approved = reproduction_file(found.edits.original, reproduction)
    return same_code(found.edits.patched.get(path) or b"", approved)


def _on_test_edits(report: TestReport) -> Iterator[str]:
    also = " The tests were also run with those edits undone." if report.restored else ""
    yield f"The patch edits tests or what they depend on: {listed(report.test_edits, 10)}.{also}"
    causes = [report.causes[test] for test in (*report.broken, *report.target_failing)]
    if any(how.restored or how.cause in ("gone", "skipped", "xfailed") for how in causes):
        yield "A test that is meant to change is no regression once it is named as an expected change."


def _on_test_files_that_did_not_run(report: TestReport, found: Comparisons) -> Iterator[str]:
    after = found.suite.after
    seen = {file_of(test) for test in (*after.collected, *after.uncollected, *report.target)}
    edited = [path for path in report.test_edits if is_test_module(path) and path in found.edits.patched.files]
    unseen = [path for path in edited if path not in seen]
    if after.collected and unseen:
        yield f"pytest ran no test from {listed(unseen)}."


def _on_what_ran(report: TestReport, found: Comparisons) -> Iterator[str]:
    for omission in report.extent.left_out:
        files = listed([f"{path} ({number})" for path, number in omission.files.items()], 5)
        yield f"{counted(sum(omission.files.values()))} did not run, {_OMISSIONS[omission.reason]}: {files}."
    if found.suite.unrepeated:
        yield f"{counted(len(found.suite.unrepeated))} failed with the {found.policy.noun} and {_ONCE_ONLY}"
    if report.flaky:
        yield f"Flaky, and counted neither for nor against the {found.policy.noun}: {listed(report.flaky)}."
    unsteady = [test for test, how in report.causes.items() if how.unsteady]
    if unsteady:
        yield f"Passing only in some runs with the patch, though steady without it: {listed(unsteady)}."
    if report.renamed:
        pairs = []
        for old, new in report.renamed.items():
            short_id = new.removeprefix(f"{file_of(old)}::")
            pairs.append(f"{old} is now {short_id}")
        yield f"The {found.policy.noun} renames {counted(len(pairs))}: {listed(pairs, 1)}."


def _on_new_tests_that_hung(found: Comparisons) -> Iterator[str]:
    hung = [test for test in hung_tests(found.suite.after) if found.edits.is_edited(test)]
    if hung and found.policy.accepts_test_edits:
        yield f"If {listed(hung)} is only slow, and far slower than any old test, raise the setting test_timeout."


def _on_collection(report: TestReport, found: Comparisons) -> Iterator[str]:
    uncollected = [path for path in report.before.collection_errors if path in report.after.collection_errors]
    if uncollected:
        error = gist(report.after.failures.get(uncollected[0], ""))
        yield f"Not collected, with or without the {found.policy.noun}: {listed(uncollected)} ({error})."
    run_apart = list(found.suite.after.run_apart)
    if run_apart:
        yield f"pytest cannot import {listed(run_apart)} beside a namesake, so those tests ran apart."


def _on_strict_xfails(found: Comparisons) -> Iterator[str]:
    results = dict(found.suite.after.results)
    for runs in found.targets:
        results.update(runs.patched.after.results)
    now_passing = [test for test, result in results.items() if UNEXPECTED_PASS in result.faults]
    if now_passing:
        yield f"Now passing, which pytest reports as a failure until its xfail mark goes: {listed(now_passing)}."


def _on_why_no_fix_shows(report: TestReport, found: Comparisons) -> Iterator[str]:
    before, after = found.suite.before, found.suite.after
    now_collected = [path for path in before.collection_errors if path not in after.collection_errors]
    green = [test for test in before.results if before.state(test) in FAILING and after.state(test) in PASSING]
    unproven = [test for test in green if test not in report.flaky]
    if not found.edits.changes_code:
        yield "The patch changes only comments, layout or tests, so no test can show a fix."
    elif now_collected:
        yield (
            f"{listed(now_collected)} can now be collected, but a collection error shows no fix "
            "unless that module is the target."
        )
    elif unproven:
        yield f"{listed(unproven)} now passes, but was not shown to do so through the change to the source."
