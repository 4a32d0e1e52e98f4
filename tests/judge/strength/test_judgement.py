from typing import get_args

import pytest

from repopilot.domain.gaps import FileReach, Gap, GapCause
from repopilot.domain.report import TestReport, TestRun
from repopilot.judge.policy import CHECK, REPAIR
from repopilot.judge.strength.annotations import RunningAnnotations
from repopilot.judge.strength.bounds import with_tripwire
from repopilot.judge.strength.change import SourceChange, new_statements, source_changes
from repopilot.judge.strength.differences import differing_parts
from repopilot.judge.strength.experiments import Observations
from repopilot.judge.strength.judgement import proof_of
from repopilot.judge.strength.near_misses import NearMiss

RUN = TestRun(outcomes={})
UNCHANGED = TestReport(verdict="no_regressions", summary="", before=RUN, after=RUN)
FIXED = UNCHANGED.replace(verdict="fixed", fixed=("t.py::test_it",))
FIX = SourceChange("shop.py", b"def fee():\n    return 5\n", b"def fee():\n    return 0\n")


def judged(report, policy=CHECK, changes=(FIX,)):
    return proof_of(report, policy, changes, [], Observations(), [])


@pytest.mark.parametrize(
    ("facts", "strength", "word"),
    [
        ({"changed_tests": ("t.py::test_old",)}, "weak", "rewrites"),
        ({"dropped_tests": ("t.py::test_old",)}, "weak", "switches off 1 test"),
        ({"reach": (FileReach(path="active.sql", state="unreached"),)}, "weak", "active.sql"),
        ({"gaps": (Gap(cause="unreached", message="", paths=("examples/a.py",)),)}, "weak", "examples/a.py"),
        ({"reach": (FileReach(path="docs/conf.py", state="unreached"),)}, "unknown", "docs/conf.py"),
        ({"gaps": (Gap(cause="dropped_option", message=""),)}, "unknown", "options"),
    ],
)
def test_a_fix_is_not_strong_beside_edited_tests_a_gap_or_an_unreached_file(facts, strength, word):
    proof = judged(FIXED.replace(**facts))
    assert proof.strength == strength
    assert word in proof.reasons[0]


@pytest.mark.parametrize("cause", get_args(GapCause))
def test_every_kind_of_gap_keeps_a_proof_from_being_strong(cause):
    gap = Gap(cause=cause, message="", paths=("shop.py",))
    assert judged(FIXED.replace(gaps=(gap,))).strength != "strong"


@pytest.mark.parametrize(("moved", "strength"), [(b"", "weak"), (b"def tax():\n    return 19\n", "strong")])
def test_a_deleted_module_is_accounted_for_only_if_its_code_moved(make_tree, moved, strength):
    base = make_tree({"shop.py": FIX.old, "tax.py": "import os\ndef tax():\n    return 19\n"})
    contents = {"shop.py": FIX.new + moved, "tax.py": None}
    assert judged(FIXED, changes=source_changes(base, base.with_files(contents), contents)).strength == strength


@pytest.mark.parametrize(
    ("condition", "skipped", "start"),
    [
        ("DEBUG", 0, "No test"),
        ("DEBUG", 2, "2 tests were skipped, and no other test"),
        ("os.name == 'nt'", 0, "On this platform and Python, no test"),
        ("os.name == 'nt'", 1, "On this platform and Python, 1 test was skipped, and no other test"),
    ],
)
def test_a_remark_on_an_unrun_line_says_what_it_cannot_speak_for(condition, skipped, start):
    old = f"if {condition}:\n    FEE = 5\n"
    changes = [SourceChange("shop.py", old.encode(), old.replace("5", "0").encode())]
    seen = Observations(uncovered=list(new_statements(changes)), skipped=skipped)
    proof = proof_of(FIXED, CHECK, changes, [], seen, [])
    assert proof.reasons == (f"{start} runs line 2 of shop.py.",)
    assert proof.uncovered[0].message == proof.reasons[0]


def test_a_change_to_prose_and_tests_has_nothing_against_it():
    reach = (FileReach(path="README.md", state="prose"), FileReach(path="t.py", state="test"))
    proof = judged(UNCHANGED.replace(reach=reach), changes=())
    assert (proof.strength, proof.reasons) == ("strong", ())


def test_only_a_repair_must_show_a_fix():
    assert judged(UNCHANGED, REPAIR).reasons == ("No test fails without the change and passes with it.",)
    assert "No test fails" not in judged(UNCHANGED, CHECK).reasons[0]


