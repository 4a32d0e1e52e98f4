"""What an editable install generated, ours or the user's own: version files and extensions.

A snapshot lacks them, and without them the package may not even import.
"""

import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from repopilot.domain.environment import Environment
from repopilot.domain.frozen import sha256
from repopilot.domain.snapshot import FileEntry
from repopilot.environments.probe import Probe
from repopilot.environments.recipe.layout import compiled_from
from repopilot.sandbox.choice import open_sandbox
from repopilot.sandbox.protocol import File, Spec
from repopilot.settings import Settings
from repopilot.source.git import Git
from repopilot.source.paths import is_test
from repopilot.source.tree import Tree
from repopilot.store.home import Store

_GENERATED = re.compile(r"(?i)_*(\w+_)?version(_\w*)?\.(py|txt)|VERSION|.+\.(so|pyd)")
_SAYS_GENERATED = re.compile(rb"(?i)generated|do not edit")
_HEADER_BYTES = 500
_NOT_NEEDED = re.compile(
    r"(^|/)(__pycache__|\.git|\.eggs)/|\.py[co]$|(^|/)(build/(lib|temp|bdist)[^/]*|target/(debug|release))/|\.so\.p/"
)
_MESON_PLAN = re.compile(r"(^|/)build/cp\w+/build\.ninja$")
_LARGEST_SOURCE = 100_000_000


class GeneratedFiles(NamedTuple):
    products: dict[str, FileEntry]
    compiled_from: dict[str, str]


def generated_by_build(files: Iterable[File], tree: Tree) -> dict[str, FileEntry]:
    """Meson's plan is emptied: it is run on import, and in a fresh copy it would compile everything again."""
    needed = (file for file in files if not _NOT_NEEDED.search(file.path))
    return _kept((file._replace(data=b"") if _MESON_PLAN.search(file.path) else file for file in needed), tree)


def generated_in_checkouts(root: Path, interpreter: Path, tree: Tree) -> GeneratedFiles:
    """From the repository, or failing that from the checkout for which the virtualenv was made, as a first worktree."""
    packages = sorted({posixpath.dirname(path) for path in tree.files if path.endswith("/__init__.py")})
    products: dict[str, FileEntry] = {}
    sources: dict[str, str] = {}
    for checkout in dict.fromkeys([root, *_installed_checkouts(interpreter, packages)]):
        found = _kept(_generated_in(checkout, packages, tree, own=checkout == root), tree)
        new = {path: entry for path, entry in found.items() if path not in products}
        products |= new
        places = {path: checkout / path for path in compiled_from(tree, new)}
        sources |= {path: sha256(place.read_bytes() if place.is_file() else b"") for path, place in places.items()}
    return GeneratedFiles(products, sources)


def linked_folders(interpreter: Path) -> list[Path]:
    """Those that the virtualenv puts on the path, as most editable installs do."""
    links = interpreter.parent.parent.glob("lib/python*/site-packages/*.pth")
    lines = [line.strip() for file in links for line in file.read_text(errors="replace").splitlines()]
    return [Path(line).resolve() for line in lines if line.startswith("/") and Path(line).is_dir()]


def _installed_checkouts(interpreter: Path, packages: list[str]) -> Iterator[Path]:
    virtualenv = interpreter.parent.parent
    records = (
        file.read_text(errors="replace") for file in virtualenv.glob("lib/python*/site-packages/*/direct_url.json")
    )
    recorded = [Path(unquote(found[1])) for record in records if (found := re.search(r'"file://([^"]+)"', record))]
    for folder in (*recorded, *linked_folders(interpreter), virtualenv.parent):
        for checkout in (folder, *folder.parents):
            if any(
                (checkout / package / "__init__.py").is_file() for package in packages if not is_test(f"{package}/")
            ):
                yield checkout
                break


def _generated_in(checkout: Path, packages: list[str], tree: Tree, *, own: bool) -> Iterator[File]:
    # What another checkout tracks and this one lacks was deleted here, or belongs to another branch.
    git = None if own else Git.at(checkout)
    tracked = {*tree.files, *(git.listed() if git else ())}
    for package in packages:
        for place in (checkout / package).glob("*"):
            path = f"{package}/{place.name}"
            if path not in tracked and place.is_file() and not place.is_symlink() and _is_generated(place):
                yield File(path, place.read_bytes())


def _is_generated(place: Path) -> bool:
    if _GENERATED.fullmatch(place.name):
        return True
    return place.suffix == ".py" and bool(_SAYS_GENERATED.search(place.read_bytes()[:_HEADER_BYTES]))


def generated_in_image(
    image: Environment, probe: Probe, roots: Iterable[str], tree: Tree, settings: Settings, store: Store
) -> GeneratedFiles:
    """From the checkout that the image has installed, whose sources may be other than the snapshot's."""
    packages = {posixpath.normpath(f"{root}/{name}"): at for root in roots for name, at in probe.origins.items()}
    checkouts = {
        package: origin.removesuffix(f"/{package}/__init__.py")
        for package, origin in packages.items()
        if origin and origin.endswith(f"/{package}/__init__.py") and "-packages/" not in origin
        if f"{package}/__init__.py" in tree.files
    }
    if not checkouts:
        return GeneratedFiles({}, {})
    with open_sandbox("docker", settings, store).open(Spec(image=image.runtime.image_id)) as box:
        found = (
            file._replace(path=f"{package}/{file.path}")
            for package, checkout in checkouts.items()
            for file in box.files(f"{checkout}/{package}")
            if _GENERATED.fullmatch(posixpath.basename(file.path)) and file.kind != "symlink"
        )
        products, checkout = _kept(found, tree), min(checkouts.values())
        sources = {path: box.get(f"{checkout}/{path}", _LARGEST_SOURCE) for path in compiled_from(tree, products)}
    return GeneratedFiles(products, {path: sha256(data or b"") for path, data in sources.items()})


def _kept(files: Iterable[File], tree: Tree) -> dict[str, FileEntry]:
    return {
        path: FileEntry(tree.blobs.put(data), len(data), kind) for path, data, kind in files if path not in tree.files
    }
