"""`env build`: reuse an environment that was made for the same request, or install, verify and mend a new one."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

from repopilot.domain.environment import Concession, Environment, SandboxName
from repopilot.domain.errors import Argument, InputError
from repopilot.domain.frozen import digest_of
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.domain.wording import listed
from repopilot.environments.advice import remedies_for
from repopilot.environments.build_sandbox import build_lock, discard, new_name, open_build_sandbox
from repopilot.environments.catalog import (
    adopt,
    build_step,
    known_missing_part,
    matching_environments,
    why_unusable,
    with_own_addopts,
)
from repopilot.environments.failures import BuildFailed, SeveralProjects
from repopilot.environments.fit import Declarations
from repopilot.environments.index_settings import IndexSettings, anonymous, read_index_settings, without_logins
from repopilot.environments.installation import Installation, Precedent, Versions
from repopilot.environments.installer import Installer
from repopilot.environments.missing import find_missing, lacks_own_module
from repopilot.environments.offline_installer import open_offline_installer
from repopilot.environments.recipe.dates import dates_to_try, parse_date, today
from repopilot.environments.recipe.documents import Documents
from repopilot.environments.recipe.inputs import dependency_inputs
from repopilot.environments.recipe.metadata import metadata_inputs
from repopilot.environments.recipe.monorepo import Monorepo
from repopilot.environments.recipe.project import read_project
from repopilot.environments.recipe.pythons import PythonChoice, asked_python, choose_python, cut_off
from repopilot.environments.recipe.requirements import asked_requirement
from repopilot.environments.recipe.unittest_commands import asked_command
from repopilot.environments.verification import EnvironmentCheck, verify
from repopilot.runner.scrubbing import Scrubber
from repopilot.sandbox.output import blank
from repopilot.sandbox.workspace import nearest_tag
from repopilot.settings import Settings
from repopilot.source.tree import Tree
from repopilot.store.home import Store

_GOOD_PASS_RATE = 0.9
"""With a smaller share of tests passing, another date is worth a try."""
_MAX_VERIFICATIONS = 4
_MAX_PROJECTS_OFFERED = 3


def build_environment(
    root: Path,
    tree: Tree,
    settings: Settings,
    store: Store,
    *,
    sandbox: SandboxName,
    python: str | None = None,
    as_of: str | None = None,
    requirements: Sequence[str] = (),
    upgrade: bool = False,
    member: str = "",
    commands: Sequence[str] | None = None,
    rebuild: bool = False,
    monitor: Monitor = SILENT,
) -> Environment:
    """Give the repository an environment: an earlier one for the same request, or else a new one.

    `requirements` win over all that the repository says, and `upgrade` over its lock file.
    `member` is the folder of the project to test, as `locate_project` gives it.
    `commands` are what the setup agent found. They replace the recipe, and their result serves the same request.
    """
    choice = asked_python(python) if python else None
    day = parse_date(as_of) if as_of else None
    _require_package_names(settings.system_packages)
    versions = Versions(requirements=tuple(map(asked_requirement, requirements)), upgrade=upgrade)
    request = _request_key(sandbox, choice, day, versions, member, settings)
    monorepo = Monorepo(Documents(tree).at(member))
    if settings.test_command:
        asked_command(settings.test_command, monorepo.documents)  # A wrong one is refused before any download.
    build = Build(root, monorepo, tree, sandbox, request, choice, day, versions, commands, settings, store, monitor)
    earlier = [] if rebuild or upgrade else matching_environments(root, tree, store, member)
    earlier = [each for each in earlier if each.runtime.metadata in (None, metadata_inputs(tree))]
    for environment in earlier:
        if environment.runtime.request == request and not why_unusable(environment, tree, settings, store):
            monitor.step(f"Reusing the environment {environment.id}: its dependency files are unchanged")
            environment = with_own_addopts(environment, tree)
            if not environment.tests:
                environment = build.count_tests(environment)
            return adopt(root, environment, store)
    lost = next((each for each in earlier if build.replaces(each) and known_missing_part(each, settings, store)), None)

    with ExitStack() as locks, logged(build):
        environment = build.restore(lost, locks) if lost else build.best(locks)
        return adopt(root, environment, store)


def _require_package_names(system_packages: Sequence[str]) -> None:
    for name in system_packages:
        if name and (not name[0].isalnum() or " " in name):
            raise InputError(f"{name!r} is not the name of a system package. Give one Debian package for each entry.")


def _request_key(
    sandbox: SandboxName,
    python: PythonChoice | None,
    as_of: date | None,
    versions: Versions,
    member: str,
    settings: Settings,
) -> str:
    """Hash what the user asked for. Stored environments are reused by this key, so its shape must not change."""
    pythons = python.good if python else None
    asked: list[object] = [sandbox, pythons, str(as_of), settings.setup_commands, settings.system_packages]
    if versions.requirements or versions.upgrade or member:
        asked.append([versions.requirements, versions.upgrade, member])
    if settings.test_command:
        asked.append(settings.test_command)
    return digest_of(asked)


@contextmanager
def logged(build: "Build") -> Iterator[None]:
    """Write the build's log whatever happens, and name it in a failure."""
    log_file = build.store.folder("cache/builds") / f"{build.store.repositories.register(build.root).id}.log"
    try:
        yield
    except SeveralProjects:
        raise
    except BuildFailed as failure:
        cause = blank(failure.reason, build.settings.secrets()).strip()
        raise BuildFailed(cause, build.log_text, log_file=log_file, steps=failure.steps) from None
    finally:
        log_file.write_text(build.log_text, "utf-8")


