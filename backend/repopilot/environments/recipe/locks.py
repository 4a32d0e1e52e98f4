"""The versions that a lock file pins."""

import json
from collections import defaultdict
from contextlib import suppress

from repopilot.environments.recipe.documents import Documents, dig, items, table
from repopilot.environments.recipe.requirements import parse

LOCK_FILES = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml", "Pipfile.lock")


def locked_versions(documents: Documents) -> list[str]:
    """As constraints. A package with several versions, one for each Python or platform, is left to the resolver."""
    lock = next((path for path in LOCK_FILES if path in documents), None)
    versions = defaultdict(set)
    if lock == "Pipfile.lock":
        with suppress(ValueError):
            pinned = json.loads(documents.text(lock))
            for name, package in (table(pinned, "develop") | table(pinned, "default")).items():
                versions[name].add(str(dig(package, "version")).removeprefix("=="))
    elif lock:
        for package in items(documents.toml(lock), "package") + items(documents.toml(lock), "packages"):
            versions[dig(package, "name")].add(dig(package, "version"))
    pins = [f"{name}=={found.pop()}" for name, found in versions.items() if len(found) == 1]
    return [pin for pin in pins if parse(pin)]
