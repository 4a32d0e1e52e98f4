"""A place where a repository's tests can run."""

from typing import Literal

from repopilot.domain.frozen import Frozen

SandboxName = Literal["docker", "bubblewrap", "local"]


class TestCounts(Frozen):
    __test__ = False

    passed: int = 0
    failed: int = 0
    """Includes errors."""
    skipped: int = 0


class Environment(Frozen):
    id: str
    sandbox: SandboxName
    origin: Literal["built", "image", "virtualenv"]
    python: str
    """The interpreter's version."""
    packages: dict[str, str]
    """Exact versions, by name."""
    as_of: str | None = None
    tests: TestCounts | None = None
    notices: tuple[str, ...] = ()
