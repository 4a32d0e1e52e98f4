"""What a user asks of a run."""

from dataclasses import dataclass

from repopilot.domain.errors import InputError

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
