"""Small projects on disk for tests to work on."""

import subprocess
from pathlib import Path

EXAMPLE = Path(__file__).parents[1] / "examples/buggy_calculator"


def write_files(root, files):
    root.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def git(root, *arguments):
    identity = ["-c", "user.name=Tests", "-c", "user.email=tests@example.invalid"]
    command = ["git", *identity, *map(str, arguments)]
    done = subprocess.run(command, cwd=root, capture_output=True, encoding="utf-8", errors="replace")
    assert done.returncode == 0, done.stderr
    return done.stdout


def committed_project(root, files):
    write_files(root, files)
    git(root, "init", "--quiet")
    git(root, "add", "--all")
    git(root, "commit", "--quiet", "--message", "Start")
    return root
