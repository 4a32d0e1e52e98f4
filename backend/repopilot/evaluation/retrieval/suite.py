"""Running retrieval on a list of cases, one snapshot at a time."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from repopilot.domain.errors import InputError, NotFound
from repopilot.domain.evidence import SearchMode
from repopilot.domain.frozen import Frozen
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.evaluation.intervals import Estimate
from repopilot.evaluation.releases import Release, fetch_release
from repopilot.evaluation.retrieval.ablation import Variant, compare, score_variants
from repopilot.evaluation.retrieval.cases import Case
from repopilot.evaluation.retrieval.metrics import Scored, score, score_packs, summarise
from repopilot.retrieval.index import Index
from repopilot.retrieval.repositories import indexed_tree, open_for, working_tree
from repopilot.settings import Settings
from repopilot.source.snapshots import take_snapshot
from repopilot.source.tree import Tree
from repopilot.store.home import Store


class CaseResult(Scored):
    id: str
    mode: SearchMode
    degraded: str | None


class Report(Frozen):
    k: int
    mode: SearchMode
    """As asked. Each case gives the mode that it got."""
    overall: dict[str, Estimate]
    cases: tuple[CaseResult, ...]
    ablation: tuple[Variant, ...] = ()

    def document(self) -> dict[str, Any]:
        """For scripts, with each metric also as a plain field of the report and of its case."""
        document = self.model_dump(mode="json")
        for case in document["cases"]:
            case |= case.pop("metrics")
        return {name: estimate.value for name, estimate in self.overall.items()} | document


def named_tree(store: Store, settings: Settings, repository: str, monitor: Monitor = SILENT) -> Tree:
    """A folder's working tree, or the snapshot that an id stands for."""
    if Path(repository).expanduser().exists():
        return working_tree(store, settings, Path(repository), monitor)
    if repository not in (known.id for known in store.repositories.all()):
        raise NotFound(f"{repository} is neither a folder nor a repository's id. `repopilot index PATH` prints an id.")
    return indexed_tree(store, repository)


def evaluate(
    store: Store,
    settings: Settings,
    cases: Sequence[Case],
    tree: Tree | None,
    *,
    k: int,
    mode: SearchMode,
    ablation: bool = False,
    monitor: Monitor = SILENT,
) -> Report:
    """A case runs on the release that it names, and otherwise on `tree`."""
    results, variants = {}, []
    for index, case in with_indexes(store, settings, cases, tree, mode, monitor):
        ranked = index.rank(index.clues(case.issue), mode)
        scored = score(index, case, ranked.ranking, k)
        scored = scored.replace(metrics=scored.metrics | score_packs(index, case, ranked))
        results[case.id] = CaseResult(id=case.id, mode=ranked.mode, degraded=ranked.degraded, **dict(scored))
        if ablation:
            variants.append(score_variants(index, case, k, dense=ranked.mode != "lexical"))
    ordered = tuple(results[case.id] for case in cases)
    overall = summarise([result.metrics for result in ordered])
    return Report(k=k, mode=mode, overall=overall, cases=ordered, ablation=compare(variants) if ablation else ())


def with_indexes(
    store: Store, settings: Settings, cases: Sequence[Case], tree: Tree | None, mode: SearchMode, monitor: Monitor
) -> Iterator[tuple[Index, Case]]:
    """Each case with the index that it runs on. Cases that share a snapshot come together."""
    groups: dict[Release | None, list[Case]] = {}
    for case in cases:
        groups.setdefault(case.release, []).append(case)
    if tree is None and None in groups:
        raise InputError(f"The case {groups[None][0].id} names no release. Give its repository with --repo.")
    done = 0
    for release, group in groups.items():
        files = take_snapshot(store, fetch_release(store, release, monitor)) if release else tree
        assert files
        with open_for(store, settings, files, mode, monitor) as index:
            monitor.step(f"Searching for cases {done + 1} to {done + len(group)} of {len(cases)}")
            done += len(group)
            for case in group:
                monitor.check()
                if absent := [path for path in case.expected_files if path not in files.files]:
                    monitor.notice(f"The case {case.id} expects {absent[0]}, which its repository does not have.")
                yield index, case
