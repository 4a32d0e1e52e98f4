"""The interpreter that runs our own tests, as an environment: it has pytest, and needs no build."""

import platform
import sys

from repopilot.domain.environment import Environment, Runtime


def this_interpreter(sandbox="bubblewrap", import_roots=(".",)):
    runtime = Runtime(python=sys.executable, readable=(sys.prefix, sys.base_prefix), import_roots=import_roots)
    return Environment(
        id="this", sandbox=sandbox, origin="virtualenv", python=platform.python_version(), packages={}, runtime=runtime
    )
