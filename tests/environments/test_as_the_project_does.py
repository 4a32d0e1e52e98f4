"""Finding how a project runs its tests, what they are skipped without, and which environments serve it."""

import shlex
import sys
from dataclasses import replace

import pytest

from repopilot.domain.environment import Concession, Environment, Recipe, Runtime
from repopilot.domain.errors import InputError
from repopilot.environments.advice import remedies_for
from repopilot.environments.builder import build_environment
from repopilot.environments.catalog import NoEnvironment, adopt, find_environment
from repopilot.environments.fit import Declarations
from repopilot.environments.gaps import environment_gaps
from repopilot.environments.missing import read_imports
from repopilot.environments.optional import declared_packages, failed_imports, packages_in_skips
from repopilot.environments.recipe.automation import read_automation
from repopilot.environments.recipe.automation import tested_pythons as pythons_in
from repopilot.environments.recipe.documents import Documents
from repopilot.environments.recipe.inputs import dependency_inputs
from repopilot.environments.recipe.project import read_project
from repopilot.environments.recipe.pytest_settings import read_pytest_settings
from repopilot.environments.recipe.selection import linters, select
from repopilot.environments.recipe.unittest_commands import asked_command
from repopilot.settings import SettingsSource
from repopilot.workflow.service_parts.environments import differs_from_declared
from tests.environments.private_index import wheel

PYTHON = "{}.{}".format(*sys.version_info)
MANAGE = 'os.environ.setdefault("DJANGO_SETTINGS_MODULE", "site.settings")'
RUNNER = 'TEST_RUNNER = "site.runner.Runner"'
RUNTESTS = "import unittest\nunittest.main()"


@pytest.fixture
def documents(make_tree):
    return lambda files: Documents(make_tree(files))


def choice(documents):
    return select(read_project(documents), read_automation(documents, "3.11"))


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"manage.py": MANAGE, "site/settings.py": RUNNER}, "python manage.py test"),
        ({"web/manage.py": MANAGE, "web/site/settings/base.py": RUNNER}, "cd web && python manage.py test"),
        ({"tests/settings.py": RUNNER}, "python -m django test"),
        ({"tests/runtests.py": RUNTESTS}, "python tests/runtests.py"),
        ({"tests/runtests.py": RUNTESTS, "tox.ini": "[testenv]\nchangedir=tests"}, "cd tests && python runtests.py"),
        ({"example/manage.py": MANAGE, "example/settings.py": RUNNER}, None),
        ({"manage.py": MANAGE, "site/settings.py": ""}, None),
        ({"manage.py": MANAGE, "site/settings.py": RUNNER, "pytest.ini": "[pytest]\nminversion = 7"}, None),
        ({"runtests.py": RUNTESTS, "tests/test_a.py": "import pytest"}, None),
        ({"runtests.py": "import subprocess\nsubprocess.run(['make'])"}, None),
    ],
)
def test_a_projects_own_runner_is_used_unless_its_tests_are_pytests(documents, files, command):
    assert read_pytest_settings([documents(files)], "3.11").command == command


def test_the_user_can_insist_on_pytest(documents):
    project = documents({"runtests.py": RUNTESTS})
    assert read_pytest_settings([project], "3.11", asked_command("python -m pytest", project)).command is None


@pytest.mark.parametrize(
    ("given", "command"),
    [
        ("./tests/run.py --tag 'a b'", "python ./tests/run.py --tag 'a b'"),
        ("cd tests/ && python3.12 run.py", "cd tests && python run.py"),
        ("django-admin test", "python -m django test"),
    ],
)
def test_a_command_is_brought_to_one_form(documents, given, command):
    assert asked_command(given, documents({"tests/run.py": ""})) == command


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ("make test", "not a Python script"),
        ("python", "not a Python script"),
        ("KEY=secret python tests/run.py", "--test-env"),
        ("python -Werror tests/run.py", "PYTHONWARNINGS"),
        ("python tests/run.py | tee log", "no shell"),
        ("cd ../other && python run.py", "not a folder"),
        ("pytest -x", "--test-arg"),
        ("python 'tests", "cannot be read"),
    ],
)
def test_a_command_that_cannot_be_run_so_is_refused_with_what_to_give(documents, given, advice):
    with pytest.raises(InputError, match=advice):
        asked_command(given, documents({"tests/run.py": ""}))


