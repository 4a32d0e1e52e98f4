"""From what was observed to the strength of a proof, with its reasons. Pure."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from repopilot.domain.proof import (
    Divergence,
    Proof,
    Strength,
    SurvivingMutant,
    SuspectPattern,
    UncoveredLine,
    UnneededHunk,
)
from repopilot.domain.report import TestReport
from repopilot.domain.wording import counted, listed
from repopilot.judge.policy import Policy
from repopilot.judge.strength.accounting import claims_a_fix, doubts_from_gaps, faults_in_tests, unaccounted_files
from repopilot.judge.strength.behaviour import (
    CallPair,
    divergence,
    newly_raising,
    one_for_each_function,
    still_crashing,
)
from repopilot.judge.strength.change import SourceChange, lines_of
from repopilot.judge.strength.experiments import Observations
from repopilot.judge.strength.near_misses import NearMiss
from repopilot.judge.strength.summary import summary_of
from repopilot.judge.strength.wording import code

MOST_OF_A_KIND = 3
"""How many reasons of one kind a proof gives. Its other fields hold the rest."""
MOST_BEHAVIOUR = 6

_CHANGED_RESULT = "{call} {did} and now {patched}."
_STILL_CRASHES = "{call} still {patched}, as the test's own input did before the patch."
_RIVAL_DIFFERS = "Another patch passes the same tests, and with it {call} {other}; here it {patched}."
_MUTANT_DIFFERS = "{call} {patched}, and then {other}."


class _UncoveredFile(NamedTuple):
    path: str
    lines: list[int]
    no_test: str
    """The start of each sentence about these lines, such as "No passing test"."""


def proof_of(
    report: TestReport,
    policy: Policy,
    changes: Sequence[SourceChange],
    patterns: Sequence[SuspectPattern],
    seen: Observations,
    unmeasured: Sequence[str],
) -> Proof:
    """Decide how strong a proof is. A fault makes it weak, and a doubt makes it unknown.

    `changes` has every changed source file in Python, and `unmeasured` says why evidence is missing.
    """
    flagged_lines = {(pattern.path, pattern.line) for pattern in patterns}
    special_cases = [found for found in seen.special_cases if (found.path, found.line) not in flagged_lines]
    patterns = [*patterns, *special_cases]
    present = [change for change in changes if change.new]
    new_errors = _divergences(newly_raising(seen.against_base, seen.fixed), present, _CHANGED_RESULT)
    old_crashes = _divergences(still_crashing(seen.against_base), present, _STILL_CRASHES)
    errors = [*new_errors, *old_crashes]
    other_results = _divergences(_side_effects(seen), present, _CHANGED_RESULT)
    disagreements = _divergences(seen.against_rivals, present, _RIVAL_DIFFERS)
    uncovered_files = list(_uncovered_files(seen))
    remarks = {miss: _remark_on(miss, pair, seen) for miss, pair in seen.survivors.items()}

    # Another result is a fault only where no test says that behaviour is meant to change.
    means_to_change = claims_a_fix(report, policy) or report.changed_tests or report.new_name_tests
    unintended = [] if means_to_change else other_results
    faults_by_kind = (
        [pattern.message for pattern in patterns],
        faults_in_tests(report, policy),
        [error.message for error in errors],
        [difference.message for difference in unintended],
        [disagreement.message for disagreement in disagreements],
        list(_survivor_reasons(seen, remarks)),
        list(_uncovered_reasons(seen, uncovered_files)),
        unaccounted_files(report, policy, changes, explained={file.path for file in uncovered_files}),
    )
    faults: list[str] = []
    for kind in faults_by_kind:
        faults += list(dict.fromkeys(kind))[:MOST_OF_A_KIND]
    doubts = doubts_from_gaps(report)
    if not faults:
        doubts += unmeasured or _lack_of_evidence(report, policy, changes, seen)
    return Proof(
        strength=_strength(faults, doubts),
        reasons=(*faults, *doubts),
        summary=summary_of(report, policy, changes, seen),
        patterns=tuple(patterns),
        uncovered=tuple(_uncovered_lines(uncovered_files)),
        unneeded=tuple(remark for remark in remarks.values() if isinstance(remark, UnneededHunk)),
        survivors=tuple(remark for remark in remarks.values() if isinstance(remark, SurvivingMutant)),
        behaviour=tuple([*errors, *other_results][:MOST_BEHAVIOUR]),
        disagreements=tuple(disagreements),
    )


def _strength(faults: Sequence[str], doubts: Sequence[str]) -> Strength:
    if faults:
        return "weak"
    return "unknown" if doubts else "strong"


def _lack_of_evidence(
    report: TestReport, policy: Policy, changes: Sequence[SourceChange], seen: Observations
) -> list[str]:
    """Why a proof in which nothing was found is still not strong."""
    if seen.untried_bound:
        no_test = _none_of(seen, "test seen to run the line")
        return [f"{no_test} has an input at the bound that moves if {seen.untried_bound.description}."]
    if claims_a_fix(report, policy):
        if seen.planned or any(change.changes_code for change in changes):
            return []
        return [f"The {policy.noun} changes no Python code outside its tests to measure."]
    if seen.caught or seen.against_base:
        return []
    for change in changes:
        if not all(statement.is_import for statement in change.statements):
            return ["The tests run the changed code, but it offers no mutant to catch and no call to replay."]
    return []


def _survivor_reasons(seen: Observations, remarks: dict[NearMiss, SurvivingMutant | UnneededHunk]) -> Iterator[str]:
    """Give a reason for each line with a surviving near miss, first those where a call shows the difference."""
    differing = [miss for miss in seen.survivors if miss not in seen.same_on_replay]
    differing.sort(key=lambda miss: seen.survivors[miss] is None)
    reported_lines = set()
    for miss in differing:
        if (miss.path, miss.lines.start) not in reported_lines:
            reported_lines.add((miss.path, miss.lines.start))
            yield remarks[miss].message

    # Those that behaved the same on replay may mean the same, but they are all that the tests were tried on.
    reported_functions = {(miss.path, miss.function) for miss in differing}
    for miss in seen.survivors:
        if not miss.edit or (miss.path, miss.function) in reported_functions or not seen.nothing_caught_near(miss):
            continue
        reported_functions.add((miss.path, miss.function))
        place = code(miss.function) if miss.function else f"the code that {miss.path} runs on import"
        yield f"No mutant of {place} was caught. For one, no {_test_of_mutants(seen)} notices if {miss.description}."


def _side_effects(seen: Observations) -> list[CallPair]:
    """Find the calls whose result changed, apart from the fix itself as it shows on a test's call and neighbours."""
    differing = [pair for pair in seen.against_base if pair.differs and not pair.patched.raised]
    intended = set()
    for patched, _ in differing:
        if patched.recorded and patched.test in seen.fixed:
            intended.add(patched.origin_id)
    side_effects = []
    for pair in differing:
        mends_an_error = bool(seen.fixed) and pair.other.raised
        if pair.patched.origin_id not in intended and not mends_an_error:
            side_effects.append(pair)
    return side_effects


