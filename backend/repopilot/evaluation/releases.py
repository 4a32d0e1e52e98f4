"""Published source releases that cases name: fetched once, checked against their hash, and kept unpacked."""

import hashlib
import os
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import Annotated

from pydantic import StringConstraints

from repopilot.domain.errors import Fault, InputError, Refusal
from repopilot.domain.frozen import Frozen
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.source.snapshots import MAX_TOTAL_BYTES
from repopilot.store.home import Store

_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")
_TIMEOUT_SECONDS = 120


class Release(Frozen):
    """One sdist on the package index."""

    package: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$")]
    version: str
    sdist: str
    """The archive's file name on the package index."""
    sha256: Annotated[str, StringConstraints(pattern=r"^[0-9a-fA-F]{64}$", to_lower=True)]


def fetch_release(store: Store, release: Release, monitor: Monitor = SILENT) -> Path:
    """Give the folder that holds a release's files. It is shared: copy it before changing anything."""
    cache = store.folder("cache/releases")
    folder = cache / f"{release.package}-{release.sha256[:16]}"
    with store.locks.hold(f"release-{release.sha256[:16]}"):
        if not folder.is_dir():
            with tempfile.TemporaryDirectory(dir=cache, prefix=".") as scratch:
                archive = Path(scratch, "archive")
                _download(release, archive, monitor)
                _check_hash(release, archive)
                _unpack(release, archive, Path(scratch, "files")).rename(folder)
    return folder


def _download(release: Release, archive: Path, monitor: Monitor) -> None:
    from pypi_simple import PYPI_SIMPLE_ENDPOINT, NoSuchProjectError, PyPISimple, UnsupportedContentTypeError

    endpoint = _configured_index() or PYPI_SIMPLE_ENDPOINT
    monitor.step(f"Downloading {release.sdist}")
    try:
        with PyPISimple(endpoint) as index:
            offered = index.get_project_page(release.package, timeout=_TIMEOUT_SECONDS).packages
            found = next((package for package in offered if package.filename == release.sdist), None)
            if found is None:
                raise NoSuchProjectError(release.package, endpoint)
            with index.s.get(found.url, stream=True, timeout=_TIMEOUT_SECONDS) as reply, archive.open("wb") as file:
                reply.raise_for_status()
                for block in reply.iter_content(1 << 18):
                    monitor.check()
                    file.write(block)
                    monitor.advance(file.tell(), found.size, "bytes")
    except NoSuchProjectError:
        raise InputError(
            f"The package index has no file {release.sdist} for {release.package}. Check the case's package and sdist."
        ) from None
    except (OSError, UnsupportedContentTypeError) as error:
        raise Fault(
            f"Cannot download {release.sdist} ({type(error).__name__}). "
            "Check the network, or name a package index in PIP_INDEX_URL."
        ) from error


def _configured_index() -> str | None:
    for variable in _INDEX_VARIABLES:
        if os.environ.get(variable):
            return os.environ[variable]
    return None


def _check_hash(release: Release, archive: Path) -> None:
    with archive.open("rb") as downloaded:
        actual = hashlib.file_digest(downloaded, "sha256").hexdigest()
    if actual != release.sha256:
        raise Refusal(
            f"{release.sdist} has the SHA-256 {actual}, and the case expects {release.sha256}. "
            "Nothing was unpacked. Check the case and the package index."
        )


def _unpack(release: Release, archive: Path, target: Path) -> Path:
    """Unpack an archive, and return the project's root, which an sdist wraps in one folder."""
    try:
        if zipfile.is_zipfile(archive):
            with zipfile.ZipFile(archive) as zipped:
                _check_size(release, sum(member.file_size for member in zipped.infolist()))
                zipped.extractall(target)
        else:
            with tarfile.open(archive) as tarred:
                _check_size(release, sum(member.size for member in tarred))
                _extract_files(tarred, target)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        raise Refusal(f"Cannot unpack {release.sdist} safely: {error}. Use another release.") from error
    target.mkdir(exist_ok=True)
    entries = list(target.iterdir())
    return entries[0] if len(entries) == 1 and entries[0].is_dir() else target


def _extract_files(archive: tarfile.TarFile, target: Path) -> None:
    """Write the archive's regular files, and no link or device. Debian 12's Python lacks tarfile's own filters."""
    for member in archive:
        file = (target / member.name).resolve()
        if not file.is_relative_to(target.resolve()):
            raise tarfile.TarError(f"{member.name!r} lies outside its folder")
        content = archive.extractfile(member) if member.isfile() else None
        if content:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content.read())
            file.chmod(0o755 if member.mode & 0o100 else 0o644)


def _check_size(release: Release, size: int) -> None:
    if size > MAX_TOTAL_BYTES:
        raise Refusal(f"{release.sdist} unpacks to over {MAX_TOTAL_BYTES / 1e9:.0f} GB. Use another release.")
