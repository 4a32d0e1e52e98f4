"""A place where a repository's tests can run."""

from collections.abc import Mapping
from typing import Literal

from repopilot.domain.errors import Argument, NextStep
from repopilot.domain.frozen import Frozen
from repopilot.domain.snapshot import FileEntry

SandboxName = Literal["docker", "bubblewrap", "local"]
ConcessionKind = Literal[
    "requirement",  # It was loosened, overruled or left out.
    "optional",  # A requirement for development was left out, and the tests do without it.
    "index",  # The project looks for any package in an index that the build did not use.
    "lock",  # A version of the lock file was set aside.
    "project",  # It is on the search path, and not installed.
    "isolation",  # The project builds only among packages that it does not declare for its build.
    "file",  # A dependency file could not be read.
]


class TestCounts(Frozen):
    __test__ = False

    passed: int = 0
    failed: int = 0
    """How many tests failed or ended in an error."""
    skipped: int = 0


class SampleDetails(Frozen):
    """Which tests failed when an environment was verified, and why others were skipped. Long lists are cut."""

    failures: dict[str, str] = {}
    """The error of each test or file, in a line."""
    skips: dict[str, int] = {}
    """How many tests each reason skipped, the commonest first."""


class Recipe(Frozen):
    """What a build installed, and what it found that the tests need."""

    system_packages: tuple[str, ...] = ()
    locales: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()
    """What was asked for beside the project. `packages` has the versions that this led to."""
    with_requirements: tuple[str, ...] = ()
    """The requirements that the user gave with `--with`, which win over all that the repository says."""
    upgraded: bool = False
    """Whether the lock file was set aside."""
    not_from_index: tuple[str, ...] = ()
    """Packages that came from an address or a folder, and so cannot be had by their version."""
    project: str | None = None
    """The name under which the repository was installed, in editable mode. None if it is only on PYTHONPATH."""
    folder: str = ""
    """The folder of the installed project, if it is not the top one. Its tests run from there."""
    isolated_build: bool = True
    """Whether the project was built in isolation. False where it needs its build tools again on import."""
    build_tools_as_of: str | None = None
    """The date as of which the project's build back end was taken."""
    build_variables: dict[str, str] = {}
    setup_commands: tuple[str, ...] = ()
    test_command: str | None = None
    """The project's command that runs unittest, such as `python manage.py test`. With none, pytest finds the tests."""
    test_args: tuple[str, ...] = ()
    """Arguments that every pytest run in this environment gets, before the user's own."""
    dropped_options: tuple[str, ...] = ()
    """Options of the project's `addopts` that pytest does not know here, by name. Each run leaves just these out."""
    test_variables: dict[str, str] = {}
    """The tests' variables that the recipe chose. The user's own are secrets, and are never stored."""


class EnvironmentDescription(Frozen):
    """All that a receipt may say of an environment: no secret, and no path of this machine."""

    format: int = 1
    id: str
    sandbox: SandboxName
    origin: Literal["built", "image", "virtualenv"]
    python: str
    """The interpreter's version."""
    packages: dict[str, str]
    """The exact version of each installed package, by name."""
    inputs: str = ""
    """The hash of what the repository's files declare about dependencies."""
    as_of: str | None = None
    image: str | None = None
    """The base image of a build in Docker, or the user's own image."""
    recipe: Recipe = Recipe()
    tests: TestCounts | None = None
    sample_of: int | None = None
    """How many tests the suite has, where `tests` counts only a sample of them."""
    sample: SampleDetails | None = None
    notices: tuple[str, ...] = ()

    @property
    def python_minor(self) -> str:
        return ".".join(self.python.split(".")[:2])

    @property
    def build_arguments(self) -> dict[str, Argument]:
        """The arguments of `env build` that make a similar environment.

        Setup commands are left out: a receipt must not make us suggest any.
        """
        recipe = self.recipe
        given = {"python": self.python_minor, "as_of": self.as_of, "requirements": recipe.with_requirements}
        return {name: value for name, value in given.items() if value}

    def build_like(self, path: str = ".") -> NextStep:
        upgrade = {"upgrade": True} if self.recipe.upgraded else {}
        return NextStep("Build one like it", "env build", {"path": path, **self.build_arguments, **upgrade})