def test_what_tests_skip_for_is_found_in_any_tox_environment_that_runs_them(documents):
    tox = "[testenv]\ncommands = pytest\n[testenv:extra]\ndeps = numpy==1.0\n[testenv:docs]\ncommands = x\ndeps = rich"
    test = "def test():\n    try:\n        import numpy, rich, yaml\n    except ImportError:\n        skip()"
    project = documents({"tox.ini": tox, "tests/test_a.py": test})

    optional = read_imports(project.tree, tests_only=True).optional

    assert declared_packages(optional, choice(project).named) == {"numpy": ["numpy"]}


def test_a_reason_to_skip_names_a_package_only_if_the_project_declares_it():
    named = {"pyyaml": "PyYAML>=6", "redis": "redis", "torch": "torch"}
    reasons = ["requires yaml", "needs scipy", "redis is slow", "torch is not installed"]
    assert list(packages_in_skips(reasons, named)) == ["PyYAML>=6"]


def test_the_package_whose_import_failed_is_the_innermost():
    output = (
        "tests/conftest.py:1: in <module>\n    import outer\n"
        "/venv/site-packages/outer/__init__.py:1: in <module>\n    import inner\n"
        "/venv/site-packages/inner/lib.py:9: in <module>\n    load()\nE   RuntimeError: no library\n"
        "/venv/site-packages/called/lib.py:9: in load\nE   ValueError: wrong\n"
    )
    assert list(failed_imports(output).items()) == [(name, "RuntimeError: no library") for name in ("inner", "outer")]


@pytest.mark.parametrize("own", ["pytest.ini", "steps.py"])
def test_a_nested_suites_requirements_and_imports_are_not_the_projects(documents, own):
    nested = {
        "requirements.txt": "pytest-bdd==1",
        own: "import pytest_bdd",
        "django_settings.py": "SECRET_KEY = 'django'",
    }
    files = {f"testing/plugins/{name}": text for name, text in nested.items()}
    project = documents(files | {"testing/unit/requirements.txt": "six", "testing/unit/test_a.py": "import six"})

    assert list(choice(project).named) == ["six"]
    assert read_imports(project.tree, tests_only=False).required == {"six"}
    assert read_pytest_settings([project], "3.11").requirements == []


def test_mypy_comes_with_the_declared_stubs_and_plugins():
    named = {name: name for name in ("mypy", "django-stubs", "mypy-zope", "pytest-mypy-plugins", "django")}
    assert linters(named) == ["mypy", "django-stubs", "mypy-zope"]


NOXFILE = """
import nox
TOOLS = ["six", "idna>=3"]

def prepare(session):
    session.install("-r", "pins.txt", *TOOLS)

@nox.session
def oldest(session):
    session.install("numpy==1.0")
    session.run("pytest")

@nox.session(python=["3.10", "3.11"])
def tests(session):
    prepare(session)
    session.install("-e", ".[fast]", *nox.project.dependency_groups(PYPROJECT, "checks"))
    session.run("coverage", "run", "-m", "pytest", *session.posargs, env={"MODE": "test", "API_KEY": "x"})

@nox.session
def docs(session):
    session.install("cairosvg")
    session.run("mkdocs")
"""
PYPROJECT = '[project]\nname = "a"\noptional-dependencies.fast = ["ujson"]\n[dependency-groups]\nchecks = ["toml"]'


def test_nox_says_what_the_tests_need(documents):
    project = documents({"noxfile.py": NOXFILE, "pins.txt": "attrs==1", "pyproject.toml": PYPROJECT})

    assert set(choice(project).needed) == {"attrs==1", "six", "idna>=3", "ujson", "toml"}
    assert choice(project).named["numpy"] == "numpy"
    assert "cairosvg" not in choice(project).named
    assert read_automation(project, "3.11").variables == {"MODE": "test"}
    assert pythons_in(project) == {10, 11}


HELPERS = """
def pip(session, *arguments):
    session.run_install("python", PLACES["pip"], *arguments)

def prepare(session, group="checks", *, extras=None, more=None):
    if extras is None:
        extras = "other" if unusual() else "fast"
    session.run_install("uv", "sync", "--no-dev", "--group", group, *(f"--extra={e}" for e in extras.split(",")))
    if more:
        session.install("wheel", *more)

def again(session):
    again(session)
"""


