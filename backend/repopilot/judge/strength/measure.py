"""Adding the strength of its proof, and the project's own checks, to the report on a patch."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from typing import Any

from repopilot.domain.errors import RepoPilotError, Stopped
from repopilot.domain.monitor import SILENT, Background, Monitor
from repopilot.domain.plan import Checks
from repopilot.domain.proof import Proof
from repopilot.domain.report import TestReport
from repopilot.domain.wording import listed
from repopilot.judge.edits import Edits
from repopilot.judge.imports import rank_files
from repopilot.judge.policy import REPAIR, Policy
from repopilot.judge.questions import imports_the_change
from repopilot.judge.strength.annotations import RunningAnnotations
from repopilot.judge.strength.behaviour import REPLAY_PLUGIN, Replayer
from repopilot.judge.strength.callers import Callers
from repopilot.judge.strength.change import SourceChange, source_changes
from repopilot.judge.strength.coverage import DiffCoverage
from repopilot.judge.strength.experiments import Experiments, Observations
from repopilot.judge.strength.judgement import proof_of
from repopilot.judge.strength.linting import LintResult, lint, unchecked
from repopilot.judge.strength.near_misses import NearMiss
from repopilot.judge.strength.patterns import ProvingTests, find_patterns
from repopilot.judge.targets import reproduction_file
from repopilot.runner.cold import PytestRunner
from repopilot.runner.guest.names import file_of, function_of
from repopilot.runner.reach import NOTHING_REACHED, Reach
from repopilot.runner.request import Selection
from repopilot.runner.scrubbing import Scrubber
from repopilot.runner.warm import Deadline, open_warm_session
from repopilot.runner.warm_pool import WarmPool
from repopilot.source.paths import is_secret, is_test
from repopilot.source.syntax import source_of
from repopilot.source.tree import Contents, Tree

# The default budget is the largest of: a multiple of the suite's time, some seconds, and some starts of pytest.
SHARE_OF_SUITE = 1.5
LEAST_SECONDS = 30
LEAST_STARTS = 12

MOST_RIVALS = 5
MOST_ANNOTATIONS = 5
"""How many changed annotations are undone. Each needs a fresh pytest."""

_EXAMPLES_AND_SCRIPTS = re.compile(r"(docs?|examples?|benchmarks?)/|(setup|noxfile)\.py$")


def with_proof(
    base: Tree,
    candidate: Tree,
    report: TestReport,
    checks: Checks,
    runner: PytestRunner,
    *,
    policy: Policy = REPAIR,
    reach: Reach = NOTHING_REACHED,
    rivals: Sequence[Tree] = (),
    seconds: float | None = None,
    monitor: Monitor = SILENT,
    base_runner: PytestRunner | None = None,
    deadline: Deadline | None = None,
) -> TestReport:
    """Add the strength of its proof, and the findings of the project's linters, to the report on an accepted patch.

    The verdict stays as it is, and nothing but `Stopped` is raised.
    `rivals` are other patches of `base` that pass the same tests. `base_runner` is for a base with its own environment.
    `seconds` count work, so that a busy machine gives the same answer. A test budget's `deadline` is by the clock.
    """
    if report.verdict in ("failed", "inconclusive"):
        return report
    if seconds is None:
        seconds = runner.settings.proof_seconds
    base_runner = base_runner or runner
    same_environment = base_runner.environment == runner.environment
    measurement = _Measurement(base, candidate, report, checks, runner, policy, reach, monitor, seconds, deadline)
    with ThreadPoolExecutor(1, "lint") as pool, Background() as background:
        linting = pool.submit(lint, base, candidate, runner, base_runner, background)
        try:
            proof, unmeasured = measurement.proof(rivals[:MOST_RIVALS], replay_base=same_environment)
        except Stopped:
            raise
        except Exception as error:
            unmeasured = [_error_sentence("The proof could not be measured", error)]
            proof = Proof(strength="unknown", reasons=tuple(unmeasured))
        _wait_for(linting, monitor, deadline)
        linted = _result_of(linting, base, candidate, runner)
    scrub = Scrubber(runner.settings, tree=measurement.tree).output
    findings = [finding for finding in linted.findings if not is_secret(finding.path)]
    notices = [scrub(notice) for notice in (*unmeasured, *linted.notices)]
    return report.replace(
        proof=Proof.model_validate(_scrubbed(proof.model_dump(), scrub)),
        findings=(*report.findings, *findings),
        notices=(*report.notices, *notices),
    )


def _wait_for(linting: Future[LintResult], monitor: Monitor, deadline: Deadline | None) -> None:
    if not linting.done():
        monitor.step("Running the project's own checks")
    while wait([linting], timeout=0.1).not_done:
        monitor.check()
        if deadline and not deadline.left:
            return


def _result_of(linting: Future[LintResult], base: Tree, candidate: Tree, runner: PytestRunner) -> LintResult:
    """Give what the linters found. An error becomes a finding, so that it never reads as clean."""
    if not linting.done():
        return LintResult(notices=("The project's own checks did not end within the test budget.",))
    try:
        return linting.result()
    except Exception as error:
        scrub = Scrubber(runner.settings, tree=candidate).output
        why = scrub(_error_sentence("the checks could not be run", error))
        path = next((path for path in base.changed_paths(candidate) if not is_secret(path)), "")
        return LintResult(findings=(unchecked("repopilot", path, why),))


class _Measurement:
    """Measures the proof of one patch."""

    def __init__(
        self,
        base: Tree,
        candidate: Tree,
        report: TestReport,
        checks: Checks,
        runner: PytestRunner,
        policy: Policy,
        reach: Reach,
        monitor: Monitor,
        seconds: float | None,
        deadline: Deadline | None,
    ) -> None:
        self.deadline = deadline
        self.base = base
        self.candidate = candidate
        self.report = report
        self.checks = checks
        self.runner = _with_fixed_hash_seed(runner)
        self.policy = policy
        self.reach = reach
        self.monitor = monitor

        self.seconds = max(LEAST_SECONDS, SHARE_OF_SUITE * report.after.seconds) if seconds is None else seconds
        # A repair that shows no fix is weak however long it is measured.
        self.may_extend_budget = seconds is None and (bool(report.fixed) or not policy.must_show_fix)
        self.had_time_left = False
        self.setting = "the setting proof_seconds"
        if deadline and deadline.left < self.seconds:
            self.seconds, self.setting = deadline.left, "what the test budget left"

        self.tree = candidate
        """The patched project, with the reproduction if that counted for the verdict."""
        if checks.reproduction and report.reproduction and not report.reproduction.set_aside:
            source = reproduction_file(base, checks.reproduction, candidate)
            self.tree = candidate.with_files({report.reproduction.path: source})
        self.proving = tuple(dict.fromkeys([*report.fixed, *report.target]))
        self.skipped = [test for test, outcome in report.after.outcomes.items() if outcome == "skipped"]

    def proof(self, rivals: Sequence[Tree], *, replay_base: bool) -> tuple[Proof, list[str]]:
        """Measure the proof, and return it with a sentence for each thing that could not be measured."""
        every_change = source_changes(self.base, self.candidate, self._source_paths())
        readable = [change for change in every_change if change.module is not None]
        unreadable = [change.path for change in every_change if change.module is None]
        changes = [change for change in readable if change.new and change.changes_code]
        failures = [self.report.before.failures.get(test, "") for test in self.proving]
        patterns = find_patterns(changes, ProvingTests(self.tree, self.proving, failures))
        annotations = self._changed_annotations(readable)

        unmeasured = []
        if unreadable:
            paths = listed(unreadable)
            unmeasured.append(f"The proof leaves out {paths}, whose syntax is newer than RepoPilot's Python.")
        skipped = self._own_skipped_tests() if changes else []
        if skipped:
            unmeasured.append(f"The {self.policy.noun} adds or edits {listed(skipped)}, which pytest skipped.")

        seen = Observations()
        needs_experiments = bool(changes or annotations)
        try:
            if needs_experiments and self.seconds:
                base = self._files_for_version(self.base) if replay_base else None
                self._experiment(changes, annotations, base, rivals, seen)
            if needs_experiments and not seen.finished:
                unmeasured.append(self._why_unfinished())
        except Stopped:
            raise
        except Exception as error:  # What was seen until then still stands.
            unmeasured.append(_error_sentence("The proof was not measured in full", error))
        return proof_of(self.report, self.policy, readable, patterns, seen, unmeasured), unmeasured

    def _source_paths(self) -> list[str]:
        """The changed files to measure. Examples and the like are among them only if the tests run them."""
        run = {file.path for file in self.report.reach if file.state == "run"}
        paths = Edits(self.base, self.candidate, self.report.after.outcomes).source_paths
        return [path for path in paths if path in run or not (_EXAMPLES_AND_SCRIPTS.match(path) or is_test(path))]

    def _changed_annotations(self, changes: Sequence[SourceChange]) -> list[NearMiss]:
        running = RunningAnnotations(self.candidate)
        misses: list[NearMiss] = []
        for change in changes:
            misses += running.undone(change)
        return misses[:MOST_ANNOTATIONS]

    def _why_unfinished(self) -> str:
        if not self.had_time_left:
            return f"The proof was not measured in full within {self.seconds:.0f} s ({self.setting})."
        if self.report.extent.partial:
            return "The tests that ran do not hold all of the changed code in place. Whether the rest do is unknown."
        return (
            "The proof was not measured in full: some tests do not pass, or cannot be followed, when they are traced."
        )

    def _experiment(
        self,
        changes: Sequence[SourceChange],
        annotations: Sequence[NearMiss],
        base: Contents | None,
        rivals: Sequence[Tree],
        seen: Observations,
    ) -> None:
        self.monitor.step("Measuring the strength of the proof")
        only = Selection.named(self.checks.only, self.tree).paths
        if any(omission.reason in ("budget", "reach") for omission in self.report.extent.left_out):
            only = tuple(sorted(self.tree.files.keys() & set(map(file_of, self.report.after.outcomes))))
        also = sorted(self.tree.files.keys() & set(map(file_of, self.proving)))
        paths = [change.path for change in changes]
        open_session = partial(
            open_warm_session,
            self.runner,
            self.tree,
            seconds=self.seconds,
            only=only,
            also=also,
            plugins=REPLAY_PLUGIN,
            sources=paths,
            counts_work=self.deadline is None,
        )
        cores = self.runner.cores_for(self.tree)
        with open_session(self.monitor) as session, WarmPool(session, open_session, cores) as pool:
            startup = session.startup_seconds
            if self.may_extend_budget:
                self.seconds = max(self.seconds, LEAST_STARTS * startup)
            deadline = (self.deadline or session.deadline(self.seconds)).within(self.seconds - startup)
            ranks = rank_files(self.tree, [*paths, *(miss.path for miss in annotations)])
            seen.skipped = sum(imports_the_change(file_of(test), ranks) for test in self.skipped)
            coverage = DiffCoverage(session, self.report, self.reach, ranks)
            scrubber = Scrubber(self.runner.settings, tree=self.tree)
            replayer = Replayer(session, self.tree, changes, scrubber.exactly)
            experiments = Experiments(
                session, pool, coverage, replayer, Callers(self.tree), changes, deadline, self.monitor, seen
            )
            rival_files = [self._files_for_version(rival) for rival in rivals]
            differing_rivals = [files for files in rival_files if files]
            experiments.run(base, differing_rivals, annotations, shows_fix=bool(self.report.fixed))
            self.had_time_left = deadline.left > deadline.seconds / 2

    def _own_skipped_tests(self) -> list[str]:
        """The skipped test functions that the change wrote, which are the likeliest to show what it is for."""
        ran = {function_of(test) for test, outcome in self.report.after.outcomes.items() if outcome != "skipped"}
        own = []
        for function in sorted(set(map(function_of, self.skipped)) - ran):
            path, _, name = function.partition("::")
            old, new = self.base.get(path) or b"", self.candidate.get(path) or b""
            dotted = name.replace("::", ".")
            if old != new and (not name or source_of(old, dotted) != source_of(new, dotted)):
                own.append(function)
        return own

    def _files_for_version(self, other: Tree) -> Contents:
        """Give the files that turn the patched source into another version. The patch's tests stay."""
        paths = Edits(other, self.candidate, self.report.after.outcomes).source_paths
        return {path: other.get(path) for path in paths if path.endswith(".py") or "/" in path}


def _with_fixed_hash_seed(runner: PytestRunner) -> PytestRunner:
    """Fix PYTHONHASHSEED, so that a version which needs a fresh process has its sets in the same order."""
    recipe = runner.environment.recipe
    recipe = recipe.replace(test_variables={"PYTHONHASHSEED": "0"} | recipe.test_variables)
    return replace(runner, environment=runner.environment.replace(recipe=recipe))


def _error_sentence(what: str, error: Exception) -> str:
    why = error.explanation.message if isinstance(error, RepoPilotError) else f"{type(error).__name__}: {error}"
    return f"{what}: {why.rstrip('.')}."


def _scrubbed(value: Any, scrub: Callable[[str], str], name: str = "") -> Any:
    """Scrub every sentence in a dumped model. `name` is the field that holds `value`."""
    match value:
        case dict():
            return {key: _scrubbed(item, scrub, key) for key, item in value.items()}
        case tuple():
            return [_scrubbed(item, scrub, name) for item in value]
        case str() if name not in ("path", "kind", "strength"):
            return scrub(value).encode(errors="replace").decode()
    return value
