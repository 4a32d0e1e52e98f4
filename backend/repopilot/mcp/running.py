"""The tools that run a repository's tests, which the user has to allow. None approves, and none installs anything."""

import asyncio
from collections.abc import Callable
from itertools import count
from typing import Annotated, TypeVar

from mcp.server.mcpserver import Context
from pydantic import Field

from repopilot.domain.errors import Stopped
from repopilot.domain.frozen import Frozen
from repopilot.domain.gaps import Gap
from repopilot.domain.monitor import Monitor, Unit
from repopilot.domain.plan import Plan
from repopilot.domain.run import Status
from repopilot.mcp.reading import RepositoryId, as_tool_errors
from repopilot.reports.check_result import RESULT_FILE, CheckResult
from repopilot.settings import SettingsSource
from repopilot.workflow.checks.request import CheckRequest
from repopilot.workflow.service import Service
from repopilot.workflow.service_parts.code import SuspectLines
from repopilot.workflow.steering import Steering

Result = TypeVar("Result")
Tests = Annotated[tuple[str, ...], Field(description="Test ids, as in `tests/test_cart.py::test_total`.")]

_PROGRESS_SECONDS = 1
_MOST_ITEMS = 15
_PROOF_SECONDS = "Seconds for findings and the strength of the proof; 0 gives the verdict alone."
_ISSUE = (
    "What the change is for, as text or the address of a GitHub issue or pull request. "
    "The user's model then tests the change against that: see `asked`."
)


class StartedRepair(Frozen):
    id: str
    status: Status
    reason: str | None
    """Why it paused or failed."""
    plan: Plan | None
    for_the_user: str
    """The command with which a person takes it from here."""


class RunningTools:
    """Each public method is a tool, and its docstring is the description that a client's model reads."""

    def __init__(self, source: SettingsSource) -> None:
        self._service = Service(source)

    async def check_change(
        self,
        context: Context,
        repository_id: RepositoryId,
        diff: Annotated[str | None, Field(description="A unified diff of the working tree, or of `base`.")] = None,
        base: Annotated[str | None, Field(description="A branch or commit; by default the default branch.")] = None,
        head: Annotated[str | None, Field(description="A branch or commit; by default the working tree.")] = None,
        commit: Annotated[str | None, Field(description="One commit, to compare with its first parent.")] = None,
        only: Annotated[tuple[str, ...], Field(description="Run only these folders, files or test ids.")] = (),
        reaching_tests: Annotated[bool, Field(description="Run only the tests that reach the change.")] = False,
        test_budget: Annotated[float | None, Field(gt=0, description="Seconds for the tests.")] = None,
        proof_seconds: Annotated[float | None, Field(ge=0, description=_PROOF_SECONDS)] = None,
        environment: Annotated[str | None, Field(description="The id of one environment for both sides.")] = None,
        issue: Annotated[str | None, Field(description=_ISSUE)] = None,
    ) -> CheckResult:
        """Judge a change by the project's own tests, in a sandbox: what it breaks, fixes and leaves untested.

        With only `repository_id`, the change is the working tree against its merge base with the default branch.
        Read `gaps`, which says what the tests could not see, and `reach`, which says what they did with each file.
        Each of `findings` is a fault that the tests let pass, whatever the verdict. Its `input` shows it.
        """

        def work(monitor: Monitor) -> CheckResult:
            patch = None if diff is None else diff.encode(errors="replace")
            request = CheckRequest(
                base=base,
                head=head,
                commit=commit,
                patch=patch,
                only=only,
                reaching_tests=reaching_tests,
                test_budget=test_budget,
                environment=environment,
                issue=issue,
            )
            root = self._service.repositories.folder(repository_id)
            service = Service(self._service.source.with_flags(proof_seconds=proof_seconds))
            return _shortened(service.check(root, request, monitor=monitor))

        return await _with_progress(context, work)

    async def suspect_lines(
        self, context: Context, repository_id: RepositoryId, failing: Annotated[Tests, Field(min_length=1)]
    ) -> SuspectLines:
        """Rank the lines of the working tree by how much more these failing tests run them than passing tests do."""

        def work(monitor: Monitor) -> SuspectLines:
            root = self._service.repositories.folder(repository_id)
            return self._service.code.suspect_lines(root, failing, monitor)

        return await _with_progress(context, work)

    async def start_repair(
        self, context: Context, repository_id: RepositoryId, issue: str = "", failing: Tests = ()
    ) -> StartedRepair:
        """Have RepoPilot plan a repair of an issue, or of failing tests. It then waits for a person to approve."""

        def work(monitor: Monitor) -> StartedRepair:
            root = self._service.repositories.folder(repository_id)
            job = self._service.start(root, issue, Steering(failing=failing), monitor=monitor)
            run = job.run(monitor)
            command = f"repopilot resume {run.id}"
            return StartedRepair(id=run.id, status=run.status, reason=run.reason, plan=run.plan, for_the_user=command)

        return await _with_progress(context, work)


def _shortened(result: CheckResult) -> CheckResult:
    """Cut long lists, since one bad import fails a whole suite, whose ids and tracebacks would fill a model's context.

    Every gap stays, and the files that no test reached are the last to go.
    """
    unreached_first = sorted(result.reach, key=lambda file: file.state != "unreached")
    result = result.replace(reach=tuple(unreached_first))
    where = f"see {RESULT_FILE} in `directory`."
    shorter = {}
    notices = []
    for name, items in result:
        if name != "gaps" and isinstance(items, tuple) and len(items) > _MOST_ITEMS:
            shorter[name] = items[:_MOST_ITEMS]
            notices.append(f"`{name}` has {len(items)} items in all: {where}")
    gaps = tuple(_with_fewer_names(gap) for gap in result.gaps)
    if gaps != result.gaps:
        notices.append(f"A gap has more `paths` or `tests` than the {_MOST_ITEMS} that are listed: {where}")
    result = result.replace(**shorter)
    return result.replace(gaps=gaps, notices=(*result.notices, *notices))


def _with_fewer_names(gap: Gap) -> Gap:
    return gap.replace(paths=gap.paths[:_MOST_ITEMS], tests=gap.tests[:_MOST_ITEMS])


class _Progress(Monitor):
    """Keeps the line that is reported to the client, and stops the work once the client has gone."""

    def __init__(self) -> None:
        self._doing = "Starting"
        self.message = self._doing
        self.abandoned = False

    def step(self, doing: str) -> None:
        self._doing = doing
        self.message = doing

    def advance(self, done: int, total: int | None = None, unit: Unit = "items") -> None:
        self.message = f"{self._doing}: {done:,} of {total:,}" if total else self._doing

    def check(self) -> None:
        if self.abandoned:
            raise Stopped("The client cancelled the call.")


async def _with_progress(context: Context, work: Callable[[Monitor], Result]) -> Result:
    """Do the work in a thread and report on it every second, since a client may give up on a call that is silent."""
    progress = _Progress()
    working = asyncio.ensure_future(asyncio.to_thread(work, progress))
    try:
        for tick in count():
            await context.report_progress(tick, message=progress.message)
            finished, _ = await asyncio.wait([working], timeout=_PROGRESS_SECONDS)
            if finished:
                break
        with as_tool_errors():
            return working.result()
    finally:
        progress.abandoned = True
        working.cancel()
