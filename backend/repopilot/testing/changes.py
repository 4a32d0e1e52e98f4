"""What a change in one test's outcome means."""

from dataclasses import dataclass
from typing import Literal

from repopilot.domain.report import Cause
from repopilot.testing.results import ENDINGS, FAILING, PASSING, SessionResult, State

Change = Literal["broken", "repaired"]

_SILENCED: frozenset[State] = frozenset({"skipped", "deselected", "gone", "xfailed", "xpassed", "collection_error"})


@dataclass(frozen=True)
class Comparison:
    """The same tests on two versions of the code."""

    before: SessionResult
    after: SessionResult
    changes: dict[str, Change]
    """Those that repeated."""
    flaky: frozenset[str]

    def having(self, change: Change) -> list[str]:
        return [test for test, found in self.changes.items() if found == change]


def change_of(before: State | None, after: State | None, *, edited: bool = False) -> Change | None:
    """`edited` says that the patch adds or edits the test, which must then pass. None is a test never reached."""
    if before is None or after is None:
        return None
    if (before in FAILING and after == "passed") or (before == "xfailed" and after in PASSING):
        return "repaired"
    if after == "passed" or (before == after and after not in FAILING | {"collection_error"}):
        return None
    return "broken" if _is_broken(before, after, edited) else None


def _is_broken(before: State, after: State, edited: bool) -> bool:
    if before in PASSING:
        return True
    if before in FAILING:
        return edited or after in _SILENCED or (after in ENDINGS and before not in ENDINGS)
    if before == "collection_error":  # Its tests were never seen, so only the patch's own are held against it.
        return edited and after not in ("gone", "deselected", "xpassed")
    return after in FAILING or after == "collection_error" or (edited and after in ("skipped", "xfailed"))


def cause_of(state: State | None) -> Cause:
    match state:
        case "error" | "passed":
            return "failed"
        case "xpassed":
            return "xfailed"
        case None:
            return "gone"
        case _:
            return state
