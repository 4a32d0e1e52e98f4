"""What goes into one virtualenv: the repository's projects, their dependencies, then whatever the tests lack."""

import posixpath
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date

from repopilot.domain.environment import Concession, Environment, Recipe
from repopilot.domain.frozen import digest_of
from repopilot.domain.monitor import Monitor
from repopilot.domain.snapshot import FileEntry
from repopilot.environments.concessions import fails_anywhere
from repopilot.environments.dependencies import Dependencies, unmet
from repopilot.environments.editable import LocalProject, install_editable
from repopilot.environments.failures import BuildFailed, cause_in
from repopilot.environments.generated_files import generated_by_build
from repopilot.environments.index_settings import without_logins
from repopilot.environments.installer import Installer
from repopilot.environments.missing import absent, find_missing, lacks_a_module, packages_for, read_imports
from repopilot.environments.optional import OptionalPackages, declared_packages, packages_in_skips
from repopilot.environments.probe import Probe
from repopilot.environments.recipe import layout
from repopilot.environments.recipe.automation import read_automation
from repopilot.environments.recipe.monorepo import Monorepo
from repopilot.environments.recipe.project import read_project
from repopilot.environments.recipe.pytest_settings import read_pytest_settings
from repopilot.environments.recipe.requirements import (
    compiled_pins,
    constraints,
    extras_of,
    locked_versions,
    name_of,
    parse,
)
from repopilot.environments.recipe.selection import linters, run_time_requirements, select
from repopilot.environments.recipe.sources import package_sources, unbound_indexes
from repopilot.environments.recipe.unittest_commands import PYTEST, asked_command
from repopilot.environments.verification import files_of_large_suite
from repopilot.sandbox.output import blank
from repopilot.sandbox.workspace import copy_tree
from repopilot.settings import Settings

_MOST_ROUNDS = 8
_COLLECTING_SECONDS = 180
_LARGE_SUITE_COLLECTING_SECONDS = 10
_RAN_NO_SUITE = "ended without running a unittest suite in its own process."
_COMPILERS = {r"\.(c|pyx)$": ("gcc", ["gcc", "libc6-dev"]), r"\.(cc|cpp|cxx)$": ("g++", ["g++"])}
"""For each kind of source file, its compiler and the Debian packages that provide it."""


@dataclass(frozen=True)
class Versions:
    """Which versions of the packages are wanted, beyond what the repository says."""

    until: date | None = None
    requirements: Sequence[str] = ()
    """The user's own, which win over all else."""
    upgrade: bool = False
    restored: Mapping[str, str] = field(default_factory=dict)
    """The versions of an environment that has gone, and that this one is to stand in for."""


@dataclass(frozen=True)
class Precedent:
    """What the base of a change needed beyond its declarations. The head gets no more help than that."""

    undeclared_packages: frozenset[str]
    test_args: tuple[str, ...]
    dropped_options: tuple[str, ...]
    test_command: str | None = None


