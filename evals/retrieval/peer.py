"""bm25s on the same cases: whole Python files, as it comes and with RepoPilot's terms and no tests or docs.

python evals/retrieval/peer.py CASES
"""

import sys
from pathlib import Path

import bm25s
import Stemmer

from repopilot.evaluation.releases import fetch_release
from repopilot.evaluation.retrieval.cases import read_cases
from repopilot.evaluation.retrieval.metrics import summarise
from repopilot.evaluation.retrieval.suite import by_release
from repopilot.retrieval.selection import Role, role_of
from repopilot.retrieval.terms import terms
from repopilot.settings import SettingsSource
from repopilot.store.home import Store


def stemmed(texts):
    return bm25s.tokenize(texts, stemmer=Stemmer.Stemmer("english"), return_ids=False, show_progress=False)


PEERS = {
    "bm25s": (stemmed, lambda path: True),
    "bm25s, identifiers split, source only": (
        lambda texts: [*map(terms, texts)],
        lambda path: role_of(path) == Role.SOURCE,
    ),
}


def main(file):
    store, scores = Store(SettingsSource().load().home), {name: [] for name in PEERS}
    for release, cases in by_release(read_cases(file)).items():
        root = fetch_release(store, release)
        texts = {at.relative_to(root).as_posix(): at.read_text("utf-8", "replace") for at in sorted(root.rglob("*.py"))}
        for name, (tokenize, keep) in PEERS.items():
            paths, retriever = [*filter(keep, texts)], bm25s.BM25()
            retriever.index(tokenize([texts[path] for path in paths]), show_progress=False)
            found, _ = retriever.retrieve(
                tokenize([case.issue for case in cases]), k=min(5, len(paths)), show_progress=False
            )
            for case, numbers in zip(cases, found, strict=True):
                best, expected = [paths[number] for number in numbers], set(case.expected_files)
                rank = next((1 / rank for rank, path in enumerate(best, 1) if path in expected), 0)
                scores[name].append({"acc@1": expected <= {best[0]}, "acc@5": expected <= set(best), "mrr": rank})
    for name, metrics in scores.items():
        print(name, {metric: round(mean.value, 3) for metric, mean in summarise(metrics).items()})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
