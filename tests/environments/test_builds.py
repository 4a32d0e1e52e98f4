"""Real builds, with uv and the package index."""

import json
import shlex
import shutil
import subprocess
import sys
from datetime import date

import pytest

from repopilot.domain.errors import Fault, InputError, NotFound
from repopilot.domain.monitor import SILENT
from repopilot.domain.plan import Checks
from repopilot.environments.builder import build_environment
from repopilot.environments.catalog import NoEnvironment, find_environment, remove_environment
from repopilot.environments.dockerfile import dockerfile
from repopilot.environments.failures import BuildFailed
from repopilot.environments.generated_files import generated_by_build
from repopilot.environments.installer import cut_off_arguments
from repopilot.environments.recipe.layout import compiled_from
from repopilot.judge.baseline import run_suite
from repopilot.judge.evaluate import evaluate
from repopilot.runner.cold import PytestRunner
from repopilot.sandbox.engine import Engine
from repopilot.sandbox.protocol import File
from repopilot.sandbox.workspace import open_workspace
from repopilot.settings import SettingsSource
from repopilot.source.snapshots import take_snapshot
from repopilot.store.environments import Environments
from tests.projects import committed_project, write_files

PYTHON = "{}.{}".format(*sys.version_info)
SANDBOXES = [
    "local",
    pytest.param("bubblewrap", marks=pytest.mark.bubblewrap),
    pytest.param("docker", marks=pytest.mark.services),
]
PACKAGED = {
    "pyproject.toml": """
[build-system]
requires = ["hatchling", "hatch-vcs"]
build-backend = "hatchling.build"
[project]
name = "greeter"
dynamic = ["version"]
scripts = {greet = "greeter:main"}
optional-dependencies = {test = ["six"], docs = ["sphinx"]}
[tool.hatch]
version.source = "vcs"
build.hooks.vcs.version-file = "src/greeter/_version.py"
""",
    "src/greeter/__init__.py": "from ._version import version\n\ndef main():\n    print('hello', version)\n",
    "tests/test_greeter.py": """
import subprocess

def test_the_entry_point():
    assert subprocess.check_output(["greet"], text=True) == "hello 0.1.0\\n"

def test_an_import_that_is_declared_nowhere():
    import toml
""",
}


@pytest.fixture
def root(tmp_path):
    return tmp_path / "project"


@pytest.fixture
def build(root, store):
    def run(tree, sandbox="local", setup_commands=None, **request):
        settings = SettingsSource().load(setup_commands=setup_commands)
        return build_environment(root, tree, settings, store, sandbox=sandbox, python=PYTHON, **request)

    yield run
    for listed in Environments(store).all():
        remove_environment(listed.environment.id, SettingsSource().load(), store)


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_a_packaged_project_is_built_once_and_its_tests_import_the_snapshot(build, make_tree, root, store, sandbox):
    tree, settings = make_tree(PACKAGED), SettingsSource().load(sandbox=sandbox)
    environment = build(tree, sandbox)
    assert (environment.tests.passed, environment.tests.failed) == (2, 0)
    assert {"six", "toml", "pytest"} <= environment.packages.keys() and "sphinx" not in environment.packages
    assert list(environment.runtime.products) == ["src/greeter/_version.py"]
    assert not (root / "src/greeter/_version.py").exists()
    assert str(root.parent) not in environment.description.model_dump_json()

    edited = tree.with_files({"src/greeter/__init__.py": b"print('edited')"})
    assert build(edited, sandbox) == find_environment(root, edited, settings, store) == environment
    with open_workspace(environment, edited, settings, store) as workspace:
        assert workspace.python(["-c", "import greeter"], timeout=60).output == "edited\n"

    second_checkout = find_environment(root.with_name("second"), edited, settings, store)
    assert (second_checkout.id, second_checkout.tests) == (environment.id, None)

    changed = tree.with_files({"pyproject.toml": PACKAGED["pyproject.toml"].replace("six", "idna").encode()})
    with pytest.raises(NoEnvironment, match=r"dependency files have changed.*repopilot env build"):
        find_environment(root, changed, settings, store)


