import asyncio

import pytest
from mcp import Client

from repopilot.mcp.server import create_server
from repopilot.retrieval.repositories import index_folder
from repopilot.settings import SettingsSource
from repopilot.workflow.service import Service
from tests.check.shop import LABEL_TEST, NEW_LABEL, SHOP
from tests.projects import git, write_files

pytestmark = pytest.mark.usefixtures("remembered_pytest")


@pytest.fixture
def call(calculator, store, settings):
    """Gives a tool's result, and the progress that was reported."""
    repository = index_folder(store, settings, write_files(calculator, SHOP)).id
    git(calculator, "add", "--all")

    async def ask(tool, arguments):
        heard = []

        async def hear(progress, total, message):
            heard.append((progress, message))

        async with Client(create_server(SettingsSource(provider="none", proof_seconds=0), allow_run=True)) as client:
            return await client.call_tool(
                tool, {"repository_id": repository} | arguments, progress_callback=hear
            ), heard

    return lambda tool, **arguments: asyncio.run(ask(tool, arguments))


def test_the_flag_adds_three_tools_and_none_approves():
    def tools(**options):
        return {tool.name for tool in asyncio.run(create_server(SettingsSource(), **options).list_tools())}

    assert tools(allow_run=True) - tools() == {"check_change", "suspect_lines", "start_repair"}


def test_a_diff_is_checked_with_progress(call, calculator):
    diff = git(write_files(calculator, NEW_LABEL), "diff")
    git(calculator, "restore", ".")
    result, heard = call("check_change", diff=diff)
    assert (result.structured_content["verdict"], result.structured_content["broken"]) == ("failed", [LABEL_TEST])
    assert heard and [tick for tick, _ in heard] == list(range(len(heard)))
    assert "names no file" in call("check_change", diff="Say SEK")[0].content[0].text


def test_a_long_list_is_cut_and_says_so(call, calculator):
    write_files(calculator, {"test_many.py": "".join(f"def test_{n}(): assert 0\n" for n in range(40))})
    found = call("check_change")[0].structured_content
    assert len(found["broken"]) == 15 and any("`broken` has 40 items" in notice for notice in found["notices"])


def test_suspect_lines_are_those_of_the_files_as_they_are_now(call, calculator):
    assert "none of these tests fails" in call("suspect_lines", failing=[LABEL_TEST])[0].content[0].text
    write_files(calculator, NEW_LABEL)
    best = call("suspect_lines", failing=[LABEL_TEST])[0].structured_content["suspects"][0]
    assert (best["path"], best["line"], best["symbol"]) == ("prices.py", 6, "label")


def test_a_repair_waits_for_a_person(call, calculator):
    write_files(calculator, NEW_LABEL)
    started = call("start_repair", failing=[LABEL_TEST])[0].structured_content
    run = Service().view(started["id"])
    assert (started["status"], run.pending.gate, run.attempts) == ("waiting", "plan", ())
    assert "prices.py" in started["plan"]["files"] and run.pending.hash not in str(started)
