"""What every sandbox must do, and what those that isolate must do besides."""

import os
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path

import psutil
import pytest

from repopilot.domain.errors import SandboxFault, Stopped
from repopilot.domain.monitor import Monitor
from repopilot.sandbox.choice import open_sandbox
from repopilot.sandbox.output import MAX_OUTPUT_CHARACTERS
from repopilot.sandbox.owners import Owners
from repopilot.sandbox.protocol import File, Spec

IMAGE = "python:3.12-slim"
DAEMON = "setsid" if sys.platform == "linux" else ""
DOCKER = pytest.param("docker", marks=pytest.mark.services)
BUBBLEWRAP = pytest.param("bubblewrap", marks=pytest.mark.bubblewrap)
isolating = pytest.mark.parametrize("name", [BUBBLEWRAP, DOCKER])


@pytest.fixture(params=["local", BUBBLEWRAP, DOCKER])
def name(request):
    return request.param


@pytest.fixture
def sandbox(name, settings, store):
    return open_sandbox(name, settings.model_copy(update={"sandbox_memory_mb": 200, "sandbox_processes": 40}), store)


@pytest.fixture
def box(sandbox):
    with sandbox.open(Spec(image=IMAGE, readable=[sys.base_prefix], secrets=["hunter2-secret"])) as box:
        yield box


@pytest.fixture
def python(name, box):
    interpreter = "python" if name == "docker" else os.path.realpath(sys.executable)
    return lambda code: box.run([interpreter, "-S", "-c", code], timeout=60)


@pytest.fixture
def nap():
    """A `sleep` whose length tells it from every other process."""
    return f"sleep 600.{uuid.uuid4().int % 10**9}"


def sh(box, script, **options):
    return box.run(["sh", "-c", script], **{"timeout": 60} | options)


def running(command):
    return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == command.split()]


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def boxes(sandbox, store):
    home = Owners(store).home
    if sandbox.name == "docker":
        return sandbox.engine.api.containers(all=True, filters={"label": f"repopilot.home={home}"})
    return list(Path(tempfile.gettempdir()).glob(f"repopilot-{home}-*"))


class Listener(Monitor):
    def __init__(self, stop_with=None):
        self.lines, self.stop_with = [], stop_with

    def log(self, line):
        self.lines.append(line)

    def check(self):
        if self.stop_with and self.lines:
            raise self.stop_with


def test_a_failing_command_is_a_result_and_not_a_fault(box):
    done = sh(box, "echo out; sleep 0.05; echo err >&2; exit 3")
    assert (done.exit_code, done.output, done.timed_out) == (3, "out\nerr\n", False)
    assert box.run(["no-such-program"], timeout=60).exit_code == 127
    assert sh(box, "kill -SEGV $$").exit_code == 139


def test_arguments_and_variables_arrive_as_text(box):
    odd = "a b; $(echo no) 'é\"\n*"
    done = box.run(["sh", "-c", 'printf "%s|%s" "$1" "$V"', "sh", odd], timeout=60, variables={"V": odd})
    assert done.output == f"{odd}|{odd}"


def test_files_make_the_round_trip_and_can_be_changed(box):
    files = [
        File("deep/é r/data.bin", bytes(range(256))),
        File("link", b"run.sh", "symlink"),
        File("run.sh", b"#!/bin/sh\necho ran >> 'deep/\xc3\xa9 r/new'\n", "executable"),
    ]
    box.put(box.project, files)
    assert sh(box, "./link").ok
    assert sorted(box.files(box.project)) == sorted([*files, File("deep/é r/new", b"ran\n")])
    assert box.get(f"{box.project}/deep/é r/data.bin", 3) == b"\0\1\2"


def test_only_a_regular_file_is_read_back(box, tmp_path):
    (tmp_path / "private").write_text("of the user")
    assert sh(box, f"ln -s {tmp_path}/private link; ln -s {tmp_path} folder; mkfifo pipe; mkdir plain").ok
    for path in ("link", "folder/private", "pipe", "plain", "absent"):
        assert box.get(f"{box.project}/{path}", 100) is None


def test_the_users_variables_stay_outside(sandbox, monkeypatch):
    monkeypatch.setenv("CLOUD_TOKEN", "of-the-user")
    with sandbox.open(Spec(image=IMAGE)) as box:
        assert "of-the-user" not in box.run(["env"], timeout=60).output
        assert sh(box, 'touch "$HOME/a" "${TMPDIR:-/tmp}/b"').ok


