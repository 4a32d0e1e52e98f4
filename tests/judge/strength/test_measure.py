from textwrap import dedent

import pytest
from pydantic import SecretStr

from repopilot.domain.errors import SandboxFault, Stopped
from repopilot.domain.monitor import Monitor
from repopilot.domain.plan import Checks, Reproduction
from repopilot.domain.report import Extent, LeftOut, ReproductionTrial, TestReport, TestRun
from repopilot.judge.evaluate import evaluate
from repopilot.judge.policy import CHECK
from repopilot.judge.strength import callers, experiments, measure
from repopilot.judge.strength.measure import with_proof

SHIPPING = "def fee(weight):\n    if weight > 10:\n        return 5\n    return 5\n"
FREE = SHIPPING.replace("        return 5", "        return 0")
REPRODUCTION = "tests/test_reproduction.py"


def checking(*claims):
    return "import os\nfrom shop import *\n\ndef test_it():\n" + "".join(f"    assert {claim}\n" for claim in claims)


@pytest.fixture
def measured(make_tree, runner_with):
    """The proof of a patch of shop.py whose reproduction turned green. The verdict itself is taken as given."""

    def of(old, new, test, files=(), rivals=(), settings=(), reported=(), **options):
        base = make_tree({"shop.py": dedent(old), **dict(files)})
        candidate, *others = (base.with_files({"shop.py": dedent(text).encode()}) for text in (new, *rivals))
        fixed, run = (f"{REPRODUCTION}::test_it",), TestRun(outcomes={})
        trial = ReproductionTrial(path=REPRODUCTION, failing=fixed)
        report = TestReport(verdict="fixed", summary="", before=run, after=run, fixed=fixed, reproduction=trial)
        report = report.replace(**dict(reported))
        checks = Checks(reproduction=Reproduction(source=test, author="user"))
        runner = runner_with(**{"proof_seconds": 120} | dict(settings))
        return with_proof(base, candidate, report, checks, runner, rivals=others, **options)

    return of


def test_a_fix_that_its_tests_hold_in_place_is_strong_and_the_rest_of_the_report_is_kept(make_tree, runner_with):
    base = make_tree({"shop.py": SHIPPING, "tests/test_shop.py": checking("fee(11) == 0")})
    candidate, runner = base.with_files({"shop.py": FREE.encode()}), runner_with()
    report = evaluate(base, candidate, Checks(), runner)
    proven = with_proof(base, candidate, report, Checks(), runner, seconds=120)
    assert (proven.proof.strength, proven.proof.reasons) == ("strong", ())
    assert proven.proof.summary.startswith("the tests run 1 of 1 changed statement; they catch ")
    assert proven.replace(proof=None) == report and proven.digest != report.digest


def test_a_bound_that_no_test_holds_is_shown_with_an_input(measured):
    new = "def fee(weight):\n    if weight >= 20:\n        return 0\n    return 5\n"
    proof = measured("def fee(weight):\n    return 5\n", new, checking("fee(50) == 0", "fee(3) == 5")).proof
    assert proof.strength == "weak"
    assert proof.reasons == (
        "No test notices if `>=` becomes `>` on line 2 of shop.py: `fee(20)` returns `0`, and then returns `5`.",
    )


@pytest.mark.parametrize(("size", "strength"), [(50, "unknown"), (20, "strong")])
def test_a_bound_that_replay_never_comes_to_is_not_taken_for_held(measured, size, strength):
    old = "LIMIT = 20\ndef kept(size):\n    return size\n"
    new = old.replace("return size", "return LIMIT if size >= LIMIT else size")
    proof = measured(old, new, checking(f"kept({size}) == 20", "kept(3) == 3", "kept(70) == 20")).proof
    assert proof.strength == strength
    assert all("at the bound that moves if `>=` becomes" in reason for reason in proof.reasons)


def test_the_whole_suite_counts_for_coverage_and_a_failing_test_does_not(measured):
    new = """\
        def fee(weight):
            if weight is None:
                raise TypeError
            if weight is ...:
                raise KeyError
            return 0
    """
    suite = "import pytest, shop\ndef test_none():\n    pytest.raises(TypeError, shop.fee, None)\n"
    files = {"tests/test_far.py": suite + "def test_broken():\n    shop.fee(...)\n"}
    proof = measured(SHIPPING, new, checking("fee(11) == 0"), files).proof
    assert [(line.path, line.line) for line in proof.uncovered] == [("shop.py", 5)]
    assert proof.strength == "weak"
    assert "No passing test runs line 5 of shop.py." in proof.reasons


