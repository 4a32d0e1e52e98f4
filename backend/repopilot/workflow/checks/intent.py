"""Holding a change against its issue, with a model.

1. The model writes tests of what the issue asks. All that it is shown or can look up is of the base.
2. The tests run on the base. If they cannot run, or show no fault, the model sees that and mends them once.
3. They run on the head.
4. The model sees the change. It may withdraw a failing test, and write tests of what changed without being asked for.
5. Those run on both sides, and count only if they pass on the base and fail on the head.

What comes of it is findings. The verdict is already decided, and stays as it is.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from repopilot.diffs.changes import changed_files, changed_lines
from repopilot.diffs.writing import tree_diff
from repopilot.domain.environment import Environment
from repopilot.domain.errors import Fault, Refusal
from repopilot.domain.evidence import ContextPack
from repopilot.domain.frozen import sha256
from repopilot.domain.intent import MODEL_TOOL, NOT_ASKED, NOT_DONE, Asked, IssueReview
from repopilot.domain.monitor import Monitor
from repopilot.domain.proof import LintFinding
from repopilot.domain.report import TestReport
from repopilot.judge.targets import place_among_tests
from repopilot.llm.profiles import CHARACTERS_PER_TOKEN
from repopilot.receipts.receipt import CheckReceipt
from repopilot.repair.conversation import Conversation
from repopilot.repair.intent import Outcome, mend_tests, review_change, write_tests
from repopilot.repair.intent_file import ModelTests
from repopilot.runner.cold import PytestRunner
from repopilot.runner.scrubbing import Scrubber
from repopilot.runner.summaries import gist
from repopilot.settings import Settings
from repopilot.source.paths import is_secret, is_test, is_test_module
from repopilot.source.tree import Tree
from repopilot.store.home import Store
from repopilot.workflow.checks.environments import SideEnvironments
from repopilot.workflow.checks.intent_blind import blind_conversation
from repopilot.workflow.checks.intent_inputs import IntentInputs
from repopilot.workflow.checks.intent_runs import Seen, Side, state_of
from repopilot.workflow.checks.sides import Sides
from repopilot.workflow.issues import title_of, trimmed

_FRAME = re.compile(r"^(?P<path>[^\s:]+):(?P<line>\d+):", re.MULTILINE)


@dataclass(frozen=True)
class Intent:
    """All that came of holding a change against its issue."""

    review: IssueReview
    asked: tuple[Asked, ...]
    findings: tuple[LintFinding, ...]
    notices: tuple[str, ...]
    tests_patch: bytes
    """A diff of the head that adds the tests which pass only with the change. Empty if there are none."""

    def added_to(self, receipt: CheckReceipt) -> CheckReceipt:
        report = receipt.tests.replace(findings=(*self.findings, *receipt.tests.findings))
        fallbacks = (*receipt.fallbacks, *self.notices)
        return receipt.replace(tests=report, fallbacks=fallbacks, issue=self.review, asked=self.asked)


@dataclass
class IssueCheck:
    """Holds one change against its issue. Each step leaves its results here, so a later fault loses none of them."""

    inputs: IntentInputs
    sides: Sides
    environments: SideEnvironments
    report: TestReport
    root: Path
    settings: Settings
    store: Store
    monitor: Monitor

    _path: str = field(default="", init=False)
    _asked: dict[str, Asked] = field(default_factory=dict, init=False)
    _on_head: dict[str, Seen] = field(default_factory=dict, init=False)
    _unasked: list[LintFinding] = field(default_factory=list, init=False)
    _notices: list[str] = field(default_factory=list, init=False)
    _tests_patch: bytes = field(default=b"", init=False)

    def __post_init__(self) -> None:
        self._scrub = Scrubber(self.settings, self.root, tree=self.sides.head)
        self._scrub_old = Scrubber(self.settings, self.root, tree=self.sides.base)
        self._base = self._side(self.sides.base, self.environments.base)
        self._head = self._side(self.sides.head, self.environments.head)

    def _side(self, tree: Tree, environment: Environment) -> Side:
        """Leave the user's own secrets files out: a test could print them in a form that no scrubbing would know."""
        secrets_files = [path for path in self.sides.local_files if is_secret(path)]
        runner = PytestRunner(self.store, environment, self.settings)
        return Side(tree.with_files(dict.fromkeys(secrets_files)), runner)

    def _without_secrets(self, text: str) -> str:
        """Scrub the values in both sides' secrets files, since the change may replace or remove one."""
        return self._scrub.exactly(self._scrub_old.exactly(text))

    def run(self) -> Intent:
        """Take every step. A fault of the model's is reported as a problem, since the verdict stands without it."""
        problem = self._why_no_test_can_tell()
        if not problem:
            try:
                self._take_steps()
            except (Fault, Refusal) as error:
                problem = self._scrub(error.explanation.message)
        replies = self.inputs.model.replies
        review = IssueReview(
            title=self._scrub(title_of(self._without_secrets(self.inputs.issue))),
            model=self._scrub(self.inputs.model.choice.model),
            calls=len(replies),
            input_tokens=sum(reply.input_tokens for reply in replies),
            output_tokens=sum(reply.output_tokens for reply in replies),
            problem=problem,
        )
        findings = (*self._not_done(), *self._unasked)
        notices = tuple(map(self._scrub, (*self.inputs.model.choice.notices, *self._notices)))
        return Intent(review, tuple(self._asked.values()), findings, notices, self._tests_patch)

    def _why_no_test_can_tell(self) -> str:
        if self.environments.build_failure:
            return "The change cannot be installed."
        if self.report.inconclusive_reason in ("other_copy", "stale_build", "needs_build", "pytest_cannot_start"):
            return "Tests cannot run the changed code in this environment."
        return ""

    def _take_steps(self) -> None:
        whole_issue = self._without_secrets(self.inputs.issue)
        issue = trimmed(whole_issue, self.inputs.model.profile.issue_tokens * CHARACTERS_PER_TOKEN)
        if issue != whole_issue:
            self._notices.append(f"The issue was trimmed from {len(whole_issue):,} to {len(issue):,} characters.")
        runner = self._base.runner
        with blind_conversation(self.inputs.model, issue, self.sides, runner, self.root, self.monitor) as conversation:
            if conversation.context.degraded:
                self._notices.append(conversation.context.degraded)
            folder = self._folder_for_tests(conversation.context)
            self._path = str(folder / f"test_issue_{sha256(issue.encode())[:6]}.py")
            tests = write_tests(conversation, str(folder))
        conversation.lookups = None  # Each later question takes one call.
        tests, on_base = self._try_on_base(conversation, tests)
        self._try_on_head(tests, on_base)
        self._review(conversation, tests, on_base)

    def _folder_for_tests(self, evidence: ContextPack) -> PurePosixPath:
        """Choose the folder of the tests nearest to the issue, whose conftest.py the new ones may need."""
        for item in evidence.evidence:
            if is_test_module(item.chunk.path):
                return PurePosixPath(item.chunk.path).parent
        return PurePosixPath(place_among_tests(self.sides.base)).parent

    def _try_on_base(self, conversation: Conversation, tests: ModelTests) -> tuple[ModelTests, dict[str, Seen]]:
        self.monitor.step("Running the tests of the issue without the change")
        on_base = self._base.run(tests, self._path, self.monitor)
        states = {seen.state for seen in on_base.values()}
        shows_no_fault = "passed" in states and "failed" not in states
        if "broken" not in states and not shows_no_fault:
            return tests, on_base
        outcomes = {name: Outcome(seen.state, seen.text) for name, seen in on_base.items()}
        mended = mend_tests(conversation, tests, outcomes)
        if mended == tests:
            return tests, on_base
        self.monitor.step("Running the mended tests without the change")
        return mended, self._base.run(mended, self._path, self.monitor)

    def _try_on_head(self, tests: ModelTests, on_base: dict[str, Seen]) -> None:
        self.monitor.step("Running the tests of the issue with the change")
        self._on_head = self._head.run_steadily(tests, self._path, self.monitor)
        for name, what in tests.subjects.items():
            state, why = state_of(on_base[name], self._on_head[name])
            self._asked[name] = Asked(what=what, state=state, test=tests.only([name]), why=why)
        done = [name for name, asked in self._asked.items() if asked.state == "done"]
        if done:
            self._tests_patch = tree_diff(self._head.tree, self._head.with_tests(tests.only(done), self._path))

    def _review(self, conversation: Conversation, tests: ModelTests, on_base: dict[str, Seen]) -> None:
        outcomes = {}
        for name, seen in self._on_head.items():
            summary = f"{seen.state} ({on_base[name].state} without the change)"
            outcomes[name] = Outcome(summary, seen.text if seen.state == "failed" else "")
        failing = [name for name, asked in self._asked.items() if asked.state == "not_done"]
        review = review_change(
            conversation, tests, outcomes, failing=failing, diff=self._diff(), differences=self._differences()
        )
        if not review.saw_whole_diff:
            self._notices.append("The change is too long for the model, which was shown only its first part.")
        for name, reason in review.withdrawn.items():
            why = f"Its test fails, and the model withdrew it on seeing the change. {reason}".strip()
            self._asked[name] = self._asked[name].replace(state="not_shown", why=why)
        if review.unasked:
            self._confirm_unasked(review.unasked)

    def _confirm_unasked(self, tests: ModelTests) -> None:
        self.monitor.step("Running the tests of what the issue did not ask for")
        on_base = self._base.run(tests, self._path, self.monitor)
        passing = [name for name, seen in on_base.items() if seen.state == "passed"]
        if not passing:
            return
        on_head = self._head.run_steadily(tests, self._path, self.monitor)
        for name in passing:
            seen = on_head[name]
            if seen.state == "failed":
                message = f"Not asked for: {tests.subjects[name]} Its test passes without the change, "
                message += f"and fails with it: {gist(seen.text)}"
                self._unasked.append(self._finding(NOT_ASKED, message, tests.only([name]), seen))

    def _not_done(self) -> list[LintFinding]:
        findings = []
        for name, asked in self._asked.items():
            if asked.state == "not_done":
                message = f"Not done: {asked.what} {asked.why}"
                findings.append(self._finding(NOT_DONE, message, asked.test, self._on_head[name]))
        return findings

    def _finding(self, code: str, message: str, test: str, seen: Seen) -> LintFinding:
        path, line = self._place_of(seen.text)
        return LintFinding(tool=MODEL_TOOL, code=code, path=path, line=line, message=message, input=test)

    def _place_of(self, traceback: str) -> tuple[str, int]:
        """Choose a finding's line: the innermost frame in a changed file, or else where the change begins."""
        paths = self._changed_paths()
        for frame in reversed(list(_FRAME.finditer(traceback))):
            if frame["path"] in paths:
                return frame["path"], int(frame["line"])
        if not paths:
            return self._path, 1
        lines = changed_lines(self.sides.base.get(paths[0]), self.sides.head.get(paths[0]))
        return paths[0], min(lines, default=1)

    def _changed_paths(self) -> list[str]:
        """List the changed files that a model may see: the project's Python first, then other files, then tests."""
        paths = []
        for file in changed_files(self.sides.base, self.sides.head):
            names = [name for name in (file.path, file.old_path) if name]
            if not file.binary and not any(map(is_secret, names)):
                paths += names
        return sorted(paths, key=lambda path: (is_test(path), not path.endswith(".py")))

    def _diff(self) -> str:
        """Write the diff with the project's code first, since its end may be cut."""
        base, head = self.sides.base, self.sides.head
        paths = self._changed_paths()
        code = [path for path in paths if path.endswith(".py") and not is_test(path)]
        rest = [path for path in paths if path not in code]
        diff = b""
        for group in (code, rest):
            diff += tree_diff(base, base.with_files({path: head.get(path) for path in group}))
        return self._without_secrets(diff.decode(errors="replace"))

    def _differences(self) -> list[str]:
        """List what was seen to behave differently, in the replay of the tests' own calls."""
        differences = [f"{each.message}\n{each.input}" for each in self.report.findings if each.input]
        if self.report.proof:
            differences += [each.message for each in self.report.proof.behaviour]
        return differences
