"""The day as of which packages are installed: the one that the user names, or the repository's own."""

import re
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from repopilot.domain.errors import InputError
from repopilot.environments.recipe.documents import Documents
from repopilot.environments.recipe.project import read_project
from repopilot.environments.recipe.pythons import heyday
from repopilot.source.git import Git
from repopilot.source.tree import Tree

_DORMANT_AFTER = timedelta(days=365)
# Reproducible archives give every file one of these times, or an older one.
_MADE_UP = (date(2016, 1, 1), date(2020, 2, 2))
_EARLIEST = date(2008, 1, 1)


def parse_date(text: str) -> date:
    """Year first, with or without a time. Any other order could be read in two ways."""
    spelled = text.strip().removesuffix(" UTC")
    if parts := re.match(r"(\d{4})[-/.](\d{1,2})[-/.](\d{1,2})(?!\d)", spelled):
        spelled = f"{parts[1]}-{parts[2]:0>2}-{parts[3]:0>2}{spelled[parts.end() :]}"
    try:
        moment = datetime.fromisoformat(spelled)
        return (moment.astimezone(UTC) if moment.tzinfo else moment).date()
    except (ValueError, OverflowError):
        raise InputError(f"{text!r} is not a date with the year first. Write it as 2024-01-31.") from None


def today() -> date:
    return datetime.now(UTC).date()


def dates_to_try(root: Path, documents: Documents) -> list[date | None]:
    """Best first; None is today. A repository that has long lain still is best served by the packages of its day."""
    day = _last_change(root, documents.whole)
    if day and _EARLIEST < day < today() - _DORMANT_AFTER:
        return [day, None]
    # A recent day may be only that of a copy, a fork's one commit or an import into git.
    day = heyday(documents, read_project(documents))
    return [None, day] if day and day < today() - _DORMANT_AFTER else [None]


def _last_change(root: Path, tree: Tree) -> date | None:
    """The day of an unpacked release, or of the last commit."""
    commit = tree.snapshot.base_commit
    if "PKG-INFO" in tree.files:
        places = [root / name for name in ("PKG-INFO", "pyproject.toml", "setup.py")]
        days = [datetime.fromtimestamp(place.stat().st_mtime, UTC).date() for place in places if place.is_file()]
        return max((day for day in days if day not in _MADE_UP), default=None)
    git = Git.at(root) if commit else None
    return _committed_on(git, commit) if git and commit else None


def _committed_on(git: Git, commit: str) -> date | None:
    stamp = re.search(rb"^committer .* (\d{1,10}) \S+$", b"".join(git.contents([commit])), re.MULTILINE)
    return datetime.fromtimestamp(int(stamp[1]), UTC).date() if stamp else None
