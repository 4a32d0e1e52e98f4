"""The warm session's side in the sandbox: Python 3.8+, pytest, and nothing else of RepoPilot."""
