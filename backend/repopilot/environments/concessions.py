"""Where an environment gave way, and so is not what its repository declares."""

import re

from repopilot.domain.environment import Concession, ConcessionKind, Environment
from repopilot.environments.recipe.known import system_packages_for

_NO_NETWORK = re.compile(
    r"Failed to (fetch|download)|[Nn]etwork (is|connect)|name resolution|urlopen error|resolve host"
    r"|Name or service not known|Connection ?(refused|Error)"
)
_NOT_THE_DECLARATION = re.compile(
    r"\b40[13] |could not be queried|lookups were disabled|no usable wheels|no wheels with|exclude.newer"
    r"|requires? Python|current Python version|No space left|MemoryError|Killed"
    r"|\b(cargo|rustc|[Rr]ust compiler)\b|(command|executable)\b.* not found"
)
"""Signs that an install failed for want of a login, a wheel, a tool or room."""
_IN_NOTICES: dict[ConcessionKind, str] = {
    "requirement": r"(?:\S+ is not held to (?=.*, which failed)|(?=.* was left out: ))(.+?)(?:, which| was left out)",
    "lock": r"The lock file's versions could not all be installed, so these may differ: (.+)\.",
    "project": r"(.+?) is on PYTHONPATH, as it could not be installed",
    "file": r"(\S+) was ignored: ",
}


def fails_anywhere(output: str) -> bool:
    """Whether this output of a failed install blames what was asked for, and nothing about this machine."""
    return not (lacks_network(output) or _NOT_THE_DECLARATION.search(output) or system_packages_for(output))


def lacks_network(output: str) -> bool:
    return bool(_NO_NETWORK.search(output))


def is_shortfall(concession: Concession) -> bool:
    """Whether the tests may go otherwise than in the project's own install. With some concessions they cannot."""
    return concession.kind not in ("isolation", "optional")


def concessions_of(environment: Environment) -> tuple[Concession, ...]:
    """List where an environment gave way. One that was stored before these were recorded tells by its notices."""
    if environment.runtime.concessions is not None:
        return environment.runtime.concessions
    found = []
    for notice in environment.notices:
        for kind, pattern in _IN_NOTICES.items():
            match = re.match(pattern, notice)
            if match:
                found.append(Concession(kind=kind, subject=match[1], message=notice))
    return tuple(found)