def test_an_old_date_gives_old_packages_and_what_cannot_be_had_is_named(build, make_tree):
    files = {
        "setup.py": "from setuptools import setup\nsetup(name='old', py_modules=['old'], install_requires=['idna'])",
        "requirements-test.txt": "pytest==3.0.0\nsix==0.0.404\n",
        "old.py": "",
        "tests.py": "import old\ndef test_it(): assert old",
    }
    environment = build(make_tree(files), as_of="2025-06-01")
    assert (environment.packages["idna"], environment.packages["pytest"]) == ("3.10", "8.3.5")
    assert environment.tests.passed == 1
    assert [notice.split(", which")[0] for notice in environment.notices] == [
        "pytest is not held to pytest==3.0.0",
        "six is not held to six==0.0.404",
    ]
    assert environment.build_like().command_line() == f"repopilot env build . --python {PYTHON} --as-of 2025-06-01"


def test_setuptools_is_spared_the_date_only_where_it_must_install_in_editable_mode():
    assert cut_off_arguments(date(2022, 2, 14), editable=False) == ["--exclude-newer=2022-02-14T23:59:59Z"]
    assert "--exclude-newer-package=setuptools=2023-06-01T23:59:59Z" in cut_off_arguments(date(2022, 2, 14))


def test_a_meson_extension_is_kept_with_nothing_that_would_compile_it_again(make_tree):
    tree = make_tree({"meson.build": "", "a.c": ""})
    built = [File(f"build/cp313/{name}", b"made") for name in ("build.ninja", "a.so", "a.so.p/a.c.o")]
    products = generated_by_build(built, tree)
    assert {path: entry.size for path, entry in products.items()} == {
        "build/cp313/build.ninja": 0,
        "build/cp313/a.so": 4,
    }
    assert set(compiled_from(tree, products)) == {"meson.build", "a.c"}


def test_an_extension_is_compiled_and_editing_its_source_is_noticed(build, make_tree, root, store):
    source = """#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "fast"};
PyMODINIT_FUNC PyInit_fast(void) { return PyModule_Create(&module); }
"""
    setup = "from setuptools import *\nsetup(name='fast', ext_modules=[Extension('fast', ['fast.c'])])"
    tree = make_tree({"setup.py": setup, "fast.c": source, "test_fast.py": "def test_it():\n    import fast"})
    assert build(tree).tests.passed == 1
    with pytest.raises(NoEnvironment, match=r"fast\.c has changed since it was compiled"):
        find_environment(root, tree.with_files({"fast.c": b""}), SettingsSource().load(sandbox="local"), store)


@pytest.mark.services
def test_a_setup_script_that_imports_what_it_does_not_declare_is_given_it(build, make_tree):
    setup = "import six, setuptools\nsetuptools.setup(name='needy', package_dir={'': 'src'}, py_modules=['needy'])"
    environment = build(
        make_tree({"setup.py": setup, "src/needy.py": "", "test_a.py": "def test(): import needy"}), "docker"
    )
    assert (environment.recipe.project, environment.runtime.import_roots, environment.tests.passed) == ("needy", (), 1)


@pytest.mark.services
def test_a_models_commands_replace_the_recipe_and_get_no_credential(build, make_tree, monkeypatch):
    monkeypatch.setenv("UV_INDEX_OURS_PASSWORD", "hunter2-secret")
    tree = make_tree({"requirements.txt": "six", "test_a.py": "def test(): import made"})
    environment = build(tree, "docker", commands=['[[ -z "$UV_INDEX_OURS_PASSWORD" ]] && touch made.py'])
    assert environment.tests.passed == 1 and "six" not in environment.packages
    assert build(tree, "docker") == environment


