import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

HOOK = runpy.run_path(str(Path(__file__).parents[2] / "hatch_build.py"))["BuildPage"]


def build(root, monkeypatch, npm=None):
    """The hook's warnings, with `npm` as the only program on PATH."""
    (root / "frontend").mkdir()
    if npm:
        (root / "npm").write_text(f"#!/bin/sh\n{npm}\n")
        (root / "npm").chmod(0o755)
    monkeypatch.setenv("PATH", str(root))
    warnings = []
    HOOK(str(root), {}, None, None, "", "wheel", SimpleNamespace(display_warning=warnings.append)).initialize("", {})
    return warnings


def test_installation_goes_on_without_node(tmp_path, monkeypatch):
    assert "npm was not found" in build(tmp_path, monkeypatch)[0]


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for npm is a shell script")
def test_installation_goes_on_when_the_page_does_not_build(tmp_path, monkeypatch):
    assert "Node 20.19" in build(tmp_path, monkeypatch, "exit 1")[0]


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in for npm is a shell script")
def test_a_fresh_clone_installs_the_locked_packages_and_builds(tmp_path, monkeypatch):
    assert build(tmp_path, monkeypatch, 'echo "$@" >> calls') == []
    assert (tmp_path / "frontend/calls").read_text() == "ci\nrun build\n"
