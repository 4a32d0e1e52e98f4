"""The work that goes on after a request has been answered, and again after a restart."""

import logging
import secrets
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Literal

from pydantic import Field, ValidationError

from repopilot.api.errors import explain
from repopilot.api.operations import MakeEnvironment, Operation, TryExample
from repopilot.api.slots import JobSlots
from repopilot.domain.errors import NotFound, RepoPilotError, Stopped
from repopilot.domain.frozen import Frozen
from repopilot.domain.monitor import Monitor
from repopilot.store.blobs import write_atomically
from repopilot.workflow.job import Job
from repopilot.workflow.service import Service

_CLOSE_SECONDS = 10
_KEPT_OPERATIONS = 100

log = logging.getLogger(__name__)


class _Drive(Frozen):
    kind: Literal["run"] = "run"
    run_id: str


class _Entry(Frozen):
    """On disk for as long as its work is unfinished."""

    format: Literal[1] = 1
    work: _Drive | MakeEnvironment | TryExample = Field(discriminator="kind")


class _Closing(BaseException):
    """Unwinds work as Ctrl-C would: sandboxes are removed, and a run is left as interrupted, not as paused."""


class _Lifetime(Monitor):
    closing = False

    def check(self) -> None:
        if self.closing:
            raise _Closing


class Background:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._journal = service.store.folder("server/unfinished")
        self._turns = JobSlots(service.source.load().max_jobs)
        self._lifetime = _Lifetime()
        self._threads: dict[str, threading.Thread] = {}
        self._operations: dict[str, Operation] = {}
        self._beginning = threading.Lock()
        self.queued: set[str] = set()
        """The runs that wait for a turn."""

    @property
    def closing(self) -> bool:
        return self._lifetime.closing

    def drive(self, job: Job) -> threading.Thread:
        return self._start(secrets.token_hex(6), _Drive(run_id=job.run_id), partial(self._drive, job))

    def begin(self, work: MakeEnvironment | TryExample, id: str | None = None) -> Operation:
        """The same work asked for twice, as by two tabs, is done once."""
        with self._beginning:
            if same := next((operation for operation in self.unfinished() if operation.work == work), None):
                return same
            operation = Operation(id or secrets.token_hex(6), work, self._lifetime)
            self._start(operation.id, work, partial(self._perform, operation))
            self._operations[operation.id] = operation
            for old in list(self._operations.values())[:-_KEPT_OPERATIONS]:
                if old.view.has_ended:
                    del self._operations[old.id]
            return operation

    def operation(self, id: str) -> Operation:
        if id not in self._operations:
            raise NotFound(f"No operation has the id {id!r}. One that has ended is forgotten at a restart.")
        return self._operations[id]

    def unfinished(self) -> list[Operation]:
        return [operation for operation in list(self._operations.values()) if not operation.view.has_ended]

    def recover(self) -> None:
        """Takes up what the last server left. A run that someone has since paused or resumed is theirs."""
        for file in sorted(self._journal.glob("*.json"), key=lambda file: file.stat().st_mtime):
            try:
                work = _Entry.model_validate_json(file.read_bytes()).work
                if not isinstance(work, _Drive):
                    if self.begin(work, file.stem).id == file.stem:
                        continue
                elif self._service.summary(work.run_id).interrupted:
                    self.drive(self._service.resume(work.run_id))
            except (RepoPilotError, ValidationError) as error:
                log.warning("Unfinished work in %s is dropped: %s", file, error)
            file.unlink(missing_ok=True)

    def close(self) -> None:
        self._lifetime.closing = True
        deadline = time.monotonic() + _CLOSE_SECONDS
        for thread in list(self._threads.values()):
            thread.join(max(0, deadline - time.monotonic()))

    def _start(self, id: str, work: _Drive | MakeEnvironment | TryExample, do: Callable[[], None]) -> threading.Thread:
        entry = self._journal / f"{id}.json"

        def carry_out() -> None:
            try:
                do()
            except _Closing:
                return
            except Exception:
                log.exception("Background work failed: %r", work)
            finally:
                del self._threads[id]
            entry.unlink(missing_ok=True)

        try:
            write_atomically(entry, _Entry(work=work).model_dump_json().encode())
        except OSError as error:
            # A job holds its run's lock until it has run, so it must start even on a full disk.
            log.warning("This work will not go on by itself after a restart: %s", error)
        thread = self._threads[id] = threading.Thread(target=carry_out, daemon=True)
        thread.start()
        return thread

    def _drive(self, job: Job) -> None:
        def gives_up() -> bool:
            self.queued.add(job.run_id)
            run = self._service.summary(job.run_id)
            return self.closing or run.stopping or run.status != "running"

        with self._turns.take(gives_up=gives_up):
            self.queued.discard(job.run_id)
            job.run(self._lifetime)

    def _perform(self, operation: Operation) -> None:
        try:
            with self._turns.take(gives_up=lambda: self.closing or operation.cancelled):
                operation.check()
                operation.become("running")
                operation.become("done", result=self._result(operation))
        except Stopped:
            operation.become("cancelled")
        except Exception as error:
            operation.become("failed", error=explain(error))
            if not isinstance(error, RepoPilotError | OSError):
                raise

    def _result(self, operation: Operation) -> str:
        if isinstance(operation.work, MakeEnvironment):
            return operation.work.perform(self._service, operation)
        from repopilot.workflow.example import start_example

        job = start_example(self._service, operation)
        self.drive(job)
        return job.run_id
