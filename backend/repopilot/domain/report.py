"""What the tests did before and after a patch, and the verdict on it."""

from typing import Literal

from repopilot.domain.frozen import Frozen

Verdict = Literal["fixed", "no_regressions", "failed", "inconclusive"]
Outcome = Literal["passed", "failed", "error", "skipped", "xfailed", "xpassed"]

EXPORTABLE: frozenset[Verdict] = frozenset({"fixed", "no_regressions"})


class TestRun(Frozen):
    __test__ = False

    outcomes: dict[str, Outcome]
    failures: dict[str, str] = {}
    """The traceback of each test that failed, trimmed."""
    log: str = ""
    seconds: float = 0


class TestReport(Frozen):
    __test__ = False

    verdict: Verdict
    summary: str
    """The verdict in one plain sentence."""
    before: TestRun
    after: TestRun
    fixed: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()
    flaky: tuple[str, ...] = ()
    already_failing: tuple[str, ...] = ()
    target_failing: tuple[str, ...] = ()
    """Tests of the target that the patch did not turn green."""
    notices: tuple[str, ...] = ()
