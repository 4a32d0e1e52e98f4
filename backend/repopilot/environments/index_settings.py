"""The user's index, proxy and certificate settings, as variables for one command of a build.

They are never part of an image or a recipe, and their passwords are blanked in the log.
"""

import configparser
import netrc
import os
import re
import sys
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit
from urllib.request import url2pathname

import platformdirs

from repopilot.domain.errors import InputError
from repopilot.environments.recipe.documents import Table, dig, items, strings, table
from repopilot.sandbox.protocol import Box, File
from repopilot.source.user_files import expanded

MAX_COPIED_BYTES = 200_000_000
"""A folder of wheels is copied into a container up to this size."""

_PASSED_ON = re.compile(r"(?i:(https?|all|no)_proxy)|UV_(INDEX_\w+_(USERNAME|PASSWORD)|HTTP_\w+|NO_INDEX)")
_LOGIN = re.compile(r"://([^/\s]+)@")
_CA_BUNDLE_VARIABLES = (
    *("SSL_CERT_FILE", "PIP_CERT", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
    *("GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO"),
)
_CLIENT_CERTIFICATE_VARIABLES = ("SSL_CLIENT_CERT", "PIP_CLIENT_CERT")


@dataclass
class IndexSettings:
    """Where the user gets packages from, and how they log in there."""

    index: str | None = None
    extra_indexes: list[str] = field(default_factory=list)
    """Each an address, or `name=address`."""
    find_links: list[str] = field(default_factory=list)
    trusted_hosts: list[str] = field(default_factory=list)
    certificates: dict[tuple[str, ...], Path] = field(default_factory=dict)
    """Each file, under the variables by which programs look for it."""
    variables: dict[str, str] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    """Folders of packages that a container could not be given."""

    @property
    def secrets(self) -> list[str]:
        """The passwords and tokens among these settings, both as written and unquoted."""
        text = " ".join([self.index or "", *self.extra_indexes, *self.find_links, *self.variables.values()])
        found = [login.rpartition(":")[2] or login for login in _LOGIN.findall(text)]
        found += [value for name, value in self.variables.items() if name.endswith("_PASSWORD")]
        return [*found, *map(unquote, found)]

    @property
    def folders(self) -> list[str]:
        """The folders that a sandbox on this machine must show, for the indexes that are folders."""
        folders = []
        for place in [self.index or "", *self.extra_indexes, *self.find_links]:
            folder = _folder(place)
            if folder and folder.exists():
                # By custom, the links of an index in `simple/` lead to files beside that folder.
                folders.append(str(folder.parent if folder.name == "simple" else folder))
        return folders

    def looks_first_in(self, index: str) -> bool:
        """Whether a package that this index has is taken from it, and not from the default one."""
        takes_first = self.variables.get("UV_INDEX_STRATEGY", "first-index") == "first-index"
        if self.extra_indexes and not takes_first:
            return False
        return _is_among(index, [self.index or "", *self.extra_indexes])

    def looks_in(self, place: str) -> bool:
        return _is_among(place, [self.index or "", *self.extra_indexes, *self.find_links])

    def grant(self, box: Box, *, in_container: bool) -> dict[str, str]:
        """Put the files that the settings name into the box's scratch folder, and give the variables for uv and pip."""
        variables = dict(self.variables)
        for number, (names, file) in enumerate(self.certificates.items()):
            box.put(box.scratch, [File(f"access/{number}.pem", file.read_bytes())])
            variables |= dict.fromkeys(names, f"{box.scratch}/access/{number}.pem")

        def reachable(places: list[str], copy: bool) -> list[str]:
            found = (self._address_in_box(place, box, in_container, copy) for place in places)
            return [place for place in found if place]

        index = reachable([self.index or ""], copy=True)
        links = reachable(self.find_links, copy=True)
        extra = reachable(self.extra_indexes, copy=False)
        places = {
            "UV_DEFAULT_INDEX": " ".join(index),
            "UV_INDEX": " ".join(extra),
            "UV_FIND_LINKS": ",".join(links),
            "UV_INSECURE_HOST": " ".join(self.trusted_hosts),
            "PIP_INDEX_URL": " ".join(map(_address, index)),
            "PIP_EXTRA_INDEX_URL": " ".join(map(_address, extra)),
            "PIP_FIND_LINKS": " ".join(links),
            "PIP_TRUSTED_HOST": " ".join(self.trusted_hosts),
        }
        return variables | {name: value for name, value in places.items() if value}

    def _address_in_box(self, place: str, box: Box, in_container: bool, copy: bool) -> str | None:
        """Give the address by which a box reaches an index. A folder is copied into a container if `copy` allows."""
        folder = _folder(place)
        if folder is None:
            return place
        if not folder.is_dir():
            return None
        if not in_container:
            return folder.as_uri()
        files = [file for file in folder.rglob("*") if file.is_file()] if copy else []
        if not files or sum(file.stat().st_size for file in files) > MAX_COPIED_BYTES:
            self.left_out.append(str(folder))
            return None
        inside = "access/" + re.sub(r"\W", "_", str(folder))
        box.put(box.scratch, (File(f"{inside}/{f.relative_to(folder).as_posix()}", f.read_bytes()) for f in files))
        return f"file://{box.scratch}/{inside}"


def _is_among(place: str, places: list[str]) -> bool:
    return _bare(place).rstrip("/") in [_bare(_address(each)).rstrip("/") for each in places]


def without_logins(text: str) -> str:
    """Cut logins out of the addresses in text that is to be stored. The `git@` of an SSH address is no secret."""
    return re.sub(r"(https?://)[^/\s]+@", r"\1", text)


def read_index_settings(environ: Mapping[str, str] = os.environ) -> IndexSettings:
    """Read the user's own settings for uv and pip. The repository's are never read.

    uv's settings come before pip's, and variables before files.
    """
    pip = _pip_settings(environ)
    uv = _uv_settings(environ)
    default_indexes, other_indexes = _declared_indexes(uv)
    index = (
        environ.get("UV_DEFAULT_INDEX")
        or environ.get("UV_INDEX_URL")
        or next(filter(None, default_indexes), None)
        or uv.get("index-url")
        or pip.get("index-url")
    )
    uv_extra = environ.get("UV_INDEX", "").split() + environ.get("UV_EXTRA_INDEX_URL", "").split()
    uv_extra += other_indexes + strings(uv, "extra-index-url")
    extra = uv_extra or pip.get("extra-index-url", "").split()
    links = environ.get("UV_FIND_LINKS", "").split(",") + strings(uv, "find-links") + pip.get("find-links", "").split()
    hosts = environ.get("UV_INSECURE_HOST", "").split() + pip.get("trusted-host", "").split()
    return IndexSettings(
        index=_with_login(index, environ) if index else None,
        extra_indexes=[_with_login(each, environ) for each in extra],
        find_links=list(dict.fromkeys(filter(None, links))),
        trusted_hosts=hosts + strings(uv, "allow-insecure-host"),
        certificates=_certificates(environ, pip),
        variables=_variables(environ, pip, uv, has_uv_extra=bool(uv_extra)),
    )


def _declared_indexes(uv: Table) -> tuple[list[str], list[str]]:
    """Split uv's `[[index]]` tables into the default ones and the others, each as `name=address`."""
    is_default = {}
    for index in items(uv, "index"):
        if not dig(index, "explicit"):
            spelled = "=".join(strings(index, "name") + strings(index, "url"))
            is_default[spelled] = dig(index, "default")
    defaults = [index for index in is_default if is_default[index]]
    others = [index for index in is_default if not is_default[index]]
    return defaults, others


def _variables(environ: Mapping[str, str], pip: dict[str, str], uv: Table, *, has_uv_extra: bool) -> dict[str, str]:
    """Gather the proxies, the logins of named indexes, and the rule for choosing among indexes."""
    variables = {name: value for name, value in environ.items() if _PASSED_ON.fullmatch(name)}
    if "proxy" in pip:
        variables = {"HTTP_PROXY": pip["proxy"], "HTTPS_PROXY": pip["proxy"]} | variables
    if uv.get("no-index") or pip.get("no-index", "").lower() in ("1", "true", "yes", "on"):
        variables |= {"UV_NO_INDEX": "1", "PIP_NO_INDEX": "1"}
    strategy = environ.get("UV_INDEX_STRATEGY") or uv.get("index-strategy")
    if strategy:
        variables["UV_INDEX_STRATEGY"] = strategy
    elif "extra-index-url" in pip and not has_uv_extra:
        # pip looks in every index for the best version, so someone who set it up for pip expects that.
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"
    return variables


def _certificates(environ: Mapping[str, str], pip: dict[str, str]) -> dict[tuple[str, ...], Path]:
    found: dict[tuple[str, ...], Path] = {}
    bundle = pip.get("cert") or environ.get("SSL_CERT_FILE") or environ.get("REQUESTS_CA_BUNDLE")
    if bundle:
        found[_CA_BUNDLE_VARIABLES] = _certificate(bundle)
    client = environ.get("SSL_CLIENT_CERT") or pip.get("client-cert")
    if client:
        found[_CLIENT_CERTIFICATE_VARIABLES] = _certificate(client)
    return found


def _pip_configuration_files(environ: Mapping[str, str]) -> list[Path]:
    name = "pip.ini" if sys.platform == "win32" else "pip.conf"
    named = environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    files = [Path("/etc/xdg/pip", name), Path("/etc", name)]
    if named:
        return [*files, Path(named)]
    user_folders = [Path.home() / ".pip", *_configuration_folders("pip", environ)]
    return files + [folder / name for folder in user_folders]


def _pip_settings(environ: Mapping[str, str]) -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(_pip_configuration_files(environ), encoding="utf-8-sig")
    except (configparser.Error, UnicodeError) as error:
        # Its own text would quote the line, which may hold a password.
        raise InputError(
            f"Cannot read pip's configuration ({type(error).__name__}). Check it with `pip config debug`."
        ) from None
    found = []
    for section in ("global", "install"):
        if section in parser:
            found += parser.items(section)
    found += [(name.removeprefix("PIP_"), value) for name, value in environ.items() if name.startswith("PIP_")]
    return {key.lower().replace("_", "-"): value for key, value in found if value}


def _uv_configuration_files(environ: Mapping[str, str]) -> list[Path]:
    if environ.get("UV_CONFIG_FILE"):
        return [Path(environ["UV_CONFIG_FILE"])]
    if "UV_NO_CONFIG" in environ:
        return []
    return [folder / "uv.toml" for folder in (Path("/etc/uv"), *_configuration_folders("uv", environ))]


def _uv_settings(environ: Mapping[str, str]) -> Table:
    settings: Table = {}
    for file in filter(Path.is_file, _uv_configuration_files(environ)):
        try:
            written = tomllib.loads(file.read_text("utf-8-sig"))
        except ValueError as error:
            raise InputError(f"Cannot read uv's configuration {file}: {error}. Save it as TOML in UTF-8.") from error
        settings |= written | table(written, "pip")
    return settings


def _configuration_folders(tool: str, environ: Mapping[str, str]) -> Iterator[Path]:
    if sys.platform != "linux":
        yield platformdirs.user_config_path(tool, appauthor=False, roaming=True)
    yield Path(environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", tool)


def _address(index: str) -> str:
    """Cut the name off an index that is given as `name=address`."""
    return re.sub(r"^[\w.-]+=", "", index)


def _folder(place: str) -> Path | None:
    """Give the folder that an index lies in, or None for one on a server."""
    address = _address(place)
    if address.startswith("file:"):
        return Path(url2pathname(urlsplit(address).path))
    return expanded(address).absolute() if address and "://" not in address else None


def _certificate(file: str) -> Path:
    place = expanded(file)
    if not place.is_file():
        raise InputError(
            f"The certificate file {file} does not exist. Correct SSL_CERT_FILE, PIP_CERT or pip's configuration."
        )
    return place


def _with_login(index: str, environ: Mapping[str, str]) -> str:
    """Add an index's login from .netrc to its address. The rest of that file is none of the build's business."""
    with suppress(OSError, ValueError, netrc.NetrcParseError):
        address = urlsplit(_address(index))
        login = netrc.netrc(environ.get("NETRC")).hosts.get(address.hostname or "")
        if login and not address.username:
            return index.replace("://", f"://{quote(login[0], safe='')}:{quote(login[2], safe='')}@", 1)
    return index


def anonymous(index_settings: IndexSettings) -> IndexSettings:
    """Copy the settings without any login, token or client certificate."""
    return replace(
        index_settings,
        index=index_settings.index and _bare(index_settings.index),
        extra_indexes=list(map(_bare, index_settings.extra_indexes)),
        find_links=list(map(_bare, index_settings.find_links)),
        certificates={names: file for names, file in index_settings.certificates.items() if "SSL_CERT_FILE" in names},
        variables={
            name: _bare(value)
            for name, value in index_settings.variables.items()
            if not name.endswith(("_USERNAME", "_PASSWORD"))
        },
    )


def _bare(address: str) -> str:
    """Cut the login and the query off an address. A proxy may have no scheme, and a token may stand in the query."""
    return re.sub(r"(^|://)[^/\s]*@", r"\1", address).partition("?")[0]
