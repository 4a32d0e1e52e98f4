"""The one outline of a report. The terminal, report.md, SARIF and GitHub's annotations each only lay it out."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from repopilot.domain.gaps import FileReach, Gap, ReachState
from repopilot.domain.proof import LineRemark, Strength
from repopilot.domain.report import TestReport, Verdict
from repopilot.domain.wording import counted, listed
from repopilot.reports.assessment import Assessment, FailingFunction, ProofKind, assess, failing_functions
from repopilot.runner.guest.names import function_of

Rule = ProofKind | Literal["broken", "changed-test", "fault", "issue", "finding", "uncovered", "unreached"]
ExcerptKind = Literal["tracebacks", "diffs", "inputs"]

_MOST_DIFFERENCES = 3
_MOST_FILES_NAMED = 5
_REACH_TITLES: dict[ReachState, str] = {
    "unreached": "Not seen to be run or read by a passing test",
    "run": "Run by passing tests",
    "read": "Read by passing tests, or to build their environment",
    "test": "Part of the tests",
    "prose": "Documentation",
}


class Excerpt(NamedTuple):
    tests: str
    """The names of the tests, or the place of the finding, that it explains."""
    text: str


@dataclass(frozen=True)
class Section:
    title: str
    items: Sequence[str]
    """One line each, with code between backticks."""
    excerpts: Sequence[Excerpt] = ()
    excerpts_are: ExcerptKind = "tracebacks"


class Mark(NamedTuple):
    """A finding on one line of the change."""

    rule: Rule
    path: str
    line: int
    message: str
    input: str = ""
    """The code that shows it, if any."""


@dataclass(frozen=True)
class Outline:
    verdict: Verdict
    proof: Strength | None
    """The strength to name beside the verdict, if any."""
    warnings: Sequence[str]
    """A few words each, which must stand wherever the verdict does. The summary says them in full."""
    summary: str
    gaps: Sequence[Gap]
    sections: Sequence[Section]
    """What a reviewer should read, the gravest first."""
    reach: Sequence[str]
    """A line for each way in which the tests reach the changed files."""
    proof_basis: str
    """What the proof rests on, as a sentence. Empty where it was not weighed."""
    test_totals: Sequence[str]
    """Sentences on how many tests passed and failed, and which were flaky or already failing."""
    notices: Sequence[str]
    marks: Sequence[Mark]

    @property
    def headline(self) -> str:
        """The verdict with its proof, as in "fixed, proof strong"."""
        return f"{self.verdict}, proof {self.proof}" if self.proof else self.verdict


def outline_of(assessment: Assessment, where: str = "") -> Outline:
    """Outline an assessment. `where` says where the tests ran, as in "on Python 3.12.1 in docker"."""
    proof = _strength_to_name(assessment)
    summary = assessment.summary
    warnings = []
    if assessment.dropped_tests:
        warnings.append(f"{counted(len(assessment.dropped_tests))} removed or switched off")
    faults = [each for each in assessment.findings if each.input]
    if faults:
        warnings.append(counted(len(faults), "finding"))
        summary += f" The tests let {counted(len(faults), 'fault')} pass."
    return Outline(
        verdict=assessment.verdict,
        proof=proof,
        warnings=warnings,
        summary=summary,
        gaps=assessment.gaps,
        sections=_without_empty(_sections(assessment)),
        reach=_reach_lines(assessment.reach),
        proof_basis=_what_was_measured(assessment, proof),
        test_totals=_test_totals(assessment, where),
        notices=assessment.notices,
        marks=_marks(assessment),
    )


def attempt_outline(report: TestReport, where: str = "") -> Outline:
    """Outline a repair's attempt, which also has a target, tests that the plan excuses, and rivals."""
    outline = outline_of(assess(report), where)
    still_failing = failing_functions(report.target_failing, report)
    disagreements = []
    if report.proof:
        disagreements = [each for each in report.proof.disagreements if each.message not in report.proof.reasons]
    sections = [
        _section_of_failures("Tests of the target that still fail", still_failing),
        *outline.sections,
        Section("Tests that change as the plan declared", _by_function(report.expected_changes)),
        Section("Lines like the changed ones, which the patch leaves alone", _twins(report)),
        Section("Where a rival patch behaves differently", _on_lines(disagreements[:_MOST_DIFFERENCES])),
    ]
    if not report.proof:
        sections.append(Section("Changed lines that the tests of the fix did not run", _lines_not_run(report)))
    totals = list(outline.test_totals)
    if report.restored:
        counts = report.restored.counts
        totals.append(f"With its edits to tests undone, {counts.passed} passed and {counts.failed} failed.")
    return replace(outline, sections=_without_empty(sections), test_totals=totals)


