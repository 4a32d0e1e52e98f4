"""Fits the signals' weights, and scores each project with weights that were fitted without it.

python evals/retrieval/fit.py CASES

Every case must name a release. Copy the printed weights into retrieval/signals.py.
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np

from repopilot.evaluation.releases import fetch_release
from repopilot.evaluation.retrieval.cases import read_cases
from repopilot.evaluation.retrieval.metrics import score, score_packs, summarise
from repopilot.evaluation.retrieval.suite import by_release
from repopilot.retrieval.index import Ranked, open_index
from repopilot.retrieval.ranking import measure, rank_lexically
from repopilot.retrieval.signals import SIGNALS
from repopilot.settings import SettingsSource
from repopilot.source.snapshots import take_snapshot
from repopilot.store.home import Store

RIVALS = 1500
RIDGE = 0.5
PROJECT_DAMPING = 0.3
"""A project with n cases counts as n ** 0.7, so that the largest two do not decide everything."""
FLOORS = (0.01, 0.001)
"""Added to the share of the right file and of the right function, so that a hopeless case pulls on nothing."""


def example(index, case):
    """The signals of the right chunks and their strongest rivals, and which rows have the right file and symbol."""
    corpus, measured = index.corpus, measure(clues := index.clues(case.issue))
    signals = np.array([signal.feature(corpus, strengths) for signal, strengths in measured.items()]).T
    in_files = [
        row for path in case.expected_files if path in corpus.file_at for row in corpus.rows(corpus.file_at[path])
    ]
    right = [row for row in in_files if f"{corpus.path(row)}::{corpus.span(row).symbol}" in case.expected_symbols]
    # Rivals are chosen with no fitted weight, which would leak the project that is left out.
    plain = sum(strengths for signal, strengths in measured.items() if signal.reason) + 3 * clues.is_source
    rows = np.union1d(np.argsort(-plain)[:RIVALS], right or in_files).astype(int)
    return signals[rows], np.isin(rows, in_files), np.isin(rows, right or in_files)


def fit(examples, importance, weights, steps):
    """Newton's method on the mean log share of the right file and of the right function."""
    for _ in range(steps):
        slope, curvature = -RIDGE * weights, RIDGE * np.eye(len(weights))
        for (signals, *targets), counts in zip(examples, importance, strict=True):
            shares = np.exp((total := signals @ weights) - total.max())
            shares /= shares.sum()
            centred = signals - shares @ signals
            curvature += counts * (centred.T * shares) @ centred
            for target, floor in zip(targets, FLOORS, strict=True):
                slope += counts / 2 * (shares[target] @ centred[target]) / (shares[target].sum() + floor)
        step = np.linalg.solve(curvature, slope)
        weights = weights + step * min(1, 2 / np.abs(step).max())
    return weights


def main(file):
    store, cases = Store(SettingsSource().load().home), read_cases(file)
    trees = {release: take_snapshot(store, fetch_release(store, release)) for release in by_release(cases)}

    def each_case():
        for release, group in by_release(cases).items():
            with open_index(store, trees[release]) as index:
                yield from ((index, case) for case in group)

    projects, examples = zip(
        *((case.release.package, example(index, case)) for index, case in each_case()), strict=True
    )
    sizes = Counter(projects)
    importance = np.array([sizes[project] ** -PROJECT_DAMPING for project in projects])
    importance /= importance.mean()
    weights = fit(examples, importance, np.zeros(len(SIGNALS)), 16)
    print(
        *(f"{signal.name} {weight:.1f}" for signal, weight in zip(SIGNALS, weights, strict=True)), sep="\n", flush=True
    )
    without = {left: fit(examples, importance * (np.array(projects) != left), weights, 5) for left in sizes}
    scores = {project: [] for project in sizes}
    for index, case in each_case():
        pairs = zip(measure(index.clues(case.issue)).items(), without[case.release.package], strict=True)
        ranking = rank_lexically(index.corpus, {signal._replace(weight=w): found for (signal, found), w in pairs})
        packs = score_packs(index, case, Ranked(ranking, "lexical", None))
        scores[case.release.package].append(score(index, case, ranking, 5).metrics | packs)
    print("\nLeaving one project out")
    for name, mean in summarise([metrics for project in scores.values() for metrics in project]).items():
        print(f"{name} {mean.value:.3f} [{mean.low:.3f}, {mean.high:.3f}]")
    for project, size in sizes.most_common():
        means = summarise(scores[project])
        print(project, size, *(f"{name} {mean.value:.2f}" for name, mean in means.items() if "accuracy" in name))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
