"""Log parsers: our own two, and a model's, which runs only in a container."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from repopilot.domain.errors import Refusal
from repopilot.environments.agent import junit_parser
from repopilot.environments.agent.containers import Containers
from repopilot.environments.agent.dialogue import Dialogue, render
from repopilot.environments.agent.platforms import LINUX, language_named
from repopilot.environments.agent.suite_runs import counts_in
from repopilot.environments.failures import BuildFailed, cause_in
from repopilot.environments.organize import pytest_parser
from repopilot.repair.replies import code_blocks
from repopilot.sandbox.protocol import File

Statuses = dict[str, Literal["pass", "fail", "skip"]]

_PARSING_SECONDS = 60
_LEAST_SHARE_FOUND = 0.8
"""The share of the log's own total that a parser must find. It is not all, since tests may share a name."""
_CAPTURED_OUTPUT = re.compile(r"<(system-out|system-err)>.*?</\1>", re.DOTALL)
"""What a test printed, in JUnit XML. A test that is a program of its own prints totals that are not the suite's."""
_RUNNER = b"""
import json, pathlib
names = {"__name__": "log_parser"}
exec(pathlib.Path("source.txt").read_text("utf-8"), names)
statuses = names["parser"](pathlib.Path("log.txt").read_bytes().decode())
pathlib.Path("statuses.json").write_text(json.dumps(statuses))
"""


@dataclass(frozen=True)
class Parser:
    """A log parser, as source to store and as a function to call."""

    source: str
    """Defines `parser(log: str) -> dict[str, str]`."""
    read: Callable[[str], Statuses]


def _ours(module: ModuleType) -> Parser:
    return Parser(inspect.getsource(module), module.parser)


PYTEST = _ours(pytest_parser)
JUNIT = _ours(junit_parser)


def write_parser(dialogue: Dialogue, containers: Containers, log: str) -> Parser:
    """Have the model write a parser that reads this log plausibly."""

    def read(reply: str) -> Parser:
        source = code_blocks(reply)[0]
        parser = Parser(source, partial(run_parser, containers, source))
        require_plausible(parser.read(log), log)
        if parser.read(""):
            raise Refusal("The parser finds tests in an empty log. It must take them from the log alone.")
        return parser

    return dialogue.ask_until_accepted(render("parser", log=dialogue.excerpt(log)), read)


def run_parser(containers: Containers, source: str, log: str) -> Statuses:
    image = language_named("python").image_for("linux" if containers.system is LINUX else "windows")
    containers.obtain(image)
    files = [File("run.py", _RUNNER), File("source.txt", source.encode()), File("log.txt", log.encode())]
    with containers.shell(image, files, network=False) as shell:
        done = replace(shell, timeout=_PARSING_SECONDS).run("python run.py")
        if not done.ok:
            problem = "never ends" if done.timed_out else f"fails ({cause_in(done.output)})"
            raise BuildFailed(f"The parser {problem}.")
        try:
            return TypeAdapter(Statuses).validate_json(shell.capture("cat statuses.json"))
        except ValidationError:
            raise BuildFailed('The parser must give a dict from names to "pass", "fail" or "skip".') from None


def require_plausible(statuses: Statuses, log: str) -> None:
    """Refuse statuses that disagree with the totals in the log that they were read from."""
    counts = counts_in(_CAPTURED_OUTPUT.sub("", log))
    found = list(statuses.values())
    passed = found.count("pass")
    if not passed or passed < counts.passed * _LEAST_SHARE_FOUND:
        expected = f"about {counts.passed}" if counts.passed else "some"
        raise BuildFailed(f"The parser finds {passed} passing tests in a log that has {expected}.", log)
    if counts.failed and "fail" not in found and "error" not in log.lower():
        raise BuildFailed("The parser finds no failing test in a log that has some.", log)
