"""Whether a fresh run of the tests bears out a recorded report. Pure."""

from typing import NamedTuple

from repopilot.domain.report import TestReport
from repopilot.testing.plugin.names import file_of
from repopilot.testing.results import PASSING
from repopilot.testing.summaries import counted, listed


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
