"""An environment for each side of a change: the same one, unless the change alters what it is built from."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from repopilot.domain.environment import Concession, Environment
from repopilot.domain.errors import Refusal, about_field
from repopilot.domain.gaps import Gap
from repopilot.domain.monitor import Monitor
from repopilot.environments.catalog import NoEnvironment, ProjectLocation, find_environment, with_own_addopts
from repopilot.environments.concessions import concessions_of
from repopilot.environments.failures import BuildFailed, IndexUnreachable
from repopilot.environments.fit import Declarations
from repopilot.environments.for_checks import CheckBuilder, is_current
from repopilot.environments.gaps import CHECK_WITH_A_BUILD, environment_gaps, has_own_metadata
from repopilot.environments.recipe.dates import parse_date, today
from repopilot.environments.recipe.documents import Documents
from repopilot.environments.recipe.inputs import dependency_inputs
from repopilot.environments.recipe.project import read_project
from repopilot.environments.recipe.pythons import PythonChoice, choose_python, pinned_python
from repopilot.environments.recipe.sources import unbound_indexes
from repopilot.settings import Settings
from repopilot.source.tree import Tree
from repopilot.store.home import Store
from repopilot.workflow.checks.consent import no_isolation_error
from repopilot.workflow.checks.request import CheckRequest
from repopilot.workflow.checks.sides import Sides


@dataclass(frozen=True)
class SideEnvironments:
    """The environments in which the base and the head of a change are tested."""

    base: Environment
    head: Environment
    """The same as `base` if the sides can share one, and also if the head's cannot be built."""
    gaps: tuple[Gap, ...] = ()
    build_failure: str | None = None
    """Why the head cannot be installed, where the change is at fault."""

    @property
    def differ(self) -> bool:
        """Whether each side runs in an environment of its own."""
        return self.base.id != self.head.id


@contextmanager
def side_environments(
    location: ProjectLocation,
    sides: Sides,
    request: CheckRequest,
    settings: Settings,
    store: Store,
    monitor: Monitor,
) -> Iterator[SideEnvironments]:
    """Find the environments of a check, and build those that are missing if the request allows it."""
    root, member = location
    chooser = _Chooser(sides.base, sides.head, request, CheckBuilder(root, member, settings, store, monitor))
    chosen = chooser.choose()
    if "local" in (chosen.base.sandbox, chosen.head.sandbox) and settings.sandbox != "local":
        raise no_isolation_error(root / member, request)
    yield chosen


@dataclass(frozen=True)
class _Chooser:
    """Chooses the environment of each side. `on_base` and `on_head` are those of the base and of the head."""

    base: Tree
    head: Tree
    request: CheckRequest
    builder: CheckBuilder

    def choose(self) -> SideEnvironments:
        if not any(path.endswith(".py") for path in self.base.files):
            return self._for_a_first_commit()
        on_base = self._find_existing(self.base)
        if self.request.environment and on_base:
            return self._shared(on_base)
        if self.request.build_env:
            return self._build_missing(on_base)
        on_head = self._find_existing(self.head)
        if on_base and self._has_same_dependencies(on_base):
            heads_own_is_better = on_head and self._has_head_metadata(on_head) and not self._has_head_metadata(on_base)
            if not heads_own_is_better:
                return self._shared(on_base)
        if not on_base or not on_head:
            raise _no_environment_error(self.builder.root / self.builder.member, self.request, on_base, on_head)
        return self._separate(on_base, on_head)

    def _for_a_first_commit(self) -> SideEnvironments:
        """Use the head's environment for both sides, since the base holds no project."""
        on_head = self._find_existing(self.head)
        if on_head is None and self.request.build_env:
            on_head = self.builder.afresh(self.head)
        if on_head is None:
            raise _no_environment_error(self.builder.root / self.builder.member, self.request, None, None)
        return SideEnvironments(on_head, on_head, self._gaps(on_head, self.head))

    def _build_missing(self, on_base: Environment | None) -> SideEnvironments:
        """Build whichever environments are missing or out of date, the head's as much like the base's as it can be."""
        if on_base is None or not has_own_metadata(on_base, self.base, self.base):
            on_base = self.builder.afresh(self.base)
        python = self._other_python(on_base)
        if python:
            on_base = self.builder.afresh(self.base, python)
        if self._has_same_dependencies(on_base) and self._has_head_metadata(on_base):
            return self._shared(on_base)
        on_head = self._find_existing(self.head)
        try:
            on_base = self.builder.up_to_date(on_base, self.base)
            if on_head and self._can_reuse_for_head(on_base, on_head):
                return self._separate(on_base, on_head)
            on_head = self.builder.like(on_base, self.base, self.head)
            failure = self._fault_of_the_change(on_base, on_head)
            if failure:
                return SideEnvironments(on_base, on_base, build_failure=failure)
        except BuildFailed as problem:
            return _without_head_environment(on_base, problem.reason)
        except IndexUnreachable as problem:
            return _without_head_environment(on_base, problem.explanation.message)
        return self._separate(on_base, on_head)

    def _can_reuse_for_head(self, on_base: Environment, on_head: Environment) -> bool:
        return is_current(on_head) and self._has_head_metadata(on_head) and not _mismatch_messages(on_base, on_head)

    def _fault_of_the_change(self, on_base: Environment, on_head: Environment) -> str | None:
        """Say what the head declares that cannot be installed anywhere, where the base can be."""
        if not any(each.fault for each in _concessions_only_in_head(on_base, on_head)):
            return None
        if not _was_built_by_a_check(on_base):
            # The user's own was made online, so it does not show what the base needs in a build like the head's.
            on_base = self.builder.like(on_base, self.base, self.base)
        faults = [each for each in _concessions_only_in_head(on_base, on_head) if each.fault]
        if unbound_indexes(Documents(self.head).at(on_head.recipe.folder)):
            # The project's own package index may have what ours lacks.
            faults = [each for each in faults if each.kind not in ("requirement", "lock")]
        if not faults:
            return None
        return f"{faults[0].subject} cannot be installed with the change ({faults[0].fault})."

    def _shared(self, on_base: Environment) -> SideEnvironments:
        """Test both sides in the base's environment, each with its own `addopts`."""
        on_head = with_own_addopts(on_base, self.head)
        if on_head != on_base:
            on_head = on_head.replace(id=on_head.digest[:12])  # The sides are told apart by their ids.
        return SideEnvironments(on_base, on_head, self._gaps(on_head, self.base))

    def _separate(self, on_base: Environment, on_head: Environment) -> SideEnvironments:
        """Test each side in its own environment. Wherever the head's is the weaker one, that is a gap."""
        gaps = {gap.message: gap for gap in self._gaps(on_head, self.base)}
        for message in _mismatch_messages(on_base, on_head):
            gaps[message] = Gap(cause="environment", message=message, hides_regressions=True)
        return SideEnvironments(on_base, on_head, tuple(gaps.values()))

    def _gaps(self, on_head: Environment, base: Tree) -> tuple[Gap, ...]:
        return tuple(environment_gaps(on_head, base, self.head, self.builder.settings.test_args))

    @about_field("environment")
    def _find_existing(self, tree: Tree) -> Environment | None:
        """Find the environment that the request names, or else one that was already built for `tree`."""
        builder = self.builder
        try:
            return find_environment(
                builder.root, tree, builder.settings, builder.store, id=self.request.environment, member=builder.member
            )
        except NoEnvironment:
            if self.request.environment:
                raise
            return None

    def _has_same_dependencies(self, on_base: Environment) -> bool:
        declares_the_same = dependency_inputs(self.base) == dependency_inputs(self.head)
        installs_the_same = declares_the_same or Declarations(self.head).are_met_by(on_base)
        return installs_the_same and not on_base.stale_sources(self.head.files)

    def _has_head_metadata(self, environment: Environment) -> bool:
        """Whether the project's installed metadata in this environment is right for the head."""
        return has_own_metadata(environment, self.base, self.head)

    def _other_python(self, on_base: Environment) -> PythonChoice | None:
        """Choose the Python for both sides, if the change moves off the one that the base's environment has."""
        base = Documents(self.base).at(on_base.recipe.folder)
        head = Documents(self.head).at(on_base.recipe.folder)
        project = read_project(head)
        has_new_pin = pinned_python(head) not in (None, pinned_python(base))
        if not has_new_pin and project.requires_python == read_project(base).requires_python:
            return None
        choice = choose_python(head, project, parse_date(on_base.as_of) if on_base.as_of else today())
        suitable = choice.good if has_new_pin else (*choice.good, *choice.tolerable)
        return None if on_base.python_minor in suitable else choice