def test_a_call_that_worked_and_now_raises_leads_and_an_unneeded_hunk_is_listed(measured):
    old = "def first(text):\n    return text[:1]\n\n\ndef loud(text):\n    return text\n"
    new = old.replace("[:1]", "[0]").replace("return text\n", "return text.upper()\n")
    proof = measured(old, new, checking("first('ab') == 'a'", "loud('ab') == 'AB'")).proof
    assert proof.reasons[0] == "`first('')` returned `''` and now raises `IndexError`."
    assert [(hunk.line, hunk.end_line) for hunk in proof.unneeded] == [(2, 2)]
    assert (proof.behaviour[0].line, proof.behaviour[0].other) == (2, "returns ''")


def test_a_crash_that_is_mended_only_for_the_tests_input_is_found(measured):
    old = "def mean(total, count):\n    return total / count\n"
    new = "def mean(total, count):\n    return total and total / count\n"
    rival = "def mean(total, count):\n    return count and total / count\n"
    proof = measured(old, new, checking("mean(0, 0) == 0", "mean(6, 2) == 3"), rivals=[rival]).proof
    assert proof.reasons[0].startswith("`mean(1, 0)` still raises `ZeroDivisionError`")
    assert [(one.call, one.other) for one in proof.disagreements] == [("mean(1, 0)", "returns 0")]


def test_a_value_that_the_test_computes_is_its_own_too_but_one_that_the_fix_does_not_need_is_not(measured):
    old, claim = "def fee(items):\n    return 5\n", checking("fee('ab' * 7) == 0")
    special = measured(old, "def fee(items):\n    return 0 if len(items) == 14 else 5\n", claim).proof
    assert special.reasons[0] == (
        "Line 2 of shop.py compares against `14`, the very value that it meets in the test that shows the fix."
    )
    assert not measured(old, "def fee(items):\n    return 5 if len(items) == 99 else 0\n", claim).proof.patterns


def test_rivals_that_differ_only_without_one_of_the_inputs_words_are_told_apart(measured):
    old = "def fee(order):\n    return 5\n"
    new, rival = (old.replace("5", f"0 if order.count({word!r}) else 5") for word in ("gift", "big"))
    proof = measured(old, new, checking("fee('one big gift box') == 0"), rivals=[rival]).proof
    assert [one.call for one in proof.disagreements] == ["fee('one big box')"]


def test_replay_tries_a_float_and_a_negative_time_and_compares_iterators_by_their_items(measured):
    old = """\
        def size(count: float):
            return "%d B" % count
        def seconds(delta):
            return abs(delta).seconds
        def letters(text):
            return iter(text)
    """
    new = old.replace('"%d B" % count', 'f"{count} B"').replace("abs(delta)", "delta")
    new = new.replace("return iter(text)", "yield from text")
    test = checking("size(3) == '3 B'", "seconds(timedelta(seconds=4)) == 4", "list(letters('a')) == ['a']")
    proof = measured(old, new, f"from datetime import timedelta\n{test}").proof
    calls = {change.call for change in proof.behaviour}
    assert calls == {"size(3.0)", "seconds(datetime.timedelta(days=-1, seconds=86396))"}


def test_replay_shows_no_secret_takes_no_chance_for_a_change_and_leaves_files_alone(measured, tmp_path):
    (notes := tmp_path / "notes").write_text("kept")
    old = """\
        import os, time
        def initial(key):
            return key[:1] + key[4:]
        def stamp(n):
            return time.time_ns()
        def drop(folder, really):
            return really and os.remove(os.path.join(folder, "notes"))
        def fee(weight):
            return 5
    """
    new = old.replace("key[:1]", "key[1]").replace("_ns()", "_ns() or n").replace("return 5", "return 0")
    test = checking("initial(os.environ['KEY'])", "stamp(1)", f"not drop({str(tmp_path)!r}, False)", "fee(1) == 0")
    report = measured(old, new, test, settings={"test_env": {"KEY": SecretStr("hunter2-hunter3")}})
    assert "replayed before and after" in report.proof.summary
    assert "unter" not in report.model_dump_json() and str(tmp_path) not in report.model_dump_json()
    assert not any(change.call.startswith("stamp") for change in report.proof.behaviour)
    assert notes.read_text() == "kept"


def test_with_no_time_it_is_unknown_unless_a_pattern_makes_it_weak(measured):
    report = measured(SHIPPING, FREE, checking("fee(11) == 0"), seconds=0)
    assert (report.verdict, report.proof.strength) == ("fixed", "unknown") and "proof_seconds" in report.notices[0]
    special = FREE.replace("> 10", "== 11")
    assert measured(SHIPPING, special, checking("fee(11) == 0"), seconds=0).proof.strength == "weak"


