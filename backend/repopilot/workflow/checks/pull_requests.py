"""Fetching a GitHub pull request into the data folder, never into the user's repository."""

import base64
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from repopilot.domain.errors import InputError
from repopilot.domain.frozen import sha256
from repopilot.domain.monitor import Monitor
from repopilot.settings import Settings
from repopilot.source.git import Git
from repopilot.source.github import GitHub, github_at, reading_github
from repopilot.source.own_git import GitFailed, OwnRepository
from repopilot.store.home import Store
from repopilot.workflow.issues import fetch_issue, typed_text

_MOST_CLOSED_ISSUES = 3
_NAME = r"(?P<repository>\w[\w-]*/(?!\.\.?(?:/|$))[\w.-]+?)"
_NUMBER = re.compile(r"#?([1-9][0-9]{0,8})")
_ADDRESS = re.compile(
    rf"(?:https?://)?(?:www\.)?(?P<host>[\w.:-]+)/{_NAME}/pulls?/(?P<number>[0-9]{{1,9}})(?:[/?#.]\S*)?", re.ASCII
)
_REMOTE = re.compile(rf"(?:\w+://)?(?:[^@/]+@)?(?:www\.|ssh\.)?(?P<host>[\w.-]+)(?::\d+)?[:/]{_NAME}(?:\.git)?/?")


@dataclass(frozen=True)
class PullRequest:
    number: int
    remote: str
    """The repository that it would be merged into, which serves its head too."""
    target: str
    """What to fetch as its base."""
    branch: str
    title: str = ""
    github: GitHub | None = None
    repository: str = ""
    """Its repository on GitHub, as in `owner/name`."""
    description: str = ""


@dataclass(frozen=True)
class Fetched:
    pull: PullRequest
    git_dir: Path
    """Our own clone, which holds the commits below."""
    target: str
    """The commit that it would be merged into."""
    head: str
    fork: str
    """The merge base of `target` and `head`."""


@contextmanager
def fetched(
    given: str, git: Git | None, own_base: str | None, settings: Settings, store: Store, monitor: Monitor
) -> Iterator[Fetched]:
    """Fetch a pull request and its target. `own_base` is a commit of the user's, to take the target's place."""
    pull = _find(given.strip(), git, settings)
    monitor.step(f"Fetching pull request {pull.number}")
    name = sha256(pull.remote.encode())[:16]
    with store.locks.hold(f"pulls-{name}"):
        clone = OwnRepository.at(store.folder("cache/pulls") / name)
        wanted = (f"+refs/pull/{pull.number}/head:refs/pull/head", f"+{pull.target}:refs/pull/base")
        try:
            clone.run("fetch", "--quiet", "--no-tags", "--", pull.remote, *wanted, config=_login_config(pull))
            if git and own_base:
                clone.run("fetch", "--quiet", "--no-tags", "--", str(git.git_dir), f"+{own_base}:refs/pull/base")
        except GitFailed as failure:
            without_password = re.sub(r"://[^/\s]+@", "://", str(failure))
            raise InputError(
                f"Cannot fetch pull request {pull.number} ({without_password}). Check the number and the network; "
                "a private repository needs GITHUB_TOKEN."
            ) from None
        head = clone.run("rev-parse", "refs/pull/head")
        target = _target_before_merge(clone, clone.run("rev-parse", "refs/pull/base"), head)
        try:
            fork = clone.run("merge-base", target, head)
        except GitFailed:
            raise InputError(f"Pull request {pull.number} has no commit in common with its base.") from None
        yield Fetched(pull, clone.folder / ".git", target, head, fork)


def is_address_of_pull_request(text: str, settings: Settings) -> bool:
    address = _ADDRESS.fullmatch(text.strip())
    return bool(address and github_at(address["host"], settings))


def description_of(given: str, git: Git | None, settings: Settings) -> str:
    """Give what a pull request is for: the issues that it says it closes, and then its own title and description."""
    pull = _find(given.strip(), git, settings)
    if not pull.github:
        raise InputError(
            f"Pull request {pull.number} is not on GitHub, so it has no description. Give the issue's text."
        )
    parts = []
    for number in closed_issues(pull.description, pull.repository):
        parts.append(fetch_issue(pull.github, pull.repository, number))
    own = f"{pull.title}\n\n{pull.description}"
    parts.append(f"The pull request says:\n{own}" if parts else own)
    return typed_text("\n\n".join(parts))


