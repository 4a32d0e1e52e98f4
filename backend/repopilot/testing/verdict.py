"""From findings to a verdict and its report. Pure."""

from repopilot.domain.report import Extent, Omission, TestReport, TestRun, Verdict
from repopilot.testing.baseline import left_out
from repopilot.testing.findings import Findings
from repopilot.testing.plugin.names import EVERYTHING, file_of
from repopilot.testing.report import notices_on
from repopilot.testing.results import SessionResult
from repopilot.testing.summaries import counted, gist, listed, run_of


def report_on(found: Findings) -> TestReport:
    verdict, reason = _decide(found)
    extent = _extent(found)
    causes = found.target_failing | found.regressions
    of_interest = [*found.broken, *causes, *found.fixed, *found.flaky, *found.already_failing]
    targets = [runs.patched for runs in found.targets]
    restored = [runs.after for runs in (found.restored, *(runs.restored for runs in found.targets)) if runs]
    before = [*(runs.before for runs in targets), found.suite.before, _new_tests_on_old_source(found)]
    report = TestReport(
        verdict=verdict,
        summary=f"{reason} ({extent})." if extent.partial else f"{reason}.",
        before=run_of(before, [*found.fixed, *found.target_failing]),
        after=run_of([found.suite.after, *(runs.after for runs in targets)], of_interest),
        restored=run_of(restored, causes) if restored else None,
        extent=extent,
        fixed=tuple(found.fixed) if verdict != "inconclusive" else (),
        broken=tuple(found.broken),
        flaky=tuple(found.flaky),
        already_failing=tuple(found.already_failing),
        expected_changes=tuple(sorted(found.regressions.keys() - set(found.broken))),
        target=tuple(test for runs in found.targets for test in runs.tests),
        target_failing=tuple(found.target_failing),
        causes=causes,
        reproduction=found.reproduction,
        doubt_reproduction=verdict == "failed" and _only_the_models_test_fails(found),
        test_edits=found.edits.test_paths,
        loaded=found.loaded,
    )
    return report.replace(notices=tuple(notices_on(report, found)))


def inconclusive(reason: str) -> TestReport:
    """For a patch on which no test could be run at all."""
    return TestReport(verdict="inconclusive", summary=reason, before=TestRun(outcomes={}), after=TestRun(outcomes={}))


def _decide(found: Findings) -> tuple[Verdict, str]:
    if other := next((module for module in found.loaded if module.origin), None):
        compiled = str(other.origin).endswith((".so", ".pyd", ".pyc"))
        return "inconclusive", (
            f"The tests loaded {'a stale compiled' if compiled else 'another'} copy of {other.path} ({other.origin}), "
            "so they say nothing of the patch; build an environment without that copy with `repopilot env build`"
        )
    if found.broken:
        named = [f"{test} {found.regressions[test]}" for test in found.broken]
        return "failed", f"The patch breaks {counted(len(named))}: {'; '.join(named[:2])}{_more(len(named) - 2)}"
    if any(runs.after.timed_out and runs.after.unreached for runs in (found.suite, found.restored) if runs):
        return "inconclusive", "The tests did not end within test_timeout; raise it, or use --test-budget or --only"
    if not found.can_run:
        return "inconclusive", _why_nothing_runs(found)
    if found.target_failing:
        named = [f"{test} {how}" for test, how in found.target_failing.items()]
        return "failed", f"The target has not turned green: {'; '.join(named[:2])}{_more(len(named) - 2)}"
    if found.fixed:
        return "fixed", f"{counted(len(found.fixed))} went from failing to passing, and nothing regressed"
    return "no_regressions", "Nothing regressed, but no test shows the fix"


def _more(number: int) -> str:
    return f"; and {number} more" if number > 0 else ""


def _why_nothing_runs(found: Findings) -> str:
    before = found.suite.before
    mend = "mend the environment with `repopilot env build`"
    if EVERYTHING in before.uncollected:
        return f"pytest cannot start, even without the patch ({gist(before.text(EVERYTHING))}); {mend}"
    if not found.related:
        return "pytest finds no test to judge the patch by; give one with --test"
    if any(file_of(test) in found.related for test, why in found.omitted.items() if why == "budget"):
        return "No test related to the change fits in the time budget; raise --test-budget, or give one with --test"
    tests = (test for test in (*before.uncollected, *before.results) if file_of(test) in found.related)
    if cause := next(filter(None, map(before.text, tests)), None):
        files = listed(sorted(found.related))
        return f"The tests related to the change ({files}) cannot run, even without the patch ({gist(cause)}); {mend}"
    return f"No test related to the change ({listed(sorted(found.related))}) gave a result; give one with --test"


def _only_the_models_test_fails(found: Findings) -> bool:
    reproduction = found.checks.reproduction
    if found.broken or not (reproduction and reproduction.author == "model" and found.reproduction):
        return False
    return all(file_of(test) == found.reproduction.path for test in found.target_failing)


def _new_tests_on_old_source(found: Findings) -> SessionResult:
    """For a test that the patch adds or edits, "before" is how that same version fared."""
    results = found.advanced.before.results if found.advanced else {}
    return SessionResult(results={test: results[test] for test in found.fixed if test in results})


def _extent(found: Findings) -> Extent:
    ran = set(found.suite.after.results).union(*(runs.patched.after.results for runs in found.targets))
    known = (*found.suite.before.results, *found.suite.after.collected)
    stopped: dict[str, Omission] = {test: "stopped_early" for test in known if found.suite.after.state(test) is None}
    omitted = {test: reason for test, reason in (stopped | found.omitted).items() if test not in ran}
    return Extent(ran=len(ran), total=len(ran) + len(omitted), only=found.checks.only, left_out=left_out(omitted))