def test_a_test_that_imports_a_new_name_is_not_said_to_pass_without_the_change():
    report = UNCHANGED.replace(new_name_tests=("t.py::test_new",))
    (reason,) = judged(report, REPAIR).reasons
    assert reason.startswith("1 new test cannot be collected without the patch")
    assert "1 new test cannot be collected on the old code" in judged(report, CHECK).summary


@pytest.mark.parametrize(
    ("old", "new", "runs"),
    [
        ("class A(BaseModel):\n  n: int", "class A(BaseModel):\n  n: str", True),
        ("class A(Ours):\n  n: int = 1", "class A(Ours):\n  n: float = 1", True),
        ("class A(Ours):\n  n: int", "class A(Ours):\n  n: int\n  m: int", True),
        ("class A(Ours):\n  n: Optional[List[int]]", "class A(Ours):\n  n: list[int] | None", False),
        ("@dataclass\nclass A:\n  n: int\n  m: int", "@dataclass\nclass A:\n  m: int\n  n: int", True),
        ("@dataclass\nclass A:\n  n: int\n  m: int", "@dataclass\nclass A:\n  n: int", True),
        ("@dataclass\nclass A:\n  n: int = 1", "@dataclass\nclass A:\n  n: ClassVar[int] = 1", True),
        ("@dataclass\nclass A:\n  n: int", "@dataclass\nclass A:\n  n: float", False),
        ("class A(B):\n  n: int", "class A(B):\n  n: str\n  m: int", False),
        ("def f(n: Annotated[int, Q(le=9)]): ...", "def f(n: int): ...", True),
        ("@app.get('/')\ndef f(n: int): ...", "@app.get('/')\ndef f(n: str): ...", True),
        ("def f(n): ...", "def f(n: int) -> None: ...", False),
    ],
)
def test_an_annotation_that_runs_is_told_from_a_plain_hint(make_tree, old, new, runs):
    tree = make_tree({"base.py": "class Ours(pydantic.BaseModel): ...\n"})
    misses = RunningAnnotations(tree).undone(SourceChange("m.py", old.encode(), new.encode()))
    assert bool(misses) is runs


@pytest.mark.parametrize(
    ("own", "mutated", "tripping"),
    [
        ("n >= 3", "n > 3", [3]),
        ("('x' * n)[:3]", "('x' * n)[:4]", [4, 5]),
        ("max(n, 1) < 9", "max(n, 2) < 9", [0, 1]),
        ("n > 0", "n != 0", []),
        ("n == 3", "n <= 3", []),
    ],
)
def test_a_tripwire_raises_only_for_the_inputs_at_a_moved_bound(own, mutated, tripping):
    change = SourceChange("m.py", b"", own.encode())
    mutant = NearMiss("m.py", range(1, 2), (1,), mutated.encode(), "")
    source = with_tripwire(change, mutant).get("m.py", own)
    tripped = []
    for n in range(6):
        try:
            assert eval(source, {"n": n}) == eval(own, {"n": n})
        except ZeroDivisionError:
            tripped.append(n)
    assert tripped == tripping


LONG = "x" * 70


@pytest.mark.parametrize(
    ("one", "other", "shown"),
    [
        ([1, 2], [1, 3], ("", "[1, 2]", "[1, 3]")),
        ([LONG, {"a": LONG, "b": 1}], [LONG, {"a": LONG, "b": 2}], ("[1]['b']", "1", "2")),
        (f"{LONG}\nold\n", f"{LONG}\nnew\n", (".splitlines()[1]", "'old'", "'new'")),
        ([LONG], [LONG, 1], (".__len__()", "1", "2")),
        (
            "word " * 20 + "old",
            "word " * 20 + "new",
            ("", "... word word word word old'", "... word word word word new'"),
        ),
    ],
)
def test_of_long_results_only_the_part_that_differs_is_shown(one, other, shown):
    assert differing_parts(repr(one), repr(other), by_position=True) == shown


@pytest.mark.parametrize(("readers", "summary"), [(2, "the tests read 1 changed file"), (0, "")])
def test_a_file_that_only_the_build_read_is_not_said_to_be_read_by_tests(readers, summary):
    reach = (FileReach(path="pyproject.toml", state="read", tests=readers),)
    assert judged(UNCHANGED.replace(reach=reach), changes=()).summary == summary
