"""What a batch runs, skips and writes. Stages that need Docker are replaced; test_launch.py runs the real ones."""

import json
from types import SimpleNamespace

import pytest

from repopilot.batch import launch
from repopilot.batch.config import Config
from repopilot.batch.folder import BatchFolder
from repopilot.batch.results import Layers
from repopilot.batch.stages import Stages
from repopilot.domain.errors import Conflict, InputError, Refusal, SandboxFault
from repopilot.domain.monitor import SILENT
from repopilot.environments.failures import BuildFailed


@pytest.fixture
def batch(tmp_path, settings, monkeypatch):
    state = SimpleNamespace(ran=[], failures={}, root=tmp_path / "out", hints="")

    def stage(name, **fields):
        def run(stages, result):
            state.ran.append(step := f"{name} {stages.row.instance_id}")
            if step in state.failures:
                raise state.failures[step]
            return result.replace(**fields)

        return run

    layers = Layers(base_image="base", setup_layer=("make",))
    set_up = {"docker_image": "i", "docker_image_layers": layers, "setup_commands": ("make",), "completed": True}
    organized = {"test_commands": ("t -v",), "print_commands": ("p",), "rebuild_commands": (), "log_parser": "def"}
    monkeypatch.setattr(Stages, "set_up", stage("setup", **set_up, test_commands=("t",), setup_test_command="t"))
    monkeypatch.setattr(Stages, "organize", stage("organize", **organized))
    monkeypatch.setattr(launch, "Engine", lambda _: SimpleNamespace(system="linux"))

    def run(**fields):
        row = {"repo": "o/r", "base_commit": "c", "language": "go", "extra": 1}
        rows = [row | {"instance_id": name, "hints": state.hints * (name == "b")} for name in "abc"]
        (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
        config = Config(workspace_root=state.root, max_workers=1, **{"dataset": tmp_path / "rows.jsonl"} | fields)
        state.ran = []
        return launch.Batch(config, settings, SILENT, lambda _: SILENT).launch(lambda *_: None)

    state.run = run
    state.lines = lambda name: [json.loads(line) for line in (state.root / name).read_text().splitlines()]
    state.result = lambda name: json.loads((state.root / f"playground/{name}/result.json").read_text())
    return state


def test_a_failing_row_is_isolated_and_only_a_fault_is_tried_again(batch):
    batch.failures = {"setup a": BuildFailed("No tests."), "setup b": SandboxFault("Docker stopped.")}
    assert [(row.ok, row.exception) for row in batch.run().rows] == [
        (False, "No tests."),
        (False, "Docker stopped."),
        (True, None),
    ]
    assert [line["instance_id"] for line in batch.lines("setup.jsonl")] == ["c"]
    assert batch.result("a").items() >= {"completed": False, "exception": "No tests.", "docker_image": None}.items()
    batch.failures = {}
    batch.run()
    assert batch.ran == ["setup b"]
    batch.run(overwrite=True)
    assert batch.ran == ["setup a", "setup b", "setup c"]


def test_a_fault_of_our_own_is_kept_with_its_traceback(batch):
    batch.failures = {"setup a": KeyError("oops")}
    assert [row.ok for row in batch.run().rows] == [False, True, True]
    assert "Traceback" in (batch.root / "playground/a/setup.log").read_text()


def test_an_interrupted_batch_resumes_and_a_changed_or_damaged_row_is_redone(batch):
    batch.failures = {"setup c": KeyboardInterrupt()}
    with pytest.raises(KeyboardInterrupt):
        batch.run()
    assert len(batch.lines("setup.jsonl")) == 2
    batch.failures = {}
    batch.run()
    assert batch.ran == ["setup c"]
    batch.hints = "Use make."
    (batch.root / "playground/a/result.json").write_text("{")
    batch.run()
    assert batch.ran == ["setup a", "setup b"]
    assert [line["instance_id"] for line in batch.lines("setup.jsonl")] == ["a", "b", "c"]


def test_organize_runs_later_on_its_own_and_the_lists_have_repolaunchs_keys(batch):
    batch.run(first_N_repos=2)
    batch.failures = {"organize b": BuildFailed("No parser.")}
    report = batch.run(mode={"setup": False, "organize": True})
    assert batch.ran == ["organize a", "organize b"]
    assert [row.exception for row in report.rows] == [
        None,
        "No parser.",
        "It has not been set up. Turn on `mode.setup`.",
    ]
    assert [(line["extra"], line["setup_cmds"], line["test_cmds"]) for line in batch.lines("setup.jsonl")] == [
        (1, ["make"], ["t"])
    ] * 2
    [line] = batch.lines("organize.jsonl")
    assert line.items() >= {"test_cmds": ["t -v"], "print_cmds": ["p"], "rebuild_cmds": [], "log_parser": "def"}.items()
    assert batch.result("a")["parse"] == "def"
    assert batch.result("a")["cost"]["preparation"] == {"input_tokens": 0, "output_tokens": 0, "cost_usd": 0}
    assert (batch.result("b")["completed"], batch.result("b")["organize_completed"]) == (True, False)


def test_running_one_row_keeps_the_others_in_the_lists(batch):
    batch.run()
    batch.run(instance_id="b", overwrite=True)
    assert (batch.ran, len(batch.lines("setup.jsonl"))) == (["setup b"], 3)


def test_what_cannot_work_is_refused_before_any_row(batch):
    with pytest.raises(Refusal, match="needs Windows containers, and Docker here runs Linux"):
        batch.run(os="windows")
    with pytest.raises(InputError, match="no row 'z'"):
        batch.run(instance_id="z")
    assert not batch.root.exists()
    with BatchFolder(batch.root).held(batch.root / "rows.jsonl"), pytest.raises(Conflict, match="Another `launch`"):
        batch.run()
    assert batch.ran == []


def test_another_tools_results_and_the_dataset_are_never_replaced_unasked(batch):
    batch.run()
    (batch.root / "playground/a/result.json").write_text('{"instance_id": "a", "completed": true}')
    with pytest.raises(Conflict, match="written by RepoLaunch"):
        batch.run()
    assert len(batch.lines("setup.jsonl")) == 3
    with pytest.raises(InputError, match="a file that `launch` writes"):
        batch.run(dataset=batch.root / "setup.jsonl")
