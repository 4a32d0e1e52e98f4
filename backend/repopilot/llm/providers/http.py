"""Reaching a model's server, and saying in plain words what went wrong."""

import ipaddress
import json
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar
from urllib.parse import urlsplit

from repopilot.domain.errors import NextStep, ProviderFault, RepoPilotError
from repopilot.domain.monitor import Monitor
from repopilot.llm.profiles import PromptTooLong
from repopilot.llm.provider import OTHER_MODEL, OTHER_PROVIDER, change_setting
from repopilot.llm.providers.base import Busy, StreamingProvider

if TYPE_CHECKING:
    import httpx2

CONNECT_SECONDS = 5
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|(input|prompt).{0,40}(too long|exceeds)|too many tokens", re.IGNORECASE
)


class Rejected(ProviderFault):
    """A 400 or a 422: the server will not take the request as it is worded."""


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


@dataclass(frozen=True)
class ModelService:
    name: str
    url: str
    if_down: str
    if_missing: str
    key: str | None = field(default=None, repr=False)
    key_setting: str = "llm_api_key"
    other_model: NextStep = OTHER_MODEL
    other_provider: NextStep = OTHER_PROVIDER

    def client(self, timeout: float) -> "httpx2.Client":
        """It follows no redirect, which could take code to an address that the user never chose."""
        import httpx2

        limit = httpx2.Timeout(timeout, connect=min(timeout, CONNECT_SECONDS))
        return httpx2.Client(timeout=limit, trust_env=self.may_use_proxy)

    def lines(self, path: str, timeout: float, body: object = None) -> Generator[str, None, None]:
        """The answer to a GET, or with a body to a POST."""
        import httpx2

        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        try:
            with (
                self.client(timeout) as client,
                client.stream("POST" if body else "GET", self.url + path, json=body, headers=headers) as response,
            ):
                if not response.is_success:
                    response.read()
                    raise self.refusal(response.status_code, response.text, response.headers.get("retry-after"))
                yield from _lines(response.iter_bytes())
        except httpx2.HTTPError as error:
            raise self.unreachable(error) from error

    @property
    def may_use_proxy(self) -> bool:
        """A proxy would carry off the machine code that was meant to stay on it."""
        return not is_loopback(self.url)

    def unreachable(self, cause: object) -> ProviderFault:
        message = f"{self.name} at {self.url} did not answer ({self._brief(str(cause))}). {self.if_down}"
        return ProviderFault(message, steps=[self.other_provider])

    def unintelligible(self, line: str) -> ProviderFault:
        message = f"{self.url} did not answer as {self.name} would: {self._brief(line)!r}. Check the address."
        return ProviderFault(message, steps=[self.other_provider])

    def broke_off(self, answered: bool) -> ProviderFault:
        return self.unreachable("the reply broke off") if answered else self.unintelligible("no stream of events")

    def withheld(self, reason: str) -> ProviderFault:
        return ProviderFault(f"{self.name} withheld its reply ({reason}).", steps=[self.other_model])

    def refusal(self, status: int, body: object, retry_after: str | None = None) -> RepoPilotError:
        """`body` is the server's account of the error, as text or as parsed JSON. `retry_after` is in seconds."""
        said = self._brief(_message_in(body))
        what = f"{self.name} at {self.url} answered {status}: {said}."
        if status != 429 and _TOO_LONG.search(str(body)):
            return PromptTooLong(f"{self.name} says: {said}")
        if status == 429 or status >= 500:
            wait = float(retry_after) if retry_after and re.fullmatch(r"\d+(\.\d+)?", retry_after) else 0
            return Busy(what, wait, steps=[self.other_model])
        if status in (401, 403):
            return ProviderFault(f"{what} Check the key.", steps=[change_setting("Set the key", self.key_setting)])
        if status == 404:
            return ProviderFault(f"{what} {self.if_missing}", steps=[self.other_model])
        kind = Rejected if status in (400, 422) else ProviderFault
        return kind(f"{what} Check the address, the key and the model's name.", steps=[self.other_model])

    def _brief(self, text: str) -> str:
        return " ".join((text.replace(self.key, "[key]") if self.key else text).split())[:300].rstrip(".")


class HttpProvider(StreamingProvider):
    """A provider whose model is behind an address."""

    title: ClassVar[str]
    if_down: ClassVar[str] = "Check the network."
    if_missing: ClassVar[str] = "Check the model's name."

    @property
    def service(self) -> ModelService:
        # Where both are set the general key is the one that is sent, and so the one to correct.
        general = self.settings.llm_api_key and self.settings.provider in ("auto", self.choice.provider)
        setting = "llm_api_key" if general else self.key_setting
        return ModelService(self.title, self.choice.base_url or "", self.if_down, self.if_missing, self.key, setting)

    def prepare(self, monitor: Monitor) -> None:
        self.require_key()

    def require_key(self) -> None:
        if not self.key:
            raise ProviderFault(
                f"{self.service.url} needs a key, and {self.key_setting.upper()} is not set.",
                steps=[change_setting("Set the key", self.key_setting), OTHER_PROVIDER],
            )


def _lines(chunks: Iterable[bytes]) -> Iterator[str]:
    """httpx's own also breaks at U+2028 and its like, which JSON may hold unescaped."""
    rest = b""
    for chunk in chunks:
        *whole, rest = (rest + chunk).split(b"\n")
        yield from (line.decode(errors="replace") for line in whole if line.strip())
    if rest.strip():
        yield rest.decode(errors="replace")


def _message_in(body: object) -> str:
    if isinstance(body, str):
        with suppress(ValueError):
            body = json.loads(body)
    for key in ("error", "message"):
        body = body.get(key, body) if isinstance(body, dict) else body
    return str(body)