@pytest.mark.parametrize("error", [SandboxFault("No room in {home}."), KeyError("{home}")])
def test_a_fault_gives_unknown_and_a_notice(measured, monkeypatch, settings, error):
    def broken(*_, **__):
        raise type(error)(error.args[0].format(home=settings.home))

    monkeypatch.setattr(measure, "open_warm_session", broken)
    report = measured(SHIPPING, FREE, checking("fee(11) == 0"))
    assert (report.verdict, report.proof.strength) == ("fixed", "unknown") and "<data>" in report.notices[0]


def test_a_pause_is_not_taken_for_a_fault(measured):
    class Pausing(Monitor):
        def check(self):
            raise Stopped

    with pytest.raises(Stopped):
        measured(SHIPPING, FREE, checking("fee(11) == 0"), monitor=Pausing())


def test_a_mutant_that_changes_only_a_private_attribute_is_not_taken_for_harmless(measured):
    old = "class Lease:\n    def __init__(self, hours):\n        self._seconds = hours.seconds\n"
    proof = measured(old, old.replace("hours.seconds", "hours * 60"), checking("Lease(2)")).proof
    assert proof.strength == "weak"
    assert proof.reasons[0].startswith("No test notices if")


def test_a_proof_is_not_strong_where_no_mutant_is_caught_though_all_look_alike(measured):
    old = "def connect(minutes):\n    print(minutes.seconds)\n"
    proof = measured(old, old.replace(".seconds", " * 60"), checking("not connect(2)")).proof
    assert proof.strength == "weak"
    assert proof.reasons[0].startswith("No mutant of `connect` was caught.")


@pytest.mark.parametrize(("claim", "strength"), [("True", "weak"), ("Order(count=3) and refused(11)", "strong")])
def test_a_limit_in_an_annotation_needs_a_test(measured, claim, strength):
    old = """\
        from typing import Annotated
        class Order:
            count: Annotated[int, 1000]
            def __init__(self, count): ...
        def refused(count):
            return count > Order.__annotations__["count"].__metadata__[0]
        def fee(weight):
            return 5
    """
    new = old.replace("1000", "10").replace("return 5", "return 0")
    assert measured(old, new, checking("fee(1) == 0", claim)).proof.strength == strength


def test_a_line_that_runs_in_another_program_is_run_and_its_mutants_are_tried(measured):
    old = "import sys\ndef main():\n    print(5)\nif __name__ == '__main__':\n    main()\n"
    new = old.replace("    print(5)", "    if sys.argv[1:]:\n        sys.exit()\n    print(7)")
    test = (
        "import subprocess, sys\ndef test_it():\n"
        "    assert subprocess.check_output([sys.executable, 'shop.py'], env={}) == b'7\\n'\n"
    )
    proof = measured(old, new, test).proof
    assert [line.line for line in proof.uncovered] == [4]
    assert {survivor.line for survivor in proof.survivors} == {3}
    assert "they catch" in proof.summary


@pytest.mark.parametrize("quick_seconds", [0, 100], ids=["long suite", "quick suite"])
def test_a_mutant_is_tried_on_the_tests_that_get_its_result_from_a_cache(measured, monkeypatch, quick_seconds):
    monkeypatch.setattr(experiments, "QUICK_SUITE_SECONDS", quick_seconds)
    old = "import functools\n@functools.cache\ndef rates():\n    return {}\ndef high():\n    return rates()['high']\n"
    files = {"tests/test_zz.py": "import shop\ndef test_high():\n    assert shop.high() == 19\n"}
    proof = measured(old, old.replace("{}", "{'high': 19}"), checking("'high' in rates()"), files).proof
    assert (proof.strength, proof.survivors) == ("strong", ())


def test_callers_that_are_too_many_to_look_through_are_unknown(make_tree, monkeypatch):
    monkeypatch.setattr(callers, "_MOST_BYTES", 30)
    found = callers.Callers(make_tree({"a.py": "def few(): pass\n", "b.py": "many()\n" * 10}))
    assert found.of("few") == {"a.py": set()}
    assert found.of("many") is None


def test_what_a_narrowed_suite_did_not_run_is_unknown(measured):
    extent = Extent(ran=1, total=2, left_out=(LeftOut(reason="budget", files={"tests/test_far.py": 1}),))
    files = {"tests/test_far.py": checking("fee(1) == 3")}
    new = FREE.replace("return 5", "return 3")
    proof = measured(SHIPPING, new, checking("fee(11) == 0"), files, reported={"extent": extent}).proof
    assert (proof.strength, proof.uncovered) == ("unknown", ())


