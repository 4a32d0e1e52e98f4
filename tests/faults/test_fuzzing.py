"""Whatever a parser of ours is given, it answers or raises an error of ours. Each input is a sound one, mangled."""

import json
import os
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from repopilot.batch.config import read_config
from repopilot.batch.dataset import read_dataset
from repopilot.diffs.canonical import NotCanonical, read_canonical
from repopilot.diffs.policy import PatchPolicy, make_patch
from repopilot.diffs.reading import read_diff
from repopilot.domain.errors import RepoPilotError
from repopilot.environments.agent import junit_parser
from repopilot.environments.agent.suite_runs import counts_in
from repopilot.environments.failures import cause_in
from repopilot.environments.missing import find_missing
from repopilot.environments.organize import pytest_parser
from repopilot.environments.recipe.automation import read_automation
from repopilot.environments.recipe.dates import parse_date
from repopilot.environments.recipe.documents import Documents
from repopilot.environments.recipe.monorepo import Monorepo
from repopilot.environments.recipe.project import read_project
from repopilot.environments.recipe.pytest_settings import read_pytest_settings
from repopilot.environments.recipe.requirements import locked_versions
from repopilot.environments.recipe.selection import select
from repopilot.evaluation.retrieval.cases import read_cases
from repopilot.repair.replies import code_blocks, fenced
from repopilot.repair.search_replace import apply_replacements, read_blocks
from repopilot.repair.whole_function import function_at, read_rewrite
from repopilot.retrieval.issue import read_issue
from repopilot.runner.observation import observe
from repopilot.runner.scrubbing import Scrubber
from repopilot.sandbox.protocol import Completed
from repopilot.settings import Settings, SettingsSource
from repopilot.settings.config_file import set_setting
from repopilot.workflow.issues import title_of, trimmed, typed_text
from tests.projects import write_files
from tests.scripted import patch_reply

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 25))
SOURCE = "def half(n):\n    return n // 2\n"
DIFF = (
    "diff --git a/m.py b/m.py\n--- a/m.py\n+++ b/m.py\n@@ -1,2 +1,2 @@\n def half(n):\n-    return n // 2\n"
    "+    return n / 2\ndiff --git a/n.py b/n.py\nnew file mode 100644\n--- /dev/null\n+++ b/n.py\n@@ -0,0 +1 @@\n"
    "+x = 1\n\\ No newline at end of file\n"
)
ODDITIES = [
    *"\n\r\t\0\x0c\x85\u2028\ufeffé²٣ \"'`\\/.,:;=-+@#%$~*{}[]()<>",
    *("", "\r\n", "```", "..", "0", "-1", "9" * 5000, "1e999", "NaN", "null", "true", "[]", "{}", "[" * 3000),
    *("\\ud800", "\\u0000", "~nobody-at-all/", "=======\n", "@@ -0,0 +0,0 @@\n", "--- /dev/null\n", "rename to x\n"),
]


@st.composite
def mangled(draw, text):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        end = start + draw(st.sampled_from([0, 0, 1, 2, 5, 20, len(text)]))
        lines = st.sampled_from(text.splitlines(keepends=True) or [""])
        text = text[:start] + draw(st.sampled_from(ODDITIES) | lines) + text[end:]
    return text


def pasted(text, tree, _):
    make_patch(tree, read_diff(tree, text.encode()), PatchPolicy(("m.py", "n.py")))


def exported(text, *_):
    with suppress(NotCanonical):
        for file in read_canonical(text.encode()):
            file.reversed().apply(file.apply(None if file.creates else SOURCE.encode()))


def edits(text, tree, _):
    apply_replacements(tree, read_blocks(text, tree, ["m.py", "n.py"]))


def function(text, *_):
    assert code_blocks(text) and fenced(text).endswith("```")
    read_rewrite(text, "m.py", function_at(SOURCE, 1, 2))


def issue(text, *_):
    read_issue(text)
    assert len(title_of(trimmed(typed_text(text), 100))) <= 100


def log(text, tree, _):
    assert {*pytest_parser.parser(text).values(), *junit_parser.parser(text).values()} <= {"pass", "fail", "skip"}
    assert counts_in(f"\x1b[32m{text}\x1b[0m") == counts_in(text)
    cause_in(text)
    find_missing(text, tree, {})


def journal(text, *_):
    observe(text.encode(), "", Completed(0, "", 1, False), Scrubber(Settings()), text.encode())


def recipe(name):
    def read(text, tree, _):
        documents = Documents(tree.with_files({name: text.encode()}))
        automation = read_automation(documents, "3.11")
        select(read_project(documents), automation)
        Monorepo(documents).tested()
        locked_versions(documents)
        read_pytest_settings([documents], "3.11")

    return read


def saved(read):
    return lambda text, _, folder: read(write_files(folder, {"config.toml": text}) / "config.toml")


def configured(file):
    SettingsSource(home=file.parent).load(file.parent)
    set_setting(file, "test_env.NAME", "value", file.parent)


