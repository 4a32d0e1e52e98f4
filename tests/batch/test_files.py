import json

import pytest

from repopilot.batch.config import read_config
from repopilot.batch.dataset import read_dataset
from repopilot.domain.errors import InputError

ROW = {"instance_id": "a__b-1", "repo": "a/b", "base_commit": "abc123", "language": "Python"}


@pytest.fixture
def dataset(tmp_path):
    def read(*changes):
        lines = [each if isinstance(each, str) else json.dumps(ROW | each) for each in changes]
        (tmp_path / "dataset.jsonl").write_text("\n".join(lines), "utf-8")
        return read_dataset(tmp_path / "dataset.jsonl")

    return read


@pytest.fixture
def config(tmp_path):
    def read(text=None, **fields):
        text = text or json.dumps({"dataset": "d.jsonl", "workspace_root": "out"} | fields, indent=2)
        (tmp_path / "config.json").write_text(text, "utf-8")
        return read_config(tmp_path / "config.json")

    return read


def test_a_dataset_saved_on_windows_reads_as_a_clean_one(dataset):
    line = json.dumps(ROW | {"hints": "café\u2028au lait", "created_at": None, "other": [1]}, ensure_ascii=False)
    [row] = dataset(f"\ufeff{line}\r", "\r", " ")
    assert (row.source, row.language, row.hints) == ("https://github.com/a/b.git", "python", "café\u2028au lait")
    assert row.written["other"] == [1]


@pytest.mark.parametrize("day", ["2024-03-01", "2024/3/1", "2024-03-01T10:00:00Z", 1709287200, 1709287200000])
def test_created_at_is_read_as_people_and_pandas_write_it(dataset, day):
    assert dataset({"created_at": day})[0].created_at == "2024-03-01"


def test_a_local_path_is_relative_to_the_dataset(dataset, tmp_path):
    (tmp_path / "my repos/b").mkdir(parents=True)
    rows = dataset({"repo": "my repos\\b"}, {"instance_id": 2, "repo": "git@example.invalid:a/b.git"})
    assert [(row.source, row.is_local) for row in rows] == [
        (str(tmp_path / "my repos/b"), True),
        ("git@example.invalid:a/b.git", False),
    ]


@pytest.mark.parametrize("name", ["../up", "/etc", "a/b", "a\\b", "..", ".", "", "C:x", "a.", "-a", "x" * 121, True])
def test_an_instance_id_cannot_leave_the_workspace(dataset, name):
    with pytest.raises(InputError, match="line 1, `instance_id`"):
        dataset({"instance_id": name})


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("{oops", "it is not JSON"),
        ("[]", "it is not a JSON object"),
        ({"instance_id": "A__B-1"}, "`instance_id` repeats that of line 1"),
        ({"base_commit": None}, "`base_commit` is missing"),
        ({"base_commit": "--upload-pack=x"}, "`base_commit`: it must be"),
        ({"repo": "./nowhere"}, "`repo`: it is not owner/name"),
        ({"repo": "ext::sh -c id"}, "`repo`: it is not owner/name"),
        ({"repo": "https://hunter2@example.invalid/a/b"}, "`repo`: a login"),
        ({"language": "cobol"}, "`language`: 'cobol' is not"),
        ({"created_at": "01/02/2024"}, "`created_at`: '01/02/2024' is not a date with the year first"),
    ],
)
def test_a_wrong_row_is_named_by_its_line(dataset, second, message):
    with pytest.raises(InputError) as refused:
        dataset({}, "", second)
    assert f"on line 3, {message}" in str(refused.value)
    assert "hunter2" not in str(refused.value)


def test_a_config_has_repolaunchs_defaults(config):
    read = config(instance_id=None)
    assert (read.mode.setup, read.mode.organize, read.mode.get_pertest_cmd) == (True, False, True)
    assert (read.first_rows, read.max_trials, read.max_steps_verify, read.cmd_timeout) == (-1, 1, 20, 30)
    assert read.image_of("a__b-1") == "repolaunch/dev:a__b-1_linux"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"max_worker": 2}, "on line 4, `max_worker` is not a field"),
        ({"max_workers": 0}, "on line 4, `max_workers`"),
        ({"os": "mac"}, "on line 4, `os`"),
        ({"image_prefix": "Me/dev:1"}, "on line 4, `image_prefix`"),
        ({"mode": {"setup": False}}, "on line 4, turn on `setup` or `organize`"),
        ({"model_config": {"model": "azure/x"}}, "on line 5, `model_config.model`.*`base_url`"),
        ({"model_config": {"model": "openai/x", "top_k": 4}}, "on line 6, `model_config.top_k` is not a field"),
        ({"dataset": None}, "`dataset` is missing"),
        ({"text": '{\n"dataset": "a",\n}'}, "Line [23] .* is not JSON"),
        ({"text": '{"os": "linux", "os": "windows"}'}, "`os` twice"),
    ],
)
def test_a_wrong_config_is_named_by_its_line(config, fields, message):
    with pytest.raises(InputError, match=message):
        config(**fields)
