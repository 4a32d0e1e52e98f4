"""Talking to a model's server over HTTP, and saying in plain words what went wrong."""

import ipaddress
import json
import re
from collections.abc import Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from repopilot.domain.errors import ProviderFault, RepoPilotError
from repopilot.llm.profiles import PromptTooLong
from repopilot.llm.streaming import Busy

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
    if_denied: str = "Check REPOPILOT_LLM_API_KEY."
    key: str | None = field(default=None, repr=False)

    def post_lines(
        self, path: str, body: object, timeout: float, headers: Mapping[str, str] | None = None
    ) -> Generator[str, None, None]:
        import httpx

        try:
            with httpx.stream(
                "POST",
                self.url + path,
                json=body,
                headers={**(headers or {}), **self._authorization},
                timeout=httpx.Timeout(timeout, connect=CONNECT_SECONDS),
                trust_env=self.may_use_proxy,
            ) as response:
                if not response.is_success:
                    response.read()
                    raise self.refusal(response.status_code, response.text, response.headers.get("retry-after", ""))
                yield from _lines(response.iter_bytes())
        except httpx.HTTPError as error:
            raise self.unreachable(error) from error

    def get(self, path: str, timeout: float) -> str:
        import httpx

        try:
            response = httpx.get(
                self.url + path, headers=self._authorization, timeout=timeout, trust_env=self.may_use_proxy
            )
        except httpx.HTTPError as error:
            raise self.unreachable(error) from error
        if not response.is_success:
            raise self.refusal(response.status_code, response.text)
        return response.text

    @property
    def may_use_proxy(self) -> bool:
        """A proxy would carry off the machine code that was meant to stay on it."""
        return not is_loopback(self.url)

    def unreachable(self, cause: object) -> ProviderFault:
        return ProviderFault(f"{self.name} at {self.url} did not answer ({self._brief(str(cause))}). {self.if_down}")

    def unintelligible(self, line: str) -> ProviderFault:
        return ProviderFault(
            f"{self.url} did not answer as {self.name} would: {self._brief(line)!r}. Check the address."
        )

    def refusal(self, status: int, body: str, retry_after: str = "") -> RepoPilotError:
        said = self._brief(_message_in(body))
        what = f"{self.name} at {self.url} answered {status}: {said}."
        if status != 429 and _TOO_LONG.search(body):
            return PromptTooLong(f"{self.name} says: {said}")
        if status == 429 or status >= 500:
            wait = float(retry_after) if retry_after.isdecimal() else 0
            return Busy(f"{what} Try again later, or revise with another model (--model).", wait)
        if status in (401, 403):
            return ProviderFault(f"{what} {self.if_denied}")
        if status == 404:
            return ProviderFault(f"{what} {self.if_missing}")
        kind = Rejected if status in (400, 422) else ProviderFault
        return kind(f"{what} Check the address, the key and the model's name, or choose another model (--model).")

    @property
    def _authorization(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.key}"} if self.key else {}

    def _brief(self, text: str) -> str:
        return " ".join((text.replace(self.key, "[key]") if self.key else text).split())[:300].rstrip(".")


def _lines(chunks: Iterable[bytes]) -> Iterator[str]:
    """httpx's own also breaks at U+2028 and its like, which JSON may hold unescaped."""
    rest = b""
    for chunk in chunks:
        *whole, rest = (rest + chunk).split(b"\n")
        yield from (line.decode(errors="replace") for line in whole if line.strip())
    if rest.strip():
        yield rest.decode(errors="replace")


def _message_in(body: str) -> str:
    try:
        error = json.loads(body)["error"]
        return str(error["message"] if isinstance(error, dict) else error)
    except (ValueError, LookupError, TypeError):
        return body
