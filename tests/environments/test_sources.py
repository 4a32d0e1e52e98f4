"""Packages that a repository binds to git or to an index of its own."""

import pytest

from repopilot.environments.builder import build_environment
from repopilot.environments.index_settings import IndexSettings
from repopilot.environments.recipe.documents import Documents
from repopilot.environments.recipe.sources import package_sources, unbound_indexes
from tests.environments.private_index import private_index, wheel

INDEX, GIT = "https://index.invalid/simple", "https://git.invalid/lib.git"
UV_TAG = f'[tool.uv.sources]\nlib = {{git = "{GIT}", tag = "v2"}}'
INDEXES = f'[{{name = "a", url = "{INDEX}"}}]'
LOCKED = '[[package]]\nname = "lib"\nversion = "1"\n'


@pytest.mark.parametrize(
    ("files", "address"),
    [
        (
            {"pyproject.toml": f'[tool.uv]\nsources.Lib = [{{index = "a"}}]\nindex = {INDEXES}'},
            INDEX,
        ),
        ({"pyproject.toml": UV_TAG}, f"git+{GIT}@v2"),
        ({"pyproject.toml": UV_TAG, "uv.lock": LOCKED + f'source.git = "{GIT}?tag=v2#abc"'}, f"git+{GIT}@abc"),
        ({"pyproject.toml": UV_TAG, "uv.lock": LOCKED + f'source.git = "{GIT}?tag=v1#abc"'}, f"git+{GIT}@v2"),
        ({"uv.lock": LOCKED + f'source.registry = "{INDEX}"'}, INDEX),
        (
            {"pyproject.toml": f'[tool.poetry]\ngroup.a.dependencies.lib.source = "a"\nsource = {INDEXES}'},
            INDEX,
        ),
        (
            {"pyproject.toml": '[tool.poetry.dependencies]\nlib = {git = "git@a.invalid:b.git", subdirectory = "c"}'},
            "git+ssh://git@a.invalid/b.git#subdirectory=c",
        ),
        ({"poetry.lock": LOCKED + f'source = {{type = "legacy", url = "{INDEX}"}}'}, INDEX),
        (
            {"poetry.lock": LOCKED + f'source = {{type = "git", url = "{GIT}", resolved_reference = "abc"}}'},
            f"git+{GIT}@abc",
        ),
        (
            {"pyproject.toml": f'[[tool.pdm.source]]\nurl = "{INDEX}"\ninclude_packages = ["li*"]', "pdm.lock": LOCKED},
            INDEX,
        ),
        ({"pdm.lock": LOCKED + f'git = "{GIT}"\nrevision = "abc"'}, f"git+{GIT}@abc"),
        ({"Pipfile": f'packages.lib.index = "a"\nsource = {INDEXES}'}, INDEX),
        ({"requirements.txt": f"lib @ git+{GIT}"}, f"git+{GIT}"),
    ],
)
def test_each_tools_way_to_bind_a_package_is_read(make_tree, files, address):
    found = package_sources([Documents(make_tree(files))])
    assert {name: source.address for name, source in found.items()} == {"lib": address}


def test_the_public_index_binds_nothing(make_tree):
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    tree = make_tree({"uv.lock": LOCKED + f'source.registry = "{PYPI_SIMPLE_ENDPOINT.rstrip("/")}"'})
    assert package_sources([Documents(tree)]) == {}


@pytest.mark.parametrize(
    ("files", "found"),
    [
        ({"requirements.txt": f"--extra-index-url {INDEX}\nlib"}, [INDEX]),
        ({"requirements-gpu.txt": f"--extra-index-url {INDEX}\nother"}, []),
        ({"pyproject.toml": f"[tool.uv]\nindex = {INDEXES}"}, [INDEX]),
        ({"pyproject.toml": f"[tool.uv]\nindex = {INDEXES}", "uv.lock": LOCKED}, []),
        ({"uv.toml": f'index = [{{url = "{INDEX}", explicit = true}}]'}, []),
        ({"pyproject.toml": f"[tool.poetry]\nsource = {INDEXES}"}, [INDEX]),
        ({"pyproject.toml": f'[[tool.poetry.source]]\nurl = "{INDEX}"\npriority = "explicit"'}, []),
        ({"pyproject.toml": f"[tool.pdm]\nsource = {INDEXES}", "pdm.lock": LOCKED}, [INDEX]),
        ({"Pipfile": f"source = {INDEXES}"}, [INDEX]),
    ],
)
def test_an_index_that_may_serve_any_package_is_found(make_tree, files, found):
    assert unbound_indexes(Documents(make_tree(files)), {"lib"}) == found


def test_an_index_is_followed_only_where_the_users_settings_look_there_first():
    ours = f"ours={INDEX.replace('://', '://me:secret@')}/"
    assert IndexSettings(extra_indexes=[ours]).looks_first_in(INDEX)
    assert not IndexSettings().looks_first_in(INDEX)
    assert not IndexSettings(extra_indexes=[ours], variables={"UV_INDEX_STRATEGY": "unsafe-best-match"}).looks_first_in(
        INDEX
    )


def test_a_bound_name_is_not_looked_up_even_for_another_package(make_tree, tmp_path, settings, store, monkeypatch):
    with private_index() as index:
        monkeypatch.setenv("UV_INDEX", index.with_login)
        index.files |= wheel("rp_app", "1", requires=["rp-secret", "rp-far>=1"]) | wheel("rp_secret", "9")
        index.files |= wheel("rp_far", "1") | wheel("rp_far", "9")
        sources = f'rp-secret.index = "ours"\nrp-far.url = "{index.address}/open/rp_far-1-py3-none-any.whl"'
        tree = make_tree({"pyproject.toml": f"[tool.uv.sources]\n{sources}", "requirements.txt": "rp-app", "a.py": ""})
        environment = build_environment(tmp_path / "project", tree, settings, store, sandbox="local")
    assert environment.packages["rp-far"] == "1"
    assert not [path for path, _ in index.requests if "secret" in path]
    assert environment.notices[0].startswith("rp-secret was left out: the repository takes it from the index ours")