class Installation:
    """Fills one virtualenv, and remembers what it did as the environment's recipe."""

    def __init__(
        self,
        installer: Installer,
        monorepo: Monorepo,
        versions: Versions,
        git_tag: str | None,
        settings: Settings,
        monitor: Monitor,
        precedent: Precedent | None = None,
    ) -> None:
        self._installer = installer
        self._monorepo = monorepo
        self._versions = versions
        self._git_tag = git_tag
        self._settings = settings
        self._monitor = monitor
        self._precedent = precedent
        self._tested = [monorepo.documents.at(folder) for folder in monorepo.tested()]
        self._main = self._tested[0]
        self._tree = self._main.whole
        self._asked_command = settings.test_command and asked_command(settings.test_command, monorepo.documents)
        if precedent:
            self._asked_command = precedent.test_command or PYTEST
        self._pytest = read_pytest_settings(self._tested, installer.sandbox.python, self._asked_command or None)
        self.notices = list(self._pytest.notices)
        locked = [f"{name}=={version}" for name, version in versions.restored.items()]
        if not locked and not versions.upgrade:
            locked = locked_versions(self._main) + constraints(self._main)
        self._dependencies = Dependencies(installer, versions.until, locked, self.notices, versions.requirements)
        self._optional = OptionalPackages(installer, self._dependencies, self.notices)
        self._unlocked = compiled_pins(self._main) if versions.upgrade else {}
        """For an upgrade, what was asked for in place of each pin of a compiled requirements file."""
        self._projects: dict[str, LocalProject] = {}
        self._named: dict[str, str] = {}
        """Every requirement that the repository names anywhere, by its name."""
        self._commands: list[str] = []
        self._dropped_options: list[str] = []
        self._on_search_path = False
        self._locales: dict[str, bool] = {}
        self._products: dict[str, FileEntry] = {}

    def install(self) -> None:
        """Install the projects, what they declare, what the user asked for, and then what the tests lack."""
        self._prepare()
        needed = []
        for documents in self._tested:
            needed += self._test_requirements(documents.folder)
        needed += self._workspace_requirements()
        imports = read_imports(self._main.tree, tests_only=self._projects[self._main.folder].is_installed)
        needed += [f"-e ./{folder}" for folder in self._monorepo.offering(imports.required, self._main)]
        needed += [self._named.get(plugin, plugin) for plugin in self._pytest.requirements]
        from_the_index = self._install_projects_among(needed)

        self._monitor.step("Installing its dependencies and pytest")
        from_the_index.append("pytest")
        if self._settings.setup_commands:
            from_the_index.append("pip")
        self._dependencies.add(from_the_index)
        self._dependencies.add_packages_with_own_source()
        self._report_unused_indexes(from_the_index)
        self._apply_user_requests(self._settings.setup_commands)

        # At one go: pytest would complain of one module at a time.
        probe = self._installer.probe(imports.top_level)
        self._add(packages_for(absent(imports.required, self._tree, probe), self._named))
        self._add_optional(declared_packages(absent(imports.optional, self._tree, probe), self._named))
        if imports.with_load_tests and not self._pytest.command:
            self.notices.append(
                f"pytest does not run tests that only `load_tests` adds, as in {imports.with_load_tests[0]}. "
                "To run them, build with --test-command 'python -m unittest'."
            )
        for _ in range(_MOST_ROUNDS):
            if not self.mend(self._collect()):
                break
        self._add_linters()
        self._dependencies.restore(self._versions.restored)

    def follow(self, commands: Sequence[str]) -> None:
        """Run these commands in place of `install`, in a virtualenv that has only pip and pytest."""
        self._prepare()
        self._projects[self._main.folder] = LocalProject(self._main, read_project(self._main))
        self._dependencies.add(["pytest", "pip"])
        self._apply_user_requests([shlex.join(["bash", "-c", command]) for command in commands])
        self._collect()

    def mend(self, output: str) -> bool:
        """Add what this output of pytest says is missing, and say whether anything changed."""
        if _RAN_NO_SUITE in output and self._pytest.command and not self._asked_command:
            self._fall_back_on_pytest()
            return True
        missing = find_missing(output, self._tree, self._named)
        arguments = [each for each in missing.test_args if each not in self._pytest.arguments]
        if self._precedent:
            arguments = [each for each in arguments if each in self._precedent.test_args]
        changes = [
            self._add(missing.requirements),
            self._dependencies.add_system_packages(missing.system_packages),
            self._define_locales(missing.locales),
        ]
        if any(changes) or self._optional.leave_out_broken(output):
            return True
        if arguments:
            self._pytest.arguments += arguments
            self.notices.append(f"pytest runs with {' '.join(arguments)}, for it fails without.")
        return self._drop_options(missing.unknown_options) or bool(arguments)

    def add_for_skips(self, reasons: Iterable[str]) -> bool:
        """Add the packages that these reasons for skips name, if the project declares them. Says whether any was."""
        return self._add_optional(packages_in_skips(reasons, self._named))

    def excuse_what_tests_do_without(self, complaints: str) -> None:
        """Call a package for development optional, if this machine could not install it and no module is missed.

        `complaints` are those of the tests. A plugin of pytest is never optional: it may work without being imported.
        """
        if lacks_a_module(complaints):
            return
        needed: set[str] = set()
        for local in self._projects.values():
            needed.update(map(name_of, [*run_time_requirements(local.project), *local.project.main_file]))
        for requirement in self._dependencies.left_out:
            name = name_of(requirement)
            if name not in needed and "pytest" not in name:
                self._dependencies.call_optional(requirement)

    @property
    def concessions(self) -> list[Concession]:
        """Where the build has given way so far."""
        found = list(self._dependencies.concessions)
        for path, why in self._monorepo.documents.unreadable.items():
            if path.endswith(".py") and posixpath.basename(path) != "setup.py":
                continue  # It was only searched for tests and settings.
            message = f"{path} could not be read in full: {why}. What it declares may be missing, so correct it."
            found.append(Concession(kind="file", subject=path, message=message))
        return found

    def put_on_search_path(self) -> bool:
        """Put the projects on PYTHONPATH, for an editable install that copied the code. Says whether that is new."""
        before = self._search_path
        self._on_search_path = True
        return self._search_path != before

    def environment(self) -> Environment:
        """Save the virtualenv as it now stands, ready to run tests."""
        sandbox = self._installer.sandbox
        probe = self._installer.probe()
        recipe = self._recipe(probe)
        runtime = sandbox.keep().replace(
            variables={"LOCPATH": f"{self._installer.locale_folder}:/usr/lib/locale"} if recipe.locales else {},
            import_roots=self._search_path,
            products=self._products,
            compiled_from=layout.compiled_from(self._tree, self._products, elsewhere=probe.holds_own_extension),
            git_tag=self._git_tag,
        )
        return Environment(
            id=digest_of([runtime.digest, recipe.digest, probe.packages])[:12],
            sandbox=sandbox.name,
            origin="built",
            python=probe.python,
            packages=probe.packages,
            image=sandbox.image,
            recipe=recipe,
            runtime=runtime,
        )

    def _recipe(self, probe: Probe) -> Recipe:
        main = self._projects[self._main.folder]
        installed = [each for each in self._projects.values() if each.is_installed]
        other_projects = [f"-e ./{each.documents.folder}" for each in installed if each is not main]
        build_variables: dict[str, str] = {}
        for project in reversed(installed):  # Where they differ, the first project's value counts.
            build_variables.update(project.variables)
        return Recipe(
            system_packages=tuple(self._dependencies.system_packages),
            locales=tuple(name for name, defined in self._locales.items() if defined),
            requirements=tuple(map(without_logins, [*other_projects, *self._dependencies.accepted])),
            with_requirements=tuple(map(without_logins, self._versions.requirements)),
            upgraded=self._versions.upgrade,
            not_from_index=tuple(sorted(probe.not_from_index)),
            project=main.project.name if main.is_installed else None,
            folder=self._main.folder,
            isolated_build=main.isolated,
            build_tools_as_of=str(main.tools_as_of) if main.tools_as_of else None,
            build_variables=build_variables,
            setup_commands=tuple(self._commands),
            test_command=self._pytest.command,
            test_args=tuple(self._pytest.arguments),
            dropped_options=tuple(self._dropped_options),
            test_variables=self._pytest.variables,
        )

    @property
    def _search_path(self) -> tuple[str, ...]:
        """The folders for PYTHONPATH. There are none where the editable install is enough."""
        projects = self._projects.values()
        # pytest starts at the top, where a project's folder may pass for an empty package of the same name.
        found_as_installed = all(each.is_found and not each.documents.folder for each in projects)
        if found_as_installed and not self._on_search_path and self._installer.sandbox.name != "local":
            return ()
        return layout.search_path(each.documents for each in projects)

    def _prepare(self) -> None:
        """Copy the repository in, install system packages, note what may not come from the index, and make the venv."""
        copy_tree(self._installer.sandbox.box, self._tree, git_tag=self._git_tag)
        if self._settings.system_packages:
            self._monitor.step("Installing system packages")
            installed = self._dependencies.add_system_packages(self._settings.system_packages)
            if not installed and self._installer.sandbox.name == "docker":
                raise BuildFailed(f"{self.notices[-1]} Give the names that Debian uses.")
        folders = self._monorepo.needed_by(each.folder for each in self._tested)
        self._install_compilers(folders)
        self._exclude_local_projects(folders)
        self._record_package_sources(folders)
        self._installer.create_virtualenv()

    def _install_compilers(self, folders: list[str]) -> None:
        """Install compilers beforehand, because many projects carry on without their extensions when there is none."""
        sources = []
        for documents in map(self._main.at, folders):
            if read_project(documents).installable:
                sources += layout.native_sources(documents.tree)
        for suffix, (compiler, packages) in _COMPILERS.items():
            if any(re.search(suffix, path) for path in sources) and not self._installer.has_program(compiler):
                self._monitor.step(f"Installing {compiler}")
                self._dependencies.add_system_packages(packages)

    def _exclude_local_projects(self, folders: list[str]) -> None:
        """Keep the index from standing in for any project that comes from a folder, in the tree or outside it."""
        outside = self._monorepo.outside(folders)
        self._dependencies.excluded |= set(filter(parse, [*self._monorepo.by_name, *outside]))
        for name, place in outside.items():
            message = (
                f"{name} is left out: it comes from {place}, outside this folder. Give the folder that holds both."
            )
            self._dependencies.concede("requirement", f"{name} from {place}", message)

    def _fall_back_on_pytest(self) -> None:
        self.notices.append(f"pytest finds the tests itself, since `{self._pytest.command}` ran no unittest suite.")
        self._pytest = read_pytest_settings(self._tested, self._installer.sandbox.python, PYTEST)
        self.notices += self._pytest.notices
        self._add(self._named.get(plugin, plugin) for plugin in self._pytest.requirements)

    def _add_optional(self, wanted: Mapping[str, list[str]]) -> bool:
        """Install packages that tests are skipped without, each given with its modules. Says whether any was added."""
        own_projects = [each for each in wanted if self._monorepo.folder_of(each) is not None]
        others = {self._unlocked.get(each, each): wanted[each] for each in wanted if each not in own_projects}
        return any([self._add(own_projects), self._optional.add(others)])

    def _add_linters(self) -> None:
        wanted = [self._unlocked.get(each, each) for each in linters(self._named)]
        left_out = self._dependencies.add_if_harmless(wanted)
        if left_out:
            self.notices.append(f"Patches are not checked with {', '.join(left_out)}, which could not be added.")

    def _record_package_sources(self, folders: list[str]) -> None:
        """Record which packages the projects take from git, a URL or a private index, to install them from there.

        An index that the user's own settings already search first needs no record.
        """
        workspace = self._monorepo.workspace_of(self._main.folder) or ""
        projects = [self._main.at(folder) for folder in dict.fromkeys([workspace, *folders])]
        for name, source in package_sources(projects).items():
            is_searched_first = source.is_index and self._installer.looks_first_in(source.address)
            if not is_searched_first:
                self._dependencies.sources[name] = source

    def _report_unused_indexes(self, requirements: Sequence[str]) -> None:
        """Say so if the project would look for these requirements in an index that the user's settings do not."""
        names = set(map(name_of, requirements)) - {"pytest", "pip"}
        for documents in self._tested:
            for address in unbound_indexes(documents, names):
                if self._installer.looks_in(address):
                    continue
                message = (
                    f"The repository also looks for packages in {address}, and this build did not. A package of the "
                    "same name from your own index may be a stranger's. If you trust that place, add it to your uv "
                    "settings, as with UV_INDEX or UV_FIND_LINKS, and build with --rebuild."
                )
                self._dependencies.concede("index", address, message)

    def _drop_options(self, unknown: list[str]) -> bool:
        """Leave out those options of `addopts` that pytest does not know, and say whether any was new."""
        new = [name for name in dict.fromkeys(self._pytest.options) if name in unknown]
        new = [name for name in new if name not in self._dropped_options and self._may_drop(name)]
        if new:
            self._dropped_options += new
            self.notices.append(f"pytest runs without {' '.join(new)} of addopts, which it does not know here.")
        return bool(new)

    def _may_drop(self, option: str) -> bool:
        if self._precedent is None or option in self._precedent.dropped_options:
            return True
        # The project's own pytest knows these. It is we who turn that plugin off.
        return option.startswith("--randomly-") and "pytest-randomly" in self._named

    def _test_requirements(self, folder: str) -> list[str]:
        """List what a project's tests need. Its own metadata knows best, so the project is installed first."""
        documents = self._main.at(folder)
        automation = read_automation(documents, self._installer.sandbox.python)
        self._named = select(read_project(documents), automation).named | self._named
        choice = select(self._project_in(folder).project, automation)
        self._named = choice.named | self._named
        return choice.needed

    def _workspace_requirements(self) -> list[str]:
        """List what the workspace's root has for tests. Members often leave pytest and its plugins to its lists."""
        if not self._main.folder:
            return []
        root = self._main.at(self._monorepo.workspace_of(self._main.folder) or "")
        project = read_project(root)
        choice = select(project, read_automation(root, self._installer.sandbox.python))
        self._named = choice.named | self._named
        shared = [each for each in choice.needed if each not in project.dependencies]
        return [each for each in shared if self._monorepo.folder_of(each) is None]

    def _add(self, requirements: Iterable[str]) -> bool:
        """Install what the tests were found to lack, and say whether anything was added."""
        if self._precedent:
            allowed = {*self._named, *self._monorepo.by_name, *self._precedent.undeclared_packages}
            requirements = [each for each in requirements if name_of(each) in allowed]
        before = len(self._projects)
        from_the_index = self._install_projects_among(requirements)
        return self._dependencies.add(from_the_index) or len(self._projects) > before

    def _install_projects_among(self, requirements: Iterable[str]) -> list[str]:
        """Install the repository's own projects among these. Gives the rest, with all that those projects require."""
        wanted = list(dict.fromkeys(requirements))
        rest = []
        for requirement in wanted:  # The list grows as it is walked.
            folder = self._monorepo.folder_of(requirement)
            if folder is None:
                rest.append(self._unlocked.get(requirement, requirement))
            else:
                further = run_time_requirements(self._project_in(folder).project, extras_of(requirement))
                wanted += [each for each in further if each not in wanted]
        return rest

    def _project_in(self, folder: str) -> LocalProject:
        """Give the project in a folder, installing it the first time."""
        if folder in self._projects:
            return self._projects[folder]
        documents = self._main.at(folder)
        local = LocalProject(documents, read_project(documents))
        self._projects[folder] = local  # Mending its build may ask for it again.
        if local.project.installable:
            self._monitor.step(f"Installing the project in {folder}" if folder else "Installing the project")
            local = install_editable(local, self._git_tag, self._installer, self._dependencies, self.mend)
            self._projects[folder] = local
            if local.project.name:
                self._dependencies.excluded.add(local.project.name)
        if local.failure is not None:
            name = folder or "The project"
            message = f"{name} is on PYTHONPATH, as it could not be installed ({cause_in(local.failure)})."
            fault = local.failure if fails_anywhere(local.failure) else None
            self._dependencies.concede("project", name, message, fault)
        return local

    def _apply_user_requests(self, commands: Sequence[str]) -> None:
        """Install the user's own requirements and run the setup commands, then keep the files that were generated."""
        requirements = self._versions.requirements
        if requirements:
            self._monitor.step(f"Installing {', '.join(map(without_logins, requirements))}")
            self._dependencies.insist(requirements)
        if requirements or commands:
            before = self._installer.probe()
            for command in commands:
                self._run_setup_command(command)
            now = self._installer.probe()
            removed = before.packages.keys() - now.packages.keys()
            undone = [each for each in requirements if name_of(each) in removed] + unmet(requirements, now.packages)
            if undone:
                raise BuildFailed(f"A setup command undid {undone[0]}, which you asked for too. Drop one of the two.")
            self._dependencies.hold(before, now)
        # Taken now, before any test has had the chance to leave files among them.
        box = self._installer.sandbox.box
        self._products = generated_by_build(box.files(box.project), self._tree)

    def _run_setup_command(self, command: str) -> None:
        self._monitor.step("Running a setup command")
        self._commands.append(without_logins(blank(command, self._settings.secrets())))
        done = self._installer.shell(command)
        if not done.ok:
            raise BuildFailed(f"The setup command `{self._commands[-1]}` failed ({cause_in(done.output)}). Correct it.")

    def _collect(self) -> str:
        self._monitor.step("Collecting the tests")
        # The sample collects them all again. This time need only meet what stops pytest at the start.
        seconds = _LARGE_SUITE_COLLECTING_SECONDS if files_of_large_suite(self._main.tree) else _COLLECTING_SECONDS
        return self._installer.collect(self._pytest, self._search_path, seconds)

    def _define_locales(self, names: list[str]) -> bool:
        new = [name for name in names if name not in self._locales]
        if new and self._installer.sandbox.name == "docker":
            self._dependencies.add_system_packages(["locales"])
        self._locales |= {name: self._installer.define_locale(name) for name in new}
        return any(self._locales[name] for name in new)
