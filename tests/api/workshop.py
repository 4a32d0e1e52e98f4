"""What the browser tests work on: `python -m tests.api.workshop FOLDER` sets it up there and plays the model.

It prints the variables for a server as one line of JSON, and ends with its standard input.
A word in a run's issue picks the script: `clumsy` needs a retry, `slow` waits while FOLDER/hold exists, `offline` is
refused by the model's server, and `hostile` gets a plan full of markup.
"""

import json
import shutil
import sys
import time
from pathlib import Path

from repopilot.domain.environment import SampleDetails, TestCounts
from repopilot.environments.catalog import adopt
from repopilot.environments.recipe.inputs import dependency_inputs
from repopilot.sandbox.bubblewrap import bubblewrap_problem
from repopilot.settings.config_file import set_setting
from repopilot.source.snapshots import take_snapshot
from repopilot.store.home import Store
from tests import scripted
from tests.environments.interpreter import this_interpreter
from tests.projects import committed_project
from tests.workflow.steps import BREAKING

EXAMPLE = Path(__file__).parents[2] / "examples" / "buggy_calculator"
HOSTILE = (
    "<img src=/leak onerror=window.hacked=1><script>window.hacked=1</script> "
    "![image](/leak) [link](javascript:window.hacked=1) \u202eturned"
)
SLIPPING = {
    "limits.py": "def fits(size, limit):\n    return size + 1 < limit + 1\n",
    "test_limits.py": "from limits import fits\n\n\ndef test_too_large():\n    assert not fits(9, 3)\n"
    "\n\ndef test_fits_exactly():\n    assert fits(3, 3)\n",
}
ADVICE = "Keep the division as it was."
WHEN_MADE = {
    "tests": TestCounts(passed=3, failed=1, skipped=2),
    "sample": SampleDetails(
        failures={"tests/integration/test_exchange_rates.py::test_rates_are_fetched": "KeyError: 'RATES_URL'"},
        skips={"needs Windows": 2},
    ),
}


def script(folder):
    def prompt(request):
        return "\n".join(message.content for message in request.messages)

    def plan(request):
        while "slow" in prompt(request) and (folder / "hold").exists():
            time.sleep(0.05)
        if "offline" in prompt(request):
            return scripted.HttpError(401)
        if "hostile" in prompt(request):
            listed = {name: [HOSTILE] for name in ("steps", "assumptions", "suggested_tests")}
            return scripted.plan_reply("calculator.py", diagnosis=HOSTILE, **listed)
        diagnosis = "`divide` does not check for zero" + (
            ", which `average` meets." if "Mind" in prompt(request) else "."
        )
        return scripted.plan_reply("calculator.py", diagnosis=diagnosis, assumptions=["No caller catches the error."])

    def patch(request):
        first_try = "clumsy" in prompt(request) and ADVICE not in prompt(request)
        return BREAKING if first_try else scripted.patch_reply(scripted.CALCULATOR_FIX)

    critique = scripted.critique_reply(finding="It multiplies where it should divide.", advice=ADVICE)
    return scripted.calculator_script(plan=plan, patch=patch, critique=critique, trial="OK")


def prepare(folder, sandbox):
    store, source = Store(folder / "home"), (EXAMPLE / "calculator.py").read_text()
    hostile = {"calculator.py": source.replace("    return left / right", f"    # {HOSTILE}\n    return left / right")}
    projects = {name: {} for name in ("calculator", "drifting", "moving", "unprepared")}
    projects |= {"hostile": hostile, "changing": {"notes.txt": "Some notes.\n"}, "slipping": SLIPPING}
    for name, files in projects.items():
        root = shutil.copytree(EXAMPLE, folder / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
        committed_project(root, files)
        if name != "unprepared":
            inputs = dependency_inputs(take_snapshot(store, root))
            adopt(root, this_interpreter(sandbox).replace(inputs=inputs, **WHEN_MADE), store)
    store.database.close()
    # Tracing and mutants take seconds, so only the repository whose test reads them has any.
    for key in ("suspect_seconds", "proof_seconds"):
        set_setting(folder / "home" / "config.toml", key, "0")
        set_setting(folder / "home" / "config.toml", key, "60", folder / "slipping")


def main(folder):
    sandbox = "local" if bubblewrap_problem() else "bubblewrap"
    prepare(folder, sandbox)
    with scripted.serve(script(folder)) as model:
        variables = {
            "REPOPILOT_HOME": str(folder / "home"),
            "REPOPILOT_SANDBOX": sandbox,
            "REPOPILOT_EMBEDDER": "none",
            "REPOPILOT_TEST_ENV": '{"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}',
            "DOCKER_HOST": f"unix://{folder}/no-docker.sock",
            "OLLAMA_HOST": model.url,
        }
        print(
            json.dumps({"variables": variables | model.env, "python": sys.executable, "hostile": HOSTILE}), flush=True
        )
        sys.stdin.read()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
