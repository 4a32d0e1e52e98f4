"""`repopilot eval`: the suites that measure RepoPilot."""

import typer

from repopilot.cli.app import lazy_group

app = typer.Typer(
    cls=lazy_group(
        {"retrieval": "eval_retrieval:retrieval", "repair": "eval_repair:repair", "safety": "eval_safety:safety"}
    ),
    help="Measure RepoPilot on a suite of cases.",
)
