"""A real Dask scheduler and its workers, each a process of its own on loopback."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

ROOT = Path(__file__).parents[2]
_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


@contextmanager
def cluster(folder, workers=2):
    """Each worker has a folder and a data folder of its own, as on another machine."""
    processes = []

    def start(name, *arguments):
        (place := folder / name).mkdir(parents=True)
        variables = os.environ | {"PYTHONPATH": str(ROOT), "REPOPILOT_HOME": str(place / "home")}
        command = [sys.executable, "-m", "dask", *arguments, *_LOOPBACK]
        with (place / "log").open("w") as log:
            processes.append(subprocess.Popen(command, cwd=place, env=variables, stdout=log, stderr=log))

    try:
        file = folder / "scheduler.json"
        start("scheduler", "scheduler", "--port", "0", "--scheduler-file", file)
        address = json.loads(wait_until(lambda: file.exists() and file.read_text()))["address"]
        for number in range(workers):
            start(f"worker-{number}", "worker", address, "--nthreads", "1", "--no-nanny")
        wait_until(lambda: (folder / "scheduler/log").read_text().count("Starting worker compute stream") == workers)
        yield SimpleNamespace(address=address, scheduler=processes[0], workers=processes[1:])
    finally:
        for process in processes:
            process.kill()
            process.wait()
