import asyncio
import os
import sys

import pytest
from mcp import Client, StdioServerParameters

from repopilot.mcp.server import create_server
from repopilot.retrieval.repositories import index_folder
from repopilot.settings import SettingsSource
from tests.projects import write_files
from tests.retrieval.shop import SHOP


@pytest.fixture
def root(tmp_path):
    root = write_files(tmp_path / "shop", SHOP)
    (tmp_path / "outside.txt").write_text("private")
    (root / "link.txt").symlink_to(tmp_path / "outside.txt")
    return root


def test_a_client_uses_every_tool_over_stdio_and_sees_an_edit(store, settings, root):
    repository = index_folder(store, settings, root).id
    server = StdioServerParameters(command=sys.executable, args=["-m", "repopilot", "mcp"], env=dict(os.environ))

    async def converse():
        async with Client(server) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, {"repository_id": repository, **arguments})
                assert not result.is_error, result.content
                return result.structured_content

            tools = (await client.list_tools()).tools
            assert len(tools) == 6 and all(tool.annotations.read_only_hint for tool in tools)
            listed = (await client.call_tool("list_repositories", {})).structured_content
            assert [known["id"] for known in listed["items"]] == [repository]
            assert (await call("search_issue", issue="convert ignores the rate"))["files"][0] == "src/shop/money.py"
            assert (await call("repository_map", limit=3))["next_offset"] == 3
            assert (await call("search_symbol", name="shop.buy"))["items"][0]["symbol"] == "checkout"
            assert (await call("find_references", name="Cart"))["items"][0]["text"] == "cart = Cart(items)"
            lines = await call("read_file", path="src/shop/money.py", end_line=1)
            assert (lines["text"], lines["total_lines"]) == ("PLACES = 2\n", 9)
            write_files(root, {"new.py": "def fresh(): pass\n"})
            assert (await call("search_symbol", name="fresh"))["total"] == 1

    asyncio.run(converse())


@pytest.mark.parametrize(
    ("tool", "arguments", "cause"),
    [
        ("read_file", {"path": ".env"}, "may hold secrets"),
        ("read_file", {"path": "link.txt"}, "is a symlink"),
        ("read_file", {"path": "../outside.txt"}, "not a file inside the repository"),
        ("repository_map", {"folder": ".."}, "not a file inside the repository"),
        ("repository_map", {"limit": 10_000}, "less than or equal to 200"),
        ("search_symbol", {"name": "a b"}, "is not a name"),
        ("search_symbol", {"name": "f", "repository_id": "absent"}, "repopilot index PATH"),
    ],
)
def test_a_refusal_reaches_the_client_with_its_cause(store, settings, root, tool, arguments, cause):
    repository = index_folder(store, settings, root).id

    async def ask():
        async with Client(create_server(SettingsSource())) as client:
            return await client.call_tool(tool, {"repository_id": repository} | arguments)

    result = asyncio.run(ask())
    assert result.is_error and cause in result.content[0].text
