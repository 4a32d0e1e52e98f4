"""Makes the git repositories that dataset.jsonl names, from the folders in projects/."""

import shutil
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
GIT = ["git", "-c", "user.name=Example", "-c", "user.email=example@example.invalid"]

for project in (HERE / "projects").iterdir():
    repository = HERE / "repositories" / project.name
    if not repository.exists():
        shutil.copytree(project, repository)
        for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start"], ["tag", "v1.0"]):
            subprocess.run([*GIT, *arguments], cwd=repository, check=True)
