"""What it costs to put a first snapshot on the disk before a row names it.

python -m evals.faults.syncing REPOSITORY FOLDER_ON_A_REAL_DISK
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from repopilot.source.snapshots import take_snapshot
from repopilot.store.blobs import sync_file
from repopilot.store.home import Store

ROUNDS = 3


def file_by_file(store):
    for blob in store.blobs.folder.glob("*/*"):
        sync_file(blob)


def seconds(repository, folder, sync):
    with tempfile.TemporaryDirectory(dir=folder) as home:
        store, start = Store(Path(home)), time.perf_counter()
        take_snapshot(store, repository)
        sync(store)
        return time.perf_counter() - start


if __name__ == "__main__":
    ways = {"no sync": lambda _: None, "RepoPilot": lambda store: store.blobs.sync(), "file by file": file_by_file}
    rounds = [[seconds(Path(sys.argv[1]), sys.argv[2], sync) for sync in ways.values()] for _ in range(ROUNDS)]
    medians = [median(times) for times in zip(*rounds, strict=True)]
    for name, taken in zip(ways, medians, strict=True):
        print(f"{name:<14}{taken:6.2f} s {taken / medians[0]:5.1f} times")
