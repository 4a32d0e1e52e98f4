"""The one service through which every interface starts, reads and steers runs."""

import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock, Timeout

from repopilot.domain.errors import Conflict
from repopilot.domain.evidence import SearchMode
from repopilot.domain.frozen import Frozen
from repopilot.domain.model import ModelChoice
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.domain.run import Status, TraceEvent
from repopilot.llm.choice import open_provider
from repopilot.llm.provider import Provider
from repopilot.settings import Settings, SettingsSource
from repopilot.source.snapshots import project_root
from repopilot.store.home import Store
from repopilot.store.runs import RunRow, Runs, StopRequest
from repopilot.store.trace import Trace
from repopilot.workflow import approvals
from repopilot.workflow.context import RunContext, lock_name
from repopilot.workflow.endings import Ending, on_request, settle
from repopilot.workflow.health import resolve_model
from repopilot.workflow.issues import title_of, typed_text
from repopilot.workflow.job import Job
from repopilot.workflow.steering import UNSTEERED, Steering
from repopilot.workflow.views import Action, RunPage, RunSummary, RunView, run_summary, run_view

if TYPE_CHECKING:
    from repopilot.retrieval.results import SearchResult

_HANDOVER_SECONDS = 2
_STOP_SECONDS = 30


class Export(Frozen):
    id: str
    directory: Path
    files: tuple[Path, ...]
    signer: str
    """The fingerprint of the key that signed the receipt."""
    drift: tuple[str, ...]
    """Files in scope that have changed in the repository since the snapshot."""


