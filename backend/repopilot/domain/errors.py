"""Errors that users see: what happened, its cause as a word, and what to do next as data."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

ProblemCause = Literal[
    # A request that was not taken.
    "invalid",
    "not_found",
    "refused",
    "conflict",
    "busy",
    "stale",
    "no_environment",
    "no_sandbox",
    "no_model",
    # A run that paused.
    "request",
    "interrupted",
    "held_diff",
    "needs_diff",
    "token_limit",
    "inconclusive",
    "fault",
    "provider",
    "sandbox",
    "disk",
    # A run that failed.
    "no_evidence",
    "unusable_reply",
    "prompt_too_long",
    "tests_failed",
]

Command = Literal[
    "fix", "check", "resume", "revise", "show", "pause", "index", "env build", "env list", "config set", "doctor", "gc"
]
Argument = str | bool | int | float | tuple[str, ...]

_FLAGS = {"files": "--file", "environment": "--env", "requirements": "--with"}
_POSITIONAL = ("run", "path", "key", "value")
_PLACEHOLDERS = {
    "issue_file": "FILE",
    "patch": "FILE",
    "test": "FILE",
    "files": "PATH",
    "expect_change": "TEST",
    "failing": "TEST",
    "only": "SELECTOR",
    "test_budget": "SECONDS",
    "search_seconds": "SECONDS",
    "max_tokens": "N",
    "feedback": "TEXT",
    "requirements": "REQUIREMENT",
    "as_of": "DATE",
    "python": "X.Y",
    "setup": "COMMAND",
    "services": "COMMAND",
    "test_command": "COMMAND",
    "test_arg": "ARG",
    "test_env": "NAME=VALUE",
    "system_package": "NAME",
    "include_ignored": "PATH",
}


@dataclass(frozen=True)
class NextStep:
    """A way on from a problem. The command line words it as a command, and the page as a button."""

    label: str
    """The step in a few words, as on a button: "Go on without a model"."""
    command: Command
    arguments: Mapping[str, Argument] = field(default_factory=dict)
    """`run`, `path`, `key` and `value`, or the command's options under their names in the Python API."""
    asks: str | None = None
    """One more argument, whose value the user must give."""

    def command_line(self) -> str:
        """Spell the step as a shell command, as in `repopilot revise 1a2b --feedback TEXT`.

        The argument that the step `asks` the user for comes last, with a placeholder for its value.
        """
        words = ["repopilot", *self.command.split()]
        words += [str(self.arguments[name]) for name in _POSITIONAL if name in self.arguments]
        for name, value in self.arguments.items():
            if name not in _POSITIONAL:
                words += _option_words(name, value)
        if self.asks:
            placeholder = _PLACEHOLDERS.get(self.asks, self.asks.upper())
            if self.asks in _POSITIONAL:
                words.append(placeholder)
            else:
                words += _option_words(self.asks, placeholder)
        return shlex.join(words)


@dataclass(frozen=True)
class Explanation:
    """Why a request was refused, or a run paused or failed."""

    cause: ProblemCause
    message: str
    steps: tuple[NextStep, ...] = ()
    """What the user can do next, the likeliest first."""
    field: str | None = None
    """The field of the request whose value is wrong, if it is one."""

    def __str__(self) -> str:
        return " ".join([self.message, *(f"{step.label}: `{step.command_line()}`." for step in self.steps)])


class RepoPilotError(Exception):
    """An error that is shown to the user as a message, and never as a traceback."""

    exit_code = 1
    cause: ProblemCause = "refused"

    def __init__(
        self,
        message: str = "",
        *,
        steps: Iterable[NextStep] = (),
        cause: ProblemCause | None = None,
        field: str | None = None,
    ) -> None:
        """Advice that a command can follow belongs in `steps`, and not in the message."""
        super().__init__(message)
        self.steps = tuple(steps)
        self.cause = cause or self.cause
        self.field = field

    @property
    def explanation(self) -> Explanation:
        return Explanation(self.cause, super().__str__(), self.steps, self.field)

    def __str__(self) -> str:
        return str(self.explanation)


class InputError(RepoPilotError):
    """Wrong usage, or input that cannot be read."""

    exit_code = 2
    cause: ProblemCause = "invalid"


class NotFound(InputError):
    """No run, repository or environment has the given id."""

    cause: ProblemCause = "not_found"


class NothingToCheck(InputError):
    """The change that a check names is empty."""


class Refusal(RepoPilotError):
    """A readable request that a rule forbids."""


class Conflict(Refusal):
    """The run or the repository is no longer in the state that the caller saw."""

    cause: ProblemCause = "conflict"


class Fault(RepoPilotError):
    """Something that we depend on broke. A run pauses with the cause and spends no attempt."""

    cause: ProblemCause = "fault"


class ProviderFault(Fault):
    """The model or embedder could not be reached, loaded or understood."""

    cause: ProblemCause = "provider"


class SandboxFault(Fault):
    """The sandbox broke, which is different from a command failing inside it."""

    cause: ProblemCause = "sandbox"


class Stopped(RepoPilotError):
    """The user paused or cancelled the work."""

    cause: ProblemCause = "request"


@contextmanager
def about_field(name: str) -> Iterator[None]:
    """Mark a refusal that the block raises as being about this field of the request, so a form can show it there."""
    try:
        yield
    except (InputError, Refusal) as error:
        error.field = error.field or name
        raise


def _option_words(name: str, value: Argument) -> list[str]:
    """Spell an argument as an option: `files=("a", "b")` is `--file a --file b`, and `upgrade=True` is `--upgrade`."""
    flag = _FLAGS.get(name, f"--{name.replace('_', '-')}")
    items = value if isinstance(value, tuple) else (value,)
    words = []
    for item in items:
        words.append(flag)
        if isinstance(item, float):
            words.append(f"{item:g}")
        elif item is not True:
            words.append(str(item))
    return words
