"""Strike repairs with one kind of fault, again and again, and check each after every strike.

    python -m evals.faults.campaign kill --points 200 --out /tmp/faults

Each finished run adds a line to OUT/KIND.jsonl, and the same command goes on from there. Linux only; `disk` needs root.
"""

import argparse
import gc
import json
import os
import random
import shutil
import sys
import tempfile
import time
import traceback
from collections import Counter
from multiprocessing import Pipe
from pathlib import Path

from evals.faults.hazards import HAZARDS, remember_pytest
from evals.faults.repair_steps import ScriptedRepair
from repopilot.domain.errors import RepoPilotError
from tests.workflow.steps import retrying_script

_MOST_STRIKES_A_RUN = 40
_PATIENCE_SECONDS = 300


class Violation(Exception):
    pass


def forked(repair, work):
    """What `work(tell)` told, and its result if it lived. A fork spares each strike two seconds of imports."""
    reading, writing = Pipe(duplex=False)
    if not (child := os.fork()):
        try:
            repair.enter()
            writing.send(("result", work(lambda news: writing.send(("told", news)))))
        except BaseException:
            writing.send(("crash", traceback.format_exc()))
        os._exit(0)
    writing.close()
    heard = []
    try:
        while reading.poll(_PATIENCE_SECONDS):
            heard.append(reading.recv())
        os.kill(child, 9)
        raise Violation("it hung")
    except EOFError:
        pass
    finally:
        os.waitpid(child, 0)
    if crash := dict(heard).get("crash"):
        raise Violation(crash)
    return [news for kind, news in heard if kind == "told"], dict(heard).get("result", "killed")


def drive(hazard, chance, tell):
    provider = hazard.provider()
    if chance:
        hazard.arm(chance, lambda: tell("struck"))
    try:
        reason = hazard.repair.go_on(provider, tell)
    except (RepoPilotError, OSError):  # Every interface shows these as one paragraph.
        return "refused"
    return "paused" if reason else "finished"


def strike_one_run(hazard, seed, most, strikes):
    repair, recorded, granted, outcome = hazard.repair, set(), [], None
    forked(repair, lambda _: hazard.prepare())
    while outcome != "finished":
        chance = random.Random(f"{seed}/{len(strikes)}") if len(strikes) < most else None
        told, outcome = forked(repair, lambda tell, chance=chance: drive(hazard, chance, tell))
        hazard.mend()
        granted += [news for news in told if news != "struck"]
        _, (stage, recorded) = forked(repair, lambda _, before=(recorded, granted): repair.inspect(*before))
        if "struck" in told:
            strikes.append({"stage": stage, "outcome": outcome})
        elif outcome != "finished":
            raise Violation(f"with no fault, it was {outcome} at {stage}")
    forked(repair, lambda _: hazard.conclude())


def one_run(kind, seed, most):
    repair, strikes, violation = ScriptedRepair(Path(tempfile.mkdtemp(prefix="faults-"))), [], None
    hazard = HAZARDS[kind](repair)
    try:
        with hazard.surrounding():
            strike_one_run(hazard, seed, most, strikes)
    except Violation as error:
        violation = str(error)
        print(f"Run {seed}: {violation}", file=sys.stderr)
    shutil.rmtree(repair.folder)
    return {"seed": seed, "strikes": strikes, "violation": violation}


def warm_up():
    """A repair with no fault, which also loads all that the forks will need."""
    remember_pytest()
    with tempfile.TemporaryDirectory(prefix="faults-") as folder:
        repair = ScriptedRepair(Path(folder))
        repair.enter()
        repair.prepare()
        repair.go_on(retrying_script(), lambda _: None)
        repair.inspect(set(), [])
        repair.conclude()
    tempfile.tempdir = None
    gc.collect()
    gc.freeze()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=HAZARDS)
    parser.add_argument("--points", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seed", default="1")
    parser.add_argument("--stop-after", type=float, default=float("inf"), help="begin no run after these seconds")
    options = parser.parse_args()
    warm_up()

    options.out.mkdir(parents=True, exist_ok=True)
    file, deadline = options.out / f"{options.kind}.jsonl", time.monotonic() + options.stop_after
    runs = [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []
    while (left := options.points - sum(len(run["strikes"]) for run in runs)) > 0 and time.monotonic() < deadline:
        runs.append(one_run(options.kind, f"{options.seed}/{len(runs)}", min(left, _MOST_STRIKES_A_RUN)))
        with file.open("a") as lines:
            print(json.dumps(runs[-1]), file=lines)
        if runs[-1]["violation"]:
            break

    strikes, violations = [s for run in runs for s in run["strikes"]], sum(bool(run["violation"]) for run in runs)
    print(f"{options.kind}: {len(strikes)} strikes in {len(runs)} runs, {violations} violations")
    for field in ("stage", "outcome"):
        print(f"  by {field}: {dict(Counter(strike[field] for strike in strikes).most_common())}")
    sys.exit(1 if violations else 3 if left > 0 else 0)


if __name__ == "__main__":
    main()
