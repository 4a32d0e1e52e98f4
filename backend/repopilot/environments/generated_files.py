"""What the user's own editable install generated and git ignores: version files and extensions.

A snapshot lacks them, and without them the package may not even import.
"""

import posixpath
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from repopilot.domain.environment import Environment
from repopilot.domain.frozen import sha256
from repopilot.domain.snapshot import FileEntry
from repopilot.environments.probe import Probe
from repopilot.environments.recipe.layout import compiled_from
from repopilot.sandbox.choice import open_sandbox
from repopilot.sandbox.protocol import File, Spec
from repopilot.settings import Settings
from repopilot.source.tree import Tree
from repopilot.store.home import Store

_GENERATED = re.compile(r"_*(scm_)?version_*\.py|.+\.(so|pyd)")
_LARGEST_SOURCE = 100_000_000


class GeneratedFiles(NamedTuple):
    products: dict[str, FileEntry]
    compiled_from: dict[str, str]


def generated_in_checkout(root: Path, tree: Tree) -> GeneratedFiles:
    packages = {path.removesuffix("/__init__.py") for path in tree.files if path.endswith("/__init__.py")}
    places = [place for package in sorted(packages) for place in (root / package).glob("*") if not place.is_symlink()]
    generated = (place for place in places if _GENERATED.fullmatch(place.name) and place.is_file())
    products = _kept((File(place.relative_to(root).as_posix(), place.read_bytes()) for place in generated), tree)
    return GeneratedFiles(products, compiled_from(tree, products))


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
