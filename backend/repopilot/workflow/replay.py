"""A provider that traces each call and stores its reply, so that a resumed run never pays for one twice."""

from dataclasses import dataclass

from repopilot.domain.model import ModelChoice, Reply
from repopilot.domain.monitor import Monitor
from repopilot.llm.profiles import Profile
from repopilot.llm.provider import Provider, Request
from repopilot.workflow.context import RunContext
from repopilot.workflow.watch import Watch


@dataclass(frozen=True)
class Replaying:
    provider: Provider
    record: RunContext
    watch: Watch

    @property
    def choice(self) -> ModelChoice:
        return self.provider.choice

    @property
    def profile(self) -> Profile:
        return self.provider.profile

    def complete(self, request: Request, monitor: Monitor) -> Reply:
        step = f"reply/{len(self.record.tried)}/{request.digest}"
        if stored := self.record.made(step, Reply):
            return stored
        if self.choice.hosted:
            self.watch.notice(
                f"Sending the issue and parts of your code off this machine, to {self.choice.model} "
                f"({self.choice.provider}), for the {request.purpose}."
            )
        reply = self.watch.wait_for(lambda: self.provider.complete(request, monitor))
        self.record.finish({step: reply})
        self.record.trace.add(
            "model",
            f"Asked {self.choice.model} for the {request.purpose}",
            purpose=request.purpose,
            request=self.record.store.blobs.save(request),
            reply=reply.digest,
            input_tokens=reply.input_tokens,
            output_tokens=reply.output_tokens,
            seconds=round(reply.seconds, 2),
        )
        return reply
