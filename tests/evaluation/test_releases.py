import io
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from repopilot.domain.errors import Fault, InputError, Refusal
from repopilot.domain.frozen import sha256
from repopilot.evaluation.releases import Release, fetch_release
from tests.projects import write_files


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Puts an sdist of the given members on a loopback package index."""
    folder = tmp_path / "index"

    def put(members):
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w:gz") as tarred:
            for name, data in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                tarred.addfile(member, io.BytesIO(data))
        page = '<a href="demo-1.tar.gz">demo-1.tar.gz</a>'
        write_files(folder, {"demo/index.html": page, "demo/demo-1.tar.gz": archive.getvalue()})
        return Release(package="demo", version="1", sdist="demo-1.tar.gz", sha256=sha256(archive.getvalue()))

    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{server.server_port}")
        yield put
        server.shutdown()


def test_a_release_is_unpacked_and_fetched_only_once(store, publish, monkeypatch, closed_address):
    release = publish({"demo-1/demo.py": b"x = 1\n"})
    folder = fetch_release(store, release)
    monkeypatch.setenv("UV_DEFAULT_INDEX", closed_address)
    assert (fetch_release(store, release), (folder / "demo.py").read_text()) == (folder, "x = 1\n")
    with pytest.raises(Fault, match="Check the network"):
        fetch_release(store, release.replace(sha256="0" * 64))


def test_a_wrong_hash_or_file_name_leaves_nothing_behind(store, publish):
    release = publish({"demo-1/demo.py": b""})
    with pytest.raises(Refusal, match="Nothing was unpacked"):
        fetch_release(store, release.replace(sha256="0" * 64))
    with pytest.raises(InputError, match="has no file"):
        fetch_release(store, release.replace(sdist="demo-2.tar.gz"))
    assert not list(store.folder("cache/releases").iterdir())


def test_an_archive_cannot_write_outside_its_folder(store, publish):
    with pytest.raises(Refusal, match="safely"):
        fetch_release(store, publish({"../../escaped.py": b""}))
    assert not list(store.home.rglob("escaped.py"))