def lines_of(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


PARSERS = {
    "pasted diff": (pasted, DIFF),
    "exported diff": (exported, DIFF),
    "search and replace": (edits, patch_reply(("m.py", "    return n // 2", "    return n / 2"), ("n.py", "", "x"))),
    "fenced function": (function, "<think>a</think>Here:\n```python\nimport os\ndef half(n):\n    return n / 2\n```\n"),
    "issue": (issue, '# Bug: `half`\n<!-- a -->\nTraceback\n  File "m.py", line 2, in half\nm.py:2: KeyError: "a"\n'),
    "test log": (
        log,
        "t.py::test_a[1] PASSED [ 50%]\n[gw0] FAILED t.py::b\n== 1 failed, 2 passed in 0.1s ==\n# pass 3\n"
        "E ModuleNotFoundError: No module named 'yaml'\n<testcase classname='a' name='b'><failure/></testcase>\n",
    ),
    "journal": (
        journal,
        lines_of(
            {"event": "collected", "process": 1, "tests": ["t.py::a"], "seconds": 0.5},
            {"event": "started", "process": 1, "test": "t.py::a"},
            {"event": "finished", "process": 1, "test": "t.py::a", "outcome": "passed"},
        ),
    ),
    "pyproject.toml": (
        recipe("pyproject.toml"),
        '[project]\ndependencies = ["a>=1; python_version<\'4\'"]\n[tool.poetry.dependencies]\nb = "^1.2"\n'
        '[tool.pytest.ini_options]\naddopts = "-n 2 --cov"\n[tool.setuptools.packages.find]\nwhere = ["src"]\n',
    ),
    "requirements.txt": (recipe("requirements.txt"), "-r other.txt\n-e .[test]\na[b]==1.0 \\\n --hash=x  # why\n"),
    "setup.py": (recipe("setup.py"), 'T = ["a"]\nsetup(name="x", package_dir={"": "src"}, tests_require=T + ["b"])\n'),
    "noxfile.py": (
        recipe("noxfile.py"),
        'A = ["a"]\n@nox.session\ndef tests(s):\n    s.install(*[f"{a}==1" for a in A])\n    s.run("pytest", "-W")\n',
    ),
    "tox.ini": (recipe("tox.ini"), "[testenv]\ndeps =\n  py{38,311}: a\n  {[b]deps}\ncommands = pytest {posargs:t}\n"),
    "workflow": (
        recipe(".github/workflows/test.yml"),
        "jobs:\n  test:\n    env: {A: 2024-01-31}\n    steps:\n      - run: pip install -e '.[test]' a && pytest t\n",
    ),
    "date": (lambda text, *_: parse_date(text), "0001-01-01T00:30:00+00:00"),
    "cases": (saved(read_cases), lines_of({"id": 1, "issue": "a", "expected_files": ["m.py"]})),
    "dataset": (
        saved(read_dataset),
        lines_of({"instance_id": "a", "repo": "b/c", "base_commit": "v1", "language": "go", "created_at": 1700000000}),
    ),
    "launch config": (
        saved(read_config),
        lines_of({"dataset": "d", "workspace_root": "w", "max_workers": 2, "model_config": {"model": "ollama/m"}}),
    ),
    "config.toml": (
        saved(configured),
        'provider = "none"\n[providers.ollama]\nllm_model = "m"\n[repositories."a"]\ntest_args = ["-x"]\n',
    ),
    "env file": (
        saved(lambda file: SettingsSource(file, home=file.parent / "home").load()),
        "REPOPILOT_HOME=h\nexport REPOPILOT_MAX_JOBS='2' # two\nREPOPILOT_TEST_ARGS=[\"-x\"]\n",
    ),
}


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("fenced function", "import os\n", "\r\rimport os\n"),
        ("pyproject.toml", '"^1.2"', "[" * 3000),
        ("setup.py", '"x"', "-" * 10_000 + "1"),
        ("date", "+00:00", "+01:00"),
        ("dataset", "b/c", "b" * 5000),
        ("dataset", "b/c", "~nobody-at-all/c"),
        ("launch config", '"w"', '"~nobody-at-all/w"'),
        ("config.toml", '."a"', '."~nobody-at-all/a"'),
        ("config.toml", '."a"', '."\\u0000"'),
        ("config.toml", '["-x"]', "[" * 3000),
    ],
    ids=lambda value: value[:20],
)
def test_what_once_gave_a_traceback_does_not(name, old, new, make_tree, tmp_path):
    parse, sound = PARSERS[name]
    assert old in sound
    with suppress(RepoPilotError):
        parse(sound.replace(old, new), make_tree({"m.py": SOURCE}), tmp_path)


@pytest.mark.parametrize("name", PARSERS)
def test_only_our_own_errors_come_out(name, make_tree, tmp_path):
    (parse, sound), tree = PARSERS[name], make_tree({"m.py": SOURCE})
    parse(sound, tree, tmp_path)

    @settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck))
    @given(mangled(sound))
    def survives(text):
        with suppress(RepoPilotError):
            parse(text, tree, tmp_path)

    survives()
