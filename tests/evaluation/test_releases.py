import pytest

from repopilot.domain.errors import Fault, InputError, Refusal
from repopilot.evaluation.releases import fetch_release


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
