"""What a user asks of a run, and the resolved form in which each revision keeps it."""

from dataclasses import dataclass

from pydantic import JsonValue

from repopilot.domain.environment import EnvironmentDescription
from repopilot.domain.errors import InputError
from repopilot.domain.frozen import Frozen
from repopilot.domain.model import ModelChoice
from repopilot.domain.patch import Patch
from repopilot.domain.plan import Author, Checks, Plan
from repopilot.llm.embedders.choice import EmbedderChoice

KEPT_SETTINGS = {
    "max_patch_bytes",
    "max_patch_files",
    "sandbox_memory_mb",
    "sandbox_processes",
    "services_command",
    "test_args",
    "test_timeout",
}
"""With the model, the embedder and the environment, these stay as they were until the run is revised."""


@dataclass(frozen=True, kw_only=True)
class Steering:
    """How a user directs a repair, at its start or in a revision. What is left out stays as it was."""

    files: tuple[str, ...] = ()
    """The scope."""
    patch: bytes | None = None
    """The user's own unified diff."""
    provider: str | None = None
    model: str | None = None
    test: str | None = None
    """The source of the user's reproduction."""
    no_test: bool = False
    keep_test: str | None = None
    """Where the reproduction joins the diff."""
    failing: tuple[str, ...] = ()
    expect_change: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    test_budget: float | None = None
    environment: str | None = None
    image: str | None = None
    sandbox: str | None = None

    def __post_init__(self) -> None:
        for name in ("files", "failing", "expect_change", "only"):
            if isinstance(given := getattr(self, name), str):
                raise InputError(
                    f"`{name}` is a tuple, and a string would be read letter by letter. Give ({given!r},)."
                )
            object.__setattr__(self, name, tuple(given))


UNSTEERED = Steering()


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
