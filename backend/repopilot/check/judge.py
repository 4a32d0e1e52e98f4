"""A check from end to end: read both sides, find their environments, test, weigh the proof, sign and write."""

import secrets
from collections.abc import Iterator
from pathlib import Path

from repopilot.check.annotations import sarif
from repopilot.check.environments import side_environments
from repopilot.check.failures import failing_functions
from repopilot.check.report import markdown
from repopilot.check.request import CheckRequest
from repopilot.check.result import RESULT_FILE, SARIF_FILE, CheckResult, ProofKind, ProofRemark
from repopilot.check.sides import SideReader, Sides
from repopilot.diffs.changes import changed_files
from repopilot.diffs.writing import tree_diff
from repopilot.domain.environment import Environment
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.domain.proof import LineRemark, Proof
from repopilot.domain.report import TestReport
from repopilot.environments.catalog import locate_project
from repopilot.proof.export import signed_files, write_files
from repopilot.proof.receipt import GENERATOR, CheckReceipt
from repopilot.proof.signing import signer
from repopilot.sandbox.choice import fallback_notice
from repopilot.settings import Settings, SettingsSource
from repopilot.source.paths import is_secret
from repopilot.store.home import Store
from repopilot.strength.measure import with_proof
from repopilot.testing.evaluate import evaluate
from repopilot.testing.runner import PytestRunner
from repopilot.testing.scrubbing import Scrubber
from repopilot.testing.summaries import listed


def check_change(
    path: Path | str,
    request: CheckRequest,
    source: SettingsSource,
    *,
    out: Path | None = None,
    monitor: Monitor = SILENT,
) -> CheckResult:
    """Every verdict is a result, with its files in `out` or in the data folder. An error means that no test ran."""
    store = Store(source.load().home)
    location = locate_project(Path(path), store)
    root, settings = location.root, source.load(location.root)
    if location.notice:
        monitor.notice(location.notice)
    check_id = secrets.token_hex(6)
    directory = (out or store.folder("checks") / check_id).resolve()
    # Whatever would keep the report from being written must show before the tests have taken their time.
    key = signer(store, settings)
    sides = SideReader(root, request, settings, store, monitor, directory).read()
    if out:
        write_files({}, directory)
    on_base, on_head = side_environments(location, sides, request, source, store, monitor)
    report = _test(sides, request, on_base, on_head, settings, store, monitor)
    receipt = CheckReceipt(
        generator=GENERATOR,
        repository=root.name,
        approved_by="nobody",
        change=sides.change,
        snapshot=sides.base.snapshot,
        changed={path: sides.head.files.get(path) for path in sides.base.changed_paths(sides.head)},
        checks=request.checks,
        environment=on_head.description,
        base_environment=None if on_base.id == on_head.id else on_base.description,
        tests=report,
        fallbacks=tuple(map(Scrubber(settings, root), _caveats(sides, on_base, on_head))),
    )
    result = _result(check_id, receipt, sides, directory, key)
    files = signed_files(receipt, tree_diff(sides.base, sides.head), markdown(result).encode(), store, settings)
    files |= {SARIF_FILE: sarif(result).encode(), RESULT_FILE: result.model_dump_json(indent=2).encode()}
    write_files(files, directory)
    return result


def _test(
    sides: Sides,
    request: CheckRequest,
    on_base: Environment,
    on_head: Environment,
    settings: Settings,
    store: Store,
    monitor: Monitor,
) -> TestReport:
    base, head, checks = sides.base, sides.head, request.checks
    runner = PytestRunner(store, on_head, settings)
    base_runner = None if on_base.id == on_head.id else PytestRunner(store, on_base, settings)
    report = evaluate(base, head, checks, runner, monitor, base_runner=base_runner)
    if settings.proof_seconds == 0:
        return report
    return with_proof(base, head, report, checks, runner, monitor=monitor, base_runner=base_runner)


def _caveats(sides: Sides, on_base: Environment, on_head: Environment) -> Iterator[str]:
    if on_base.id != on_head.id:
        yield "The change alters what the environment is built from, so each side ran in its own."
    if on_head.sandbox == "local":
        yield fallback_notice("local") or ""
    yield from on_head.notices
    changed = sides.base.changed_paths(sides.head)
    if private := [path for path in changed if is_secret(path) and path in sides.head.files]:
        yield f"The change holds {listed(private)}, which may be secret. Read fix.patch before you share it."
    for skipped in sides.head.snapshot.skipped:
        if skipped.reason.startswith(("a submodule", "larger")):
            yield f"{skipped.path} was neither compared nor given to the tests: it is {skipped.reason}."


def _result(check_id: str, receipt: CheckReceipt, sides: Sides, directory: Path, key: str) -> CheckResult:
    report = receipt.tests
    proof = report.proof or Proof(strength="unknown")
    return CheckResult(
        format=1,
        id=check_id,
        verdict=report.verdict,
        summary=report.summary,
        proof=report.proof.strength if report.proof else None,
        reasons=(report.summary,) if report.verdict in ("failed", "inconclusive") else proof.reasons,
        proof_summary=proof.summary,
        change=receipt.change,
        prefix=receipt.snapshot.prefix,
        files=changed_files(sides.base, sides.head),
        fixed=report.fixed,
        broken=report.broken,
        changed_tests=report.changed_tests,
        dropped_tests=report.dropped_tests,
        flaky=report.flaky,
        already_failing=report.already_failing,
        broken_functions=failing_functions(report.broken, report, sides),
        changed_functions=failing_functions(report.changed_tests, report, sides),
        uncovered=proof.uncovered,
        remarks=tuple(_remarks(proof)),
        findings=report.findings,
        before=report.before.counts,
        after=report.after.counts,
        python=receipt.environment.python,
        sandbox=receipt.environment.sandbox,
        notices=tuple(dict.fromkeys((*report.notices, *receipt.fallbacks))),
        directory=directory,
        signer=key,
    )


def _remarks(proof: Proof) -> Iterator[ProofRemark]:
    """A survivor that was not seen to behave differently may mean the same, so only the receipt has it."""
    kinds: dict[ProofKind, tuple[LineRemark, ...]] = {
        "pattern": proof.patterns,
        "behaviour": proof.behaviour,
        "survivor": tuple(survivor for survivor in proof.survivors if survivor.shown_by),
        "unneeded": proof.unneeded,
    }
    for kind, remarks in kinds.items():
        yield from (ProofRemark(kind=kind, path=each.path, line=each.line, message=each.message) for each in remarks)
