"""Checking a change that someone else made, and reading the reports of earlier checks."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from fastapi import APIRouter, Response
from pydantic import ValidationError

from repopilot.api.bodies import NewCheck
from repopilot.api.dependencies import DOWNLOAD, Paging, TheBackground, TheService, attachment
from repopilot.api.operations import CheckChange, OperationView
from repopilot.api.routes.repositories import RepositoryOnDisk
from repopilot.check.result import RESULT_FILE, CheckResult
from repopilot.domain.errors import NotFound
from repopilot.domain.frozen import Frozen
from repopilot.domain.report import Verdict
from repopilot.proof.receipt import DIFF_FILE, CheckedChange
from repopilot.retrieval.results import Page, page_of
from repopilot.source.git import Git
from repopilot.source.text import readable
from repopilot.workflow.service import Service

_MAX_SHOWN_BYTES = 5_000_000

router = APIRouter(tags=["Checks"])


class CheckSummary(Frozen):
    id: str
    verdict: Verdict
    change: CheckedChange
    checked_at: datetime


class CheckView(CheckResult):
    diff: str | None
    """For reading. None over 5 MB: `fix.patch` always has it."""


@router.get("/repositories/{id}/branches")
def list_branches(repository: RepositoryOnDisk) -> list[str]:
    """The 200 that were committed to last. None for a folder outside git."""
    git = Git.at(Path(repository.path))
    if git is None:
        return []
    newest = ("--sort=-committerdate", "--count=200", "--format=%(refname:short)", "refs/heads", "refs/remotes")
    return (git.answer("for-each-ref", *newest) or "").splitlines()


@router.post("/repositories/{id}/checks", status_code=202)
def start_check(repository: RepositoryOnDisk, body: NewCheck, background: TheBackground) -> OperationView:
    """Tests a change as `repopilot check` does. `result` is then the check's id."""
    body.request()  # Refuses at once what cannot go together.
    return background.begin(CheckChange(repository_id=repository.id, asked=body)).view


@router.get("/checks")
def list_checks(window: Paging, service: TheService) -> Page[CheckSummary]:
    """The newest first, with those that the command line wrote into the data folder."""
    files = service.store.folder("checks").glob(f"*/{RESULT_FILE}")
    page = page_of(sorted(files, key=lambda file: -file.stat().st_mtime), window.offset, window.limit)
    summaries = tuple(summary for file in page.items if (summary := _summary(file)))
    return Page(items=summaries, total=page.total, next_offset=page.next_offset)


@router.get("/checks/{id}")
def read_check(id: str, service: TheService) -> CheckView:
    result = CheckResult.model_validate_json(_file(service, id, RESULT_FILE).read_bytes())
    diff = _file(service, id, DIFF_FILE)
    fits = diff.stat().st_size <= _MAX_SHOWN_BYTES
    return CheckView(**dict(result), diff=readable(diff.read_bytes().decode(errors="replace")) if fits else None)


@router.get("/checks/{id}/{name}", response_class=Response, responses=DOWNLOAD)
def download_check(
    id: str, name: Literal["report.md", "report.sarif", "fix.patch", "receipt.json"], service: TheService
) -> Response:
    return attachment(name, _file(service, id, name).read_bytes())


def _file(service: Service, id: str, name: str) -> Path:
    file = service.store.folder("checks") / id / name
    if not (id.isascii() and id.isalnum() and len(id) < 100 and file.is_file()):
        raise NotFound(f"No check has the id {id!r}, or its files have been removed.")
    return file


def _summary(file: Path) -> CheckSummary | None:
    try:
        result = CheckResult.model_validate_json(file.read_bytes())
    except ValidationError:
        return None  # One damaged report must not hide the others.
    at = datetime.fromtimestamp(file.stat().st_mtime, UTC)
    return CheckSummary(id=result.id, verdict=result.verdict, change=result.change, checked_at=at)
