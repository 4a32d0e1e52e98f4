"""A call that worked and now raises, or a test that worked with one thing changed and now fails.

1. The tests that reach the change run, and their calls into the project are recorded.
2. Variations of those calls, and of the whole tests, are tried on the head. Those that fail are tried on the base.
3. An error that the change means to raise is set aside, unless its check comes too early.
4. What is left is written as a test. It is reported only if that test passes on the base and fails on the head.
"""

import json
import re
import textwrap
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Literal

from pydantic import TypeAdapter

from repopilot.domain.proof import LintFinding
from repopilot.judge.findings.aiming import aim_of, reaching_tests, watched_lines
from repopilot.judge.findings.intent import Intent
from repopilot.judge.findings.sites import (
    Site,
    WrittenTest,
    sites_in,
    with_sites_marked,
    with_tests_added,
    written_tests,
)
from repopilot.judge.findings.subject import Subject, finding
from repopilot.judge.findings.variations import Aim, Place, RaisedError, RecordedCall, Variation, plan_variations
from repopilot.judge.findings.varied_tests import VariedTest, plan_varied_tests
from repopilot.judge.strength.wording import code
from repopilot.runner.guest.calls import ORDER
from repopilot.runner.guest.names import file_of, function_of
from repopilot.runner.packing import GUEST_PACKAGE
from repopilot.runner.scrubbing import Scrubber
from repopilot.runner.warm import WarmJob, WarmSession, open_warm_session
from repopilot.source.paths import is_test
from repopilot.source.syntax import parse, scopes_of
from repopilot.source.tree import Contents

CALL_RAISES = "call-raises"
TEST_FAILS = "varied-test-fails"
MOST_FINDINGS = 3
CONFIRMING_SECONDS = 60
"""For each run that follows up an error. It comes on top of the budget, so that what was found is not lost."""
SHARE_FOR_RECORDING = 0.25
SHARE_FOR_CALLS = 0.5
SHARE_FOR_TESTS = 0.25
SLOWDOWN = 4
"""A job's seconds are of CPU time. By the clock it may take this many times as long."""
_TRIES_FOR_AN_ERROR = 3
_HOOKS = "pytest_configure, pytest_runtest_makereport, pytest_runtest_protocol"
_PLUGIN = {"repopilot_calls": f"from {GUEST_PACKAGE}.calls import {_HOOKS}\n".encode()}
_ENCLOSING_FUNCTIONS = re.compile(r"[\w.]+\.<locals>\.")
_NO_FAULT = ("Warning", "Skipped", "XFailed")
"""A warning is an error only under the tests' own filters."""


@dataclass(frozen=True)
class _Outcome:
    number: int
    error: RaisedError | None = None
    only_first_time: Sequence[Place] = ()
    """The lines that a call ran, and that a second one came up to and did not run."""
    gives_none: bool = False

    @property
    def fault(self) -> RaisedError | None:
        if self.error and any(name in self.error.types for name in _NO_FAULT):
            return None
        return self.error


def find_raising_calls(subject: Subject, seconds: float) -> Iterator[LintFinding]:
    """Search in the head's environment alone. Where the old source does not work there, nothing is found."""
    tests = reaching_tests(subject)
    sites: list[Site] = []
    marked: Contents = {}
    for path in dict.fromkeys(map(file_of, tests)):
        source = subject.head.read(path)
        module = parse(source)
        own_sites = list(sites_in(path, module)) if module else []
        rewritten = with_sites_marked(source, own_sites, len(sites))
        if own_sites and parse(rewritten):
            marked[path] = rewritten
            sites += own_sites
    if not sites:
        return
    property_tests = {site.owner for site in sites if site.is_in_property_test}
    tests = [test for test in tests if file_of(test) in marked and function_of(test) not in property_tests]
    subject.monitor.step("Looking for a call that worked and now raises")
    tree = subject.head.with_files(marked)
    with open_warm_session(
        subject.runner,
        tree,
        subject.monitor,
        seconds=subject.time_for(subject.runner.settings.test_timeout),
        only=list(marked),
        plugins=_PLUGIN,
        counts_work=subject.deadline is None,
    ) as session:
        yield from _Search(subject, session, sites).run(tests, seconds)


