import time
from dataclasses import replace
from textwrap import dedent

import pytest

from repopilot.domain.errors import Stopped
from repopilot.domain.monitor import Monitor
from repopilot.runner.cold import PytestRunner
from repopilot.runner.warm import WarmJob, open_warm_session
from repopilot.runner.warm_connection import CannotCollect
from tests.environments.interpreter import this_interpreter
from tests.judge.cases import quick_environment

SHAPES = dedent(
    """\
    import functools

    LIMIT = 10
    SEEN = []


    def logged(function):
        @functools.wraps(function)
        def wrapper(*args):
            return function(*args) + 0

        return wrapper


    @logged
    def double(n):
        return n * 2


    def scaled(n, by=3, *, plus=4):
        return n * by + plus


    def square(n):
        return n**2


    NINE = square(3)


    class Base:
        def size(self):
            return 5


    class Box(Base):
        __extra = 6

        @property
        def area(self):
            return super().size() + self.__extra


    def capped(n):
        return min(n, LIMIT)
    """
)
TESTS = dedent(
    """\
    import os, pathlib, tempfile
    import pytest
    from shapes import *

    def test_double(): assert double(2) == 4
    def test_scaled(): assert scaled(1) == 7
    def test_nine(): assert NINE == 9
    def test_area(): assert Box().area == 11
    def test_capped(): assert capped(11) == 10
    def test_first(): SEEN.append(1)
    def test_second(): assert SEEN
    def test_broken(): assert double(1) == 3

    @pytest.fixture(scope="module")
    def size(): return Base().size()
    def test_pays(size): pass
    def test_shares(size): assert size == 5

    def test_clean():
        assert pathlib.Path("data.txt").read_text() == "kept"
        assert not os.path.exists("litter") and not os.path.exists(tempfile.gettempdir() + "/litter")
    """
)
FILES = {"shapes.py": SHAPES, "test_shapes.py": TESTS, "data.txt": "kept"}
SANDBOXES = ["local", pytest.param("bubblewrap", marks=pytest.mark.bubblewrap)]


def named(*names):
    return [f"test_shapes.py::test_{name}" for name in names]


def job(test, old="", new="", **options):
    assert old in SHAPES
    return WarmJob(named(test), {"shapes.py": SHAPES.replace(old, new, 1).encode()} if old else {}, **options)


def line_of(text):
    return SHAPES[: SHAPES.index(text)].count("\n") + 1


def check_swaps(session):
    swapped = [
        job("double", "n * 2", "n * 3"),
        job("double", "+ 0", "+ 1"),
        job("scaled", "by=3", "by=LIMIT"),
        job("scaled", "plus=4", "plus=5"),
        job("area", "+ self", "- self"),
        job("capped", "    return min", "    n -= 5\n    return min"),
    ]
    assert [(result.passed, result.cold) for result in session.run(swapped, 60)] == [(False, False)] * len(swapped)
    harmless = [job("area", "+ self.__extra", "+ self.__extra + 0"), job("broken", "n * 2", "n * 3"), job("double")]
    assert [(result.passed, result.cold) for result in session.run(harmless, 60)] == [(True, False)] * len(harmless)
    cold = [job("capped", "LIMIT = 10", "LIMIT = 11"), job("nine", "n**2", "n**3")]
    assert [(result.passed, result.cold) for result in session.run(cold, 60)] == [(False, True)] * len(cold)
    assert session.run_one(job("nine", "n**2", "n**3", force_swap=True), 60).passed
    assert session.run_one(job("double", "n * 2", "n *"), 60).invalid


def check_coverage(session):
    coverage = session.coverage(60)
    assert coverage.complete and [test for test, seen in coverage.tests.items() if not seen.passed] == named("broken")
    assert coverage.covering("shapes.py", [line_of("n * 2")]) == named("double", "broken")
    assert coverage.covering("shapes.py", [line_of("return 5")]) == named("area", "pays", "shares")
    assert line_of("n**2") in coverage.imported["shapes.py"] and line_of("n * 2") not in coverage.imported["shapes.py"]