def closed_issues(description: str, repository: str) -> list[str]:
    """Find the numbers of the first issues that a description closes, as in "Fixes #12".

    Only the repository's own count. Otherwise a stranger could have the user's token read any private issue.
    """
    visible = re.sub(r"<!--.*?(?:-->|$)", "", description, flags=re.DOTALL)  # Templates give examples in comments.
    name = re.escape(repository)
    reference = rf"(?:#|{name}#|https?://[\w.:-]+/{name}/issues/)([0-9]{{1,9}})\b"
    numbers = re.findall(rf"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+{reference}", visible, re.IGNORECASE)
    return list(dict.fromkeys(numbers))[:_MOST_CLOSED_ISSUES]


def _target_before_merge(clone: OwnRepository, target: str, head: str) -> str:
    """Return the target's commit from just before `head` was merged into it, or its tip if that has not happened."""
    holding_head = set(clone.run("rev-list", "--ancestry-path", f"{head}..{target}").split())
    for commit in clone.run("rev-list", "--first-parent", "--reverse", f"{head}..{target}").split():
        if commit in holding_head:
            return clone.run("rev-parse", f"{commit}^")
    return target


def _find(given: str, git: Git | None, settings: Settings) -> PullRequest:
    """Find a pull request by its address, or by its number in the repository's remote."""
    address = _ADDRESS.fullmatch(given)
    if address:
        github = github_at(address["host"], settings)
        if not github:
            raise InputError(
                f"{address['host']} is not the GitHub that the settings name. For GitHub Enterprise, set "
                "github_api_url; otherwise fetch the branch yourself and check that."
            )
        return _ask_github(github, address["repository"], int(address["number"]))
    numbered = _NUMBER.fullmatch(given)
    if not numbered:
        raise InputError(f"{given!r} is neither the number of a pull request nor its address.")
    number = int(numbered[1])
    remote = _remote_url(git) if git else None
    if not git or not remote:
        raise InputError("The repository has no remote named upstream or origin. Give the pull request's address.")
    hosted = _REMOTE.fullmatch(remote)
    github = github_at(hosted["host"], settings) if hosted else None
    if hosted and github:
        return _ask_github(github, hosted["repository"], number)
    folder = (git.top / remote).resolve()
    if folder.is_dir():
        remote = str(folder)
    # A mirror has the same refs and no API, so its default branch has to serve as the base.
    return PullRequest(number, remote, target="HEAD", branch="the default branch")


def _remote_url(git: Git) -> str | None:
    # In the clone of a fork, `origin` is the fork, and pull requests are made to `upstream`.
    return git.answer("config", "remote.upstream.url") or git.answer("config", "remote.origin.url")


def _ask_github(github: GitHub, repository: str, number: int) -> PullRequest:
    what = f"pull request {number} of {repository}"
    with reading_github(github, what, "fetch the branch yourself and check that") as get:
        pull = get(f"repos/{repository}/pulls/{number}")
        base = pull["base"]
        # An open one would land on the branch's tip, which `sha` lags behind. A merged one is in that tip already.
        target = f"refs/heads/{base['ref']}" if pull.get("state") == "open" else str(base["sha"])
        remote = str(base["repo"]["clone_url"])
        return PullRequest(
            number, remote, target, base["ref"], pull["title"], github, repository, pull.get("body") or ""
        )


def _login_config(pull: PullRequest) -> dict[str, str]:
    """Return the git config that sends the token to the GitHub that it is for, and to no other server."""
    if not pull.github or not pull.github.token or not pull.github.serves(pull.remote):
        return {}
    remote = urlsplit(pull.remote)
    login = base64.b64encode(f"x-access-token:{pull.github.token}".encode()).decode()
    return {
        f"http.{remote.scheme}://{remote.netloc}/.extraHeader": f"Authorization: Basic {login}",
        "http.followRedirects": "false",  # Git would send the header to wherever it was redirected.
    }
