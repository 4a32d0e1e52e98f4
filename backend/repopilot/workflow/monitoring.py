"""Watching a run at work: its progress, requests to stop it, and every call that it makes to a model."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, TypeVar

from repopilot.domain.errors import Fault, NextStep, Stopped
from repopilot.domain.frozen import Frozen
from repopilot.domain.model import ModelChoice, Reply
from repopilot.domain.monitor import Forwarding, Monitor, Unit
from repopilot.domain.run import Progress, TraceEvent
from repopilot.llm.profiles import Profile
from repopilot.llm.provider import Provider, Request
from repopilot.store.runs import Runs

if TYPE_CHECKING:
    from repopilot.workflow.context import RunContext

Result = TypeVar("Result")

_POLL_SECONDS = 0.25


def stopwatch() -> Callable[[], float]:
    started = time.monotonic()
    return lambda: round(time.monotonic() - started, 2)


class RunMonitor(Forwarding):
    """Publishes progress to other processes, and hears when one of them asks for a stop."""

    def __init__(self, runs: Runs, run_id: str, listener: Monitor) -> None:
        super().__init__(listener)
        self._runs = runs
        self._run_id = run_id
        self._progress: Progress | None = None
        self._published_at = self._polled_at = float("-inf")
        self._ended = False

    def step(self, doing: str) -> None:
        self.check()
        super().step(doing)
        self._publish(Progress(doing=doing, since=datetime.now(UTC)))

    def advance(self, done: int, total: int | None = None, unit: Unit = "items") -> None:
        if self._ended:
            return
        super().advance(done, total, unit)
        if self._progress and time.monotonic() - self._published_at > 2 * _POLL_SECONDS:
            self._publish(self._progress.replace(done=done, total=total, unit=unit))

    def check(self) -> None:
        super().check()
        if not self._ended and time.monotonic() - self._polled_at > _POLL_SECONDS:
            self._polled_at = time.monotonic()
            self._ended = self._runs.row(self._run_id).stop_request is not None
        if self._ended:
            raise Stopped("Stopped on request.")

    def end(self) -> None:
        """Whatever was abandoned by `wait_for` stops at its next check."""
        self._ended = True

    def wait_for(self, call: Callable[[], Result]) -> Result:
        """For a call that may block for minutes without a check, as a model does while it reads a prompt."""
        outcome: Future[Result] = Future()

        def work() -> None:
            try:
                outcome.set_result(call())
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        while not wait([outcome], _POLL_SECONDS).done:
            self.check()
        return outcome.result()

    def _publish(self, progress: Progress) -> None:
        self._progress, self._published_at = progress, time.monotonic()
        self._runs.update(self._run_id, progress=progress.model_dump(mode="json"))


class TokenUse(Frozen):
    """Of all a run's revisions, as the providers reported it."""

    calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    """Those of the input that the provider read from its cache."""
    output_tokens: int = 0

    @classmethod
    def of(cls, trace: Iterable[TraceEvent]) -> "TokenUse":
        calls = [event.details for event in trace if event.kind == "model"]

        def total(name: str) -> int:
            return sum(count for call in calls if isinstance(count := call.get(name), int))

        return cls(calls=len(calls), **{name: total(name) for name in cls.model_fields if name != "calls"})

    @property
    def total(self) -> int:
        return self.input_tokens + self.output_tokens


@dataclass(frozen=True)
class RecordedModel:
    """Traces each request before it is sent, and stores its reply, so that a resumed run never pays for one twice."""

    provider: Provider
    run: "RunContext"

    @property
    def choice(self) -> ModelChoice:
        return self.provider.choice

    @property
    def profile(self) -> Profile:
        return self.provider.profile

    def complete(self, request: Request, monitor: Monitor) -> Reply:
        run = self.run
        step = f"reply/{len(run.tried)}/{request.digest}"
        if stored := run.made(step, Reply):
            return stored
        self._keep_within_cap(request)
        if self.choice.hosted:
            run.monitor.notice(
                f"Sending the issue and parts of your code off this machine, to {self.choice.model} "
                f"({self.choice.provider}), for the {request.purpose}."
            )
        call = _ModelCall(monitor, run, self.choice.model, request)
        reply = run.monitor.wait_for(lambda: self.provider.complete(request, call))
        call.answered(reply)
        run.finish({step: reply})
        return reply

    def _keep_within_cap(self, request: Request) -> None:
        if (cap := self.run.inputs.max_tokens) is None:
            return
        used, most = TokenUse.of(self.run.trace.events()).total, request.estimated_tokens + request.max_tokens
        if used + most > cap:
            raise Fault(
                f"The run has used {used:,} tokens of its cap of {cap:,}, and asking for the {request.purpose} "
                f"could take {most:,} more. Nothing was sent.",
                cause="token_limit",
                steps=[NextStep("Raise the cap", "revise", {"max_tokens": max(2 * cap, used + 2 * most)})],
            )


class _ModelCall(Forwarding):
    """Gives each request of one call its own row of the trace, retries included."""

    def __init__(self, listener: Monitor, run: "RunContext", model: str, request: Request) -> None:
        super().__init__(listener)
        self._trace, self._summary = run.trace, f"Asked {model} for the {request.purpose}"
        self._details = {"purpose": request.purpose, "request": run.store.blobs.save(request)}
        self._event = self._begin()

    def sending(self, purpose: str, retry: int) -> None:
        self.check()
        super().sending(purpose, retry)
        if retry:
            self._event = self._begin()

    def answered(self, reply: Reply) -> None:
        cost = reply.model_dump(include=set(TokenUse.model_fields)) | {"seconds": round(reply.seconds, 2)}
        self._trace.complete(self._event, self._summary, **self._details, **cost, reply=reply.digest)

    def _begin(self) -> int:
        return self._trace.begin("model", f"{self._summary} (no reply)", **self._details)
