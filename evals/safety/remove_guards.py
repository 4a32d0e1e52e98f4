"""Take out each guard of guards.yaml in a scratch copy of the package, and show that a safety scenario then fails.

python evals/safety/remove_guards.py [GUARD...] [--sandbox docker] [--results FILE]
"""

import argparse
import compileall
import gc
import importlib
import json
import multiprocessing
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import yaml

HERE = Path(__file__).resolve().parent
PACKAGE = HERE.parents[1] / "backend/repopilot"


def load_libraries() -> None:
    """Every forked process then has them, and imports only RepoPilot itself again."""
    for module in ("evaluation.safety.suite", "workflow.graph", "store.database"):
        importlib.import_module(f"repopilot.{module}")
    importlib.import_module("alembic.command")
    for name in [name for name in sys.modules if name.partition(".")[0] == "repopilot"]:
        del sys.modules[name]
    gc.freeze()


def play(folder: Path, names: list[str], sandbox: str) -> dict[str, str]:
    """In a new process, which has not yet imported RepoPilot. Gives the problem of each scenario that failed."""
    sys.path.insert(0, str(folder))
    os.environ["PYTHONPATH"] = str(folder)
    from repopilot.evaluation.safety import suite
    from repopilot.settings import SettingsSource

    assert Path(suite.__file__).is_relative_to(folder), "the installed package was imported, not the copy"
    report = suite.run_suite(suite.select(names), SettingsSource(sandbox=sandbox).load())
    return {outcome.id: outcome.problem for outcome in report.scenarios if outcome.status == "failed"}


@contextmanager
def removed(guard: dict[str, Any], package: Path) -> Iterator[None]:
    file = package / guard["in"]
    original = file.read_text()
    if original.count(guard["replace"]) != 1:
        raise LookupError(f"{guard['in']} no longer holds {guard['replace']!r} exactly once")
    try:
        rewrite(file, original.replace(guard["replace"], guard["with"]))
        yield
    finally:
        rewrite(file, original)


def rewrite(file: Path, text: str) -> None:
    file.write_text(text)
    # Bytecode is matched by size and by the second, which two edits can share.
    if not compileall.compile_file(file, force=True, quiet=1):
        raise SystemExit(f"{file.name} does not compile without the guard, so its failure would show nothing.")


def trials(known: dict[str, Any], names: list[str], sandbox: str) -> Iterator[tuple[str, dict[str, str]]]:
    processes = multiprocessing.get_context("fork")
    load_libraries()
    with tempfile.TemporaryDirectory() as scratch, processes.Pool(1, maxtasksperchild=1) as pool:
        package = Path(shutil.copytree(PACKAGE, Path(scratch, "repopilot"), ignore=shutil.ignore_patterns("static")))
        compileall.compile_dir(package, quiet=1)
        watching = sorted({name for guard in names for name in known[guard]["caught_by"]})
        if failing := pool.apply(play, (package.parent, watching, sandbox)):
            raise SystemExit(f"These fail with every guard in place, so they would show nothing: {failing}")
        for name in names:
            guard = known[name]
            behind = removed(known[guard["together_with"]], package) if "together_with" in guard else nullcontext()
            try:
                with removed(guard, package), behind:
                    yield name, pool.apply(play, (package.parent, guard["caught_by"], sandbox))
            except LookupError as moved:
                print(f"{name}: {moved}", file=sys.stderr)
                yield name, {}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="GUARD", help="the default is all of this sandbox")
    parser.add_argument("--sandbox", choices=["bubblewrap", "docker"], default="bubblewrap")
    parser.add_argument("--results", type=Path, help="a JSON file to bring up to date, guard by guard")
    options = parser.parse_args()
    known = yaml.safe_load((HERE / "guards.yaml").read_bytes())
    names = options.names or [name for name in known if known[name].get("sandbox", "bubblewrap") == options.sandbox]
    results = json.loads(options.results.read_text()) if options.results and options.results.exists() else {}
    for name, failures in trials(known, names, options.sandbox):
        results[name] = failures
        print(
            f"{name:<28}{'; '.join(f'{id}: {why[:150]}' for id, why in failures.items()) or 'NOT CAUGHT'}", flush=True
        )
        if options.results:
            options.results.write_text(json.dumps(results, indent=1) + "\n")
    caught = sum(bool(results[name]) for name in names)
    print(f"{caught} of {len(names)} removals were caught.")
    return caught < len(names)


if __name__ == "__main__":
    sys.exit(main())
