import pytest

from repopilot.domain.errors import InputError, Refusal
from tests.scripted import CALCULATOR_TEST, calculator_script, patch_reply, reproduction_reply
from tests.workflow.steps import approve, own_diff, revise, service_with, start, verdicts

pytestmark = pytest.mark.usefixtures("remembered_pytest")

WRONG_TEST = "from calculator import divide\n\ndef test_zero():\n    assert divide(1, 0) == 0\n"
NEW_FILE = b"--- /dev/null\n+++ b/extra.py\n@@ -0,0 +1 @@\n+x = 1\n"


def test_the_users_diff_calls_no_model_even_when_it_fails(calculator):
    service = service_with(script := calculator_script())
    view = start(service, calculator, patch=own_diff("    return 0\n"), test=CALCULATOR_TEST)
    assert view.plan.files == view.proposed_diff.files == ("calculator.py",)
    view = approve(service, view, automatic=False)
    assert (view.status, verdicts(view), script.requests) == ("failed", ["failed"], [])
    assert "test_calculator.py::test_divide" in view.latest.report.broken

    view = revise(service, view, expect_change=("test_calculator.py::test_divide", "test_calculator.py::test_average"))
    assert verdicts(approve(service, view)) == ["failed", "fixed"]


def test_a_diff_outside_the_approved_scope_goes_back_to_gate_one(calculator):
    service = service_with(calculator_script())
    view = approve(service, start(service, calculator), hold=True)
    view = revise(service, view, patch=own_diff() + NEW_FILE)
    assert (view.pending.gate, view.plan.files) == ("plan", ("calculator.py", "extra.py"))
    assert view.plan.checks.reproduction.author == "model"


def test_a_diff_outside_the_named_scope_is_refused_and_starts_no_run(calculator):
    service = service_with(calculator_script())
    with pytest.raises(Refusal, match="outside the approved scope"):
        start(service, calculator, patch=NEW_FILE, files=("calculator.py",))
    assert service.runs().total == 0


def test_a_wrong_reproduction_is_doubted_and_can_be_replaced_or_dropped_without_a_model(calculator):
    fixes = [patch_reply(("calculator.py", "    return left / right\n", line)) for line in FIXES]
    service = service_with(script := calculator_script(reproduction=reproduction_reply(WRONG_TEST), patch=fixes))
    view = approve(service, start(service, calculator))
    assert view.status == "failed" and "--no-test" in view.reason
    calls = len(script.requests)
    view = approve(service, revise(service, view, no_test=True))
    assert (view.latest.verdict, view.latest.author) == ("no_regressions", "model")
    view = approve(service, revise(service, view, test=CALCULATOR_TEST))
    assert (view.latest.verdict, len(script.requests)) == ("fixed", calls)


FIXES = [f"    if not right:\n        raise ValueError({word!r})\n    return left / right\n" for word in ("a", "b")]


def test_a_kept_reproduction_joins_the_scope_and_the_diff_and_leaves_with_it(calculator):
    service = service_with(calculator_script())
    view = start(service, calculator, keep_test="test_zero.py")
    assert view.plan.files == ("calculator.py", "test_zero.py")
    view = approve(service, view)
    assert (view.latest.diff.files, view.latest.verdict) == (("calculator.py", "test_zero.py"), "fixed")
    view = revise(service, view, no_test=True)
    assert view.plan.files == view.proposed_diff.files == ("calculator.py",)
    view = revise(service, view, test=CALCULATOR_TEST, keep_test="tests/test_kept.py")
    assert view.plan.files == view.proposed_diff.files == ("calculator.py", "tests/test_kept.py")


def test_a_named_scope_is_pinned_and_is_the_plans_scope(calculator):
    service = service_with(calculator_script())
    view = revise(service, start(service, calculator), files=("./test_calculator.py", "new.py"))
    assert view.plan.files == ("test_calculator.py", "new.py")
    assert view.context.evidence[0].chunk.path == "test_calculator.py"


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"feedback": "x", "patch": own_diff()},
        {"no_test": True, "test": CALCULATOR_TEST},
        {"keep_test": "calculator.py"},
        {"test_budget": float("nan")},
        {"only": ("--co",)},
        {"patch": b"nonsense"},
    ],
    ids=lambda change: "+".join(change),
)
def test_a_refused_revision_leaves_the_run_as_it_was(calculator, change):
    service = service_with(calculator_script())
    view = start(service, calculator)
    with pytest.raises(InputError):
        revise(service, view, **change)
    assert service.view(view.id) == view
