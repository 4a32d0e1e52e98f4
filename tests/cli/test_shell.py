"""What a shell expects of any command."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from repopilot.cli.terminal import TerminalMonitor

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]


def test_the_version_is_the_packages(cli):
    assert cli("--version").stdout == f"repopilot {PROJECT['version']}\n"


def test_help_loads_none_of_our_dependencies_but_typer():
    command = [sys.executable, "-X", "importtime", "-m", "repopilot", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "verify" in done.stdout and "typer" in loaded
    assert loaded.isdisjoint({"pydantic", "sqlalchemy", "rich", "numpy", "docker", "filelock", "httpx", "asyncio"})


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("re", ["revise", "reject", "resume"]), ("gc --dr", ["--dry-run"]), ("fix . --sandbox b", ["bubblewrap"])],
)
def test_bash_completes_commands_flags_and_choices(cli, typed, offered):
    words = {"COMP_WORDS": f"repopilot {typed}", "COMP_CWORD": str(len(typed.split()))}
    done = cli("ignored", env=os.environ | words | {"_REPOPILOT_COMPLETE": "complete_bash"})
    assert done.stdout.split() == offered


@pytest.mark.parametrize(("no_color", "is_yellow"), [("", True), ("1", False)])
def test_no_color_takes_the_colour_from_a_terminal(capsys, monkeypatch, no_color, is_yellow):
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", "NO_COLOR": no_color}.items():
        monkeypatch.setenv(name, value)
    TerminalMonitor().notice("Mind this.")
    said = capsys.readouterr().err
    assert "Mind this." in said and ("\x1b[33m" in said) == is_yellow
