"""An environment is ready only once the repository's tests have run in it, offline and on the snapshot's code."""

from dataclasses import dataclass

from repopilot.domain.environment import Environment
from repopilot.domain.monitor import Monitor
from repopilot.domain.report import LoadedModule, TestRun
from repopilot.environments.failures import cause_in
from repopilot.settings import Settings
from repopilot.source.tree import Tree
from repopilot.store.home import Store
from repopilot.testing.baseline import other_copies, run_suite
from repopilot.testing.runner import PytestRunner


@dataclass(frozen=True)
class EnvironmentCheck:
    run: TestRun
    other_copies: tuple[LoadedModule, ...]

    @property
    def complaints(self) -> str:
        uncollected = [f"ERROR collecting {path}" for path in self.run.collection_errors]
        return "\n".join([*uncollected, self.run.log, *self.run.failures.values()])

    @property
    def problem(self) -> str | None:
        """Why the environment is not ready. Tests that run and fail are no reason: mending them is the job."""
        if self.other_copies:
            copy = self.other_copies[0]
            return f"the tests import {copy.path} from {copy.origin}, and not from the repository"
        outcomes = set(self.run.outcomes.values())
        if self.run.timed_out and not outcomes:
            return "no test finished within the setting test_timeout"
        if "error" in outcomes and outcomes <= {"error", "skipped"}:
            first = next(iter(self.run.failures.values()), "") or self.run.log
            return f"no test could run ({cause_in(first)})"
        return None

    @property
    def notices(self) -> list[str]:
        if self.run.timed_out:
            return ["The tests did not all run in time. Raise test_timeout, or give `fix` --only or --test-budget."]
        if not self.run.outcomes:
            return ["pytest found no tests, so only a reproduction can show a fix."]
        if broken := self.run.collection_errors:
            others = f" and {len(broken) - 1} more" if len(broken) > 1 else ""
            return [f"pytest cannot collect {broken[0]}{others} ({cause_in(self.run.failures.get(broken[0], ''))})."]
        return []


def verify(
    environment: Environment, tree: Tree, settings: Settings, store: Store, monitor: Monitor
) -> EnvironmentCheck:
    """The run is kept as the snapshot's baseline, so the first repair does not repeat it."""
    runner = PytestRunner(store, environment, settings)
    return EnvironmentCheck(run_suite(runner, tree, monitor), other_copies(runner, tree, monitor))