@dataclass(frozen=True)
class Build:
    """One request for an environment, and the attempts that are made to meet it."""

    root: Path
    monorepo: Monorepo
    tested_tree: Tree
    """What the sample of tests runs on. Unlike the tree that a check builds, it has the user's ignored files."""
    sandbox: SandboxName
    request: str
    python: PythonChoice | None
    as_of: date | None
    versions: Versions
    commands: Sequence[str] | None
    """The commands that a model found, to follow in place of the recipe. They get none of the user's credentials."""
    settings: Settings
    store: Store
    monitor: Monitor
    only_for: str | None = None
    """For a check, the hash of the tree. Its code is a stranger's, so it runs offline and with no login."""
    precedent: Precedent | None = None
    """For the head of a change, what its base needed."""
    log: list[str] = field(default_factory=list)

    @property
    def log_text(self) -> str:
        return blank("\n".join(self.log), self.settings.secrets())

    def best(self, locks: ExitStack) -> Environment:
        """Build as of each date worth a try until one works well, and keep the one in which most tests pass.

        Where the user named no date, the repository's own time is tried as well as today.
        """
        is_date_decided = self.as_of or self.versions.upgrade or self.commands is not None or self.precedent
        days = [self.as_of] if is_date_decided else dates_to_try(self.root, self._main())
        built: list[Environment] = []
        failures = []
        for day in days:
            try:
                built.append(self.attempt(day, locks))
            except BuildFailed as failure:
                failures.append(failure)
            if built and _pass_rate(built[-1]) >= _GOOD_PASS_RATE:
                break
        if not built:
            raise failures[0]
        best = max(built, key=_estimated_passes)
        for other in built:
            if other is not best and other.runtime.name:
                discard(other.sandbox, other.runtime.name, self.settings, self.store)
        return best

    def replaces(self, environment: Environment) -> bool:
        """Whether this is the request that made an environment, or the one that its `build_arguments` make."""
        day = str(self.as_of) if self.as_of else None
        python = self.python.good[0] if self.python else None
        asked = (self.sandbox, python, day, tuple(self.versions.requirements))
        made = (environment.sandbox, environment.python_minor, environment.as_of, environment.recipe.with_requirements)
        return environment.origin == "built" and (environment.runtime.request == self.request or asked == made)

    def restore(self, lost: Environment, locks: ExitStack) -> Environment:
        """Build a lost environment again with the same versions, so that a run which began in it can go on."""
        self.monitor.step(f"Building {lost.id} again, since its files have gone")
        versions = replace(self.versions, upgrade=lost.recipe.upgraded, restored=lost.packages)
        again = replace(self, python=asked_python(lost.python_minor), versions=versions, request=lost.runtime.request)
        built = again.attempt(parse_date(lost.as_of) if lost.as_of else None, locks)
        return built.replace(id=lost.id) if built.can_replace(lost) else built

    def attempt(self, as_of: date | None, locks: ExitStack) -> Environment:
        """Make one attempt, with one Python and one date."""
        settings, monitor = self.settings, self.monitor
        main = self._main()
        name = new_name()
        locks.enter_context(self.store.locks.hold(build_lock(name)))
        choice = self.python or choose_python(main, read_project(main), as_of or today())
        index = read_index_settings()
        if self.commands is not None:
            index = anonymous(index)
        with self._open_installer(name, choice, index) as installer:
            sandbox = installer.sandbox
            dated = f", as of {as_of}" if as_of else ""
            monitor.step(f"Building with Python {sandbox.python} in {self.sandbox}{dated}")
            until = cut_off(as_of, sandbox.python) if as_of else None
            versions = replace(self.versions, until=until)
            tag = nearest_tag(self.root, main.whole)
            installation = Installation(installer, self.monorepo, versions, tag, settings, monitor, self.precedent)
            if sandbox.python not in choice.good:
                installation.notices.append(f"Python {choice.good[0]} would suit better, but could not be had.")
            if self.commands is None:
                installation.install()
            else:
                installation.follow(self.commands)
            scrub = Scrubber(settings, sandbox.box.project, self.root)
            environment, check = self._verify_and_mend(installation, as_of, scrub)
            if check.problem and self.precedent is None:
                notices = self._notices(installation)
                if index.left_out:
                    folders = ", ".join(dict.fromkeys(index.left_out))
                    notices.append(f"The container was not given these folders of packages: {folders}.")
                raise self._not_ready(check, notices, scrub)
        return self._with_counts(environment, check, scrub)

    def count_tests(self, environment: Environment) -> Environment:
        """Run this checkout's tests in an environment that was built for another checkout, and note their counts."""
        check = self._verify(environment)
        scrub = Scrubber(self.settings, self.root)
        if check.problem:
            raise self._not_ready(check, [], scrub)
        return self._with_counts(environment, check, scrub)

    @contextmanager
    def _open_installer(self, name: str, choice: PythonChoice, index: IndexSettings) -> Iterator[Installer]:
        settings, store, monitor = self.settings, self.store, self.monitor
        if self.only_for:
            with open_offline_installer(
                self.sandbox, name, choice, index, settings, store, self.log, monitor
            ) as offline:
                yield offline
        else:
            with open_build_sandbox(self.sandbox, name, choice, index, settings, store, monitor) as sandbox:
                yield Installer(sandbox, index, settings.build_timeout, self.log, monitor)

    def _main(self) -> Documents:
        """Find the project whose settings count, or ask the user to choose among several."""
        tested = self.monorepo.tested()
        if tested:
            return self.monorepo.documents.at(tested[0])
        folders = self.monorepo.candidates
        offered = folders[:_MAX_PROJECTS_OFFERED]
        raise SeveralProjects(
            f"{self.root} holds several Python projects: {listed([f'{folder}/' for folder in folders], 20)}.",
            steps=[build_step(f"Build {folder}", self.root / folder, self._tree, {}) for folder in offered],
        )

    @property
    def _tree(self) -> Tree:
        return self.monorepo.documents.whole

    def _verify_and_mend(
        self, installation: Installation, as_of: date | None, scrub: Scrubber
    ) -> tuple[Environment, EnvironmentCheck]:
        """Verify, add what the tests complain of, and verify again."""
        runs = 0
        while True:
            environment = self._describe(installation, as_of, scrub)
            check = self._verify(environment)
            runs += 1
            if runs == _MAX_VERIFICATIONS or self.commands is not None:
                return environment, check
            redirected = bool(check.other_copies) and installation.put_on_search_path()
            mended = installation.mend(check.complaints) or installation.add_for_skips(check.skips)
            if not mended and not redirected:
                installation.excuse_what_tests_do_without(check.complaints)
                # Mending may have failed, with a notice that says why.
                return self._with_notices(environment, installation, scrub), check

    def _describe(self, installation: Installation, as_of: date | None, scrub: Scrubber) -> Environment:
        """Save the installation as it stands, with what it was built from and for."""
        built = installation.environment()
        runtime = built.runtime.replace(
            request=self.request,
            member=self.monorepo.documents.folder,
            metadata=metadata_inputs(self._tree),
            built_on=str(today()),
            installs=Declarations(self._tree).key(built),
            only_for=self.only_for,
        )
        day = str(as_of) if as_of else None
        described = built.replace(inputs=dependency_inputs(self._tree), as_of=day, runtime=runtime)
        return self._with_notices(described, installation, scrub)

    def _with_notices(self, environment: Environment, installation: Installation, scrub: Scrubber) -> Environment:
        """Record what the installation has had to say so far, and where it gave way."""
        messages = self._notices(installation)
        if environment.as_of and not self.as_of:
            messages.insert(0, f"Packages are as of {environment.as_of}, going by the repository's age.")
        notices = tuple(map(scrub, messages))
        runtime = environment.runtime.replace(build_notices=notices, concessions=_concessions(installation, scrub))
        return environment.replace(notices=notices, runtime=runtime)

    def _verify(self, environment: Environment) -> EnvironmentCheck:
        check = verify(environment, self.tested_tree, self.settings, self.store, self.monitor)
        self.log.append(f"$ pytest, offline\n{check.run.log}\n")
        return check

    def _notices(self, installation: Installation) -> list[str]:
        unreadable = [each.message for each in installation.concessions if each.kind == "file"]
        return list(map(without_logins, [*unreadable, *installation.notices]))

    def _unknown_imports(self, check: EnvironmentCheck) -> list[str]:
        modules = find_missing("\n".join(check.run.failures.values()), self._tree, {}).unknown_modules
        if not modules:
            return []
        notice = (
            f"Tests import {', '.join(modules[:5])}, and a module's name is not a safe guess at its package. "
            "Declare the package, or ask for it by name."
        )
        return [notice]

    def _with_counts(self, environment: Environment, check: EnvironmentCheck, scrub: Scrubber) -> Environment:
        notices = [*environment.notices, *map(scrub, [*self._unknown_imports(check), *check.notices])]
        return check.counted_in(environment).replace(notices=tuple(dict.fromkeys(notices)))

    def _not_ready(self, check: EnvironmentCheck, notices: list[str], scrub: Scrubber) -> BuildFailed:
        """Word the failure of a build whose tests cannot run, with the commands that may help."""
        self.log.append("\n".join(notices))
        causes = " ".join([*notices[:3], *self._unknown_imports(check)])
        path = self.root / self.monorepo.documents.folder
        arguments: dict[str, Argument] = {
            "sandbox": self.sandbox,
            "requirements": tuple(map(without_logins, self.versions.requirements)),
        }
        if self.as_of:
            arguments["as_of"] = str(self.as_of)
        if self.python:
            arguments["python"] = self.python.good[0]
        problem = check.problem or ""
        steps = []
        for label, asks in remedies_for(
            problem, check.complaints, lacks_own_module=lacks_own_module(problem, self._tree)
        ):
            # `requirements` adds to what was asked for, and any other argument takes its place.
            kept = {name: value for name, value in arguments.items() if name != asks or name == "requirements"}
            if asks == "system_package":
                kept["sandbox"] = "docker"
            steps.append(build_step(label, path, self._tree, kept, asks))
        return BuildFailed(scrub(f"The environment is not ready: {check.problem}. {causes}"), steps=steps)


def _concessions(installation: Installation, scrub: Scrubber) -> tuple[Concession, ...]:
    """List where the build gave way, with no login and no path of this machine."""

    def clean(text: str) -> str:
        return scrub(without_logins(text))

    found = []
    for each in installation.concessions:
        fault = each.fault and clean(each.fault)
        found.append(each.replace(subject=clean(each.subject), message=clean(each.message), fault=fault))
    return tuple(dict.fromkeys(found))


def _estimated_passes(environment: Environment) -> float:
    """Estimate how many tests pass. Samples differ in size, so each stands for its whole suite."""
    if environment.sample_of:
        return _pass_rate(environment) * environment.sample_of
    return environment.tests.passed if environment.tests else 0


def _pass_rate(environment: Environment) -> float:
    tests = environment.tests
    if not tests or not tests.failed:
        return 1
    return tests.passed / (tests.passed + tests.failed)
