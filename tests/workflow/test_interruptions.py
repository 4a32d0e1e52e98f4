import multiprocessing
import os
import shutil
import signal
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count

import pytest

from repopilot.domain.errors import ProviderFault
from repopilot.store.database import Database
from tests.scripted import CALCULATOR_ISSUE, calculator_script
from tests.workflow.steps import approve, retrying_script, service_with, start, verdicts

pytestmark = pytest.mark.usefixtures("remembered_pytest")


def go_on_until_killed(root, progress, forked_pytest):
    """Takes the run further, and dies right after the first write that changes anything beyond `progress`."""
    if forked_pytest:
        forked_pytest.take_over(pytest.MonkeyPatch())
    service, write = service_with(retrying_script()), Database.write

    class DyingWrite:
        def __init__(self, database):
            self.inner = write(database)

        def __enter__(self):
            return self.inner.__enter__()

        def __exit__(self, *error):
            self.inner.__exit__(*error)
            if progress_of(service) not in progress:
                os.kill(os.getpid(), signal.SIGKILL)

    Database.write = lambda database: DyingWrite(database)
    view = service.view("last") if service.runs().total else start(service, root)
    while view.status != "approved":
        view = approve(service, view) if view.pending else service.resume(view.id).run()


def progress_of(service):
    if not service.runs().total:
        return None
    rows = service.context("last").rows
    return (rows.run.stage, rows.run.status, len(rows.steps), rows.attempts, rows.approvals)


def test_a_process_killed_after_every_step_loses_and_repeats_nothing(calculator, forked_pytest):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([__name__, "tests.workflow.preloaded"])
    service, seen, stages = service_with(), [None], set()
    for kills in count():
        process = processes.Process(target=go_on_until_killed, args=(calculator, seen, forked_pytest))
        process.start()
        process.join()
        if process.exitcode == 0:
            break
        assert process.exitcode == -signal.SIGKILL
        assert kills < 80
        view = service.view("last")
        assert view.status in ("paused", "waiting", "approved")
        seen.append(progress_of(service))
        stages.add(view.stage)

    view = service.view("last")
    assert stages >= {"snapshot", "retrieve", "plan", "plan_gate", "patch", "test", "critic", "patch_gate"}
    assert (view.status, verdicts(view)) == ("approved", ["failed", "fixed"])
    assert [approval.gate for approval in view.approvals] == ["plan", "patch"]
    replies = [step for step in service.context("last").rows.steps if step.startswith("reply/")]
    assert len(replies) == len(["plan", "reproduction", "patch", "critique", "patch"])
    assert set(service.export_files("last")) == {"fix.patch", "receipt.json", "report.md"}


def overwrite(home):
    for file in [*home.glob("checkpoints/*"), *home.glob("cache/**/*")]:
        if file.is_file():
            file.write_bytes(b"[]" * 5000)


def garble_rows(home):
    with closing(sqlite3.connect(next(home.glob("checkpoints/*.db")))) as database, database:
        database.execute("UPDATE checkpoints SET checkpoint = x'c1'")


@pytest.mark.parametrize("damage", [lambda home: shutil.rmtree(home / "checkpoints"), overwrite, garble_rows])
def test_lost_or_damaged_checkpoints_cost_nothing(calculator, damage):
    script = calculator_script()
    service = service_with(script)
    view = start(service, calculator)
    damage(service.store.home)
    assert verdicts(approve(service, view)) == ["fixed"]
    assert len(script.asked("plan")) == 1


@pytest.mark.parametrize(("stop", "status"), [("pause", "paused"), ("cancel", "cancelled")])
def test_another_service_stops_a_run_that_is_blocked_in_the_model(calculator, stop, status):
    called, release = threading.Event(), threading.Event()
    script = calculator_script()
    script.replies["plan"].insert(0, lambda _: called.set() or (release.wait(60) and ""))
    job = service_with(script).start(calculator, CALCULATOR_ISSUE)
    with ThreadPoolExecutor(1) as pool:
        driven = pool.submit(job.run)
        assert called.wait(60)
        other = service_with(script)
        assert other.view(job.run_id).status == "running"
        assert getattr(other, stop)(job.run_id).status == driven.result().status == status
        release.set()
    if stop == "pause":
        assert other.resume(job.run_id).run().pending.gate == "plan"
        assert sum(event.kind == "retrieval" for event in other.trace(job.run_id)) == 1


def test_a_run_paused_at_a_gate_comes_back_with_the_same_hash(calculator):
    service = service_with(calculator_script())
    view = start(service, calculator)
    assert service.pause(view.id).pending is None
    assert [run.id for run in service.runs(statuses=["paused"]).items] == [view.id]
    assert service.resume(view.id[:4]).run().pending == view.pending


@pytest.mark.parametrize("asked", ["paused", "cancelled"])
def test_a_request_to_stop_outlives_the_process_that_never_heard_it(calculator, asked):
    service = service_with(calculator_script())
    view = start(service, calculator)
    service.context(view.id).runs.update(view.id, status="running", stop_request=asked)
    view = service.view(view.id)
    assert (view.status, view.interrupted) == (asked, False)
    assert [run.id for run in service.runs(statuses=[asked]).items] == [view.id]


def test_the_trace_has_a_row_for_each_request_and_none_twice(calculator):
    script = calculator_script()
    for purpose in ("plan", "patch"):
        script.replies[purpose].insert(0, ProviderFault("The model is offline."))
    service = service_with(script)
    view = approve(service, service.resume(start(service, calculator).id).run())
    view = service.resume(view.id).run()
    events = service.trace(view.id)
    assert sum(event.kind == "model" for event in events) == len(script.requests) == view.tokens.calls
    steps = [event.summary for event in events if event.kind not in ("model", "run")]
    assert len(steps) == len(set(steps))


def test_a_run_pauses_before_the_call_that_could_pass_its_cap(calculator):
    script = calculator_script()
    service = service_with(script)
    view = start(service, calculator, max_tokens=100)
    assert (view.problem.cause, script.requests) == ("token_limit", [])


def test_a_held_diff_that_was_never_shown_is_not_released_by_pausing_and_resuming(calculator):
    service = service_with(calculator_script())
    view = approve(service, start(service, calculator), automatic=False)
    service.context(view.id).runs.update(view.id, status="running")  # As after a kill that followed the diff.
    view = service.resume(service.pause(view.id).id).run()
    assert (view.paused_for, verdicts(view)) == ("held_diff", [None])
