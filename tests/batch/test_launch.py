"""`launch` in a real Docker. The model is scripted."""

import json
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.environments.agent.moves import move
from tests.projects import git
from tests.scripted import ScriptedProvider, serve

pytestmark = pytest.mark.services

EXAMPLE = Path(__file__).parents[2] / "examples/launch"
TAP_PARSER = r"""```python
import re

def parser(log):
    found = re.findall(r"^(not )?ok \d+ - (.*?)( # SKIP.*)?$", log, re.MULTILINE)
    return {name: "fail" if failed else "skip" if skipped else "pass" for failed, name, skipped in found}
```"""
SLUGS = {"joins words": "pass", "trims the title's ends (both)": "pass", "drops accents": "fail", "shortens": "skip"}


def docker(*arguments):
    done = subprocess.run(["docker", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Example:
    def __init__(self, folder, cli):
        self.folder, self.cli, self.prefix = folder, cli, f"repopilot-test/{secrets.token_hex(4)}"
        shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns("repositories", "workspace"))
        subprocess.run([sys.executable, folder / "prepare.py"], check=True)

    def launch(self, name, script=None, **fields):
        config = json.loads((EXAMPLE / "config.json").read_text()) | {"instance_id": name, "image_prefix": self.prefix}
        with serve(script or ScriptedProvider()) as server:
            model = {"model": "openai/scripted", "base_url": f"{server.url}/v1", "api_key": "key-of-the-model"}
            (self.folder / "config.json").write_text(json.dumps(config | {"model_config": model} | fields))
            done = self.cli("launch", "--config", "config.json", "--json", cwd=self.folder)
        self.row = self.folder / "workspace/playground" / name
        assert done.returncode == (not json.loads(done.stdout)["rows"][0]["ok"]), done.stderr
        return json.loads((self.row / "result.json").read_text())

    def statuses_in(self, image, result):
        """As a script of RepoLaunch's users gets them."""
        commands = result["test_commands"]
        log = docker(
            "run", "--rm", "--network=none", image, "bash", "-c", "\n".join(commands + result["print_commands"])
        )
        names = {}
        exec(result["log_parser"], names)
        return names["parser"](log)


@pytest.fixture
def example(tmp_path, cli):
    made = Example(tmp_path / "example", cli)
    yield made
    for image in docker("images", "--format={{.Repository}}:{{.Tag}}", made.prefix).split():
        docker("rmi", image)


def test_a_python_row_needs_no_model_and_its_dockerfile_and_image_work(example, cli, settings):
    result = example.launch("durations")
    assert (result["exception"], result["set_up_by"], result["rebuild_commands"]) == (None, "recipe", [])
    assert list((example.row / "llm").iterdir()) == []
    assert sorted(result["test_status"].values()) == ["fail", "pass", "pass", "pass", "skip"]
    assert result["pertest_command"].keys() == result["test_status"].keys()

    repository = example.folder / "repositories/durations"
    git(example.row, "clone", repository, "source")
    docker("build", f"--network={settings.build_network or 'default'}", "-t", f"{example.prefix}:again", example.row)
    assert example.statuses_in(f"{example.prefix}:again", result) == result["test_status"]

    source = repository / "src/durations/__init__.py"
    source.write_text(source.read_text().replace("3600}", '3600, "d": 86400}'))
    (example.folder / "fix.patch").write_text(git(repository, "diff"))
    git(repository, "checkout", ".")
    steering = ["--failing", "tests/test_durations.py::test_days", "--patch", example.folder / "fix.patch"]
    started = cli("fix", repository, "--image", result["docker_image"], "--provider", "none", *steering, "--json")
    assert started.returncode == 0, started.stderr
    tested = cli("approve", "last", "--hash", json.loads(started.stdout)["pending"]["hash"], "--json")
    assert [attempt["verdict"] for attempt in json.loads(tested.stdout)["attempts"]] == ["fixed"]


def test_the_agent_sets_up_javascript_and_its_parser_runs_only_in_a_container(example, tmp_path):
    escape = tmp_path / "escaped"
    wrong_parser = f"```python\nopen({str(escape)!r}, 'w')\ndef parser(log): return {{'a': 'pass'}}\n```"
    script = ScriptedProvider(
        setup=[
            move("run", "printenv; ls /var/run/docker.sock"),
            move("run", "touch lost && false"),
            move("run", "echo // >> index.js"),
            move("test", "echo '9 passed'"),
            move("test", "test -e lost && npm test"),
            move("test", "node --test --test-reporter=tap"),
        ],
        organize=[
            move("test", "node --test --test-reporter=tap"),
            wrong_parser,
            TAP_PARSER,
            json.dumps({"command": "node --test --test-reporter=tap"}),
            json.dumps({"command": "node --test --test-reporter=tap --test-name-pattern='^{pattern}$'"}),
        ],
    )
    result = example.launch("slugs", script)
    assert (result["exception"], result["setup_commands"]) == (None, ["echo // >> index.js"])
    assert result["setup_test_command"] == "node --test --test-reporter=tap"
    assert result["notices"] == ["The set-up changed 1 committed files: index.js."]
    assert result["test_status"] == example.statuses_in(result["docker_image"], result) == SLUGS
    assert "--test-name-pattern" in result["pertest_command"]["joins words"]
    assert not escape.exists()
    assert "The tests run with npm test" in script.prompts("setup")[0]
    assert not any(word in script.prompts("setup")[1] for word in ("[secret]", "key-of-the-model", "REPOPILOT"))
    assert len(list((example.row / "llm").iterdir())) == len(script.requests) == 11
    assert result["cost"]["setup"]["input_tokens"] > 0
    assert result["cost"]["setup"]["cost_usd"] is None


@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("node --test --test-reporter=junit --test-reporter-destination=report.xml", "report.xml"),
        ("npm test", "/tmp/test-output.log"),
    ],
)
def test_junit_is_organized_later_with_no_model_from_an_image_that_has_gone(example, command, printed):
    script = ScriptedProvider(setup=[move("give_up", "", "It is too hard."), move("test", command)])
    image = example.launch("slugs", script, mode={}, max_trials=2)["docker_image"]
    assert "It is too hard." in script.prompts("setup")[1]
    docker("rmi", image)
    result = example.launch("slugs", mode={"setup": False, "organize": True}, model_config=None)
    assert result["test_status"] == {f"test::{name}": status for name, status in SLUGS.items()}
    assert result["print_commands"] == [f"cat {printed}"]
    assert ("pertest_command" in result) == (command == "npm test")
