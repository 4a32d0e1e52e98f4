import io
import tarfile
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from repopilot.domain.frozen import sha256
from repopilot.evaluation.releases import Release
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
