"""Repositories: indexing, searching, and what a repair of one would use."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends

from repopilot.api.background import Background
from repopilot.api.bodies import Name, NewEnvironment, NewRepository, Search
from repopilot.api.dependencies import Paging, TheBackground, TheService
from repopilot.api.operations import MakeEnvironment, OperationView
from repopilot.domain.environment import EnvironmentDescription
from repopilot.domain.errors import InputError, RepoPilotError
from repopilot.domain.frozen import Frozen
from repopilot.domain.model import ModelChoice, ProviderName
from repopilot.domain.run import Repository
from repopilot.environments.catalog import NoEnvironment, find_environment
from repopilot.retrieval.repositories import IndexReport, index_folder
from repopilot.retrieval.results import Page, SearchResult, page_of
from repopilot.source.snapshots import project_root, project_tree
from repopilot.store.environments import Environments
from repopilot.workflow.health import resolve_model
from repopilot.workflow.service import Service

router = APIRouter(prefix="/repositories", tags=["Repositories"])


class RepositoryView(Repository):
    environment: EnvironmentDescription | None
    """The newest. Whether it still suits the working tree is part of the repository's readiness."""
    operation: str | None
    """The id of the operation that is making an environment for it."""


class Readiness(Frozen):
    """What a repair that started now would use."""

    model: ModelChoice
    environment: EnvironmentDescription | None
    """If its sandbox is `local`, the task must ask for that sandbox too."""
    obstacle: str | None = None
    """Why there is no environment, unless that is only because none has been made."""


def _repository(id: str, service: TheService) -> Repository:
    return service.store.repositories.get(id)


TheRepository = Annotated[Repository, Depends(_repository)]


@router.post("", status_code=201)
def index_repository(body: NewRepository, service: TheService) -> IndexReport:
    """Adds a folder, or indexes it again. The same folder always gets the same id."""
    root = project_root(Path(body.path))
    return index_folder(service.store, service.source.load(root), root)


@router.get("")
def list_repositories(window: Paging, service: TheService, background: TheBackground) -> Page[RepositoryView]:
    page = page_of(service.store.repositories.all(), window.offset, window.limit)
    views = tuple(_view(repository, service, background) for repository in page.items)
    return Page(items=views, total=page.total, next_offset=page.next_offset)


@router.get("/{id}")
def read_repository(repository: TheRepository, service: TheService, background: TheBackground) -> RepositoryView:
    return _view(repository, service, background)


@router.post("/{id}/search")
def search_repository(repository: TheRepository, body: Search, service: TheService) -> SearchResult:
    """Searches the working tree as it is now."""
    return service.search(repository.path, body.query, k=body.k, mode=body.mode)


@router.get("/{id}/readiness")
def read_readiness(
    repository: TheRepository, service: TheService, provider: ProviderName | None = None, model: Name | None = None
) -> Readiness:
    """`model.hosted` says whether code would leave this machine."""
    root = Path(repository.path)
    flags = {name: value for name, value in (("provider", provider), ("llm_model", model)) if value}
    choice, made = resolve_model(service.source, root, flags), _environments(repository, service)
    # `auto` never takes an environment with no isolation. One that the user made last is offered, and says what it is.
    settings = service.source.load(root)
    if settings.sandbox == "auto" and made and made[0].sandbox == "local":
        settings = service.source.load(root, sandbox="local")
    try:
        environment = find_environment(root, project_tree(service.store, settings, root), settings, service.store)
    except RepoPilotError as error:
        is_first = isinstance(error, NoEnvironment) and not made
        return Readiness(model=choice, environment=None, obstacle=None if is_first else str(error))
    return Readiness(model=choice, environment=environment.description)


@router.get("/{id}/environments")
def list_environments(repository: TheRepository, window: Paging, service: TheService) -> Page[EnvironmentDescription]:
    return page_of(_environments(repository, service), window.offset, window.limit)


@router.post("/{id}/environments", status_code=202)
def make_environment(repository: TheRepository, body: NewEnvironment, background: TheBackground) -> OperationView:
    """Builds an environment, which installs packages, or adopts a virtualenv. `result` is then its id."""
    if body.interpreter and (body.python or body.as_of):
        raise InputError("A virtualenv is used as it is, so it takes no Python version or date. Leave those out.")
    return background.begin(MakeEnvironment(repository_id=repository.id, **body.model_dump(mode="json"))).view


def _view(repository: Repository, service: Service, background: Background) -> RepositoryView:
    making = (
        operation.id
        for operation in background.unfinished()
        if isinstance(operation.work, MakeEnvironment) and operation.work.repository_id == repository.id
    )
    newest = next(iter(_environments(repository, service)), None)
    return RepositoryView(**dict(repository), environment=newest, operation=next(making, None))


def _environments(repository: Repository, service: Service) -> list[EnvironmentDescription]:
    return [listed.environment.description for listed in Environments(service.store).all(repository.id)]