@pytest.mark.parametrize(
    ("body", "needed"),
    [
        ("prepare(session)", {"toml", "ujson"}),
        ("prepare(session, 'dev', more=['six'])", {"idna", "ujson", "wheel", "six"}),
        ("pip(session, 'install', 'six', '--group', 'checks')", {"six", "toml"}),
        ("pip(session, 'install', '--dry-run', 'six')", set()),
        ("session.run('python', '-m', 'pip', 'install', 'six')", {"six"}),
        ("session.run_install('uv', 'sync')", {"idna"}),
        ("session.install(*PYPROJECT['dependency-groups']['checks'])", {"toml"}),
        ("session.install('--group', computed(), 'six', f'rich=={version()}')", {"six"}),
        ("some = [] if WINDOWS else ['six']; some += ['rich']; session.install(*some)", {"six", "rich"}),
        ("again(session); session.install('six')", {"six"}),
        ("a = ['six']; " + "a = a + a; " * 50 + "session.install(*a)", {"six"}),
    ],
)
def test_nox_is_followed_through_helpers_variables_and_installers(documents, body, needed):
    session = f"@nox.session(name='tests')\ndef main(session):\n    {body}\n    session.run('pytest')"
    project = documents({"noxfile.py": HELPERS + session, "pyproject.toml": PYPROJECT + '\ndev = ["idna"]'})

    automation = read_automation(project, "3.11")
    with_a_test_list = replace(automation, tox=[*automation.tox, "pytest"])  # Or else `dev` would stand in for one.

    assert set(select(read_project(project), with_a_test_list).needed) == needed | {"pytest"}


LIBRARY = {"src/shop/cart.py": "", "tests/test_cart.py": "", "README.md": "", "conftest.py": 'addoption("--slow")'}
NOX_DOCTESTS = '@nox.session\ndef tests(s):\n    s.run("pytest", "--doctest-modules", *(s.posargs or ["src", "tests"]))'
CI_DOCTESTS = "jobs:\n  a:\n    steps:\n    - run: pytest --doctest-modules -Werror src"


def tox(*commands):
    return {"tox.ini": "\n  ".join(["[testenv]\ncommands =", *commands])}


@pytest.mark.parametrize(
    ("files", "arguments"),
    [
        (tox("pytest --doctest-modules {envsitepackagesdir}/shop {toxinidir}/tests"), "-o 'testpaths=src/shop tests'"),
        (tox("pytest tests", "pytest --doctest-modules --pyargs shop.cart"), "-o 'testpaths=tests src/shop/cart.py'"),
        (tox("pytest --doctest-modules --ignore src {posargs}"), "--ignore=src"),
        ({"noxfile.py": NOX_DOCTESTS}, "-o 'testpaths=src tests'"),
        ({"tox.toml": 'env_run_base.commands = [["pytest", "--doctest-modules", {replace = "posargs"}]]'}, ""),
    ],
)
def test_doctests_run_as_in_tox_or_nox(documents, files, arguments):
    found = read_pytest_settings([documents(LIBRARY | files)], "3.11")
    assert found.arguments == ["--doctest-modules", *shlex.split(arguments)]


@pytest.mark.parametrize(
    ("paths", "arguments"), [("README.md tests", ["-o", "testpaths=tests README.md"]), ("tests/test_cart.py", [])]
)
def test_a_path_that_tox_tests_is_added_to_those_that_pytest_is_set_to(documents, paths, arguments):
    files = LIBRARY | tox(f"pytest {paths}") | {"pytest.ini": "[pytest]\ntestpaths = tests/"}
    assert read_pytest_settings([documents(files)], "3.11").arguments == arguments


def test_example_projects_that_tox_installs_and_tests_are_not_the_suite(documents):
    examples = {"examples/blog/setup.py": "", "examples/blog/tests/conftest.py": "import blog"}
    files = LIBRARY | tox("pytest tests examples") | {"pytest.ini": "[pytest]\ntestpaths = tests"} | examples
    assert read_pytest_settings([documents(files)], "3.11").arguments == []


def test_the_pins_for_making_a_release_are_not_those_of_the_tests(documents):
    files = {"release/requirements.txt": "numpy==1.19.5", "requirements-extra.txt": "scipy==1.7"}
    assert choice(documents(files)).named == {"scipy": "scipy==1.7"}


def gaps_of(tree, test_args=()):
    recipe = Recipe(test_args=tuple(read_pytest_settings([Documents(tree)], "3.11").arguments))
    made = Environment(id="e", sandbox="local", origin="built", python="3.11.0", packages={}, recipe=recipe)
    return environment_gaps(made.replace(inputs=dependency_inputs(tree)), tree, tree, test_args)


