"""The MCP server, and which tools it offers."""

from importlib.metadata import version

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

from repopilot.mcp.reading import ReadingTools
from repopilot.settings import SettingsSource

_INSTRUCTIONS = (
    "Search of the Python repositories that the user has indexed, as their files are now. "
    "Get an id from list_repositories. Given a bug report, start with search_issue."
)
_WHEN_RUNNING = " Given failing tests, start with suspect_lines. Call check_change before you call an edit done."


def create_server(source: SettingsSource, *, allow_run: bool = False) -> MCPServer:
    instructions = _INSTRUCTIONS + (_WHEN_RUNNING if allow_run else "")
    server = MCPServer("repopilot", instructions=instructions, version=version("repopilot"), log_level="WARNING")
    reading = ReadingTools(source)
    for tool in (
        reading.list_repositories,
        reading.search_issue,
        reading.repository_map,
        reading.search_symbol,
        reading.find_references,
        reading.read_file,
    ):
        server.add_tool(tool, annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False))
    if allow_run:
        from repopilot.mcp.running import RunningTools

        running = RunningTools(source)
        for slow_tool in (running.check_change, running.suspect_lines, running.start_repair):
            server.add_tool(slow_tool, annotations=ToolAnnotations(read_only_hint=False, destructive_hint=False))
    return server
