"""`repopilot mcp`."""

from repopilot.cli.invocation import EnvFile, Json, invocation


def mcp(as_json: Json = False, env_file: EnvFile = None) -> None:
    """Serve indexed repositories to an MCP client, read-only, over stdin and stdout."""
    from repopilot.mcp.server import create_server

    with invocation(as_json, env_file) as call:
        if call.interactive:
            call.monitor.notice("Waiting for an MCP client on stdin. Put this command in the client's configuration.")
        create_server(call.store, call.settings).run()
