"""`python -m repopilot` starts the workbench; with arguments it is the command line."""

import sys

from repopilot.cli.app import main

if __name__ == "__main__":
    main(sys.argv[1:] or ["serve"])