def _was_built_by_a_check(environment: Environment) -> bool:
    return environment.runtime.only_for is not None


def _concessions_only_in_head(on_base: Environment, on_head: Environment) -> list[Concession]:
    """List where only the head's build departed from what the repository declares, as by dropping a requirement."""
    known = {(each.kind, each.subject) for each in concessions_of(on_base)}
    return [each for each in concessions_of(on_head) if (each.kind, each.subject) not in known]


def _mismatch_messages(on_base: Environment, on_head: Environment) -> list[str]:
    """Return a message for each mismatch between the two environments that could hide a regression.

    The head's may lack something that it declares, or have another Python, older packages or fewer `addopts`.
    """
    found = [each.message for each in _concessions_only_in_head(on_base, on_head)]
    if on_head.python_minor != on_base.python_minor:
        pythons = f"The head ran on Python {on_head.python_minor}, and the base on {on_base.python_minor}."
        found.append(f"{pythons} {CHECK_WITH_A_BUILD}")
    if on_head.as_of and (on_base.as_of is None or on_head.as_of < on_base.as_of):
        found.append(f"The head's packages are as of {on_head.as_of}, and the base's are newer. {CHECK_WITH_A_BUILD}")
    if not _was_built_by_a_check(on_head):
        dropped = [name for name in on_head.recipe.dropped_options if name not in on_base.recipe.dropped_options]
        if dropped:
            found.append(f"Only the head ran without {' '.join(dropped)} of addopts. {CHECK_WITH_A_BUILD}")
    return found


def _without_head_environment(on_base: Environment, reason: str) -> SideEnvironments:
    """Fall back on the base's environment for a head whose own could not be built, with a gap that says so."""
    message = f"The head's environment could not be built, so its tests ran in the base's. {reason}"
    return SideEnvironments(on_base, on_base, (Gap(cause="environment", message=message, hides_regressions=True),))


def _no_environment_error(
    root: Path, request: CheckRequest, on_base: Environment | None, on_head: Environment | None
) -> Refusal:
    steps = [request.again("Build what is missing, which downloads packages", root, build_env=True)]
    if not (on_base or on_head):
        return NoEnvironment(f"{root} has no test environment for this change.", steps=steps, cause="no_environment")
    ready = on_base or on_head
    if ready and (on_base or not _was_built_by_a_check(ready)):
        steps.append(request.again("Or test both sides in the one that is ready", root, environment=ready.id))
    lacking = "head" if on_base else "base"
    message = f"The change alters the dependencies or compiled code, and its {lacking} has no test environment."
    return NoEnvironment(message, steps=steps, cause="no_environment")
