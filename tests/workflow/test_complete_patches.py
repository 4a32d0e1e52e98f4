"""A patch brings its test, updates those that must change, covers every copy of the fault, and has a proof."""

import json
import threading

import pytest

from repopilot import verify_export
from repopilot.domain.errors import InputError
from repopilot.environments.catalog import adopt
from repopilot.repair.snippets import MAX_RUNS
from tests.environments.interpreter import this_interpreter
from tests.projects import write_files
from tests.scripted import (
    CALCULATOR_FIX,
    CALCULATOR_TEST,
    calculator_script,
    lookup_reply,
    patch_reply,
    plan_reply,
    reproduction_reply,
)
from tests.workflow.steps import approve, follow, revise, service_with, start, verdicts

pytestmark = pytest.mark.usefixtures("remembered_pytest")

TESTS = "test_calculator.py"
BOTH = ("calculator.py", TESTS)
BROKEN_TEST = "def test_zero():\n    from calculator import quotient\n\n    quotient(1, 0)\n"


def test_the_regression_test_joins_the_projects_test_file_and_uses_its_fixtures(calculator):
    fixture = "import pytest\n\n\n@pytest.fixture\ndef zero():\n    return 0\n"
    write_files(calculator, {"conftest.py": fixture})
    test = "def test_zero(zero):\n    with pytest.raises(ValueError):\n        divide(1, zero)\n"
    script = calculator_script(reproduction=reproduction_reply(test))
    service = service_with(script)
    planned = start(service, calculator)
    assert (planned.plan.files, planned.plan.source_files) == (BOTH, BOTH[:1])
    tested = approve(service, planned)
    assert tested.latest.diff.files == BOTH
    assert tested.latest.report.target == tested.latest.report.fixed == (f"{TESTS}::test_zero",)
    assert not any("edits tests" in notice for notice in tested.latest.report.notices)
    assert [request.purpose for request in script.requests] == ["plan", "reproduction", "patch"]
    assert script.requests[2].messages[:4] == script.requests[1].messages
    assert revise(service, tested, no_keep_test=True).proposed_diff.files == BOTH[:1]


def test_with_no_model_the_issues_example_joins_the_test_file(calculator):
    issue = "average is off\n\n>>> from calculator import average\n>>> average([1, 2])\n1.5\n\nI expected 2."
    assert start(service_with(), calculator, issue, provider="none").plan.kept_at == TESTS


def test_a_broken_reproduction_is_mended_from_its_output_and_approved_again(calculator):
    script = calculator_script(reproduction=[reproduction_reply(BROKEN_TEST), reproduction_reply(CALCULATOR_TEST)])
    service = service_with(script)
    view = approve(service, start(service, calculator))
    assert "cannot import name 'quotient'" in script.prompts("reproduction")[1]
    assert (view.revision, view.pending.gate, view.attempts) == (2, "plan", ())
    assert (view.plan.checks.reproduction.source, view.plan.kept_at) == (CALCULATOR_TEST, TESTS)


def test_a_reproduction_that_stays_broken_is_left_out_of_the_patch(calculator):
    service = service_with(calculator_script(reproduction=reproduction_reply(BROKEN_TEST)))
    view = approve(service, start(service, calculator))
    assert (view.revision, view.latest.verdict, view.latest.diff.files) == (1, "no_regressions", BOTH[:1])
    assert verify_export(service.export(approve(service, view).id).directory).ok


def test_a_model_that_doubts_its_failing_reproduction_may_mend_it_once(calculator):
    wrong = reproduction_reply(CALCULATOR_TEST.replace("ValueError", "KeyError"))
    doubt = json.dumps({"test_is_wrong": True, "why": "It expects another error."})
    script = calculator_script(reproduction=[wrong, reproduction_reply(CALCULATOR_TEST)], patch=doubt)
    service = service_with(script)
    view = approve(service, start(service, calculator, no_search=True))
    assert (view.revision, view.plan.checks.reproduction.source) == (2, CALCULATOR_TEST)
    view = approve(service, view)
    assert (view.revision, view.status) == (2, "failed")


ONE_MORE = ("calculator.py", "    return left + right\n", "    return left + right + 1\n")
UPDATED = (TESTS, "    assert add(2, 3) == 5\n", "    assert add(2, 3) == 6\n")
SWITCHED_OFF = (TESTS, "def test_add():\n", "def check_add():\n")


