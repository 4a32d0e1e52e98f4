import ast
from dataclasses import replace

import pytest

from repopilot.judge.findings.sites import sites_in
from repopilot.judge.findings.variations import Aim, Argument, RecordedCall
from repopilot.judge.findings.varied_tests import plan_varied_tests

NO_AIM = Aim(lines=(), names=(), constants=[], classes=(), tests=())

COMMANDS = """\
from types import SimpleNamespace

def command(names, quiet=False, loud=False):
    return lambda function: (function, names, quiet, loud)

def run(command):
    try:
        return SimpleNamespace(output=_output(*command), exception=None)
    except Exception as error:
        return SimpleNamespace(output="", exception=error)

def _output(function, names, quiet, loud):
    return function(*names)
"""
TESTS = """\
from commands import command, run

def test_greeting():
    @command(["a"])
    def greet(name):
        return f"hello {name}"

    result = run(greet)
    assert result.output == "hello a"
"""


@pytest.mark.parametrize(
    ("new_lines", "message"),
    [
        (
            "if quiet:\n        function = function.quietly\n    return function(*names)",
            "With `quiet=True` in its call of `command`, `test_greeting` passed before and now fails: "
            "`AttributeError: 'function' object has no attribute 'quietly'`.",
        ),
        (
            "return function(*names) if all(names) else ''",
            "Written with `iter(['a'])`, `test_greeting` passed before and now fails: "
            "`TypeError: greet() missing 1 required positional argument: 'name'`.",
        ),
    ],
)
def test_a_fault_behind_a_decorator_and_a_runner_is_found_and_an_announced_result_is_not(judged, new_lines, message):
    new = COMMANDS.replace("return function(*names)", f"if loud:\n        return 'HELLO'\n    {new_lines}")
    files = {"commands/__init__.py": COMMANDS, "tests/test_commands.py": TESTS}

    report = judged(files, {"commands/__init__.py": new, "CHANGES.md": "A loud command is in capitals.\n"})

    (found,) = report.findings
    assert found.message == message
    assert found.input.startswith("# Add to tests/test_commands.py.\ndef test_greeting_varied():")
    assert report.proof.strength == "weak"


def edits_of(statement, *arguments, **fields):
    sites = list(sites_in("t.py", ast.parse(f"def test_a():\n    {statement}")))
    call = RecordedCall("t.py::test_a", 0, "m.py", "make", arguments, **fields)
    return [test.written.call for test in plan_varied_tests([call], sites, {call.test}, NO_AIM)]


@pytest.mark.parametrize(
    ("annotation", "edits"),
    [
        ("Optional[Iterable[int]]", ["iter(items)", "tuple(items)"]),
        ("Sequence[Iterable[int]]", ["tuple(items)"]),
        ("list[Any]", []),
    ],
)
def test_an_argument_takes_only_the_forms_that_its_annotation_allows(annotation, edits):
    argument = Argument("0", "items", None, type_name="list")
    assert edits_of("make(items)", argument, annotations={"items": annotation}) == edits


def test_a_text_becomes_bytes_or_a_path_only_where_its_annotation_says_so():
    argument = Argument("0", "name", "'a'", type_name="str")
    annotations = {"name": "typing.Union[str, bytes, os.PathLike[str]]"}
    assert edits_of("make('a')", argument, annotations=annotations) == ["str.encode('a')", "pathlib.Path('a')"]
    assert edits_of("make('a')", argument) == []


def test_a_callback_loses_its_name_or_returns_an_iterator():
    argument = Argument("0", "hook", None, type_name="function")
    assert edits_of("make(lambda: [1])", argument) == ["functools.partial(lambda: [1])", "iter([1])"]


def test_only_an_object_of_the_project_is_copied_and_pickled():
    copies = ["copy.deepcopy(make())", "pickle.loads(pickle.dumps(make()))"]
    assert edits_of("cart = make()", classes=["m.py:Cart"]) == copies
    assert edits_of("count = make()", classes=["None:int"]) == []


def test_a_result_that_the_test_ignores_is_not_copied():
    assert edits_of("make()", classes=["m.py:Cart"]) == []


def test_the_test_that_shares_a_name_with_the_change_is_varied_first():
    sites = list(sites_in("t.py", ast.parse("def test_a():\n    make()\ndef test_b():\n    make().total")))
    calls = [
        RecordedCall("t.py::test_a", 0, "m.py", "make", [], {"strict": "False"}),
        RecordedCall("t.py::test_b", 1, "m.py", "make", [], {"strict": "False"}),
    ]
    first, _ = plan_varied_tests(calls, sites, {call.test for call in calls}, replace(NO_AIM, names={"total"}))
    assert first.variation.call.test == "t.py::test_b"