@pytest.mark.parametrize(
    ("files", "undone"),
    [
        (tox("pytest", "pytest --doctest-modules src"), "`--doctest-modules`, which the project's tox"),
        (tox("pytest --doctest-modules {env:WHERE}"), "`--doctest-modules`, which the project's tox"),
        (tox("pytest -W error --slow -v"), "`-Werror`, `--slow`, which the project's tox"),
        (tox("pytest", "python -m doctest README.md"), "`python -m doctest README.md`, which the project's tox"),
        ({".github/workflows/a.yml": CI_DOCTESTS}, "`--doctest-modules`, which the project's CI"),
    ],
)
def test_what_else_the_project_tests_by_is_a_gap(make_tree, files, undone):
    found = [gap.message for gap in gaps_of(make_tree(LIBRARY | files))]
    assert found == [f"The tests ran without {undone} uses."]


@pytest.mark.parametrize(
    ("files", "test_args"),
    [
        (tox("pytest --doctest-modules src tests --cov shop -n auto"), []),
        (tox("pytest -W error --slow"), ["--slow", "-Werror"]),
        (tox("pytest", "python -m doctest README.md"), ["--doctest-glob=README.md"]),
        (tox("pytest -W error --slow") | {"pytest.ini": "[pytest]\naddopts = --slow\nfilterwarnings = error"}, []),
    ],
)
def test_an_option_that_pytest_gets_or_that_tests_nothing_is_no_gap(make_tree, files, test_args):
    assert gaps_of(make_tree(LIBRARY | files), test_args) == []


def test_an_optional_package_is_a_gap_only_for_a_change_to_its_declaration(make_tree):
    base = make_tree({"requirements-dev.txt": "driver==1"})
    head = make_tree({"requirements-dev.txt": "driver==2"})
    left_out = Concession(kind="optional", subject="driver==1", message="Left out.")
    made = Environment(id="e", sandbox="local", origin="built", python="3.11.0", packages={})
    made = made.replace(inputs=dependency_inputs(base), runtime=Runtime(concessions=(left_out,)))

    assert environment_gaps(made, base, base, []) == []
    assert environment_gaps(made, base, head, [])[-1].message == "Left out."


def test_what_nox_installs_for_tests_is_part_of_an_environments_key(make_tree):
    key = dependency_inputs(make_tree({"noxfile.py": NOXFILE}))
    assert dependency_inputs(make_tree({"noxfile.py": NOXFILE.replace("six", "rich")})) != key
    assert dependency_inputs(make_tree({"noxfile.py": NOXFILE.replace("cairosvg", "rich")})) == key


DECLARED = {
    "requirements.txt": "six==1.0\nmkdocs==1.0\n",
    "requirements-docs.txt": "cairosvg==1.0",
    "tox.ini": "[testenv]\ndeps = pytest\ncommands = pytest\n",
    "uv.lock": '[[package]]\nname = "pluggy"\nversion = "1.0"\n[[package]]\nname = "cairocffi"\nversion = "2.0"',
    "tests/test_a.py": "import pytest\nnumpy = pytest.importorskip('numpy')",
}


@pytest.fixture
def changed(make_tree, store, tmp_path):
    """Record an environment for DECLARED, and give a function that makes one edit to those files."""
    base = make_tree(DECLARED)
    packages = {"six": "1.0", "pytest": "9", "pluggy": "1.0"}
    made = Environment(id="e" * 12, sandbox="local", origin="built", python="3.11.0", packages=packages)
    made = made.replace(inputs=dependency_inputs(base), runtime=Runtime(installs=Declarations(base).key(made)))
    adopt(tmp_path, made, store)
    return lambda path, old, new: base.with_files({path: DECLARED[path].replace(old, new).encode()})


@pytest.mark.parametrize(
    "edit",
    [
        ("requirements.txt", "mkdocs==1.0", "mkdocs==2.0"),
        ("requirements-docs.txt", "1.0", "2.0"),
        ("tox.ini", "commands = pytest", "passenv = CI\ncommands = pytest -v"),
        ("uv.lock", "2.0", "3.0"),
    ],
)
def test_an_environment_serves_dependency_files_that_install_the_same(changed, make_tree, store, tmp_path, edit):
    head = changed(*edit)
    found = find_environment(tmp_path, head, SettingsSource().load(sandbox="local"), store)
    assert environment_gaps(found, make_tree(DECLARED), head, []) == []


