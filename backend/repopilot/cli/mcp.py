"""`repopilot mcp`."""

from typing import Annotated

from typer import Option

from repopilot.cli.invocation import EnvFile, Json, SandboxFlag, invocation


def mcp(
    allow_run: Annotated[
        bool, Option("--allow-run", help="Add the tools that run tests: check a change, rank lines, start a repair.")
    ] = False,
    sandbox: SandboxFlag = None,
    as_json: Json = False,
    env_file: EnvFile = None,
) -> None:
    """Serve indexed repositories to an MCP client, over stdin and stdout. By default it only reads."""
    from repopilot.mcp.server import create_server

    with invocation(as_json, env_file, sandbox=sandbox) as call:
        if call.interactive:
            call.monitor.notice("Waiting for an MCP client on stdin. Put this command in the client's configuration.")
        create_server(call.source, allow_run=allow_run).run()
