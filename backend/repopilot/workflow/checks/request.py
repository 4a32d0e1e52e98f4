"""Which change to check, and how."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal

from repopilot.domain.errors import Argument, InputError, NextStep
from repopilot.domain.plan import Checks

MAX_DIFF_BYTES = 50_000_000
_LONGEST_ISSUE_TO_REPEAT = 300


@dataclass(frozen=True)
class CheckRequest:
    """Which change to check: by default the working tree, against its merge base with the default branch."""

    base: str | None = None
    """What the change would be merged into; for a diff, the commit that it applies to. `A..B` sets `head` too."""
    head: str | None = None
    commit: str | None = None
    """One commit, to compare with its first parent."""
    pr: str | None = None
    """A pull request's number or address."""
    patch: bytes | None = None
    patch_file: Path | None = None
    """Where the diff was read, for advice that repeats the request."""
    tracked_only: bool = False
    """Leave the working tree's untracked files out, as a commit would."""
    build_env: bool = False
    """Build an environment for each side that has none."""
    environment: str | None = None
    """The id of one environment for both sides."""
    only: tuple[str, ...] = ()
    test_budget: float | None = None
    reaching_tests: bool = False
    """Run only the tests that reach the change. The verdict then says `partial`."""
    issue: str | Literal[True] | None = None
    """What the change is for, as text or a GitHub address. `True` takes the description of `pr` and its linked issues.

    Only with this is a model called.
    """
    issue_file: Path | None = None
    """Where the issue was read, for advice that repeats the request."""
    provider: str | None = None
    model: str | None = None
    """With `provider`, the model for the issue, in place of the one in the settings."""
    fresh: bool = False
    """Run both sides, whatever is known of them from earlier checks."""
    unisolated: bool = False
    """The user has read this change, and lets it run in the local sandbox. No setting ever stands in for this."""

    def __post_init__(self) -> None:
        given = [name for name in ("head", "commit", "pr", "patch") if getattr(self, name) is not None]
        if len(given) > 1:
            raise InputError(f"`{given[0]}` and `{given[1]}` each name a change. Give one of them.")
        # An empty one, as from an unset shell variable, must not come to mean the working tree.
        for name in ("base", "head", "commit", "pr"):
            value = getattr(self, name)
            if not isinstance(value, str | None):
                raise InputError(f"`{name}` takes a string. Give {str(value)!r}.")
            if value is not None and not (value.strip() and value.isprintable()):
                raise InputError(f"`{name}` is {value!r}, which names nothing. Give a value, or leave it out.")
        if isinstance(self.patch, str):
            raise InputError("`patch` is a string, and a diff is bytes. Read its file with `read_bytes()`.")
        if isinstance(self.only, str):
            raise InputError(f"`only` is a string, and it takes a tuple. Give {(self.only,)!r}.")
        if self.build_env and self.environment:
            raise InputError("An environment is named, and building one is asked for too. Choose one of the two.")
        if not (self.test_budget is None or 0 < self.test_budget < float("inf")):
            raise InputError("The test budget is a number of seconds above zero.")
        self._check_issue()

    def _check_issue(self) -> None:
        if self.issue is None:
            if self.provider or self.model:
                raise InputError("A check calls a model only to hold the change against an issue. Give the issue too.")
        elif self.issue is True:
            if not self.pr:
                raise InputError(
                    "No issue is given, and there is no pull request to take it from. "
                    "Give the issue's text or address, or check a pull request."
                )
        elif not isinstance(self.issue, str) or not self.issue.strip():
            raise InputError("The issue has no text. Give its text or its address, or leave it out.")

    @property
    def checks(self) -> Checks:
        return Checks(only=self.only, budget_seconds=self.test_budget, reaching_tests=self.reaching_tests)

    def again(self, label: str, root: Path, *, asks: str | None = None, **changes: Argument | None) -> NextStep:
        """Make the step that an error advises: this very check again, with `changes` to its options."""
        values = {field.name: getattr(self, field.name) for field in fields(self)} | changes
        if values.pop("unisolated"):
            values.setdefault("sandbox", "local")
        file = values.pop("patch_file")
        values["patch"] = str(file) if file else None
        if self.patch is not None and not file:
            asks = asks or "patch"  # Without its diff, the command would check the working tree.
        issue_file = values.pop("issue_file")
        if values["issue"] is None:
            values["provider"] = values["model"] = None
        elif issue_file:
            values |= {"issue": None, "issue_file": str(issue_file)}
        elif isinstance(self.issue, str) and len(self.issue) > _LONGEST_ISSUE_TO_REPEAT and not asks:
            values["issue"] = None
            asks = "issue_file"
        arguments = {name: value for name, value in values.items() if value is not False and value not in (None, ())}
        return NextStep(label, "check", {"path": str(root), **arguments}, asks)