def _divergences(pairs: Sequence[CallPair], changes: Sequence[SourceChange], sentence: str) -> list[Divergence]:
    """Describe the first of these calls to each function, at a line of the patch."""
    divergences = []
    for pair in one_for_each_function(pairs):
        in_same_file = (change for change in changes if change.path == pair.patched.path)
        change = next(in_same_file, changes[0])
        line = _first_changed_line(change, pair.patched.function)
        divergences.append(divergence(pair, change.path, line, sentence))
    return divergences


def _first_changed_line(change: SourceChange, function_name: str) -> int:
    """The first changed line of a function, or of its file if the function did not change."""
    lines = [statement.node.lineno for statement in change.statements]
    lines += [hunk.new.start + 1 for hunk in change.hunks]
    function = change.functions.get(function_name)
    if function is None:
        return lines[0] if lines else 1
    inside = [line for line in lines if line in lines_of(function)]
    # Where statements were only removed, the hunk may start just after the function's last line.
    return inside[0] if inside else function.lineno


def _remark_on(miss: NearMiss, pair: CallPair | None, seen: Observations) -> SurvivingMutant | UnneededHunk:
    line = miss.lines.start
    message = f"{_none_of(seen, _test_of_mutants(seen))} notices if {miss.description}"
    shown = divergence(pair, miss.path, line, _MUTANT_DIFFERS) if pair else None
    message += f": {shown.message}" if shown else "."
    if miss.edit:
        return SurvivingMutant(
            path=miss.path,
            line=line,
            message=message,
            old=_one_line(miss.edit.old),
            new=_one_line(miss.edit.new),
            shown_by=shown,
        )
    return UnneededHunk(path=miss.path, line=line, end_line=miss.lines[-1], message=message)


def _test_of_mutants(seen: Observations) -> str:
    return "test seen to reach the change" if seen.only_reaching_tests else "test"


def _one_line(text: str) -> str:
    return code(text).strip("`")


def _uncovered_files(seen: Observations) -> Iterator[_UncoveredFile]:
    run_by_failing_tests = {change.path for change, _ in seen.run_by_failing_tests}
    for change, in_file in groupby(seen.uncovered, lambda changed: changed[0]):
        lines = [statement.node.lineno for _, statement in in_file]
        tests = "passing test" if change.path in run_by_failing_tests else "test"
        depends_on_platform = not change.platform_lines.isdisjoint(lines)
        yield _UncoveredFile(change.path, lines, _none_of(seen, tests, depends_on_platform=depends_on_platform))


def _uncovered_lines(files: Sequence[_UncoveredFile]) -> Iterator[UncoveredLine]:
    for file in files:
        for line in file.lines:
            yield UncoveredLine(path=file.path, line=line, message=f"{file.no_test} runs line {line} of {file.path}.")


def _uncovered_reasons(seen: Observations, files: Sequence[_UncoveredFile]) -> Iterator[str]:
    """A sentence for each of the first files with statements that no test runs, and one for the rest."""
    shown = files if len(files) <= MOST_OF_A_KIND else files[: MOST_OF_A_KIND - 1]
    for file in shown:
        noun = "line" if len(file.lines) == 1 else "lines"
        numbers = [str(line) for line in file.lines]
        yield f"{file.no_test} runs {noun} {listed(numbers, 6)} of {file.path}."
    rest = files[len(shown) :]
    if rest:
        count = sum(len(file.lines) for file in rest)
        yield f"{_none_of(seen, 'passing test')} runs {counted(count, 'changed statement')} in {len(rest)} more files."


def _none_of(seen: Observations, tests: str, *, depends_on_platform: bool = False) -> str:
    """The start of a sentence such as "No test runs line 4", which cannot speak for skipped tests or other machines."""
    where = "On this platform and Python, " if depends_on_platform else ""
    if seen.skipped:
        verb = "was" if seen.skipped == 1 else "were"
        return f"{where}{counted(seen.skipped)} {verb} skipped, and no other {tests}"
    return f"{where}no {tests}" if where else f"No {tests}"
