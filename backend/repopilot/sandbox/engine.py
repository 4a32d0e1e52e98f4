"""The Docker engine: reaching it, and its images."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import docker
from docker.errors import APIError, DockerException, ImageNotFound, NotFound
from urllib3.exceptions import HTTPError

from repopilot.domain.errors import SandboxFault
from repopilot.domain.monitor import Monitor
from repopilot.settings import Settings

_PROBE_SECONDS = 10
_CALL_SECONDS = 600
"""Saving an image of some gigabytes is one call."""


@contextmanager
def faults(doing: str) -> Iterator[None]:
    """Whatever goes wrong between us and Docker is the sandbox's fault, never the command's."""
    try:
        yield
    except APIError as error:
        reason = " ".join(str(error.explanation).split())
        raise SandboxFault(f"Docker could not {doing}: {reason}. Check the engine with `docker info`.") from error
    except (DockerException, HTTPError, OSError) as error:
        raise SandboxFault(
            f"Docker stopped answering while asked to {doing} ({_root_cause(error)}). Start it, then try again."
        ) from error


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    return " ".join((getattr(error, "strerror", None) or str(error)).split())


class Engine:
    def __init__(self, settings: Settings) -> None:
        variables = {**os.environ, **({"DOCKER_HOST": settings.docker_host} if settings.docker_host else {})}
        try:
            client = docker.from_env(environment=variables, timeout=_PROBE_SECONDS, use_ssh_client=True)
            about = client.version()
        except (DockerException, HTTPError, OSError, ValueError) as error:
            place = f" at {settings.docker_host}" if settings.docker_host else ""
            raise SandboxFault(
                f"Docker does not answer{place} ({_root_cause(error)}). "
                "Start it, correct DOCKER_HOST, or choose another sandbox."
            ) from error
        self._client = client
        self.api = client.api
        self.api.timeout = _CALL_SECONDS
        self.version: str = about["Version"]
        self.system: str = about["Os"]

    def inspect(self, image: str) -> dict[str, Any] | None:
        with faults(f"look for the image {image}"):
            try:
                return self._client.images.get(image).attrs
            except ImageNotFound:
                return None

    def image_id(self, image: str) -> str | None:
        return found["Id"] if (found := self.inspect(image)) else None

    def names(self, repository: str) -> list[str]:
        """The `repository:tag` of each of its images that is here."""
        with faults("list its images"):
            return [name for image in self.api.images(repository) for name in image["RepoTags"] or ()]

    def pull(self, image: str, monitor: Monitor) -> None:
        monitor.step(f"Pulling {image}")
        layers: dict[str, tuple[int, int]] = {}
        problem = None
        with faults(f"pull {image}"):
            try:
                for event in self.api.pull(image, stream=True, decode=True):
                    monitor.check()
                    problem = problem or event.get("error")
                    if event.get("status") == "Downloading" and (detail := event.get("progressDetail")):
                        layers[event["id"]] = (detail.get("current", 0), detail.get("total", 0))
                        done, total = map(sum, zip(*layers.values(), strict=True))
                        monitor.advance(done, total or None, "bytes")
            except APIError as error:
                problem = error.explanation
        if problem:
            raise SandboxFault(
                f"Docker could not pull {image}: {' '.join(problem.split())}. "
                "Check the name, the network and `docker login`, or load that image by other means."
            )

    def remove(self, image: str) -> None:
        with faults(f"remove the image {image}"):
            try:
                self.api.remove_image(image)
            except NotFound:
                return