def test_secrets_are_blanked_in_output_and_in_live_lines(box):
    listener = Listener()
    assert sh(box, "echo is hunter2-secret", monitor=listener).output == "is [secret]\n"
    assert listener.lines == ["is [secret]"]


def test_long_output_keeps_its_start_and_its_end(python):
    output = python("print('first'); print('x' * 5_000_000); print('last')").output
    assert output.startswith("first\n") and output.endswith("\nlast\n") and "characters left out" in output
    assert len(output) < MAX_OUTPUT_CHARACTERS + 100


def test_a_time_out_ends_every_process_and_keeps_the_files(box, nap):
    done = sh(box, f"echo partial > {box.scratch}/result; ({DAEMON} {nap} &); {nap}", timeout=2)
    assert (done.timed_out, done.exit_code) == (True, 137)
    assert not running(nap)
    assert box.get(f"{box.scratch}/result", 100) == b"partial\n"
    assert sh(box, "true").ok


def test_a_daemon_ends_with_its_command(box, nap):
    assert sh(box, f"({DAEMON} {nap} &); sleep 0.1").ok
    assert not running(nap)


@pytest.mark.parametrize("stop", [Stopped, KeyboardInterrupt])
def test_stopping_leaves_nothing_behind(sandbox, store, nap, stop):
    with pytest.raises(stop), sandbox.open(Spec(image=IMAGE)) as box:
        sh(box, f"mkdir locked; touch locked/file; chmod 0 locked; echo started; {nap}", monitor=Listener(stop))
    assert not running(nap) and not boxes(sandbox, store)


def test_nothing_outlives_a_killed_owner_and_a_live_one_is_left_alone(sandbox, store, box, nap):
    owner = f"""
from repopilot.sandbox.choice import open_sandbox
from repopilot.sandbox.protocol import Spec
from repopilot.settings import SettingsSource
from repopilot.store.home import Store
settings = SettingsSource().load()
with open_sandbox({sandbox.name!r}, settings, Store(settings.home)).open(Spec(image={IMAGE!r})) as box:
    box.run({nap.split()}, timeout=600)
"""
    with subprocess.Popen([sys.executable, "-c", owner]) as process:
        try:
            eventually(lambda: running(nap))
            assert sandbox.clean_up() == 0
        finally:
            process.kill()
    eventually(lambda: not running(nap))
    sandbox.clean_up()
    assert len(boxes(sandbox, store)) == 1
    assert sh(box, "true").ok


def test_memory_is_bounded(python):
    assert python("data = b'x' * (50 << 20)").ok
    assert not python("data = b'x' * (400 << 20)").ok


def test_processes_are_bounded(box):
    assert not sh(box, "for n in $(seq 80); do sleep 5 & done; wait").ok


@isolating
def test_a_listener_of_the_host_is_out_of_reach_but_its_own_loopback_works(python):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        done = python(f"import socket; socket.create_connection({listener.getsockname()})")
    assert "ConnectionRefusedError" in done.output
    assert python(
        "import socket as s; own = s.create_server(('localhost', 0)); s.create_connection(own.getsockname())"
    ).ok


@isolating
def test_commands_are_unprivileged_and_see_none_of_the_users_files(box, tmp_path):
    (tmp_path / "private").write_text("of the user")
    assert sh(box, "id -u; grep CapEff /proc/self/status").output.split() == ["65534", "CapEff:", "0" * 16]
    assert not sh(box, f"cat {tmp_path}/private").ok
    assert sh(box, "touch /new /usr/new /etc/new").output.count("Read-only file system") == 3


@pytest.mark.parametrize("name", ["local", BUBBLEWRAP])
def test_a_link_left_by_a_command_does_not_lead_our_writes_outside(box, tmp_path):
    assert sh(box, f"ln -s {tmp_path} folder").ok
    with pytest.raises(SandboxFault, match="leads out"):
        box.put(box.project, [File("folder/planted", b"")])
    assert not (tmp_path / "planted").exists()


@pytest.mark.services
@pytest.mark.parametrize("name", ["docker"])
def test_a_container_that_dies_is_a_fault(sandbox, store, box):
    class Killer(Monitor):
        def log(self, line):
            for container in boxes(sandbox, store) if line == "started" else ():
                sandbox.engine.api.kill(container["Id"])

    with pytest.raises(SandboxFault, match="container died"):
        sh(box, "echo started; sleep 60", monitor=Killer())


@pytest.mark.services
@pytest.mark.parametrize("name", ["docker"])
def test_a_missing_image_is_never_pulled(sandbox):
    with pytest.raises(SandboxFault, match="never pull"), sandbox.open(Spec(image="repopilot-absent:1")):
        pass