@pytest.mark.parametrize(
    "edit",
    [
        ("requirements.txt", "six==1.0", "six==2.0"),
        ("requirements.txt", "six==1.0", ""),
        ("tox.ini", "deps = pytest", "deps =\n  pytest\n  idna"),
        ("tox.ini", "commands = pytest", "commands = pytest\nsetenv = MODE=fast"),
        ("requirements-docs.txt", "cairosvg", "numpy"),
        ("uv.lock", "1.0", "1.1"),
    ],
)
def test_an_environment_does_not_serve_files_that_would_install_something_else(changed, store, tmp_path, edit):
    with pytest.raises(NoEnvironment):
        find_environment(tmp_path, changed(*edit), SettingsSource().load(sandbox="local"), store)


@pytest.mark.parametrize(
    ("problem", "asks"),
    [
        ("OperationalError: connection to server failed: Connection refused", ["services"]),
        ("KeyError: 'DATABASE_URL'", ["test_env"]),
        ("ImportError: libGL.so.1: cannot open shared object file: No such file", ["system_package"]),
        ("AppRegistryNotReady: Apps aren't loaded yet", ["test_command"]),
        ("ModuleNotFoundError: No module named 'imp'", ["python"]),
        ("ModuleNotFoundError: No module named 'acme'", ["requirements"]),
        ("ImportError: cannot import name 'soft_unicode' from 'markupsafe'", ["as_of", "requirements"]),
        ("FileNotFoundError: local.yaml", ["include_ignored", "setup"]),
        ("ZeroDivisionError: division by zero", []),
    ],
)
def test_the_advice_after_a_failed_build_fits_its_cause(problem, asks):
    assert [remedy.asks for remedy in remedies_for(problem, "")] == asks


SKIPPING = """
import importlib.util, unittest
try:
    import acme_broken
except ImportError:
    pass

class Tests(unittest.TestCase):
    @unittest.skipUnless(importlib.util.find_spec("acme_extra"), "requires acme_extra")
    def test_optional(self): pass

    @unittest.skip("too slow")
    def test_slow(self): pass

    def test_wrong(self):
        self.assertEqual(1, 2)
"""


def test_a_build_adds_what_tests_skip_for_leaves_out_what_is_broken_and_names_the_rest(
    make_tree, store, tmp_path, monkeypatch
):
    wheels = wheel("acme_extra", "1.0") | wheel("acme_broken", "1.0", source="raise RuntimeError('no library')")
    for name, data in wheels.items():
        (tmp_path / name).write_bytes(data)
    monkeypatch.setenv("UV_FIND_LINKS", str(tmp_path))
    files = {"runtests.py": "import unittest\nunittest.main('tests')", "tests.py": SKIPPING}
    files["requirements-extra.txt"] = "acme-extra\nacme-broken\n"
    settings = SettingsSource().load()

    built = build_environment(tmp_path / "project", make_tree(files), settings, store, sandbox="local", python=PYTHON)

    assert built.recipe.test_command == "python runtests.py"
    assert (built.tests.passed, built.tests.failed, built.tests.skipped) == (1, 1, 1)
    assert built.sample.failures == {"tests.py::Tests::test_wrong": "AssertionError: 1 != 2"}
    assert built.sample.skips == {"too slow": 1}
    assert "acme-broken" not in built.packages
    assert built.notices == (
        "The optional acme-broken is left out, since it cannot be imported here (RuntimeError: no library).",
    )


def test_only_a_package_for_development_is_optional_when_this_machine_cannot_install_it(
    make_tree, store, tmp_path, monkeypatch
):
    for name in ("acme_driver", "acme_core"):
        (tmp_path / f"{name}-1-py3-none-win32.whl").write_bytes(*wheel(name, "1").values())
    monkeypatch.setenv("UV_FIND_LINKS", str(tmp_path))
    files = {"requirements.txt": "-i https://index.invalid\nacme-core", "requirements-dev.txt": "acme-driver"}
    settings = SettingsSource().load()

    built = build_environment(tmp_path / "project", make_tree(files), settings, store, sandbox="local", python=PYTHON)

    kinds = {each.subject: each.kind for each in built.runtime.concessions}
    assert kinds == {"acme-core": "requirement", "acme-driver": "optional", "https://index.invalid": "index"}
    assert len([notice for notice in built.notices if "acme-driver is left out" in notice]) == 1
    assert not [notice for notice in built.notices if "acme-driver was left out" in notice]
    only_optional = built.runtime.replace(concessions=built.runtime.concessions[-1:])
    assert not differs_from_declared(built.replace(runtime=only_optional))
