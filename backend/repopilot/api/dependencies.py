"""What routes are handed: the service, the background, and the parameters and answers that several share."""

from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Query, Request, Response

from repopilot.api.background import Background
from repopilot.workflow.service import Service

POLL_SECONDS = 0.2
"""How often a stream of events looks for news. Other processes drive runs too, so there is nothing to subscribe to."""
MAX_NUMBER = 2**31
_BYTES = "application/octet-stream"
DOWNLOAD: dict[int | str, dict[str, Any]] = {200: {"content": {_BYTES: {}}}}


def attachment(name: str, content: bytes) -> Response:
    return Response(content, headers={"Content-Disposition": f'attachment; filename="{name}"'}, media_type=_BYTES)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _background(request: Request) -> Background:
    background: Background = request.app.state.background
    return background


@dataclass(frozen=True)
class Window:
    offset: int
    limit: int


async def _window(
    offset: Annotated[int, Query(ge=0, le=MAX_NUMBER)] = 0, limit: Annotated[int, Query(ge=1, le=200)] = 50
) -> Window:
    return Window(offset, limit)


TheService = Annotated[Service, Depends(_service)]
TheBackground = Annotated[Background, Depends(_background)]
Paging = Annotated[Window, Depends(_window)]