def _twins(report: TestReport) -> list[str]:
    return [f"`{twin.path}:{twin.line}` is like `{twin.like}`: {twin.text}" for twin in report.twins]


def _strength_to_name(assessment: Assessment) -> Strength | None:
    """Choose the strength of proof to print beside the verdict, or None where it would mislead."""
    if assessment.proof == "strong" and assessment.dropped_tests:
        return None  # An earlier version could call such a proof strong.
    if assessment.proof == "weak" and assessment.is_held_in_place:
        return None  # It claims no fix, so its proof lacks nothing.
    return assessment.proof


def _what_was_measured(assessment: Assessment, proof: Strength | None) -> str:
    if not assessment.proof_summary:
        return ""
    if assessment.is_held_in_place:
        return f"What holds it in place: {assessment.proof_summary}."
    if proof:
        return f"Proof: {proof} ({assessment.proof_summary})."
    return f"Measured: {assessment.proof_summary}."


def _sections(assessment: Assessment) -> list[Section]:
    changed = assessment.changed_functions
    rewritten = set(map(function_of, assessment.changed_tests))
    newly_passing = [test for test in assessment.fixed if function_of(test) not in rewritten]
    differences = [
        each for each in assessment.remarks if each.kind == "behaviour" and each.message not in assessment.reasons
    ]
    faults = [each for each in assessment.findings if each.input]
    inputs = [Excerpt(f"`{each.path}:{each.line}`", each.input) for each in faults]
    lint = [
        each.replace(message=_finding_message(each.tool, each.code, each.message))
        for each in assessment.findings
        if not each.input
    ]
    reasons = assessment.reasons if assessment.proof else ()
    return [
        _section_of_failures("Tests that it breaks", assessment.broken_functions),
        Section("Old tests that no longer hold", _by_error(changed), _edits(changed), excerpts_are="diffs"),
        Section("Tests that it removes or switches off", _by_function(assessment.dropped_tests)),
        Section("Faults that the tests let pass", _on_lines(faults), inputs, excerpts_are="inputs"),
        Section(f"Why the proof is {assessment.proof}", [each for each in reasons if each != assessment.summary]),
        Section("Calls that now behave differently", _on_lines(differences[:_MOST_DIFFERENCES])),
        Section("New findings of the project's own checks", _on_lines(lint)),
        Section("Tests that fail without it and pass with it", _by_function(newly_passing)),
    ]


def _without_empty(sections: list[Section]) -> list[Section]:
    return [section for section in sections if section.items]


def _test_totals(assessment: Assessment, where: str) -> list[str]:
    before, after = assessment.before, assessment.after
    if not any((before.passed, before.failed, before.skipped, after.passed, after.failed, after.skipped)):
        return ["No test ran."]
    outcomes = f"{after.passed} passed, {after.failed} failed and {after.skipped} skipped"
    if where:
        outcomes += f", {where}"
    totals = [f"{outcomes}. Before it, {before.passed} passed and {before.failed} failed."]
    if assessment.already_failing:
        totals.append(f"Failing on both sides: {listed(_by_function(assessment.already_failing))}.")
    if assessment.flaky:
        totals.append(f"Flaky, so not counted: {listed(_by_function(assessment.flaky))}.")
    return totals


def _reach_lines(reach: Sequence[FileReach]) -> list[str]:
    lines = []
    for state, title in _REACH_TITLES.items():
        files = [file for file in reach if file.state == state]
        if len(files) > _MOST_FILES_NAMED:
            lines.append(f"{title}: {len(files)} files, {_by_folder(files)}.")
        elif files:
            lines.append(f"{title}: {', '.join(map(_with_tests, files))}.")
    return lines


def _with_tests(file: FileReach) -> str:
    return f"`{file.path}` ({counted(file.tests)})" if file.tests else f"`{file.path}`"