class Concession(Frozen):
    """One place where a build gave way, and did not do as the repository declares."""

    kind: ConcessionKind
    subject: str
    """The requirement, the pin, the project or the file that the build treated differently."""
    message: str
    fault: str | None = None
    """The installer's words, where they show that the declaration is wrong, as when a version does not exist."""


class Runtime(Frozen):
    """Where an environment lies on this machine."""

    python: str = "python"
    """The interpreter's path inside the sandbox."""
    image_id: str | None = None
    name: str | None = None
    """The name of the image or folder that a build made, which is removed with the environment."""
    readable: tuple[str, ...] = ()
    """Folders of this machine that the interpreter needs."""
    variables: dict[str, str] = {}
    """The tests' variables that hold a path inside the sandbox."""
    request: str = ""
    """The hash of what the user asked for. Asking for the same again reuses the environment."""
    member: str = ""
    """The monorepo member that the user named, where it depends on others and so lies below the snapshot's top."""
    build_notices: tuple[str, ...] | None = None
    """The notices that are not about one checkout's tests."""
    git_tag: str | None = None
    """The repository's nearest tag, for tests that ask git for it."""
    import_roots: tuple[str, ...] = ()
    """Folders of the project that go first on PYTHONPATH; none where an editable install finds the copy."""
    products: dict[str, FileEntry] = {}
    """The files that the build added to the project."""
    compiled_from: dict[str, str] = {}
    """The hash of each source file from which an extension among the products may have been compiled."""
    metadata: str | None = None
    """The hash of what the installed projects' metadata was made from, where that is known."""
    installs: str | None = None
    """The hash of only those declarations that bear on what it holds. It serves any tree that has the same."""
    concessions: tuple[Concession, ...] | None = None
    """Where the build departed from what the repository declares. None if that was not recorded."""
    built_on: str | None = None
    """The day of the build, where that is known."""
    only_for: str | None = None
    """Set if a check built the environment: the hash of the tree whose code could write to it. It serves no other."""


class Environment(EnvironmentDescription):
    runtime: Runtime = Runtime()

    @property
    def description(self) -> EnvironmentDescription:
        return EnvironmentDescription(**{name: value for name, value in self if name != "runtime"})

    @property
    def for_another_checkout(self) -> "Environment":
        """This environment without what it found out about the tests of the checkout that it was made for."""
        notices = self.notices if self.runtime.build_notices is None else self.runtime.build_notices
        return self.replace(tests=None, sample_of=None, sample=None, notices=notices)

    def can_replace(self, other: "Environment") -> bool:
        """Whether this environment can be used in place of `other`, so that results obtained there still hold.

        It must have been built in the same way, and have all the other's packages at the same versions.
        """
        if self.origin != "built":
            return False
        is_reserved_for_other_code = self.runtime.only_for not in (None, other.runtime.only_for)
        if is_reserved_for_other_code:
            return False
        has_all_packages = self.packages.items() >= other.packages.items()
        return has_all_packages and self._build_facts() == other._build_facts()

    def _build_facts(self) -> tuple[object, ...]:
        """Gather what two environments must share, beside their packages, to be interchangeable."""
        return (
            self.origin,
            self.sandbox,
            self.python,
            self.inputs,
            self.runtime.compiled_from,
            self.recipe.folder,
            self.recipe.setup_commands,
            self.recipe.test_command,
            self.recipe.system_packages,
        )

    def stale_sources(self, files: Mapping[str, FileEntry]) -> list[str]:
        """Sources that differ from those compiled, so that tests would run the old code."""
        compiled = self.runtime.compiled_from.items()
        return [path for path, digest in compiled if path not in files or files[path].sha256 != digest]
