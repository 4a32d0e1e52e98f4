"""What the steps of one run work with while a process drives it."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property

from repopilot.llm.embedders.choice import open_embedder
from repopilot.llm.provider import Provider
from repopilot.retrieval.index import Index, open_index
from repopilot.settings import Settings
from repopilot.testing.runner import PytestRunner
from repopilot.testing.scrubbing import Scrubber
from repopilot.workflow.context import RunContext
from repopilot.workflow.watch import Watch


@dataclass
class Work:
    record: RunContext
    settings: Settings
    model: Provider
    watch: Watch

    @cached_property
    def runner(self) -> PytestRunner:
        return PytestRunner(self.record.store, self.record.environment, self.settings)

    @cached_property
    def scrub(self) -> Scrubber:
        return Scrubber(self.settings, self.record.root)

    def open_index(self) -> AbstractContextManager[Index]:
        embedder = open_embedder(self.record.brief.embedder, self.settings)
        return open_index(self.record.store, self.record.tree, embedder, self.watch)


def stopwatch() -> Callable[[], float]:
    started = time.monotonic()
    return lambda: round(time.monotonic() - started, 2)
