import pytest

from repopilot.source.imports import foreign, import_statements, importers, module_names

PACKAGES = ("src/pkg", "backend/app", "backend/app/plugins/extra", "tests")
FILES = {f"{folder}/__init__.py" for folder in PACKAGES}


@pytest.mark.parametrize(
    ("path", "names"),
    [
        ("top.py", ("top",)),
        ("src/pkg/__init__.py", ("pkg",)),
        ("src/space/a.py", ("a", "space.a")),
        ("backend/app/plugins/yaml.py", ("app.plugins.yaml", "backend.app.plugins.yaml")),
        ("backend/app/plugins/extra/a.py", ("app.plugins.extra.a", "extra.a", "backend.app.plugins.extra.a")),
        ("tests/unit/shared.py", ("tests.unit.shared", "shared")),
    ],
)
def test_a_module_has_each_name_by_which_it_may_be_imported(path, names):
    assert module_names(path, FILES) == names


def test_statements_are_read_with_aliases_brackets_and_indents():
    source = b"\xef\xbb\xbfimport a.b as c, d\nimportant = 1\nif x:\n    from ..e import (f as g,\n h)\n"
    assert list(import_statements(source)) == [("", ["a.b", "d"], False), ("..e", ["f", "h"], True)]


def test_importers_follow_absolute_and_relative_imports(make_tree):
    files = {"src/pkg/__init__.py": "from . import a\n", "src/pkg/a.py": "", "src/pkg/sub/b.py": "from ..a import f\n"}
    tree = make_tree(files | {"tests/test_a.py": "import os\nfrom pkg import a, gone\n"})
    found = importers(tree, also=["src/pkg/gone.py"])
    assert found["src/pkg/a.py"] == {"src/pkg/__init__.py", "src/pkg/sub/b.py", "tests/test_a.py"}
    assert found["src/pkg/gone.py"] == {"tests/test_a.py"}


def test_a_folder_or_a_submodule_with_a_librarys_name_does_not_hide_it(make_tree):
    tree = make_tree({"pkg/__init__.py": "", "pkg/plugins/yaml.py": "", "docker/build.py": "", "tests/shared.py": ""})
    assert foreign(tree, ["pkg.plugins", "yaml", "docker", "shared"]) == {"yaml", "docker"}
