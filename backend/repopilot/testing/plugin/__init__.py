"""The pytest plugin, which runs in the sandbox: Python 3.8+, pytest 4.6+, and nothing else of RepoPilot."""
