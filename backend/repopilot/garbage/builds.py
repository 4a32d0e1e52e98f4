"""Environments that newer ones have replaced, and the folders and images that no environment owns."""

from collections.abc import Collection, Iterator
from datetime import datetime
from functools import partial
from pathlib import Path

from repopilot.domain.environment import SandboxName
from repopilot.environments.sites import DRAFT_IMAGES, ENVIRONMENT_IMAGES, build_lock
from repopilot.garbage.files import ID
from repopilot.garbage.items import Garbage, usage_of
from repopilot.garbage.runs import environments_in_use
from repopilot.sandbox.engine import Engine, faults
from repopilot.sandbox.host import remove_tree
from repopilot.sandbox.owners import Owners
from repopilot.store.environments import Environments
from repopilot.store.home import Store


def replaced_environments(store: Store, cutoff: float) -> Iterator[Garbage]:
    """Old builds that are no repository's newest in their sandbox. Removal only forgets one; see `unowned`."""
    listed = Environments(store).all()
    newest: dict[tuple[str, SandboxName], str] = {}
    for environment, repository, _ in listed:
        if environment.origin == "built":
            newest.setdefault((repository, environment.sandbox), environment.id)
    kept = {*newest.values(), *(environment.id for environment in environments_in_use(store, cutoff))}
    kept |= {each.environment.id for each in listed if datetime.fromisoformat(each.created_at).timestamp() >= cutoff}
    for id in dict.fromkeys(each.environment.id for each in listed if each.environment.origin == "built"):
        if id not in kept:
            yield Garbage("environments", id, 0, partial(_forget, store, id))


def unowned(store: Store, engine: Engine | None, cutoff: float, forgotten: Collection[str]) -> Iterator[Garbage]:
    """The builds that neither a listed environment nor a run refers to, killed ones included."""
    folders = {folder.name: folder for folder in store.home.glob(f"environments/{ID}/") if not folder.is_symlink()}
    images = _own_images(store, engine, ENVIRONMENT_IMAGES) if engine else {}
    # In this order: a build records itself before it frees its lock.
    idle = {name for name in {*folders, *images} if not store.locks.is_held(build_lock(name))}
    idle -= {
        each.environment.runtime.name for each in Environments(store).all() if each.environment.id not in forgotten
    }
    idle -= {environment.runtime.name for environment in environments_in_use(store, cutoff)}
    for name in sorted(idle):
        if folder := folders.get(name):
            yield Garbage("leftovers", f"environments/{name}", usage_of(folder).size, partial(_remove_folder, folder))
        if engine and name in images:
            yield _image(engine, images[name])


def drafts(store: Store, engine: Engine) -> Iterator[Garbage]:
    """What a setup agent or a batch left when it was killed."""
    for owner, image in _own_images(store, engine, DRAFT_IMAGES).items():
        if Owners(store).has_gone(owner):
            yield _image(engine, image)


def _own_images(store: Store, engine: Engine, repository: str) -> dict[str, str]:
    ours = f"{repository}:{store.identity}-"
    return {image.removeprefix(ours): image for image in engine.names(repository) if image.startswith(ours)}


def _image(engine: Engine, image: str) -> Garbage:
    def remove() -> bool:
        engine.remove(image)
        return True

    with faults(f"measure the image {image}"):
        # The top layer alone, since the base is shared and stays.
        size = engine.api.history(image)[0]["Size"]  # type: ignore[no-untyped-call]
    return Garbage("images", image, size, remove)


def _forget(store: Store, id: str) -> bool:
    Environments(store).forget(id)
    return True


def _remove_folder(folder: Path) -> bool:
    remove_tree(folder)
    return not folder.exists()
