"""Adding RepoPilot's own findings to the report on a change."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from repopilot.domain.errors import RepoPilotError, Stopped
from repopilot.domain.proof import LintFinding, Proof
from repopilot.domain.report import TestReport
from repopilot.judge.findings import calls
from repopilot.judge.findings.dependencies import find_undeclared_imports
from repopilot.judge.findings.leftovers import find_leftovers
from repopilot.judge.findings.public_names import find_broken_names
from repopilot.judge.findings.subject import Subject
from repopilot.judge.policy import Policy
from repopilot.runner.scrubbing import Scrubber

# The default time for varying calls is that of the suite, within these bounds.
LEAST_SECONDS = 10
MOST_SECONDS = 30
MOST_OF_A_KIND = 10

_WEAKENING = {
    calls.CALL_RAISES: "A call that worked now raises, and no test notices. The findings show it.",
    calls.TEST_FAILS: "A small variation of an old test worked and now fails. The findings show it.",
}


def with_findings(subject: Subject, policy: Policy) -> TestReport:
    """Add the faults that the tests let pass. The verdict stays as it is, and nothing but `Stopped` is raised."""
    report = subject.report
    if report.verdict == "failed":
        return report
    seconds = min(max(LEAST_SECONDS, report.after.seconds), MOST_SECONDS)
    seconds = subject.runner.settings.proof_seconds or seconds
    finders: dict[str, Callable[[Subject], Iterable[LintFinding]]] = {
        "undeclared imports": find_undeclared_imports,
        "public names that are gone": find_broken_names,
        "leftovers": find_leftovers,
    }
    if policy.varies_calls:
        finders = {"calls that now raise": partial(calls.find_raising_calls, seconds=seconds), **finders}
    scrubber = Scrubber(subject.runner.settings, tree=subject.head)
    findings: list[LintFinding] = []
    notices = []
    for what, find in finders.items():
        try:
            found = list(find(subject))
        except Stopped:
            raise
        except Exception as error:
            notices.append(scrubber.output(f"RepoPilot could not look for {what}: {_cause_of(error).rstrip('.')}."))
            continue
        if len(found) > MOST_OF_A_KIND:
            notices.append(f"Of {len(found)} findings of {what}, the first {MOST_OF_A_KIND} are listed.")
        findings += [_scrubbed(each, scrubber) for each in found[:MOST_OF_A_KIND]]
    report = subject.weighed_report()
    return report.replace(
        findings=(*findings, *report.findings),
        notices=(*report.notices, *notices),
        proof=_weakened(report.proof, findings),
    )


def _cause_of(error: Exception) -> str:
    if isinstance(error, RepoPilotError):
        return error.explanation.message
    if isinstance(error, TimeoutError):
        return str(error)
    return f"{type(error).__name__}: {error}"


def _scrubbed(finding: LintFinding, scrubber: Scrubber) -> LintFinding:
    message = scrubber.exactly(finding.message).encode(errors="replace").decode()
    shown_by = scrubber.exactly(finding.input).encode(errors="replace").decode()
    return finding.replace(message=message, input=shown_by)


def _weakened(proof: Proof | None, findings: Sequence[LintFinding]) -> Proof | None:
    """Make a proof weak beside a call or a test that worked and now fails."""
    reasons = [_WEAKENING[finding.code] for finding in findings if finding.code in _WEAKENING]
    if proof is None or not reasons:
        return proof
    if any(" now raises " in reason for reason in proof.reasons):
        return proof
    return proof.replace(strength="weak", reasons=(reasons[0], *proof.reasons))
