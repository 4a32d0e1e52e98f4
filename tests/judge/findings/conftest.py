from dataclasses import replace
from textwrap import dedent

import pytest

from repopilot.domain.monitor import SILENT
from repopilot.domain.plan import Checks
from repopilot.domain.proof import Proof
from repopilot.domain.report import TestReport, TestRun
from repopilot.judge.evaluate import run_and_decide
from repopilot.judge.findings.finding import with_findings
from repopilot.judge.findings.subject import Subject
from repopilot.judge.policy import CHECK
from repopilot.judge.repeats import Side
from repopilot.runner.cold import PytestRunner
from repopilot.runner.reach import NOTHING_REACHED
from tests.judge.cases import quick_environment


@pytest.fixture
def subject_of(store, settings, make_tree):
    """`subject_of(files, edits)`: a change whose verdict is taken as given. An edit of None deletes the file."""

    def make(files, edits):
        base = make_tree({path: dedent(text) for path, text in files.items()})
        head = base.with_files({path: text if text is None else dedent(text).encode() for path, text in edits.items()})
        runner = PytestRunner(store, quick_environment(), settings.model_copy(update={"proof_seconds": 120}))
        run = TestRun(outcomes={})
        report = TestReport(verdict="no_regressions", summary="", before=run, after=run)
        return Subject(base, head, report, NOTHING_REACHED, runner, runner, SILENT)

    return make


@pytest.fixture
def judged(subject_of):
    """`judged(files, edits)`: a change's report with its findings. Its proof is taken to be strong until then."""

    def judge(files, edits, base_environment=None):
        subject = subject_of(files, edits)
        if base_environment:
            environment = subject.runner.environment.replace(id=base_environment)
            subject = replace(subject, base_runner=replace(subject.runner, environment=environment))
        sides = Side(subject.runner, subject.base), Side(subject.runner, subject.head)
        report, reach, *_ = run_and_decide(*sides, Checks(), CHECK, (), subject.monitor, None)
        report = report.replace(proof=Proof(strength="strong"))
        return with_findings(replace(subject, report=report, reach=reach), CHECK)

    return judge
