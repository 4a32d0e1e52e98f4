"""What a model is told of earlier work: the last diff, how it failed, and the reviewer's feedback."""

import re
from dataclasses import dataclass

from repopilot.domain.report import TestReport
from repopilot.llm.profiles import CHARACTERS_PER_TOKEN, Profile
from repopilot.repair.prompts import render
from repopilot.source.text import split_lines

_TESTS_SHOWN = 3
_ASSERTION_CHARACTERS = 400


@dataclass(frozen=True)
class ReviewerFeedback:
    feedback: str = ""
    diff: str = ""
    report: TestReport | None = None

    def told(self, profile: Profile) -> str:
        failure = describe_failure(self.diff, self.report, profile) if self.diff else ""
        return render("revision", failure=failure, feedback=self.feedback.strip())


def describe_failure(diff: str, report: TestReport | None, profile: Profile) -> str:
    """Within the room that `Profile.evidence_budget` leaves for it."""
    share = profile.reply_tokens * CHARACTERS_PER_TOKEN // 2
    if profile.brief:
        changed = "".join(line for line in split_lines(diff) if re.match(r"[-+](?![-+]{2} )", line))
        failure = shortened(_first_failure(report), profile) if report else ""
        return render("failure", diff=_abridged(changed, share // 2), failures=failure)
    return render("failure", diff=_abridged(diff, share), failures=_failures(report, share) if report else "")


def shortened(output: str, profile: Profile) -> str:
    """pytest's output, within the room that `Profile.evidence_budget` leaves for it."""
    if profile.brief:
        return _abridged(_assertions(output) or output, _ASSERTION_CHARACTERS).strip("\n")
    return _with_assertions(output, profile.failure_tokens * CHARACTERS_PER_TOKEN).strip("\n")


def tests_shown(report: TestReport) -> list[str]:
    return list(dict.fromkeys((*report.target_failing, *report.broken)))[:_TESTS_SHOWN]


def _first_failure(report: TestReport) -> str:
    return next(map(report.failure_of, (*report.broken, *report.target_failing)), "") or report.summary


def _failures(report: TestReport, characters: int) -> str:
    tests, shown = {*report.target_failing, *report.broken}, tests_shown(report)
    # Cases of one test often fail alike, and the first then has the room of them all.
    tracebacks = [text for text in dict.fromkeys(map(report.failure_of, shown)) if text]
    each = characters // max(len(tracebacks), 1)
    parts = [report.summary]
    for test in shown:
        parts.append(f"{test} {report.causes.get(test, 'fails')}:")
        if (traceback := report.failure_of(test)) in tracebacks:
            tracebacks.remove(traceback)
            parts.append(_with_assertions(traceback, each))
    if len(tests) > len(shown):
        parts.append(f"[and {len(tests) - len(shown)} more tests]")
    return "\n".join(part.strip("\n") for part in parts if part)


def _assertions(traceback: str) -> str:
    """The lines at which tests failed, and pytest's account of each."""
    return "".join(line for line in split_lines(traceback) if line.startswith((">", "E ")))


def _with_assertions(traceback: str, characters: int) -> str:
    """The frames give way first."""
    if len(traceback) <= characters or not (marked := _abridged(_assertions(traceback), characters)):
        return _abridged(traceback, characters)
    frames = "".join(line for line in split_lines(traceback) if not line.startswith((">", "E ")))
    return f"{_abridged(frames, characters - len(marked))}\n{marked}" if len(marked) < characters else marked


def _abridged(text: str, characters: int) -> str:
    """Most is kept of the end, where a traceback has its assertion."""
    if len(text) <= characters:
        return text
    head = characters // 3
    return f"{text[:head]}\n[{len(text) - characters:,} characters left out]\n{text[head - characters :]}"
