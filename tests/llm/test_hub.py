"""Downloads, against a loopback stand-in for Hugging Face."""

import hashlib
import json
import shutil
from types import SimpleNamespace

import pytest
from huggingface_hub import constants, hf_api

from repopilot.domain.errors import ProviderFault, Stopped
from repopilot.domain.monitor import Monitor
from repopilot.llm.hub import download, downloaded
from tests.scripted import OpenAIHandler, ScriptedProvider, serve

COMMIT = "c" * 40
FILES = {"config.json": "{}", "a.safetensors": "a" * 1_000_000, "b.safetensors": "b" * 2_000_000, "other.bin": "x"}
WANTED = ["config.json", "*.safetensors"]


class HubHandler(OpenAIHandler):
    def do_GET(self):  # noqa: N802
        self.server.received.append(self.path)
        name = self.path.rpartition("/")[2]
        if "/maker/model" not in self.path:
            self.answer(404, "", {"X-Error-Code": "RepoNotFound"})
        elif "/tree/" in self.path:
            listed = [{"type": "file", "path": n, "size": len(text), "oid": etag(n)} for n, text in FILES.items()]
            self.answer(200, json.dumps(listed))
        elif self.path.startswith("/api/"):
            self.answer(200, json.dumps({"id": "maker/model", "sha": COMMIT}))
        else:
            headers = {"X-Repo-Commit": COMMIT, "ETag": etag(name), "Content-Length": len(FILES[name])}
            self.answer(200, FILES[name] if self.command == "GET" else "", headers)

    do_HEAD = do_GET  # noqa: N815


def etag(name):
    return hashlib.sha1(name.encode()).hexdigest()


class Listener(Monitor):
    def __init__(self, stop_past=None):
        self.steps, self.progress, self.stop_past = [], [], stop_past

    def step(self, doing):
        self.steps.append(doing)

    def advance(self, *progress):
        self.progress.append(progress)

    def check(self):
        if self.stop_past and self.progress and self.progress[-1][0] > self.stop_past:
            raise Stopped("paused")


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    with serve(ScriptedProvider(), HubHandler) as server:
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(hf_api.api, "endpoint", server.url)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", server.url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        yield server


def test_a_download_shows_its_size_and_progress_and_happens_once(hub):
    listener = Listener()
    folder = download("maker/model", WANTED, listener)
    assert sorted(file.name for file in folder.iterdir()) == ["a.safetensors", "b.safetensors", "config.json"]
    assert listener.steps == ["Downloading maker/model (3 MB)"]
    assert listener.progress == sorted(listener.progress) and listener.progress[-1] == (3_000_002, 3_000_002, "bytes")
    hub.received.clear()
    assert download("maker/model", WANTED) == folder and not hub.received


def test_a_download_that_was_stopped_is_not_taken_for_a_whole_one():
    with pytest.raises(Stopped):
        download("maker/model", WANTED, Listener(stop_past=1_500_000))
    assert downloaded("maker/model", WANTED) is None
    assert (download("maker/model", WANTED) / "b.safetensors").read_text() == FILES["b.safetensors"]


def test_a_download_that_fails_inside_xet_is_a_fault(monkeypatch):
    def fail(*_):
        raise RuntimeError("CAS service error")

    monkeypatch.setattr("repopilot.llm.hub._fetch", fail)
    with pytest.raises(ProviderFault, match=r"Cannot download .*CAS service"):
        download("nobody/nothing", ["*.safetensors"])


def test_a_full_disk_is_found_before_the_download(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1_000_000))
    with pytest.raises(ProviderFault, match=r"needs 3 MB, and .* has 1 MB free"):
        download("maker/model", WANTED)


@pytest.mark.parametrize(
    ("name", "patterns"), [("maker/absent", WANTED), ("not a name", WANTED), ("maker/model", ["*.gguf"])]
)
def test_a_model_that_cannot_be_had_is_named_in_one_paragraph(name, patterns):
    with pytest.raises(ProviderFault, match=name) as fault:
        download(name, patterns)
    assert "\n" not in str(fault.value)
