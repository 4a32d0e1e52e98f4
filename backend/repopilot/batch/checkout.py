"""A row's repository at its commit, with the history before it and none after, and with no remote or login."""

import os
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path

from repopilot.domain.errors import Fault
from repopilot.sandbox.protocol import File

_SETTINGS = ("core.autocrlf=false", "core.fsmonitor=false", f"core.hooksPath={os.devnull}", "gc.auto=0")
_KEPT_VARIABLES = ("GIT_SSH", "GIT_SSL", "GIT_ASKPASS", "GIT_CONFIG", "GIT_PROXY", "GIT_EXEC_PATH")
# The checkout has no remote, so Git LFS would have nowhere to fetch from, and would fail it.
_OUR_VARIABLES = {"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1"}
_BRANCH = "launch"


def check_out(source: str, commit: str, folder: Path, timeout: float) -> tuple[Path, str]:
    """The checkout, made in the empty `folder`, and its commit's full hash. `source` may be a bundle."""
    whole, checkout = folder / "whole.git", folder / "checkout"
    _git(folder, timeout, "clone", "--quiet", "--bare", "--template=", "--", source, str(whole))
    try:
        found = _git(whole, timeout, "rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}")
    except Fault:
        # A commit of a pull request is on no branch, but a server still gives it by its hash.
        _git(whole, timeout, "fetch", "--quiet", "--", source, commit)
        found = _git(whole, timeout, "rev-parse", "--verify", "FETCH_HEAD^{commit}")
    full_hash = found.decode().strip()
    _git(folder, timeout, "init", "--quiet", "--template=", "--initial-branch=unborn", str(checkout))
    _git(
        checkout,
        timeout,
        "fetch",
        "-q",
        "--update-shallow",
        "--no-write-fetch-head",
        str(whole),
        f"{full_hash}:refs/heads/{_BRANCH}",
    )
    _git(checkout, timeout, "checkout", "--quiet", _BRANCH)
    return checkout, full_hash


def bundle(repository: str, timeout: float) -> bytes:
    """For a worker that cannot see this disk."""
    return _git(Path(repository), timeout, "bundle", "create", "--quiet", "-", "--all")


def fetch_commands(url: str, commit: str) -> list[str]:
    """What gives an empty folder of a Debian image the same checkout."""
    return [
        "command -v git || (apt-get update -qq && apt-get install -y -qq --no-install-recommends git ca-certificates)",
        f"git init -q && git fetch -q {shlex.quote(url)} {commit}:refs/heads/{_BRANCH} && git checkout -q {_BRANCH}",
    ]


def files_in(checkout: Path) -> Iterator[File]:
    """With .git, since scripts apply patches with it and builds take their version from it."""
    for folder, folders, names in os.walk(checkout):
        for place in (Path(folder, name) for name in [*names, *folders]):
            path = place.relative_to(checkout).as_posix()
            if place.is_symlink():
                yield File(path, os.fsencode(place.readlink()), "symlink")
            elif place.is_file() and not path.startswith(".git/logs/"):
                yield File(path, place.read_bytes(), "executable" if place.stat().st_mode & 0o100 else "file")


def _git(folder: Path, timeout: float, *arguments: str) -> bytes:
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(_KEPT_VARIABLES)
    } | _OUR_VARIABLES
    command = ["git", *(word for setting in _SETTINGS for word in ("-c", setting)), *arguments]
    try:
        done = subprocess.run(
            command, cwd=folder, env=variables, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout
        )
    except subprocess.TimeoutExpired:
        raise Fault(f"`git {arguments[0]}` ran out of time. Raise `cmd_timeout`.") from None
    except FileNotFoundError:
        raise Fault("git is not installed, and each repository is fetched with it. Install it.") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise Fault(f"git could not get the repository ({said}). Check the row's `repo` and `base_commit`.")
    return done.stdout
