"""Errors that users see. Each message is one paragraph: what happened, to what, and what to do next."""


class RepoPilotError(Exception):
    exit_code = 1


class InputError(RepoPilotError):
    """Wrong usage, or input that cannot be read."""

    exit_code = 2


class NotFound(InputError):
    """No run, repository or environment has the given id."""


class Refusal(RepoPilotError):
    """A readable request that a rule forbids."""


class Conflict(Refusal):
    """The run or the repository is no longer in the state that the caller saw."""


class Fault(RepoPilotError):
    """Something that we depend on broke. A run pauses with the cause and spends no attempt."""


class ProviderFault(Fault):
    """The model or embedder could not be reached, loaded or understood."""


class SandboxFault(Fault):
    """The sandbox broke, which is different from a command failing inside it."""


class Stopped(RepoPilotError):
    """The user paused or cancelled the work."""