@pytest.mark.services
def test_a_project_that_cannot_be_built_is_never_replaced_by_its_release(build, make_tree):
    setup = "from setuptools import *\nsetup(name='ujson', ext_modules=[Extension('ujson', ['broken.c'])])"
    with pytest.raises(BuildFailed, match=r"No module named 'ujson'.*could not be installed"):
        build(make_tree({"setup.py": setup, "broken.c": "}", "test_a.py": "import ujson"}))


def test_a_build_whose_tests_cannot_run_gives_its_cause_and_keeps_nothing(build, make_tree, store):
    with pytest.raises(BuildFailed, match=r"No module named 'unheard_of'.*not a safe guess.*--with REQ") as failed:
        build(make_tree({"test_a.py": "import unheard_of"}))
    assert str(failed.value.log_file) in str(failed.value) and failed.value.log_file.read_text() == failed.value.log
    assert "unheard_of" in failed.value.log
    assert not list(store.folder("environments").iterdir()) and not Environments(store).all()


def test_an_index_that_does_not_answer_is_named_without_its_password(
    build, make_tree, store, monkeypatch, closed_address
):
    monkeypatch.setenv("UV_DEFAULT_INDEX", closed_address.replace("://", "://me:hunter2@"))
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    with pytest.raises(Fault, match="index cannot be reached") as failed:
        build(make_tree({"a.py": ""}))
    assert "hunter2" not in str(failed.value) + next(store.folder("cache/builds").iterdir()).read_text()


def test_a_failed_build_saves_no_setting(cli, root):
    write_files(root, {"app.py": ""})

    failed = cli("env", "build", root, "--sandbox", "local", "--test-arg=-x", "--test-command", "make test")

    assert "not a Python script" in failed.stderr
    assert SettingsSource().load(root).test_args == ()


def test_the_command_line_builds_lists_shows_and_removes(cli, root, store):
    write_files(root, {"app.py": ""})
    flags = ["--sandbox", "local", "--setup", "echo made > made.txt", "--test-env", "TOKEN=hunter2-secret", "--json"]
    built = json.loads(cli("env", "build", root, "--python", PYTHON, *flags).stdout)
    assert built["tests"] == {"passed": 0, "failed": 0, "skipped": 0} and "found no tests" in built["notices"][0]
    assert list(Environments(store).get(built["id"]).runtime.products) == ["made.txt"]
    assert SettingsSource().load(root).test_env["TOKEN"].get_secret_value() == "hunter2-secret"
    assert built["id"] in cli("env", "list", root).stdout
    shown = cli("env", "show", built["id"][:5]).stdout
    assert f"pytest=={built['packages']['pytest']}" in shown and "hunter2" not in shown
    assert cli("env", "remove", built["id"]).returncode == 0
    assert not list(store.folder("environments").iterdir())
    with pytest.raises(NotFound):
        Environments(store).get(built["id"])


@pytest.mark.services
def test_no_image_holds_the_users_index_settings_and_the_dockerfile_builds_it_again(
    build, make_tree, root, settings, monkeypatch
):
    monkeypatch.setenv("UV_INDEX_OURS_PASSWORD", "hunter2-secret")
    environment = build(make_tree(PACKAGED), "docker", setup_commands=['test -n "$UV_INDEX_OURS_PASSWORD"'])
    image = Engine(settings).inspect(environment.runtime.image_id)
    assert "hunter2" not in json.dumps(image) + environment.model_dump_json()

    exported = dockerfile(environment.replace(recipe=environment.recipe.replace(setup_commands=())))
    (root / "Dockerfile").write_text(exported)
    network = [f"--network={settings.build_network}"] if settings.build_network else []
    made = subprocess.run(["docker", "build", "--quiet", "--force-rm", *network, root], capture_output=True, text=True)
    assert made.returncode == 0, made.stderr
    try:
        ran = subprocess.run(["docker", "run", "--rm", "--network=none", made.stdout.strip()], capture_output=True)
    finally:
        Engine(settings).remove(made.stdout.strip())
    assert b"2 passed" in ran.stdout


