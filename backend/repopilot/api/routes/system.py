"""Whether the server is up, and what it would repair with."""

from importlib.metadata import version
from typing import Literal

from fastapi import APIRouter

from repopilot.api.dependencies import TheService
from repopilot.domain.frozen import Frozen
from repopilot.workflow.health import Health, check_health

VERSION = version("repopilot")

router = APIRouter(tags=["System"])


class Alive(Frozen):
    status: Literal["ok"] = "ok"
    version: str = VERSION


@router.get("/health", openapi_extra={"security": [{}]})
async def health() -> Alive:
    """The only route that needs no token."""
    return Alive()


@router.get("/status")
def status(service: TheService) -> Health:
    """The provider, the embedder and the sandbox, with how to mend each."""
    return check_health(service.source)
