import os
import shlex
import subprocess
import sys

import pytest

from repopilot.environments.agent.platforms import language_named
from repopilot.environments.failures import BuildFailed
from repopilot.environments.organize.organizer import pytest_listing, pytest_single_test, rebuild_commands, single_test
from repopilot.environments.organize.parsers import JUNIT, PYTEST, require_plausible
from tests.projects import write_files

SUITE = """
import pytest

def test_fails():
    print("tests/test_it.py::test_imagined PASSED")
    assert False

@pytest.mark.parametrize("text", ["a b", "it's $HOME", "x] FAILED [y", "a::b"])
def test_odd(text):
    print("noise")

@pytest.fixture
def leaky():
    yield
    raise RuntimeError

class TestMore:
    def test_teardown(self, leaky): ...
    @pytest.mark.skip(reason="PASSED [sic]")
    def test_skipped(self): ...
    @pytest.mark.xfail
    def test_known(self): assert False
"""
ODD = [f"tests/test_it.py::test_odd[{text}]" for text in ["a b", "it's $HOME", "x] FAILED [y", "a::b"]]
EXPECTED = dict.fromkeys(ODD, "pass") | {
    "tests/test_it.py::test_fails": "fail",
    "tests/test_it.py::TestMore::test_teardown": "fail",
    "tests/test_it.py::TestMore::test_skipped": "skip",
    "tests/test_it.py::TestMore::test_known": "skip",
}
COMMAND = f"{shlex.quote(sys.executable)} -m pytest"


@pytest.fixture
def run(tmp_path):
    write_files(tmp_path, {"tests/test_it.py": SUITE, "pytest.ini": "[pytest]\naddopts = -qq -x -s\nlog_cli = true\n"})
    options = {"cwd": tmp_path, "env": os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}}
    return lambda command: subprocess.run(command, shell=True, capture_output=True, text=True, **options).stdout


def stored(parser):
    names = {}
    exec(parser.source, names)
    return names["parser"]


@pytest.mark.parametrize("options", ["", " -p xdist.plugin -n1"])
def test_the_stored_pytest_parser_gives_every_test_whatever_the_projects_options(run, options):
    assert stored(PYTEST)(run(pytest_listing(COMMAND + options))) == EXPECTED


def test_a_single_test_command_drops_the_suites_path_and_keeps_a_name_as_text(run):
    template = pytest_single_test(pytest_listing(f"{COMMAND} ./tests/ --rootdir ."), EXPECTED)[0]
    assert PYTEST.read(run(single_test(template, ODD[1], shlex.quote))) == {ODD[1]: "pass"}


def test_the_stored_junit_parser_reads_reports_among_other_output(run):
    run(f"{COMMAND} --maxfail=0 --junitxml=report.xml")
    statuses = stored(JUNIT)(run("echo noise; cat report.xml; echo '<testcase name=\"a > b\"/>'"))
    assert statuses["tests.test_it::test_odd[it's $HOME]"] == statuses["a > b"] == "pass"
    assert sorted(statuses.values()) == sorted([*EXPECTED.values(), "pass"])


def test_only_a_command_that_ends_in_pytest_is_taken_for_one():
    commands = ["A=1 python -m pytest -q", "cd x && .venv/bin/pytest", "pytest | tail", "pip install pytest && make"]
    assert [command for command in commands if pytest_listing(command)] == commands[:2]


def test_a_name_is_quoted_once_however_the_template_quotes_it():
    command = single_test("""run --name="^{pattern}$" -D{suite}#{name}; done""", "S::it's (a)", shlex.quote)
    assert shlex.split(command) == ["run", r"--name=^it's \(a\)$", "-DS#it's (a);", "done"]


@pytest.mark.parametrize(
    ("language", "commands", "compiled", "expected"),
    [
        ("python", ["pip install -r a.txt", "pip install -e '.[test]'"], False, []),
        ("python", ["uv pip install x==1.2", "uv pip install --editable=."], True, ["uv pip install --editable=."]),
        ("python", ["pip install ."], False, ["pip install ."]),
        ("typescript", ["cd web && npm ci && npm run build"], False, ["cd web && npm run build"]),
        ("c", ["apt-get install -y make", "cmake -B b", "cmake --build b"], False, ["cmake --build b"]),
    ],
)
def test_a_rebuild_keeps_only_what_builds_the_project(language, commands, compiled, expected):
    assert rebuild_commands(commands, language_named(language), compiled=compiled) == expected


@pytest.mark.parametrize("statuses", [{}, {"a": "pass", "d": "fail"}, dict.fromkeys("abcd", "pass")])
def test_a_parser_that_disagrees_with_the_logs_totals_is_refused(statuses):
    require_plausible(dict.fromkeys("abc", "pass") | {"d": "fail"}, "3 passing\n1 failing")
    with pytest.raises(BuildFailed, match="The parser finds"):
        require_plausible(statuses, "3 passing\n1 failing")


def test_totals_that_a_test_program_prints_are_not_held_against_its_junit_report():
    report = (
        '<testsuite><testcase name="program"><system-out>a:PASS\nb:PASS\nc:PASS\n</system-out></testcase></testsuite>'
    )
    statuses = JUNIT.read(report)
    assert statuses == {"program": "pass"}
    require_plausible(statuses, report)


@pytest.mark.parametrize("test", ["tests/examples/a.txt::", "tests/cases.yml::adds two numbers"])
@pytest.mark.parametrize("line", ["{} PASSED    [ 50%]", "{} <- conftest.py PASSED [ 50%]", "[gw0] [ 50%] PASSED {} "])
def test_a_plugins_test_is_read_whatever_its_name(test, line):
    assert PYTEST.read(line.format(test)) == {test: "pass"}
