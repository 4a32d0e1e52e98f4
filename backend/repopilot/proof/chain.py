"""The hash chain from the issue to the final approval, checked link by link. Pure."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from repopilot.diffs.canonical import NotCanonical, read_canonical
from repopilot.domain.errors import Refusal
from repopilot.domain.frozen import Frozen, digest_of, sha256
from repopilot.domain.report import EXPORTABLE, TestRun
from repopilot.domain.run import Approval, Gate, final_hash
from repopilot.proof.receipt import DIFF_FILE, REPORT_FILE, Receipt, Statement, results_of
from repopilot.source.paths import relative_path

_HASHED = ("snapshot", "evidence", "proposal", "environment", "tests")
_NAMED = 5
_BOM = b"\xef\xbb\xbf"

Problems = Iterator[str]


class Link(Frozen):
    name: str
    holds: bool
    detail: str
    """What was found, whether the link holds or not."""


@dataclass(frozen=True)
class ExportedFiles:
    """A statement, and the files that came with it."""

    receipt: Receipt
    digests: dict[str, str]
    """Of the values as they were signed, which may have fields that this version does not know."""
    subjects: dict[str, str]
    files: Mapping[str, bytes]

    @classmethod
    def read(cls, document: Any, files: Mapping[str, bytes]) -> "ExportedFiles":
        """Raises `ValueError` for a document that is not a statement of ours."""
        statement = Statement.model_validate(document, extra="ignore")
        digests = {name: digest_of(document["predicate"][name]) for name in _HASHED}
        digests["issue"] = sha256(statement.predicate.proposal.issue.encode())
        subjects = {subject.name: subject.digest.get("sha256", "") for subject in statement.subject}
        return cls(statement.predicate, digests, subjects, files)


def check_chain(export: ExportedFiles) -> Iterator[Link]:
    """Each link in order, up to the first that is broken."""
    receipt = export.receipt
    chain, base = receipt.chain, receipt.snapshot.base_commit
    links: dict[str, tuple[Callable[[ExportedFiles], Problems], str]] = {
        "issue": (_issue, chain.issue[:12]),
        "snapshot": (_snapshot, chain.snapshot[:12] + (f", on commit {base[:12]}" if base else "")),
        "evidence": (_evidence, chain.evidence[:12]),
        "plan": (_plan, chain.plan[:12]),
        "plan approval": (_plan_approval, describe_approval(receipt.plan_approval)),
        "diff": (_diff, f"{chain.diff[:12]}, changing {', '.join(receipt.patch.paths)}"),
        "environment": (_environment, f"Python {receipt.environment.python} in {receipt.environment.sandbox}"),
        "tests": (_tests, f"{receipt.tests.verdict}: {receipt.tests.summary}"),
        "final approval": (_final_approval, describe_approval(receipt.final_approval)),
    }
    if REPORT_FILE in export.files:
        links["report"] = (_report, f"{REPORT_FILE} is as it was signed")
    for name, (check, found) in links.items():
        problem = next(check(export), None)
        yield Link(name=name, holds=problem is None, detail=problem or found)
        if problem:
            return


def describe_approval(approval: Approval) -> str:
    return f"{approval.by}, {approval.at:%Y-%m-%d %H:%M %Z}" + (", automatic" if approval.automatic else "")


def some_of(names: Collection[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(sorted(names)[:_NAMED]) + more


def conversion(data: bytes, digest: str | None) -> str | None:
    """The usual accident that turned the bytes with this digest into `data`, if one did."""
    unix = data.replace(b"\r\n", b"\n")
    if digest in (sha256(unix), sha256(unix.replace(b"\n", b"\r\n")), sha256(data.replace(b"\r", b"\n"))):
        return "its line ends were converted, as git does under core.autocrlf"
    if digest in (sha256(data.removeprefix(_BOM)), sha256(unix.removeprefix(_BOM))):
        return "an editor added a byte-order mark"
    ended = unix.rstrip() + b"\n"
    if digest in (sha256(data + b"\n"), sha256(ended)):
        return "the newline at its end was changed"
    # A diff spells an unchanged empty line as one space.
    if digest == sha256(b"".join((line.rstrip() or b" ") + b"\n" for line in ended.splitlines())):
        return "the spaces at the ends of its lines were changed, as editors and commit hooks do"
    return None


def _hash(what: str, actual: str, *recorded: str | None) -> Problems:
    for claimed in recorded:
        if claimed != actual:
            yield f"{what} hashes to {actual[:12]}, and the receipt records {(claimed or 'nothing')[:12]}"


def _file(export: ExportedFiles, name: str, *recorded: str) -> Problems:
    data, signed = export.files[name], export.subjects.get(name)
    if sha256(data) != signed:
        cause = conversion(data, signed) or "its content differs"
        yield f"{name} is not the file that was signed: {cause}. Get it again as it was exported"
    yield from _hash(name, sha256(data), *recorded)


def _issue(export: ExportedFiles) -> Problems:
    yield from _hash("the issue", export.digests["issue"], export.receipt.chain.issue)


def _snapshot(export: ExportedFiles) -> Problems:
    receipt = export.receipt
    yield from _hash("the list of files", export.digests["snapshot"], receipt.chain.snapshot, receipt.proposal.snapshot)
    prefix = receipt.snapshot.prefix
    if prefix and not (prefix.endswith("/") and stays_inside(prefix[:-1])):
        yield f"the project's folder {prefix!r} is not inside a repository"


def _evidence(export: ExportedFiles) -> Problems:
    receipt = export.receipt
    yield from _hash("the evidence", export.digests["evidence"], receipt.chain.evidence, receipt.proposal.context)


def _plan(export: ExportedFiles) -> Problems:
    receipt = export.receipt
    yield from _hash("the plan", export.digests["proposal"], receipt.chain.plan)
    shown = {item.id: item.chunk for item in receipt.evidence.evidence}
    for citation in receipt.proposal.plan.citations:
        chunk = shown.get(citation.evidence_id)
        if chunk is None or chunk.path != citation.path or citation.quote not in chunk.text:
            yield f"its citation of {citation.evidence_id} in {citation.path} does not quote the evidence"
        if not stays_inside(citation.path):
            yield f"it cites {citation.path!r}, which is not inside the repository"


def _plan_approval(export: ExportedFiles) -> Problems:
    yield from _approves(export.receipt.plan_approval, "plan", export.digests["proposal"])


def _diff(export: ExportedFiles) -> Problems:
    receipt = export.receipt
    yield from _file(export, DIFF_FILE, receipt.chain.diff, receipt.patch.diff_sha256)
    try:
        touched = [file.path for file in read_canonical(export.files[DIFF_FILE])]
    except NotCanonical as error:
        yield f"{DIFF_FILE} is not a diff that RepoPilot writes: {error}"
        return
    if touched != [receipt.snapshot.prefix + path for path in sorted(set(receipt.patch.paths))]:
        yield f"{DIFF_FILE} changes {', '.join(touched)}, and the receipt lists {', '.join(receipt.patch.paths)}"
    reproduction = receipt.proposal.plan.checks.reproduction
    if reproduction and reproduction.keep_at not in (None, *receipt.patch.paths):
        yield f"it lacks {reproduction.keep_at}, where the plan keeps the reproduction"
    for change in receipt.patch.changes:
        entry = receipt.snapshot.files.get(change.path)
        if change.path not in receipt.proposal.plan.files or not stays_inside(change.path):
            yield f"it changes {change.path}, which is outside the approved scope"
        if change.old_sha256 != (entry.sha256 if entry else None):
            yield f"it starts from another {change.path} than the snapshot holds"


def _environment(export: ExportedFiles) -> Problems:
    yield from _hash("the environment", export.digests["environment"], export.receipt.chain.environment)


def _tests(export: ExportedFiles) -> Problems:
    receipt = export.receipt
    report, last = receipt.tests, receipt.attempts[-1]
    yield from _hash("the test report", export.digests["tests"], receipt.chain.tests, last.tests)
    if (last.diff, last.verdict) != (receipt.chain.diff, report.verdict):
        yield "the last attempt is not the one that was approved"
    if report.verdict not in EXPORTABLE:
        yield f"the verdict is {report.verdict}, which cannot be approved"
    if report.broken or report.target_failing:
        yield f"the verdict is {report.verdict}, yet {(*report.broken, *report.target_failing)[0]} does not pass"
    # A test that the patch edits may have passed before, in its old version.
    passed_before = set() if report.test_edits else _passing(report.before)
    if report.verdict == "fixed" and not _passing(report.after).intersection(report.fixed) - passed_before:
        yield "the verdict is fixed, yet no test went from failing to passing"
    if receipt.test_results != results_of(report, receipt.chain):
        yield "the in-toto test results differ from the report's outcomes"


def _passing(run: TestRun) -> set[str]:
    return {test for test, outcome in run.outcomes.items() if outcome in ("passed", "xpassed")}


def _final_approval(export: ExportedFiles) -> Problems:
    receipt, digests = export.receipt, export.digests
    final = final_hash(digests["proposal"], receipt.chain.diff, digests["environment"], digests["tests"])
    yield from _approves(receipt.final_approval, "patch", final)
    yield from _hash("the tested patch", final, receipt.chain.final)


def _report(export: ExportedFiles) -> Problems:
    yield from _file(export, REPORT_FILE)


def _approves(approval: Approval, gate: Gate, digest: str) -> Problems:
    if (approval.gate, approval.hash) != (gate, digest):
        yield f"it approves the {approval.gate} {approval.hash[:12]}, and this {gate} is {digest[:12]}"


def stays_inside(path: str) -> bool:
    try:
        return relative_path(path) == path
    except Refusal:
        return False