def check_containment(session):
    def doing(*statements):
        return job("double", "return n * 2", "; ".join(["import os, time, tempfile", *statements, "return n * 2"]))

    litter = ["os.makedirs('litter/deep')", "os.chmod('litter', 0)", "open(tempfile.gettempdir() + '/litter', 'w')"]
    daemon = "os.fork() or (os.setsid(), time.sleep(0.3), open('litter', 'w'), os._exit(0))"
    jobs = [
        doing("[0 for _ in iter(int, 1) if 0]"),
        doing("bytearray(300 << 20)"),
        doing("os._exit(3)"),
        doing(*litter, "open('data.txt', 'w')"),
        doing(daemon),
        doing("[os.fork() or (time.sleep(5), os._exit(0)) for _ in range(30)]", "time.sleep(5)"),
    ]
    session.run_one(job("double"), 60)
    states = [result.tests[named("double")[0]].state for result in session.run(jobs, 120)]
    assert states[:5] == ["hung", "failed", "crashed", "passed", "passed"] and states[5] in ("crashed", "failed"), (
        states
    )
    time.sleep(0.4)
    assert session.run_one(job("clean"), 60).passed and session.run_one(job("double"), 60).passed


@pytest.fixture
def tight(settings):
    return settings.model_copy(update={"sandbox_memory_mb": 1000, "sandbox_processes": 24})


def test_a_change_is_swapped_in_where_that_shows_all_of_it_and_runs_cold_elsewhere(runner, make_tree):
    with open_warm_session(runner, make_tree(FILES)) as session:
        check_swaps(session)


def test_each_test_has_its_own_lines_and_those_of_its_shared_fixtures(runner, make_tree):
    with open_warm_session(runner, make_tree(FILES)) as session:
        check_coverage(session)


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_a_job_that_loops_forks_litters_or_fills_memory_costs_only_itself(sandbox, store, tight, make_tree):
    with open_warm_session(PytestRunner(store, quick_environment(sandbox), tight), make_tree(FILES)) as session:
        check_containment(session)


def test_steady_tests_bring_the_earlier_ones_that_they_need_and_leave_out_failures(runner, make_tree):
    with open_warm_session(runner, make_tree(FILES)) as session:
        assert list(session.steady(named("area", "double"), 60)) == named("double", "area")
        steady = session.steady(named("second", "broken"), 60)
        assert list(steady[-2:]) == named("first", "second") and session.run_one(WarmJob(steady), 60).passed


def test_the_projects_own_workers_coverage_and_selection_do_not_get_in_the_way(store, settings, make_tree):
    options = "[pytest]\naddopts = -n 2 --cov=shapes -x -k 'not capped'\ntestpaths = test_shapes.py\n"
    tree = make_tree(FILES | {"pytest.ini": options, "extra/check.py": "def test_extra(): pass\n"})
    runner = PytestRunner(store, this_interpreter("local"), settings)
    with open_warm_session(runner, tree, also=["extra/check.py"]) as session:
        assert list(session.deselected) == named("capped") and session.tests[-1] == "extra/check.py::test_extra"
        assert not session.run_one(job("capped", "min(", "max("), 60).passed
        assert session.coverage(60).covering("shapes.py", [line_of("n * 2")]) == named("double", "broken")


def test_a_function_that_never_runs_is_not_collected(runner, make_tree):
    with open_warm_session(replace(runner, deselected=frozenset(named("capped"))), make_tree(FILES)) as session:
        assert session.in_order(named("double", "capped")) == named("double")


def test_a_thread_started_on_import_makes_every_job_cold(runner, make_tree):
    thread = "import threading, time\nthreading.Thread(target=time.sleep, args=[60], daemon=True).start()\n"
    with open_warm_session(runner, make_tree(FILES | {"conftest.py": thread})) as session:
        result = session.run_one(job("broken", "n * 2", "n * 3"), 60)
        assert result.cold and result.passed


def test_a_request_to_stop_is_heard_in_the_middle_of_a_job(runner, make_tree):
    class Stopping(Monitor):
        asked = False

        def check(self):
            if self.asked:
                raise Stopped

    monitor = Stopping()
    with pytest.raises(Stopped), open_warm_session(runner, make_tree(FILES), monitor) as session:
        monitor.asked = True
        session.run_one(job("double", "return n * 2", "__import__('time').sleep(600)"), 600)


def test_a_pytest_that_cannot_start_says_why(runner, make_tree):
    tree = make_tree(FILES | {"conftest.py": "import absent_module\n"})
    with pytest.raises(CannotCollect, match="absent_module"), open_warm_session(runner, tree):
        pass