def test_a_member_is_built_with_its_sibling_and_its_tests_run_from_its_own_folder(build, make_tree, store):
    def poetry(name, dependencies):
        backend = '[build-system]\nrequires = ["poetry-core"]\nbuild-backend = "poetry.core.masonry.api"'
        return f'[tool.poetry]\nname = "{name}"\nversion = "1"\n[tool.poetry.dependencies]\n{dependencies}\n{backend}'

    # The index has a `six` too, and python-dateutil asks for it.
    files = {
        "six/pyproject.toml": poetry("six", 'idna = "*"'),
        "six/six/__init__.py": "import idna\nWHOSE = 'ours'",
        "app/pyproject.toml": poetry("app", 'six = {path = "../six"}\npython-dateutil = "*"'),
        "app/app/__init__.py": "from six import WHOSE",
        "app/tests/whose.txt": "ours",
        "app/tests/test_app.py": "import app\ndef test_it(): assert open('tests/whose.txt').read() == app.WHOSE",
    }
    tree = make_tree(files)
    environment = build(tree, member="app")
    assert (environment.tests.passed, environment.tests.failed) == (1, 0) and "six" not in environment.packages
    runner = PytestRunner(store, environment, SettingsSource().load())
    patched = tree.with_files({"six/six/__init__.py": b"WHOSE = 'patched'"})
    assert run_suite(runner, patched).outcomes == {"app/tests/test_app.py::test_it": "failed"}


def test_what_the_user_asks_for_wins_over_the_lock_and_outlasts_later_installs(build, make_tree):
    locked = {"six": "1.15.0", "idna": "3.4", "toml": "0.10.1"}
    files = {
        "requirements.txt": "six\nidna==3.4\ntoml\n-e ../elsewhere",
        "uv.lock": "".join(
            f'[[package]]\nname = "{name}"\nversion = "{version}"\n'
            for name, version in (locked | {"pytest": "3.0.0"}).items()
        ),
        "test_a.py": "import dateutil\ndef test_it(): pass",
    }
    environment = build(make_tree(files), requirements=["idna==3.10"], setup_commands=["pip install six==1.16.0"])
    assert {name: environment.packages[name] for name in locked} == {"six": "1.16.0", "idna": "3.10", "toml": "0.10.1"}
    assert environment.tests.passed == 1 and [each.split()[-1] for each in environment.notices] == [
        "both.",
        "pytest==3.0.0.",
        "idna==3.4.",
    ]
    assert environment.build_like().command_line().endswith("--with idna==3.10")


def test_an_upgrade_sets_compiled_pins_aside_and_a_requirement_that_cannot_hold_is_refused(build, make_tree):
    tree = make_tree({"requirements.in": "six<1.17", "requirements.txt": "six==1.15.0", "a.py": ""})
    assert build(tree, upgrade=True).packages["six"] == "1.16.0"
    with pytest.raises(BuildFailed, match=r"six==0\.0\.404 cannot be installed"):
        build(tree, requirements=["six == 0.0.404"])
    with pytest.raises(InputError, match="not a requirement"):
        build(tree, requirements=["--index-url=x"])


def test_following_the_advice_brings_back_an_environment_whose_folder_has_gone(build, root, store, cli):
    committed_project(root, {"test_a.py": "def test(): 1"})
    tree, settings = take_snapshot(store, root, ref="HEAD"), SettingsSource().load(sandbox="local")
    lost = build(tree)

    shutil.rmtree(store.folder("environments"))
    with pytest.raises(NoEnvironment) as at_the_start:
        find_environment(root, tree, settings, store)
    with pytest.raises(Fault) as in_a_run:
        evaluate(tree, tree.with_files({"a.py": b""}), Checks(), PytestRunner(store, lost, settings), SILENT)
    advice = in_a_run.value.steps[0]
    assert advice.arguments["ref"] == "HEAD" and advice.arguments == at_the_start.value.steps[0].arguments
    assert cli(*shlex.split(advice.command_line())[1:]).returncode == 0
    assert find_environment(root, tree, settings, store).id == lost.id
    assert run_suite(PytestRunner(store, lost, settings, fresh=True), tree).counts.passed == 1
