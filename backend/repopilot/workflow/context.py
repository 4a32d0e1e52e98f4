"""One run as our tables have it: the ledger, with its digests turned back into values."""

from functools import cached_property
from pathlib import Path

from repopilot.domain.environment import Environment
from repopilot.domain.evidence import ContextPack
from repopilot.domain.frozen import Frozen
from repopilot.domain.patch import Patch
from repopilot.domain.plan import Critique
from repopilot.domain.report import EXPORTABLE, TestReport
from repopilot.domain.run import Attempt, Gate, Proposal, final_hash
from repopilot.domain.snapshot import Snapshot
from repopilot.source.text import readable
from repopilot.source.tree import Tree
from repopilot.store.blobs import Value
from repopilot.store.home import Store
from repopilot.store.runs import BRIEF, ApprovalRow, AttemptRow, Runs
from repopilot.store.trace import Trace
from repopilot.workflow.brief import Brief, GivenPatch

QUERY, CONTEXT, PROPOSAL, NOTICES = "query", "context", "proposal", "notices"


def lock_name(run_id: str) -> str:
    return f"run-{run_id}"


class RunContext:
    """A reading of one revision. Whoever writes to the tables calls `reload`."""

    def __init__(self, store: Store, run_id: str) -> None:
        self.store = store
        self.id = run_id
        self.runs = Runs(store.database)
        self.trace = Trace(store.database, run_id)
        self.reload()

    def reload(self) -> None:
        self.ledger = self.runs.ledger(self.id)
        self.run = self.ledger.run

    def made(self, step: str, kind: type[Value]) -> Value | None:
        digest = self.ledger.steps.get(step)
        return self.store.blobs.load(kind, digest) if digest else None

    def finish(self, made: dict[str, Frozen]) -> None:
        """Record finished steps, all or none."""
        digests = {step: self.store.blobs.save(value) for step, value in made.items()}
        self.runs.record_steps(self.id, self.run.revision, digests)
        self.reload()

    @property
    def root(self) -> Path:
        return Path(self.run.repository_path)

    @cached_property
    def brief(self) -> Brief:
        return self.store.blobs.load(Brief, self.ledger.steps[BRIEF])

    @cached_property
    def tree(self) -> Tree:
        return Tree(self.store.blobs.load(Snapshot, self.brief.snapshot.sha256), self.store.blobs)

    @cached_property
    def environment(self) -> Environment:
        return self.store.blobs.load(Environment, self.brief.environment)

    @property
    def is_planned(self) -> bool:
        return PROPOSAL in self.ledger.steps

    @cached_property
    def proposal(self) -> Proposal:
        return self.store.blobs.load(Proposal, self.ledger.steps[PROPOSAL])

    @cached_property
    def context(self) -> ContextPack:
        """The evidence that the plan rests on, look-ups included."""
        return self.store.blobs.load(ContextPack, self.proposal.context)

    @property
    def tried(self) -> list[AttemptRow]:
        """The attempts of this revision."""
        return [row for row in self.ledger.attempts if row.revision == self.run.revision]

    def attempt(self, row: AttemptRow) -> Attempt:
        blobs = self.store.blobs
        return Attempt(
            revision=row.revision,
            number=row.number,
            author=row.author,
            patch=blobs.load(Patch, row.patch),
            report=blobs.load(TestReport, row.report) if row.report else None,
            critique=blobs.load(Critique, row.critique) if row.critique else None,
        )

    @property
    def latest_patch(self) -> GivenPatch | None:
        if not self.tried:
            return self.brief.given
        return GivenPatch(patch=self.store.blobs.load(Patch, self.tried[-1].patch), author=self.tried[-1].author)

    def diff(self, patch: Patch) -> bytes:
        return self.store.blobs.get(patch.diff_sha256)

    def diff_text(self, patch: Patch) -> str:
        return readable(self.diff(patch).decode(errors="surrogateescape"))

    def approval(self, gate: Gate) -> ApprovalRow | None:
        rows = (row for row in self.ledger.approvals if (row.revision, row.gate) == (self.run.revision, gate))
        return next(rows, None)

    def gate_hash(self, gate: Gate) -> str | None:
        """What an approval of this gate must name. None while there is nothing to approve."""
        plan_hash = self.ledger.steps.get(PROPOSAL)
        if gate == "plan" or plan_hash is None:
            return plan_hash
        latest = self.tried[-1] if self.tried else None
        if latest is None or latest.report is None or self.run.verdict not in EXPORTABLE:
            return None
        diff = self.store.blobs.load(Patch, latest.patch).diff_sha256
        return final_hash(plan_hash, diff, self.brief.environment_description.digest, latest.report)

    @property
    def waiting_at(self) -> Gate | None:
        if self.run.status != "waiting":
            return None
        return "patch" if self.approval("plan") else "plan"
