"""What clients send."""

import shlex
from datetime import date
from typing import Annotated, Literal

from pydantic import AfterValidator, ConfigDict, Field, SecretStr

from repopilot.domain.environment import SandboxName
from repopilot.domain.evidence import SearchMode
from repopilot.domain.frozen import Frozen
from repopilot.domain.model import ProviderName
from repopilot.workflow.checks.request import CheckRequest
from repopilot.workflow.checks.sides import named_change
from repopilot.workflow.service_parts.receipts import CheckedChange
from repopilot.workflow.service_parts.values import MAX_PAGE_ITEMS, expanded
from repopilot.workflow.steering import Clearable, Steering


def _full_path(typed: str) -> str:
    """Require an absolute path, since the server's own folder means nothing to a client.

    Quotes around it are dropped, because file managers copy a path with them.
    """
    path = expanded(typed.strip().strip("\"'"))
    if not path.is_absolute() or "\0" in typed:
        raise ValueError("give a full path, such as /home/me/project or ~/project")
    return str(path)


def _shell_words(typed: str) -> str:
    return shlex.join(shlex.split(typed))


# A constraint makes Pydantic check that a string is Unicode: JSON can spell half of a surrogate pair.
Text = Annotated[str, Field(min_length=0)]
Name = Annotated[str, Field(min_length=1, max_length=1000, pattern=r"^[^\x00-\x1f]*$")]
Line = Annotated[str, Field(max_length=1000, pattern=r"^[^\x00-\x1f]*$")]
VariableName = Annotated[str, Field(max_length=1000, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Names = Annotated[tuple[Name, ...], Field(max_length=1000)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1, le=2**31)]
FullPath = Annotated[str, Field(max_length=4096), AfterValidator(_full_path)]


class Body(Frozen):
    # FastAPI warns about its own parameters when their schemas are built late.
    model_config = ConfigDict(defer_build=False)


class NewRepository(Body):
    path: FullPath
    """A folder on the server's machine."""


class Search(Body):
    query: Text
    """A few words, or a whole issue."""
    k: int = Field(5, ge=1, le=MAX_PAGE_ITEMS)
    mode: SearchMode = "hybrid"


class NewEnvironment(Body):
    interpreter: FullPath | None = None
    """The Python of a virtualenv to use as it is. Without one, an environment is built."""
    python: Annotated[str, Field(pattern=r"^3\.[0-9]{1,2}$")] | None = None
    """The version to build with, as in 3.12."""
    as_of: date | None = None
    """Install no package that was released after this day."""
    ref: Name | None = None
    """A commit to build for, in place of the working tree."""
    requirements: Names = ()
    """More packages, which win over what the repository declares."""
    upgrade: bool = False
    """Take the newest versions, whatever the lock file says."""
    sandbox: SandboxName | None = None
    rebuild: bool = False
    setup_commands: tuple[Annotated[str, Field(min_length=1, max_length=20_000)], ...] | None = None
    """Shell commands to run in the build. Saved as the repository's setting if it works; left out, that stays."""
    test_args: Annotated[str, Field(max_length=20_000), AfterValidator(_shell_words)] | None = None
    """Arguments for every pytest run, as typed in a shell. Saved likewise."""
    test_command: Annotated[str, Field(max_length=20_000)] | None = None
    """A command that runs unittest, such as `python manage.py test`, or `pytest`. Saved likewise. With an
    empty one, the build finds out."""
    test_env: Annotated[dict[VariableName, SecretStr], Field(max_length=1000)] = {}
    """Variables for every pytest run, which are added to the repository's setting."""


class Steered(Body):
    files: Names = ()
    """The scope: the only files that a patch may touch."""
    patch: Text | None = None
    """Your own unified diff, which calls no model."""
    provider: ProviderName | None = None
    model: Name | None = None
    test: Text | None = None
    """The source of a pytest file that reproduces the fault."""
    no_test: bool = False
    """Use no reproduction."""
    keep_test: Name | None = None
    """The test file, new or existing, in which the reproduction joins the diff. By default the nearest one."""
    no_keep_test: bool = False
    """Keep the reproduction out of the diff."""
    failing: Names = ()
    """Existing tests that must turn green."""
    expect_change: Names = ()
    """Tests that are meant to change, and so are no regression."""
    only: Names = ()
    """Selectors that narrow the suite."""
    test_budget: Seconds | None = None
    """Seconds for the suite."""
    environment: Name | None = None
    image: Name | None = None
    sandbox: SandboxName | None = None
    max_tokens: Count | None = None
    """For all the task's calls to a model."""
    no_search: bool = False
    """Do not search for small edits."""
    search_seconds: Seconds | None = None
    good: Name | None = None
    """A commit on which the target passed, to bisect from."""

    @property
    def steering(self) -> Steering:
        given = {name: value for name, value in self if name in Steering.__dataclass_fields__}
        given["patch"] = None if self.patch is None else self.patch.encode()
        return Steering(**given)


class NewTask(Steered):
    issue: Text = ""
    """The issue's text, or its address on GitHub. Optional with `failing`."""
    ref: Name | None = None
    """A commit to repair in place of the working tree."""


class EditedFiles(Body):
    edits: dict[Name, Text | None] = {}
    """The new text of files, with LF line ends, or null to delete one. They amend the newest patch."""


class Seen(Body):
    seen: Name | None = None
    """`state` of the task as the reviewer saw it. If the task has moved on since, the request gets 409."""


class Revision(Steered, EditedFiles, Seen):
    clear: tuple[Clearable, ...] = ()
    """The fields to empty."""
    rival: Count | None = None
    """Take this rival of the last attempt, counting from 1."""
    attempt: Count | None = None
    """Go back to the diff of this attempt."""
    add_tests: bool = False
    """Have the model add the tests that the last attempt's proof lacks."""
    feedback: Text = ""
    refresh: bool = False
    """Carry the plan and the diff to a new snapshot."""


class Approver(Body):
    by: Name | None = None
    """The name in the receipt. By default, the user who runs the server."""
    automatic: bool = False
    """Say so when no person has read what is approved."""


class PlanApproval(Approver):
    plan_hash: Name


class GateApproval(Approver):
    hash: Name
    """`pending.hash` of the task as the reviewer saw it."""
    hold: bool = False
    """At gate 1: pause once the diff is written, before any test of it."""


class Execution(Body):
    diff_sha256: Name | None = None
    """Refuse unless this is the held diff."""
    patch: Text | None = None
    """Your own diff, in place of the held one."""


class Rejection(Seen):
    reason: Annotated[str, Field(max_length=20_000)] = ""


class NewCheck(Body):
    """With nothing set: the working tree, against its merge base with the default branch."""

    base: Name | None = None
    """What the change would be merged into. `A..B` gives `head` too."""
    head: Name | None = None
    commit: Name | None = None
    pr: Name | None = None
    """A pull request's number or address."""
    patch: Text | None = None
    build_env: bool = False
    """Build an environment for each side that has none."""
    environment: Name | None = None
    sandbox: SandboxName | None = None
    """`local` lets this one change run with no isolation. The server's own setting allows only the working tree."""
    only: Names = ()
    test_budget: Seconds | None = None
    reaching_tests: bool = False
    """Run only the tests that reach the change."""
    fresh: bool = False
    """Run both sides, whatever is known of them from earlier checks."""
    issue: Text | Literal[True] | None = None
    """Have the chosen model test the change against this: text, a GitHub address, or `true` for that of `pr`."""
    provider: ProviderName | None = None
    model: Name | None = None
    """With `provider`, the model for the issue, in place of the one in the settings."""

    def request(self) -> CheckRequest:
        given = self.model_dump(exclude={"sandbox"})
        given["patch"] = None if self.patch is None else self.patch.encode()
        return CheckRequest(**given)

    def change(self) -> CheckedChange:
        return named_change(self.request())


class Example(Body):
    with_model: bool = True
    """Use the configured model, which is downloaded if it has to be."""


class NewModelSettings(Body):
    provider: Literal["auto", ProviderName]
    model: Line = ""
    base_url: Line = ""
    """Both empty for the provider's usual one."""
    api_key: SecretStr | None = Field(None, max_length=10_000)
    """Left out, the saved key stays. Empty, it is forgotten."""
    send_key: bool = False
    """Let a key that is already set go to this address."""


class ModelTrial(Body):
    download: bool = False
    """Download the model if it is not here yet."""


class Setting(Body):
    key: Literal[
        "build_timeout",
        "embed_model",
        "embedder",
        "llm_context_tokens",
        "llm_timeout",
        "max_patch_bytes",
        "max_patch_files",
        "sandbox",
        "sandbox_memory_mb",
        "sandbox_processes",
        "test_timeout",
    ]
    value: Name
