import pytest

from repopilot.source.paths import is_test


@pytest.mark.parametrize(
    "path", ["test/helpers.py", "pkg/tests/helpers.py", "pkg/test/unittest_a.py", "pkg/test/data/a.py", "pkg/test/a.c"]
)
def test_what_lies_in_a_folder_of_tests_is_a_test(path):
    assert is_test(path)


@pytest.mark.parametrize("path", ["pkg/test/client.py", "src/pkg/test/__init__.py", "pkg/testing/a.py", "latest/a.py"])
def test_a_test_package_that_a_library_ships_is_source(path):
    assert not is_test(path)


def test_where_the_test_modules_are_known_they_decide_what_a_folder_is():
    modules = {"pkg/specs/check_a.py", "pkg/testing/tests/test_a.py"}
    assert all(is_test(path, modules) for path in (*modules, "pkg/specs/data.json", "pkg/conftest.py"))
    assert not any(is_test(path, modules) for path in ("pkg/testing/asserts.py", "pkg/tests.py", "pkg/ab_test.py"))
