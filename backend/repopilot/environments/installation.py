"""One build in one site: the project, its dependencies, then whatever its tests turn out to lack."""

import re
import shlex
from collections.abc import Mapping, Sequence
from datetime import date

from packaging.utils import canonicalize_name

from repopilot.domain.environment import Environment, Recipe
from repopilot.domain.frozen import digest_of
from repopilot.domain.monitor import Monitor
from repopilot.domain.snapshot import FileEntry
from repopilot.environments.dependencies import Dependencies
from repopilot.environments.editable import Editable, as_installed, install_editable
from repopilot.environments.failures import BuildFailed, cause_in
from repopilot.environments.index_settings import without_logins
from repopilot.environments.installer import Installer
from repopilot.environments.missing import find_missing, read_imports
from repopilot.environments.recipe import layout
from repopilot.environments.recipe.automation import read_automation
from repopilot.environments.recipe.documents import Documents
from repopilot.environments.recipe.known import is_heavy, package_for
from repopilot.environments.recipe.project import Project, inner_projects
from repopilot.environments.recipe.pytest_settings import read_pytest_settings
from repopilot.environments.recipe.requirements import locked_versions
from repopilot.environments.recipe.selection import select
from repopilot.sandbox.output import blank
from repopilot.sandbox.workspace import files_of
from repopilot.settings import Settings

_MOST_ROUNDS = 8
_NO_PRODUCT = re.compile(
    r"(^|/)(__pycache__|\.git|\.eggs)/|\.py[co]$|(^|/)(build/(lib|temp|bdist)[^/]*|target/(debug|release))/"
)
_COMPILERS = {r"\.(c|pyx)$": ("gcc", ["gcc", "libc6-dev"]), r"\.(cc|cpp|cxx)$": ("g++", ["g++"])}


