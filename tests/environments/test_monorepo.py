"""Repositories with several projects, or with one below the top. Nothing is installed here."""

import pytest

from repopilot.environments.builder import build_environment
from repopilot.environments.catalog import locate_project
from repopilot.environments.failures import SeveralProjects
from repopilot.environments.recipe.documents import Documents
from repopilot.environments.recipe.inputs import dependency_inputs
from repopilot.environments.recipe.monorepo import Monorepo
from repopilot.environments.recipe.pytest_settings import read_pytest_settings
from tests.projects import committed_project

TEST = "def test_it(): pass\n"
UV_ROOT = '[tool.uv.workspace]\nmembers = ["libs/*"]\n'


def project(name, rest=""):
    return f'[project]\nname = "{name}"\n{rest}\n'


PAIR = {"libs/core/pyproject.toml": project("core"), "libs/app/tests/test_app.py": TEST}
APP = "libs/app/pyproject.toml"
LINKS = {
    "uv workspace": {
        "pyproject.toml": UV_ROOT + "[tool.uv.sources]\ncore = {workspace = true}",
        APP: project("app", 'dependencies = ["Core>=1"]'),
    },
    "uv path": {APP: project("app", 'dependencies = ["core"]\n[tool.uv.sources]\ncore = [{path = "../core"}]')},
    "poetry": {APP: '[tool.poetry]\nname = "app"\n[tool.poetry.dependencies]\ncore = {path = "../core"}'},
    "pdm": {APP: project("app", 'dependencies = ["core[x] @ file:///${PROJECT_ROOT}/../core"]')},
    "pdm egg": {
        APP: project("app", '[tool.pdm.dev-dependencies]\ndev = ["-e file:///${PROJECT_ROOT}/../core#egg=core"]')
    },
    "hatch": {APP: project("app", 'dependencies = ["core @ {root:uri}/../core"]')},
    "requirements": {"libs/app/requirements.txt": "-e ../core\r\n"},
    "requirements from the top": {"libs/app/requirements.txt": "./libs/core[x] ; python_version > '3'"},
    "as on Windows": {"libs/app/requirements.txt": '--editable "..\\core"'},
    "by name alone": {APP: project("app", 'dependencies = ["core"]')},
}


@pytest.mark.parametrize("link", LINKS)
def test_a_sibling_comes_from_its_folder_whether_the_top_or_the_member_is_given(make_tree, link):
    top = Documents(make_tree(PAIR | LINKS[link]))
    assert Monorepo(top).tested() == ["", "libs/app"]
    member = Monorepo(top.at("libs/app"))
    assert member.needed_by(member.tested()) == ["libs/app", "libs/core"]
    assert member.by_name["core"] == "libs/core" and not member.outside(["libs/app"])


@pytest.mark.parametrize("link", ["uv path", "poetry", "pdm", "pdm egg", "hatch"])
def test_a_sibling_that_the_tree_lacks_is_known_by_name_so_that_no_index_is_asked(make_tree, link):
    alone = Monorepo(Documents(make_tree({"pyproject.toml": LINKS[link][APP]})))
    assert list(alone.outside([""])) == ["core"]


@pytest.mark.parametrize(("link", "root", "member"), [("uv workspace", "", "libs/app"), ("poetry", "libs", "app")])
def test_a_member_is_taken_with_what_it_depends_on_and_any_other_folder_alone(tmp_path, store, link, root, member):
    top = committed_project(tmp_path / "top", PAIR | LINKS[link])
    assert locate_project(top / "libs/app", store) == (top / root, member)
    assert locate_project(top / "libs/core", store) == (top / "libs/core", "")


@pytest.mark.parametrize(
    ("files", "tested"),
    [
        ({"api/pyproject.toml": project("api"), "pyproject.toml": "[tool.ruff]", "deploy/up.py": ""}, "api"),
        ({"api/requirements.txt": "six", "examples/a/setup.py": "setup(name='a')"}, "api"),
        ({"api/pyproject.toml": project("api"), "pyproject.toml": project("top")}, ""),
        ({"api/pyproject.toml": project("api"), "tests/test_top.py": TEST}, ""),
        ({"api/__init__.py": "", "api/setup.py": ""}, ""),
    ],
)
def test_the_only_project_is_found_below_a_top_that_is_none(make_tree, files, tested):
    assert Monorepo(Documents(make_tree(files | {"api/tests/test_api.py": TEST}))).tested() == [tested]


def test_several_unrelated_projects_are_named_and_each_is_offered(make_tree, tmp_path, settings, store):
    tree = make_tree({"a/pyproject.toml": project("a"), "b/setup.py": "setup(name='b')", "b/test_b.py": TEST})
    with pytest.raises(SeveralProjects, match="a/, b/") as refused:
        build_environment(tmp_path, tree, settings, store, sandbox="local")
    assert [step.arguments["path"] for step in refused.value.steps] == [str(tmp_path / "a"), str(tmp_path / "b")]


def test_pytest_is_told_where_a_project_below_the_top_keeps_its_settings_and_tests(make_tree):
    config = "[pytest]\ntestpaths = t\naddopts = -q --ignore=t/slow"
    documents = Documents(make_tree({"api/pytest.ini": config, "api/t/slow/test_a.py": TEST})).at("api")
    assert read_pytest_settings([documents], "3.11").arguments == [
        *("-o", "addopts=-q --ignore=api/t/slow", "--rootdir=.", "-c", "api/pytest.ini", "-o", "testpaths=api/t")
    ]


def test_a_members_dependencies_are_part_of_the_key(make_tree):
    tree = make_tree(PAIR | LINKS["uv workspace"])
    edited = tree.with_files({"libs/core/pyproject.toml": project("core", 'dependencies = ["six"]').encode()})
    assert dependency_inputs(edited) != dependency_inputs(tree)
