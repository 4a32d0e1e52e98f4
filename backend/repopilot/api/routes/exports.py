"""The export of a task that was approved at both gates."""

import shlex
from typing import Literal

from fastapi import APIRouter, Response

from repopilot.api.dependencies import TheService
from repopilot.workflow.service import Export

router = APIRouter(prefix="/tasks/{id}/export", tags=["Export"])


class ExportView(Export):
    apply_command: str
    verify_command: str


@router.post("")
def write_export(id: str, service: TheService) -> ExportView:
    """Writes the three files into the data folder. The same task always gives the same bytes."""
    export, root = service.export(id), service.record(id).root
    return ExportView(
        **dict(export),
        apply_command=shlex.join(["git", "-C", str(root), "apply", str(export.directory / "fix.patch")]),
        verify_command=shlex.join(["repopilot", "verify", str(export.directory), "--repo", str(root)]),
    )


@router.get("/{name}", response_class=Response, responses={200: {"content": {"application/octet-stream": {}}}})
def download(id: str, name: Literal["fix.patch", "receipt.json", "report.md"], service: TheService) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(service.export_files(id)[name], headers=headers, media_type="application/octet-stream")