class Service:
    """A `run` argument is an id, a prefix of one, or `last`. A method that returns a Job has recorded the request."""

    def __init__(self, source: SettingsSource | None = None, provider: Provider | None = None) -> None:
        """`provider` stands in for the one that the settings name."""
        self.source = source or SettingsSource()
        self.store = Store(self.source.load().home)
        self._runs = Runs(self.store.database)
        self._provider = provider

    def start(
        self,
        path: Path | str,
        issue: str = "",
        steering: Steering = UNSTEERED,
        *,
        ref: str | None = None,
        monitor: Monitor = SILENT,
    ) -> Job:
        from repopilot.workflow.briefing import Briefing, flags_of

        root, run_id = project_root(Path(path)), secrets.token_hex(6)
        settings, model = self._resolve(root, flags_of(steering, {}))
        # Claimed before its environment is chosen, so that `repopilot gc` leaves that alone.
        with self._claim(run_id) as job:
            brief = Briefing(self.store, settings, root, steering, monitor).first(issue, ref, model)
            title = title_of(brief.issue or f"{steering.failing[0]} fails")
            self._runs.create(run_id, self.store.repositories.register(root).id, title, self.store.blobs.save(brief))
        return job

    def approve(
        self, run: str, hash: str, *, by: str | None = None, automatic: bool = False, hold: bool = False
    ) -> Job:
        """With `hold`, the run pauses once its diff is written, before any test of it."""
        with self._claim(self._runs.resolve(run)) as job:
            approvals.approve(RunContext(self.store, job.run_id), hash, by=by, automatic=automatic, hold=hold)
        return job

    def revise(
        self,
        run: str,
        steering: Steering = UNSTEERED,
        *,
        feedback: str = "",
        refresh: bool = False,
        monitor: Monitor = SILENT,
    ) -> Job:
        from repopilot.workflow.briefing import Briefing, flags_of
        from repopilot.workflow.revisions import revise

        with self._claim(self._runs.resolve(run)) as job:
            record = self._allowing("revise", job.run_id)
            settings, model = self._resolve(record.root, flags_of(steering, record.brief.flags))
            revise(record, Briefing(self.store, settings, record.root, steering, monitor), model, feedback, refresh)
        return job

    def resume(self, run: str, *, diff_sha256: str | None = None) -> Job:
        """Releases a held diff, which must be the one that `diff_sha256` names. At a gate, it changes nothing."""
        with self._claim(self._runs.resolve(run)) as job:
            record = RunContext(self.store, job.run_id)
            if record.run.status not in ("waiting", "approved"):
                _release(self._allowing("resume", job.run_id), diff_sha256)
        return job

    def pause(self, run: str, *, wait_seconds: float = _STOP_SECONDS) -> RunView:
        return self._stop(self._runs.resolve(run), "paused", wait_seconds)

    def cancel(self, run: str, *, wait_seconds: float = _STOP_SECONDS) -> RunView:
        return self._stop(self._runs.resolve(run), "cancelled", wait_seconds)

    def reject(self, run: str, reason: str = "") -> RunView:
        run_id = self._runs.resolve(run)
        with self.store.locks.hold(lock_name(run_id), wait_seconds=_HANDOVER_SECONDS, busy=_busy(run_id)):
            settle(self._allowing("reject", run_id), Ending("rejected", typed_text(reason) or None))
        return self.view(run_id)

    def export(self, run: str, out: Path | str | None = None) -> Export:
        from repopilot.proof.export import write_export
        from repopilot.proof.keys import signer

        record = self._allowing("export", self._runs.resolve(run))
        out = Path(out or self.store.folder("exports") / record.id).resolve()
        settings = self.source.load(record.root)
        files = tuple(write_export(approvals.approved_run(record), self.store, settings, out))
        drift = tuple(approvals.drift(record))
        return Export(id=record.id, directory=out, files=files, signer=signer(self.store, settings), drift=drift)

    def export_files(self, run: str) -> dict[str, bytes]:
        """What `export` writes, by file name."""
        from repopilot.proof.export import export_files

        record = self._allowing("export", self._runs.resolve(run))
        return export_files(approvals.approved_run(record), self.store, self.source.load(record.root))

    def view(self, run: str) -> RunView:
        run_id = self._runs.resolve(run)
        # Asked before and after the reading, so that a drive which starts or ends meanwhile is not taken for dead.
        was_driven = self._is_driven(self._runs.row(run_id))
        record = RunContext(self.store, run_id)
        return run_view(record, is_driven=was_driven or self._is_driven(record.run))

    def summary(self, run: str) -> RunSummary:
        """Cheap enough to poll."""
        return self._summary(self._runs.row(self._runs.resolve(run)))

    def runs(self, *, statuses: Collection[Status] = (), text: str = "", offset: int = 0, limit: int = 50) -> RunPage:
        """Those that wait for the reviewer come first."""
        if {"running", "paused"}.isdisjoint(statuses):
            rows, total = self._runs.page(statuses=statuses, text=text, offset=offset, limit=limit)
            items = [*map(self._summary, rows)]
        else:
            # Only the locks tell running from paused, so the table cannot page these.
            rows, _ = self._runs.page(statuses={*statuses, "running"}, text=text)
            matching = [summary for summary in map(self._summary, rows) if summary.status in statuses]
            items, total = matching[offset : offset + limit], len(matching)
        return RunPage(items=tuple(items), total=total, next_offset=offset + limit if offset + limit < total else None)

    def trace(self, run: str, after: int = 0) -> list[TraceEvent]:
        return Trace(self.store.database, self._runs.resolve(run)).events(after)

    def search(self, path: Path | str, query: str, *, k: int = 10, mode: SearchMode = "hybrid") -> "SearchResult":
        """The working tree as it is now, with the repository's own settings."""
        from repopilot.retrieval.repositories import search_folder

        root = project_root(Path(path))
        return search_folder(self.store, self.source.load(root), root, query, k=k, mode=mode)

    def record(self, run: str) -> RunContext:
        """For reading a run's snapshot and the exact bytes of its diffs."""
        return RunContext(self.store, self._runs.resolve(run))

    def _resolve(self, root: Path, flags: dict[str, str]) -> tuple[Settings, ModelChoice]:
        model = self._provider.choice if self._provider else resolve_model(self.source, root, flags)
        return self.source.load(root, **flags), model

    def _equip(self, record: RunContext) -> tuple[Settings, Provider]:
        brief = record.brief
        settings = self.source.load(record.root, **brief.settings, provider=brief.model.provider)
        return settings, self._provider or open_provider(brief.model, settings)

    @contextmanager
    def _claim(self, run_id: str) -> Iterator[Job]:
        """The lock passes to the job, unless the request is refused."""
        lock: FileLock = self.store.locks.lock(lock_name(run_id))
        try:
            lock.acquire(timeout=_HANDOVER_SECONDS)
        except Timeout:
            raise Conflict(_busy(run_id)) from None
        try:
            yield Job(run_id, self.store, lock, self._equip)
            self._runs.update(run_id, stop_request=None)
        except BaseException:
            lock.release()
            raise

    def _allowing(self, action: Action, run_id: str) -> RunContext:
        record = RunContext(self.store, run_id)
        summary = run_summary(record.run, is_driven=action == "export" and self._is_driven(record.run))
        if action not in summary.actions:
            possible = f"You can {', '.join(summary.actions)} it" if summary.actions else "Start a new one"
            needs = " Only a run approved at both gates can be exported." if action == "export" else ""
            raise Conflict(f"Cannot {action} run {run_id}: it is {summary.status}.{needs} {possible}.")
        return record

    def _stop(self, run_id: str, request: StopRequest, wait_seconds: float) -> RunView:
        """A process that is driving the run sees the request and stops; with none, the run is stopped here."""
        self._runs.update(run_id, stop_request=request)
        with suppress(Timeout), self.store.locks.lock(lock_name(run_id)).acquire(timeout=wait_seconds):
            self._runs.update(run_id, stop_request=None)
            record = RunContext(self.store, run_id)
            if record.run.status not in (request, "running"):
                self._allowing("pause" if request == "paused" else "cancel", run_id)
            if record.run.status != request:
                settle(record, on_request(run_id) if request == "paused" else Ending("cancelled"))
        return self.view(run_id)

    def _summary(self, row: RunRow) -> RunSummary:
        if row.status != "running" or self._is_driven(row):
            return run_summary(row, is_driven=True)
        # Its drive may have ended, in good order, after the row was read.
        row = self._runs.row(row.id)
        return run_summary(row, is_driven=self._is_driven(row))

    def _is_driven(self, row: RunRow) -> bool:
        return row.status == "running" and self.store.locks.is_held(lock_name(row.id))


def _release(record: RunContext, diff_sha256: str | None) -> None:
    latest = record.tried[-1] if record.tried else None
    if diff_sha256 and (latest is None or record.attempt(latest).patch.diff_sha256 != diff_sha256):
        raise Conflict(f"That is no longer the diff of run {record.id}. Read the current one before it runs.")
    # A run that was killed just after writing its diff has not yet shown it, so it pauses again.
    if latest and latest.held and (record.run.status == "paused" or diff_sha256):
        record.runs.update_attempt(record.id, latest.number, None, held=False)
    if latest and record.run.verdict == "inconclusive":
        record.runs.update_attempt(record.id, latest.number, None, report=None)
    record.runs.update(record.id, status="running")
    record.trace.add("run", "Resumed")


def _busy(run_id: str) -> str:
    return f"Another process is working on run {run_id}. Wait for it, or stop it with `repopilot pause {run_id}`."
