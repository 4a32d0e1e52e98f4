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