def test_a_refactoring_that_its_tests_hold_in_place_is_strong(measured):
    old, new = "def fee(weight):\n    return weight + weight\n", "def fee(weight):\n    return 2 * weight\n"
    files = {"tests/test_shop.py": checking("fee(7) == 14")}
    proof = measured(old, new, "", files, reported={"fixed": ()}, policy=CHECK).proof
    assert (proof.strength, proof.reasons) == ("strong", ())
    assert proof.summary.startswith("the tests run the changed statement and catch ")
    assert proof.summary.endswith("calls behave as before")


def test_a_refactoring_that_changes_a_result_is_weak(measured):
    old, new = "def fee(weight):\n    return abs(weight) * 2\n", "def fee(weight):\n    return weight * 2\n"
    files = {"tests/test_shop.py": checking("fee(7) == 14")}
    proof = measured(old, new, "", files, reported={"fixed": ()}, policy=CHECK).proof
    assert proof.reasons == ("`fee(-7)` returned `14` and now returns `-14`.",)


def test_a_call_that_cannot_be_pasted_is_shown_by_its_test(measured):
    old = "class Cart:\n    def first(self, text):\n        return text[:1]\n"
    proof = measured(old, old.replace("[:1]", "[0]"), checking("Cart().first('ab') == 'a'")).proof
    assert proof.reasons[0] == (
        "`Cart.first(...)`, as `test_it` calls it but with `''` for `'ab'` in `text`, "
        "returned `''` and now raises `IndexError`."
    )


SKIPPED = "import pytest, shop\n@pytest.mark.skip\ndef test_light():\n    assert shop.fee(1) == 3\n"


def test_a_remark_does_not_speak_for_other_platforms_or_count_their_try_as_run(measured):
    branch = (
        "    if sys.platform == 'plan9':\n        try:\n            return 1\n        finally:\n            print()\n"
    )
    old = "import sys\ndef fee(weight):\n    return 5\n"
    new = f"import sys\ndef fee(weight):\n{branch}    return 0\n"
    proof = measured(old, new, checking("fee(11) == 0")).proof
    assert proof.uncovered[0].message == "On this platform and Python, no test runs line 5 of shop.py."
    assert "run 2 of 4 changed statements" in proof.summary


def test_a_remark_does_not_speak_for_skipped_tests(measured):
    after = TestRun(outcomes={"tests/test_far.py::test_light": "skipped", "tests/test_other.py::test_it": "skipped"})
    files = {"tests/test_far.py": SKIPPED, "tests/test_other.py": SKIPPED.replace("shop", "os")}
    new = FREE.replace("return 5", "return 3")
    proof = measured(SHIPPING, new, checking("fee(11) == 0"), files, reported={"after": after}).proof
    assert [line.message for line in proof.uncovered] == [
        "1 test was skipped, and no other test runs line 4 of shop.py."
    ]


@pytest.mark.parametrize(("old_test", "is_named"), [(SKIPPED.replace("3", "5"), True), ("# Old\n" + SKIPPED, False)])
def test_a_skipped_test_that_the_change_edits_is_missing_evidence(make_tree, runner_with, old_test, is_named):
    base = make_tree({"shop.py": SHIPPING, "test_shop.py": old_test})
    candidate = base.with_files({"shop.py": FREE.encode(), "test_shop.py": SKIPPED.encode()})
    run = TestRun(outcomes={"test_shop.py::test_light": "skipped"})
    report = TestReport(verdict="no_regressions", summary="", before=run, after=run)
    proof = with_proof(base, candidate, report, Checks(), runner_with(), policy=CHECK, seconds=0).proof
    reason = "The change adds or edits test_shop.py::test_light, which pytest skipped."
    assert (reason in proof.reasons) is is_named


def test_a_call_that_differs_is_placed_in_its_own_function_though_that_only_lost_a_line(measured):
    old = "def fee(weight):\n    weight = abs(weight)\n    return weight\n\ndef tax():\n    return 1\n"
    new = "def fee(weight):\n    return weight\n\ndef tax():\n    return 2 - 1\n"
    files = {"tests/test_shop.py": checking("fee(7) == 7", "tax() == 1")}
    proof = measured(old, new, "", files, reported={"fixed": ()}, policy=CHECK).proof
    assert [difference.line for difference in proof.behaviour] == [2]