class Installation:
    def __init__(
        self,
        installer: Installer,
        documents: Documents,
        project: Project,
        until: date | None,
        build_variables: Mapping[str, str],
        settings: Settings,
        monitor: Monitor,
    ) -> None:
        self.notices: list[str] = []
        self._installer, self._documents, self._project = installer, documents, project
        self._build_variables, self._settings, self._monitor = dict(build_variables), settings, monitor
        self._tree = documents.tree
        self._dependencies = Dependencies(installer, project.name, until, locked_versions(documents), self.notices)
        self._automation = read_automation(documents, installer.site.python)
        self._selection = select(project, self._automation, inner_projects(documents))
        self._roots = layout.import_roots(documents)
        self._pytest = read_pytest_settings(documents, self._automation, self._roots)
        self._editable: Editable | None = None
        self._commands: list[str] = []
        self._on_search_path = True
        self._locales: dict[str, bool] = {}
        self._products: dict[str, FileEntry] = {}
        self.notices += self._pytest.notices

    def install(self) -> None:
        self._prepare()
        if self._project.installable:
            self._install_project()
        self._monitor.step("Installing its dependencies and pytest")
        plugins = [self._selection.named.get(name, name) for name in self._pytest.requirements]
        pip = ["pip"] if self._settings.setup_commands else []
        self._dependencies.add([*self._selection.needed, *plugins, "pytest", *pip])
        self._finish_with(self._settings.setup_commands)
        self._install_imports()
        for _ in range(_MOST_ROUNDS):
            if not self.mend(self._collect()):
                break

    def follow(self, commands: Sequence[str]) -> None:
        """In place of `install`: these commands do it all, in a virtualenv that has only pip and pytest."""
        self._prepare()
        self._dependencies.add(["pytest", "pip"])
        self._finish_with([shlex.join(["bash", "-c", command]) for command in commands])
        self._collect()

    def mend(self, output: str) -> bool:
        """Add what this output of pytest says is missing. Whether anything changed."""
        missing = find_missing(output, self._tree, self._selection.named)
        arguments = [each for each in missing.test_args if each not in self._pytest.arguments]
        changes = [
            self._dependencies.add(missing.requirements),
            self._dependencies.add_system_packages(missing.system_packages),
            self._define_locales(missing.locales),
        ]
        if not any(changes):
            if missing.unknown_options and "addopts=" not in self._pytest.arguments:
                arguments += ["-o", "addopts="]
            if arguments:
                self._pytest.arguments += arguments
                self.notices.append(f"pytest runs with {' '.join(arguments)}, for it fails without.")
        return any(changes) or bool(arguments)

    def put_on_search_path(self) -> bool:
        """For an editable install that copied the code. Whether anything changed."""
        changed, self._on_search_path = not self._on_search_path, True
        return changed

    def environment(self) -> Environment:
        """As it now stands, ready to run tests."""
        site, dependencies, editable = self._installer.site, self._dependencies, self._editable
        probe = self._installer.probe()
        locales = tuple(name for name, defined in self._locales.items() if defined)
        recipe = Recipe(
            system_packages=tuple(dependencies.system_packages),
            locales=locales,
            requirements=tuple(map(without_logins, dependencies.accepted)),
            not_from_index=tuple(canonicalize_name(each.name) for each in probe.distributions if each.by_address),
            project=self._project.name if editable else None,
            isolated_build=editable.isolated if editable else True,
            build_tools_as_of=str(editable.tools_as_of) if editable and editable.tools_as_of else None,
            build_variables=self._build_variables,
            setup_commands=tuple(self._commands),
            test_args=tuple(self._pytest.arguments),
            test_variables=self._pytest.variables,
        )
        runtime = site.keep().replace(
            variables={"LOCPATH": f"{self._installer.locale_folder}:/usr/lib/locale"} if locales else {},
            import_roots=self._search_path,
            products=self._products,
            compiled_from=layout.compiled_from(self._tree, self._products),
        )
        return Environment(
            id=digest_of([runtime.digest, recipe.digest, probe.packages])[:12],
            sandbox=site.sandbox,
            origin="built",
            python=probe.python,
            packages=probe.packages,
            image=site.image,
            recipe=recipe,
            runtime=runtime,
        )

    @property
    def _search_path(self) -> tuple[str, ...]:
        if self._on_search_path or self._installer.site.sandbox == "local":
            return (*layout.inner_roots(self._tree, self._dependencies.accepted), *self._roots)
        return ()

    def _prepare(self) -> None:
        box = self._installer.site.box
        box.put(box.project, files_of(self._tree))
        self._install_system_packages()
        self._installer.create_virtualenv()

    def _collect(self) -> str:
        self._monitor.step("Collecting the tests")
        return self._installer.collect(self._pytest.arguments, self._pytest.variables, self._search_path)

    def _install_system_packages(self) -> None:
        if wanted := self._settings.system_packages:
            self._monitor.step("Installing system packages")
            if not self._dependencies.add_system_packages(wanted) and self._installer.site.sandbox == "docker":
                raise BuildFailed(f"{self.notices[-1]} Give the names that Debian uses.")
        sources = layout.native_sources(self._tree) if self._project.installable else []
        for suffix, (compiler, packages) in _COMPILERS.items():
            # Beforehand, because many projects carry on without their extensions when there is no compiler.
            if any(re.search(suffix, path) for path in sources) and not self._installer.has_program(compiler):
                self._monitor.step(f"Installing {compiler}")
                self._dependencies.add_system_packages(packages)

    def _install_project(self) -> None:
        self._monitor.step("Installing the project")
        editable = install_editable(
            self._project, self._build_variables, self._installer, self._dependencies, self.mend
        )
        if editable.failure is not None:
            cause = cause_in(editable.failure)
            self.notices.append(f"The project is on PYTHONPATH, as it could not be installed ({cause}).")
            return
        self._editable = editable
        probe = self._installer.probe(layout.top_modules(self._tree, self._roots))
        self._project = as_installed(self._project, probe)
        self._dependencies.project = self._project.name
        self._selection = select(self._project, self._automation, inner_projects(self._documents))
        # A script at the top of the repository is no part of the install, so it may well not be found.
        packages = layout.top_modules(self._tree, self._roots[:-1])
        origins = [at or "" for module, at in probe.origins.items() if at or module in packages] or [""]
        self._on_search_path = not all(at.startswith(self._installer.site.box.project) for at in origins)

    def _install_imports(self) -> None:
        """What the code plainly imports, at one go: pytest would complain of one module at a time."""
        imports = read_imports(self._tree, tests_only=self._editable is not None)
        origins = self._installer.probe(
            {name.partition(".")[0] for name in imports.required | imports.optional}
        ).origins
        named = self._selection.named

        def packages(modules: set[str]) -> list[str]:
            missing = sorted(module for module in modules if origins[module.partition(".")[0]] is None)
            return [each for module in missing if (each := package_for(module, named)) and not is_heavy(each)]

        optional = [each for each in packages(imports.optional) if each in named.values()]
        self._dependencies.add(packages(imports.required) + optional)
        if imports.load_tests:
            self.notices.append(
                f"pytest does not run tests that only `load_tests` adds, as in {imports.load_tests[0]}."
            )

    def _define_locales(self, names: list[str]) -> bool:
        new = [name for name in names if name not in self._locales]
        if new and self._installer.site.sandbox == "docker":
            self._dependencies.add_system_packages(["locales"])
        self._locales |= {name: self._installer.define_locale(name) for name in new}
        return any(self._locales[name] for name in new)

    def _finish_with(self, commands: Sequence[str]) -> None:
        """The products are taken now, before any test has had the chance to leave files among them."""
        for command in commands:
            self._monitor.step("Running a setup command")
            self._commands.append(without_logins(blank(command, self._settings.secrets())))
            if not (done := self._installer.shell(command)).ok:
                cause = cause_in(done.output)
                raise BuildFailed(f"The setup command `{self._commands[-1]}` failed ({cause}). Correct it.")
        box = self._installer.site.box
        self._products = {
            file.path: FileEntry(self._tree.blobs.put(file.data), len(file.data), file.kind)
            for file in box.files(box.project)
            if file.path not in self._tree.files and not _NO_PRODUCT.search(file.path)
        }
