"""Build each frozen release with `repopilot env build` and with `pip install -e . pytest`, and compare.

    python evals/environments/measure.py RESULTS_FOLDER

Each build leaves one file in that folder and is not repeated, so the script can be stopped and started again.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from repopilot.domain.monitor import SILENT
from repopilot.environments.build_sandbox import discard, new_name, open_build_sandbox
from repopilot.environments.catalog import remove_environment
from repopilot.environments.index_settings import read_index_settings
from repopilot.environments.recipe.pythons import PythonChoice
from repopilot.evaluation.intervals import proportion
from repopilot.evaluation.releases import Release, fetch_release
from repopilot.sandbox.workspace import files_of
from repopilot.settings import SettingsSource
from repopilot.source.snapshots import take_snapshot
from repopilot.store.home import Store

BASELINE_PYTHON = "3.12"
BASELINE_SECONDS = 300


def stopwatch():
    """Processor time is the steadier on a busy machine, but counts nothing that happens inside Docker."""
    started, used = time.monotonic(), sum(os.times()[:4])
    return lambda: {"seconds": time.monotonic() - started, "cpu_seconds": sum(os.times()[:4]) - used}


def repopilot(*arguments):
    elapsed = stopwatch()
    command = [sys.executable, "-m", "repopilot", *map(str, arguments), "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    return json.loads(done.stdout or json.dumps({"error": done.stderr})), elapsed()


def with_recipe(root, row, options, settings, store):
    flags = ["--sandbox", options.sandbox]
    if options.dated:
        flags += ["--as-of", row["released"], *(["--python", row["python"]] if "python" in row else [])]
    built, times = repopilot("env", "build", root, *flags, "--rebuild")
    if "error" in built:
        return times | {"error": built["error"]}
    reused, reuse_times = repopilot("env", "build", root, *flags)
    assert reused["id"] == built["id"]
    times |= {f"reuse_{key}": value for key, value in reuse_times.items()}
    remove_environment(built["id"], settings, store)
    return times | {key: built[key] for key in ("tests", "python", "as_of", "notices", "recipe")}


def with_pip(root, row, options, settings, store):
    """In the same sandbox, with the same index and no cache. Unlike ours, its tests may use the network."""
    elapsed, name, access = stopwatch(), new_name(), read_index_settings()
    choice = PythonChoice((BASELINE_PYTHON,))
    with open_build_sandbox(options.sandbox, name, choice, access, settings, store, SILENT) as site:
        box, python = site.box, f"{site.box.installed}/venv/bin/python"
        box.put(box.project, files_of(take_snapshot(store, root)))
        variables = access.grant(box, in_container=options.sandbox == "docker")
        script = f"{site.interpreter} -m venv {box.installed}/venv && {python} -m pip install -e . pytest"
        installed = box.run(["sh", "-c", script], timeout=BASELINE_SECONDS, variables=variables)
        pytest = [python, "-m", "pytest", "--continue-on-collection-errors", f"--junitxml={box.scratch}/junit.xml"]
        ran = box.run(pytest, timeout=BASELINE_SECONDS) if installed.ok else installed
        report = box.get(f"{box.scratch}/junit.xml", 10**9)
        times = elapsed()
    discard(options.sandbox, name, settings, store)
    if report is None:
        return times | {"error": ran.output[-1000:]}
    cases = [{child.tag for child in case} for case in ElementTree.fromstring(report).iter("testcase")]
    failed = sum(bool(tags & {"failure", "error"}) for tags in cases)
    skipped = sum("skipped" in tags and not tags & {"failure", "error"} for tags in cases)
    tests = {"passed": len(cases) - failed - skipped, "failed": failed, "skipped": skipped}
    return times | {"install_seconds": installed.seconds, "tests": tests}


SYSTEMS = {"recipe": with_recipe, "pip": with_pip}


def measure(options, deadline, job):
    row, system = job
    file = options.results / f"{row['package']}-{row['version']}.{system}.json"
    if not file.exists() and time.time() < deadline:
        settings = SettingsSource().load()
        store = Store(settings.home)
        root = fetch_release(store, Release(**{key: row[key] for key in Release.model_fields}))
        result = SYSTEMS[system](root, row, options, settings, store)
        file.write_text(json.dumps(result, indent=2))
        print(file.stem, f"{result['seconds']:.0f} s", result.get("tests", "failed"), flush=True)
    return json.loads(file.read_text()) if file.exists() else None


def share_passing(result):
    tests = result.get("tests") or {"passed": 0}
    return tests["passed"] and tests["passed"] / (tests["passed"] + tests["failed"])


def summarize(system, results):
    def counted(reached):
        successes = sum(reached(share_passing(result)) for result in results)
        share = proportion(successes, len(results))
        return f"{successes} of {len(results)} ({share.value:.0%}, {share.low:.0%} to {share.high:.0%})"

    print(f"{system}: over 80% passing {counted(lambda share: share > 0.8)}")
    print(f"{system}: 95% passing or more {counted(lambda share: share >= 0.95)}")
    print(f"{system}: none failing {counted(lambda share: share == 1)}")
    for key in ("seconds", "cpu_seconds", "install_seconds", "reuse_seconds", "reuse_cpu_seconds"):
        if times := [result[key] for result in results if key in result]:
            print(f"{system}: median {key} {statistics.median(times):.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--releases", type=Path, default=Path(__file__).with_name("releases.jsonl"))
    parser.add_argument("--sandbox", default="bubblewrap")
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--dated", action="store_true", help="pass each row's date, and its Python if it has one")
    parser.add_argument("--stop-after", type=float, default=float("inf"), help="start nothing after these seconds")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    options.results.mkdir(parents=True, exist_ok=True)
    rows = {row["sdist"]: row for row in map(json.loads, options.releases.read_text().splitlines())}.values()
    # Turn about, so that both systems meet the same load on the machine.
    work = [(row, system) for row in rows for system in options.systems]
    with ProcessPoolExecutor(options.jobs) as pool:
        results = list(pool.map(partial(measure, options, time.time() + options.stop_after), work))
    for system in options.systems:
        if found := [result for (_, by), result in zip(work, results, strict=True) if by == system and result]:
            summarize(system, found)
    if None in results:
        sys.exit("Stopped early. Run it again to go on.")


if __name__ == "__main__":
    main()
