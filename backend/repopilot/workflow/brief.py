"""What a user asks of a run, and the resolved form in which each revision keeps it."""

from pydantic import JsonValue

from repopilot.domain.environment import EnvironmentDescription
from repopilot.domain.frozen import Frozen
from repopilot.domain.model import ModelChoice
from repopilot.domain.patch import Patch
from repopilot.domain.plan import Author, Checks, Plan
from repopilot.llm.embedders.choice import EmbedderChoice


class SnapshotSummary(Frozen):
    sha256: str
    files: int
    base_commit: str | None
    uncommitted: int
    ref: str | None


class GivenPatch(Frozen):
    """A diff that exists before its plan is approved: the user's own, or one from an earlier revision."""

    patch: Patch
    author: Author


class CarriedPlan(Frozen):
    """A plan from an earlier revision, with the evidence and the fallbacks that go with it."""

    plan: Plan
    context: str
    issue: str
    notices: tuple[str, ...]


class Brief(Frozen):
    """All that one revision starts from."""

    issue: str
    snapshot: SnapshotSummary
    environment: str
    """The digest of the Environment."""
    environment_description: EnvironmentDescription
    names_environment: bool = False
    """The user chose it, so a refresh does not look for another."""
    model: ModelChoice
    embedder: EmbedderChoice
    flags: dict[str, str] = {}
    """The settings that were given as flags, which a revision inherits."""
    settings: dict[str, JsonValue] = {}

    scope: tuple[str, ...] = ()
    checks: Checks = Checks()
    model_reproduces: bool = True
    keep_test: str | None = None
    feedback: str = ""
    follows_attempt: int | None = None
    """The attempt that the feedback is about."""
    carried: CarriedPlan | None = None
    given: GivenPatch | None = None

    @property
    def uses_model(self) -> bool:
        """Whether this revision will send anything to a model."""
        return self.given is None and self.model.provider != "none"


class Query(Frozen):
    """The issue, with the output of the tests that it names as failing."""

    text: str


class Notices(Frozen):
    """What was given up while planning, as opposed to the fallbacks that follow from the brief."""

    items: tuple[str, ...] = ()