def _by_folder(files: Sequence[FileReach]) -> str:
    """Say where many files lie, as in "in `src/app/` (120), `docs/` (3) and 2 more folders"."""
    folders = Counter(PurePosixPath(file.path).parent for file in files)
    named = [f"`{folder}/` ({number})" for folder, number in folders.most_common(_MOST_FILES_NAMED)]
    text = f"in {', '.join(named)}"
    if len(folders) > len(named):
        text += f" and {counted(len(folders) - len(named), 'more folder')}"
    return text


def _marks(assessment: Assessment) -> list[Mark]:
    """List each finding that can be shown on a line of the code."""
    marks = []
    for test in assessment.broken_functions:
        marks.append(Mark("broken", test.path, test.line, _failure_message(test, test.how)))
    for test in assessment.changed_functions:
        marks.append(Mark("changed-test", test.path, test.line, _failure_message(test, "fails in its old form")))
    for remark in assessment.remarks:
        marks.append(Mark(remark.kind, remark.path, remark.line, remark.message))
    for each in assessment.findings:
        message = _finding_message(each.tool, each.code, each.message)
        marks.append(Mark("fault" if each.input else "finding", each.path, each.line, message, each.input))
    for line in assessment.uncovered:
        marks.append(Mark("uncovered", line.path, line.line, line.message))
    for file in assessment.reach:
        if file.state == "unreached":
            marks.append(Mark("unreached", file.path, 1, "No passing test was seen to run or read this change."))
    return marks


def _failure_message(test: FailingFunction, how: str) -> str:
    return f"{test.id} {how}: {test.error}" if test.error else f"{test.id} {how}"


def _finding_message(tool: str, code: str, message: str) -> str:
    return f"{tool} {code}: {message}" if code else f"{tool}: {message}"


def _on_lines(remarks: Iterable[LineRemark]) -> list[str]:
    return [f"`{remark.path}:{remark.line}` {remark.message}" for remark in remarks]


def _lines_not_run(report: TestReport) -> list[str]:
    return [f"`{file.path}`: {_spans(file.not_executed)}" for file in report.lines if file.not_executed]


def _spans(lines: Sequence[int]) -> str:
    """Write line numbers as in "3-5, 9"."""
    runs: list[list[int]] = []
    for line in lines:
        if runs and line == runs[-1][-1] + 1:
            runs[-1].append(line)
        else:
            runs.append([line])
    return ", ".join(_span(run[0], run[-1]) for run in runs)


def _span(first: int, last: int) -> str:
    return str(first) if first == last else f"{first}-{last}"


def _section_of_failures(title: str, functions: Sequence[FailingFunction]) -> Section:
    """Make a section of failing tests, with one traceback for each error."""
    tracebacks: dict[str, Excerpt] = {}
    for test in functions:
        if test.traceback:
            tracebacks.setdefault(test.error, Excerpt(f"`{test.id}`", test.traceback))
    return Section(title, _by_error(functions, with_how=True), list(tracebacks.values()))


def _by_error(functions: Sequence[FailingFunction], *, with_how: bool = False) -> list[str]:
    """List tests with one line for each error, since one cause often fails many."""
    by_cause = defaultdict(list)
    for test in functions:
        cause = ""
        if with_how and test.how != "fails":
            cause += f" ({test.how})"
        if test.error:
            cause += f": `{test.error}`"
        by_cause[cause].append(_with_cases(test.id, test.cases))
    return [listed(names) + cause for cause, names in by_cause.items()]


def _edits(functions: Sequence[FailingFunction]) -> list[Excerpt]:
    """Give each edit once, the shortest first, since that shows soonest what the change asks of callers."""
    by_edit = defaultdict(list)
    for test in functions:
        if test.edit:
            by_edit[test.edit].append(f"`{test.id}`")
    return [Excerpt(listed(by_edit[edit]), edit) for edit in sorted(by_edit, key=len)]


def _by_function(tests: Iterable[str]) -> list[str]:
    """Name tests by their function, as in "`test_add` (3 cases)"."""
    return [_with_cases(name, cases) for name, cases in Counter(map(function_of, tests)).items()]


def _with_cases(name: str, cases: int) -> str:
    return f"`{name}` ({cases} cases)" if cases > 1 else f"`{name}`"
