"""Builds the workbench into the package. Without Node, installation goes on and `repopilot serve` says so."""

import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BuildPage(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        frontend = Path(self.root, "frontend")
        if os.environ.get("REPOPILOT_SKIP_PAGE") or not frontend.is_dir():
            return
        if (npm := shutil.which("npm")) is None:
            self.app.display_warning("npm was not found, so the workbench is not built. The rest of RepoPilot works.")
            return
        try:
            if not (frontend / "node_modules").is_dir():
                subprocess.run([npm, "ci"], cwd=frontend, check=True)
            subprocess.run([npm, "run", "build"], cwd=frontend, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"The workbench is not built ({error}). It needs Node 20.19 or later.")
