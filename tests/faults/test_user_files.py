"""Files as people really save them give the clean result, or a message that names the cause."""

from pathlib import Path

import pytest

from repopilot.domain.errors import InputError
from repopilot.source.snapshots import project_root
from repopilot.source.user_files import read_user_bytes, read_user_text
from tests.projects import write_files


@pytest.fixture
def saved(tmp_path):
    return lambda data: write_files(tmp_path, {"given": data}) / "given"


@pytest.mark.parametrize("text", ["café\n\nb\n", "café\r\n\r\nb\r\n", "café\r\rb\r", "\ufeffcafé\r\n\nb\n"])
def test_line_ends_and_a_bom_make_no_difference(saved, text):
    assert read_user_text(saved(text), "the issue") == "café\n\nb\n"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_named_as_the_cause(saved, encoding):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_user_text(saved("café".encode(encoding)), "the issue")


@pytest.mark.parametrize("limit", [10, 16_384, 40_000])
def test_a_file_at_the_limit_is_read_whole_and_one_byte_more_is_refused(saved, limit):
    assert read_user_bytes(saved(b"x" * limit), "the diff", limit) == b"x" * limit
    with pytest.raises(InputError, match="over the limit"):
        read_user_bytes(saved(b"x" * (limit + 1)), "the diff", limit)


def test_the_home_of_an_unknown_user_is_a_missing_folder():
    with pytest.raises(InputError, match="does not exist"):
        project_root(Path("~nobody-at-all/project"))