class _Search:
    def __init__(self, subject: Subject, session: WarmSession, sites: Sequence[Site]) -> None:
        self._subject = subject
        self._session = session
        self._sites = sites
        self._scrubber = Scrubber(subject.runner.settings, tree=subject.head)
        self._jobs = 0
        changed = subject.edits.source_paths
        self._base_files: Contents = {
            path: subject.base.get(path) for path in changed if path.endswith(".py") or "/" in path
        }
        self._setup = {
            "sources": [path for path in subject.head.files if path.endswith(".py") and not is_test(path)],
            "watched": {change.path: sorted(watched_lines(change)) for change in subject.changes},
        }

    def run(self, tests: Sequence[str], seconds: float) -> Iterator[LintFinding]:
        seconds = self._subject.time_for(2 * seconds) / 2  # Under a test budget, half is kept for following up.
        answers = self._job("record", tests, {}, {}, seconds * SHARE_FOR_RECORDING)
        calls = [self._without_secrets(call) for call in TypeAdapter(list[RecordedCall]).validate_python(answers)]
        intent = Intent(self._subject, calls)
        aim = aim_of(self._subject)
        findings = list(islice(self._vary_calls(calls, aim, intent, seconds * SHARE_FOR_CALLS), MOST_FINDINGS))
        # After a call has shown a fault, a whole test would most likely tell the same at greater length.
        yield from findings or self._vary_tests(calls, aim, intent, seconds * SHARE_FOR_TESTS)

    def _vary_calls(
        self, calls: Sequence[RecordedCall], aim: Aim, intent: Intent, seconds: float
    ) -> Iterator[LintFinding]:
        calls = [call for call in calls if not self._sites[call.site].is_nested]
        errors: dict[Variation, RaisedError] = {}
        for variation, outcome in self._try("once", plan_variations(calls, aim), {}, seconds).items():
            if outcome.fault and not outcome.fault.is_from_tests:
                errors[variation] = outcome.fault
        suspects = [each for each, error in errors.items() if not intent.is_meant(each, error)]
        meant = {each: error for each, error in errors.items() if each not in suspects and intent.new_raise(error)}
        too_early = self._checked_too_early(meant, calls, intent)
        if not too_early and not suspects:
            return
        on_base = self._try("once", [*too_early, *suspects], self._base_files, self._time_to_confirm())
        regressions = {}
        for variation, outcome in on_base.items():
            had_no_result_to_use = variation.operation and outcome.gives_none
            if outcome.error is None and not had_no_result_to_use:
                regressions[variation] = errors[variation]
        yield from self._confirmed(regressions, too_early)

    def _vary_tests(
        self, calls: Sequence[RecordedCall], aim: Aim, intent: Intent, seconds: float
    ) -> Iterator[LintFinding]:
        """Report the shortest old test that, with one thing changed, passes on the base and fails on the head."""
        report = self._subject.report
        unchanged = {test for test, outcome in report.before.outcomes.items() if outcome == "passed"}
        unchanged -= {*report.fixed, *report.changed_tests}
        planned = plan_varied_tests(calls, self._sites, unchanged, aim)
        suspects = []
        for test, outcome in self._run_tests(planned, {}, seconds).items():
            if outcome.fault and not intent.is_meant(test.variation, outcome.fault):
                suspects.append(test)
        on_base = self._run_tests(suspects, self._base_files, self._time_to_confirm())
        regressions = [test for test, outcome in on_base.items() if outcome.error is None]
        regressions.sort(key=lambda test: len(test.written.source))
        # Each runs again alone, since an earlier test may have left behind what made it fail.
        for test in map(VariedTest.without_number, regressions[:_TRIES_FOR_AN_ERROR]):
            again = self._run_tests([test], {}, self._time_to_confirm()).get(test)
            if again and again.fault and not intent.is_meant(test.variation, again.fault):
                name = code(function_of(test.variation.call.test).rpartition("::")[2])
                difference = test.difference(self._scrubber.exactly)
                message = f"{difference}, {name} passed before and now fails: {self._quoted(again.fault)}."
                place = self._place_of(test.variation, again.fault)
                yield finding(TEST_FAILS, *place, message, self._input(test.written, test.variation))
                return

    def _run_tests(self, tests: Sequence[VariedTest], files: Contents, seconds: float) -> dict[VariedTest, _Outcome]:
        """Run varied tests with these files changed. One that cannot be set up, or finds no time, has no outcome."""
        numbers = {test.written.id: number for number, test in enumerate(tests)}
        files = files | self._with_tests([test.written for test in tests])
        answers = self._job("tests", list(numbers), numbers, files, seconds)
        outcomes = TypeAdapter(list[_Outcome]).validate_python(answers)
        return {tests[outcome.number]: outcome for outcome in outcomes}

    def _with_tests(self, written: Collection[WrittenTest]) -> Contents:
        files: Contents = {}
        for path in {test.path for test in written}:
            in_file = [test for test in written if test.path == path]
            files[path] = with_tests_added(self._subject.head.read(path), in_file)
        return files

    def _time_to_confirm(self) -> float:
        return self._subject.time_for(CONFIRMING_SECONDS)

    def _without_secrets(self, call: RecordedCall) -> RecordedCall:
        """Forget the value of an argument that holds a secret, since its neighbour would give most of it away."""
        arguments = []
        for argument in call.arguments:
            is_secret = argument.literal and self._scrubber.exactly(argument.literal) != argument.literal
            arguments.append(replace(argument, literal=None) if is_secret else argument)
        return replace(call, arguments=arguments)

    def _checked_too_early(
        self, meant: dict[Variation, RaisedError], calls: Sequence[RecordedCall], intent: Intent
    ) -> list[Variation]:
        """Find the calls that a new check refuses for the lack of something that the call itself would have made.

        With the `raise` taken out, such a call meets the check's condition once, and not when it is made again.
        Where the tests' own refused calls do the same, the change means that too.
        """
        own = {Variation(call): call.error for call in calls if call.error and intent.new_raise(call.error)}
        variations = [each for each in meant if not each.follows_own_call]
        if not own or not variations:
            return []
        outcomes = self._try("twice", [*own, *variations], intent.without_new_raises(), self._time_to_confirm())
        tested = set()
        meant_early = set()
        for variation, error in own.items():
            place = intent.new_raise(error)
            if variation in outcomes:
                tested.add(place)
                if place in outcomes[variation].only_first_time:
                    meant_early.add(place)
        found = []
        for variation in variations:
            place = intent.new_raise(meant[variation])
            if variation in outcomes and place in tested - meant_early and place in outcomes[variation].only_first_time:
                found.append(variation)
        return found

    def _confirmed(self, errors: dict[Variation, RaisedError], too_early: Sequence[Variation]) -> Iterator[LintFinding]:
        """Write each error's plainest calls as tests, run them on both sides, and report the first that shows it."""
        by_origin = defaultdict(list)
        for variation in sorted(errors, key=_length):
            by_origin[errors[variation].origin, variation.operation].append(variation)
        written: dict[WrittenTest, Variation] = {}
        for variations in islice(by_origin.values(), 2 * MOST_FINDINGS):
            for variation in variations[:_TRIES_FOR_AN_ERROR]:
                suffix = f"_{len(written)}" if written else ""
                written |= dict.fromkeys(written_tests(self._sites[variation.call.site], variation, suffix), variation)
        if not written:
            return
        files = self._with_tests(written)
        ids = [test.id for test in written]
        on_head = self._session.run_one(WarmJob(ids, files, keep_going=True), self._time_to_confirm())
        on_base = self._session.run_one(
            WarmJob(ids, self._base_files | files, keep_going=True), self._time_to_confirm()
        )
        if on_head is None or on_base is None:
            raise TimeoutError("one was seen, and there was no time to confirm it")
        reported = set()
        for test, variation in written.items():
            error = errors[variation]
            before, after = on_base.tests.get(test.id), on_head.tests.get(test.id)
            is_shown = before and before.passed and after and after.error.startswith(f"{error.types[0]} ")
            if is_shown and error.origin not in reported:
                reported.add(error.origin)
                yield self._finding(test, variation, error, is_too_early=variation in too_early)

    def _finding(
        self, test: WrittenTest, variation: Variation, error: RaisedError, *, is_too_early: bool
    ) -> LintFinding:
        message = f"{code(self._scrubber.exactly(test.call))} worked and now raises {self._quoted(error)}."
        if is_too_early:
            message += " The new check asks for something that this call would itself have made."
        return finding(CALL_RAISES, *self._place_of(variation, error), message, self._input(test, variation))

    def _quoted(self, error: RaisedError) -> str:
        text = _ENCLOSING_FUNCTIONS.sub("", self._scrubber.output(error.text))
        return code(f"{error.types[0]}: {text}" if text else error.types[0])

    def _input(self, test: WrittenTest, variation: Variation) -> str:
        scope = self._sites[variation.call.site].scope.removesuffix("::")
        where = f"{scope} in {test.path}" if scope and test.after_line else test.path
        case = test.id.removeprefix(function_of(test.id))
        note = f"# Add to {where}." + (f" The case {case} shows it." if case else "")
        return self._scrubber.exactly(f"{' '.join(note.splitlines())}\n{textwrap.dedent(test.source)}")

    def _place_of(self, variation: Variation, error: RaisedError) -> Place:
        """Choose a changed line for an error: the innermost in its traceback, or else one that the call ran."""
        changes = {change.path: change for change in self._subject.changes}
        for kind in variation.call.classes if variation.operation and not error.places else ():
            path, _, name = kind.rpartition(":")
            if path in changes and name in scopes_of(changes[path].new):
                return path, getattr(scopes_of(changes[path].new)[name], "lineno", 1)
        for path, line in (*reversed(error.places), *variation.call.lines):
            if path in changes and line in changes[path].written_lines:
                return path, line
        for path, line in reversed(error.places):
            if path in changes:
                return path, line
        first = self._subject.changes[0]
        return first.path, min(first.written_lines, default=1)

    def _try(
        self, mode: Literal["once", "twice"], variations: Sequence[Variation], files: Contents, seconds: float
    ) -> dict[Variation, _Outcome]:
        """Try variations with these files changed. One that has side effects, or finds no time, has no outcome."""
        by_test: dict[str, dict[int, list[object]]] = {}
        for number, variation in enumerate(variations):
            at_site = by_test.setdefault(variation.call.test, {}).setdefault(variation.call.site, [])
            operation = variation.operation
            at_site.append(
                {
                    "number": number,
                    "values": variation.values,
                    "follows_own_call": variation.follows_own_call,
                    "operation": operation and [operation.template, operation.module],
                }
            )
        answers = self._job(mode, list(by_test), by_test, files, seconds)
        outcomes = TypeAdapter(list[_Outcome]).validate_python(answers)
        return {variations[outcome.number]: outcome for outcome in outcomes}

    def _job(self, mode: str, tests: Sequence[str], variations: object, files: Contents, seconds: float) -> list[Any]:
        """Run tests under the plugin, and give what it wrote until they ended or time ran out."""
        if not tests:
            return []
        self._jobs += 1
        order = f"calls-{self._jobs}.json"
        fields = {**self._setup, "mode": mode, "variations": variations, "cpu_seconds": seconds}
        self._session.write(order, json.dumps(fields).encode())
        by_the_clock = seconds if self._subject.deadline else SLOWDOWN * seconds + self._session.startup_seconds
        self._session.run_one(WarmJob(tests, files, keep_going=True, variables={ORDER: order}), by_the_clock)
        whole_lines = (self._session.read(f"{order}.out") or b"").split(b"\n")[:-1]
        return [json.loads(line) for line in whole_lines]


def _length(variation: Variation) -> tuple[bool, int]:
    """A sort key that puts first the variation that a reader will grasp at once."""
    return variation.follows_own_call, sum(len(value or "") for value in variation.values.values())