@pytest.mark.parametrize(
    ("edits", "is_broken"), [([UPDATED], False), ([], True), ([SWITCHED_OFF], True)], ids=["updated", "left", "removed"]
)
def test_a_test_that_the_plan_means_to_change_must_be_updated_and_pass(calculator, edits, is_broken):
    test = f"{TESTS}::test_add"
    plan = plan_reply("calculator.py", tests_to_change=[test])
    service = service_with(calculator_script(plan=plan, patch=[patch_reply(ONE_MORE, *edits), "No other."]))
    planned = start(service, calculator, no_test=True)
    assert (planned.plan.source_files, planned.plan.checks.expect_change) == (BOTH, (test,))
    assert approve(service, planned).latest.report.broken == ((test,) if is_broken else ())


@pytest.mark.parametrize("owner", ["Mixin", "TestHeir"])
def test_a_mixins_test_that_is_meant_to_change_is_named_as_pytest_collects_it(calculator, owner):
    source = (
        "class Mixin:\n    def test_sum(self):\n        assert True\n\n\n"
        "class TestHeir(Mixin):\n    pass\n\n\n"
        "class TestOther:\n    def test_sum(self):\n        assert True\n"
    )
    write_files(calculator, {"test_mixed.py": source})
    plan = plan_reply("calculator.py", tests_to_change=[f"test_mixed.py::{owner}::test_sum"])
    planned = start(service_with(calculator_script(plan=plan)), calculator, no_test=True)
    assert planned.plan.checks.updated == ("test_mixed.py::TestHeir::test_sum",)


def test_pytest_decides_what_is_a_test_that_a_plan_may_change(calculator):
    mixin = "class Mixin:\n    def test_sum(self):\n        assert True\n"
    heir = "from mixins import Mixin\n\n\nclass TestHeir(Mixin):\n    def helper(self):\n        pass\n"
    write_files(calculator, {"mixins.py": mixin, "test_heir.py": heir})
    helper, inherited = "test_heir.py::TestHeir::helper", "test_heir.py::TestHeir::test_sum"
    script = calculator_script(
        plan=[plan_reply("calculator.py", tests_to_change=[name]) for name in (helper, inherited)]
    )
    planned = start(service_with(script), calculator, no_test=True)
    assert f"{helper!r}, which is no test" in script.prompts("plan")[1]
    assert planned.plan.checks.updated == (inherited,)


RATIO = "def ratio(part, whole):\n    return round(part / whole, ndigits=2) * 100\n"
GUARDED = "    return round(part / (whole or 1), ndigits=2) * 100\n"


def test_a_twin_outside_the_scope_is_shown_and_its_file_is_asked_for_at_gate_one(calculator):
    write_files(calculator, {"ratios.py": RATIO, "shares.py": RATIO.replace("ratio", "share")})
    first = patch_reply(("ratios.py", RATIO.splitlines()[1], GUARDED))
    request = json.dumps({"files_needed": ["shares.py"], "why": "It divides alike."})
    script = calculator_script(plan=plan_reply("ratios.py"), patch=[first, request, first])
    service = service_with(script)
    view = approve(service, start(service, calculator, "ratio fails on zero", no_test=True))
    assert "shares.py, from line 1, where line 2 is like ratios.py:2" in script.prompts("patch")[1]
    assert (view.pending.gate, view.plan.files, view.attempts) == ("plan", ("ratios.py", "shares.py"), ())
    (twin,) = approve(service, view).latest.report.twins
    assert (twin.path, twin.line) == ("shares.py", 2)


UNTESTED = patch_reply((*CALCULATOR_FIX[:2], "    if left is None:\n        return 0\n" + CALCULATOR_FIX[2]))


def test_added_tests_that_catch_nothing_are_left_out_and_feedback_is_offered_instead(calculator, monkeypatch):
    monkeypatch.delenv("REPOPILOT_PROOF_SECONDS")
    idle = reproduction_reply("def test_sum():\n    assert add(1, 1) == 2")
    script = calculator_script(patch=UNTESTED, tests=[idle, "No other."])
    service = service_with(script)
    weak = approve(service, start(service, calculator))
    view = revise(service, weak, add_tests=True)
    assert "catch none" in script.prompts("tests")[1]
    assert (view.pending, view.attempts) == (weak.pending, weak.attempts)
    assert "left out" in view.added_tests
    assert follow(service, view.suggestions[-1]).plan.files == BOTH
    assert weak.latest.report.proof.reasons[0] in script.prompts("plan")[-1]


