import json
from pathlib import Path

import pytest

pytestmark = pytest.mark.services


@pytest.mark.parametrize(
    ("steering", "sandbox"),
    [(("--provider", "ollama", "--model", "smollm2:1.7b"), "docker"), (("--provider", "embedded"), "bubblewrap")],
    ids=["ollama", "embedded"],
)
def test_a_real_model_repairs_the_example(cli, steering, sandbox):
    done = cli("demo", *steering, "--sandbox", sandbox, "--json")
    assert done.returncode == 0, done.stderr
    run = json.loads(done.stdout)
    assert run["attempts"][-1]["verdict"] == "fixed"
    assert "raise ValueError" in Path(run["directory"], "fix.patch").read_text()
    assert cli("verify", run["directory"], "--repo", run["repository_path"]).returncode == 0