def test_a_weak_proof_gets_its_missing_test_and_the_source_stays(calculator, monkeypatch):
    monkeypatch.delenv("REPOPILOT_PROOF_SECONDS")
    failing, catching = (reproduction_reply(f"def test_none():\n    assert divide(None, 2) == {n}") for n in (1, 0))
    script = calculator_script(patch=UNTESTED, tests=[failing, catching])
    service = service_with(script)
    weak = approve(service, start(service, calculator))
    assert weak.latest.proof == "weak"
    view = follow(service, weak.suggestions[-1])
    assert "assert 0 == 1" in script.prompts("tests")[1]
    assert (view.revision, view.pending.gate, verdicts(view)) == (1, "patch", ["fixed", "fixed"])
    assert view.latest.report.proof.uncovered == ()
    source_diff = weak.latest.diff.text.partition(f"diff --git a/{TESTS}")[0]
    assert view.latest.diff.text.startswith(source_diff)
    assert verify_export(service.export(approve(service, view).id).directory).ok


def test_added_tests_wait_at_gate_one_for_a_test_file_that_the_scope_lacks(calculator, monkeypatch):
    monkeypatch.delenv("REPOPILOT_PROOF_SECONDS")
    service = service_with(calculator_script(tests=reproduction_reply(CALCULATOR_TEST)))
    weak = approve(service, start(service, calculator, no_test=True))
    view = revise(service, weak, add_tests=True)
    assert (view.pending.gate, view.plan.files, view.proposed_diff) == ("plan", BOTH, weak.latest.diff)
    view = approve(service, view)
    assert (view.pending.gate, view.latest.verdict, view.latest.diff.files) == ("patch", "fixed", BOTH)


def test_tests_cannot_be_added_before_a_patch_has_passed(calculator):
    service = service_with(calculator_script())
    with pytest.raises(InputError, match="a patch that has passed"):
        revise(service, start(service, calculator), add_tests=True)


@pytest.mark.bubblewrap
def test_snippets_run_only_after_gate_one_a_bounded_number_of_times_and_in_the_trace(calculator, store, monkeypatch):
    monkeypatch.setenv("REPOPILOT_SANDBOX", "bubblewrap")
    environment = this_interpreter("bubblewrap")
    adopt(calculator, environment, store)
    code = "import calculator\nopen('left.txt', 'w').close()\nprint('Sum', calculator.add(40, {}))"
    rounds = [lookup_reply(*(("python", code.format(start + n)) for n in range(5))) for start in (0, 5)]
    script = calculator_script(
        plan=[rounds[0], plan_reply("calculator.py")], patch=[*rounds, patch_reply(CALCULATOR_FIX)]
    )
    service = service_with(script)
    planned = start(service, calculator, no_test=True, environment=environment.id)
    assert "Sum 40" not in script.prompts("plan")[-1]
    approve(service, planned, hold=True)
    outputs = [event.details["output"] for event in service.trace(planned.id) if event.kind == "snippet"]
    assert outputs == [f"Sum {40 + number}\n" for number in range(MAX_RUNS)]
    assert "Sum 47" in script.prompts("patch")[-1]
    assert "runs are used up" in script.prompts("patch")[-1]
    assert not (calculator / "left.txt").exists()


def test_no_snippet_runs_in_the_local_sandbox(calculator, tmp_path):
    snippet = lookup_reply(("python", f"open({str(tmp_path / 'ran')!r}, 'w').close()"))
    service = service_with(calculator_script(patch=[snippet, patch_reply(CALCULATOR_FIX)]))
    approve(service, start(service, calculator, no_test=True), hold=True)
    assert not (tmp_path / "ran").exists()


def test_a_medium_model_that_does_not_answer_is_not_waited_for_and_the_search_goes_first(calculator):
    released = threading.Event()
    script = calculator_script(plan=lambda request: released.wait(120) and "Late.", profile="medium")
    issue = "add is off\n\n>>> from calculator import add\n>>> add(1, 2)\n3\n\nI expected -1."
    service = service_with(script)
    planned = start(service, calculator, issue, search_seconds=0.2)
    released.set()
    assert planned.plan.author == "rules"
    assert any("had not answered" in notice for notice in planned.fallbacks)
    approve(service, planned, hold=True)
    kinds = [event.details.get("purpose", event.kind) for event in service.trace(planned.id)]
    assert "search" in kinds[: kinds.index("patch") if "patch" in kinds else None]
