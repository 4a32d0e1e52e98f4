"""A check's findings, each on its line: as SARIF, and as the annotations of a GitHub Actions job."""

import json
from collections.abc import Iterator
from importlib.metadata import version
from itertools import groupby
from typing import Literal, NamedTuple
from urllib.parse import quote

from repopilot.check.result import CheckResult, FailingFunction
from repopilot.domain.proof import LineRemark
from repopilot.proof.markdown import visible

Level = Literal["error", "warning", "note"]

_RULES: dict[str, tuple[Level, str]] = {
    "broken": ("error", "The change breaks a test"),
    "changed-test": ("warning", "An old test no longer holds"),
    "pattern": ("warning", "Code that may pass tests without mending anything"),
    "behaviour": ("warning", "Behaviour changes that no test pins"),
    "survivor": ("warning", "The tests accept a near miss"),
    "finding": ("warning", "A new finding of the project's own checks"),
    "uncovered": ("note", "No test runs this changed code"),
    "unneeded": ("note", "No test needs this part of the change"),
}
_MESSAGE_LENGTH = 1000
_GITHUB_SHOWS = 10
"""Of each level, for one step."""


class Annotation(NamedTuple):
    rule: str
    path: str
    """From the root of the git repository."""
    line: int
    message: str

    @property
    def level(self) -> Level:
        return _RULES[self.rule][0]


def annotations(result: CheckResult) -> list[Annotation]:
    """The gravest first."""
    found: list[tuple[str, FailingFunction | LineRemark, str]] = [
        *(("broken", test, _failure(test, test.how)) for test in result.broken_functions),
        *(("changed-test", test, _failure(test, "fails in its old form")) for test in result.changed_functions),
        *((remark.kind, remark, remark.message) for remark in result.remarks),
        *(("finding", each, f"{each.tool} {each.code}".strip() + f": {each.message}") for each in result.findings),
        *(("uncovered", line, line.message) for line in result.uncovered),
    ]
    placed = (
        Annotation(rule, result.prefix + place.path, max(place.line, 1), visible(message, _MESSAGE_LENGTH))
        for rule, place, message in found
    )
    return sorted(placed, key=lambda annotation: list(_RULES).index(annotation.rule))


def sarif(result: CheckResult) -> str:
    rules = [
        {"id": rule, "shortDescription": {"text": title}, "defaultConfiguration": {"level": level}}
        for rule, (level, title) in _RULES.items()
    ]
    invocation: dict[str, object] = {"executionSuccessful": result.verdict != "inconclusive"}
    if result.verdict == "inconclusive":
        invocation["toolExecutionNotifications"] = [{"level": "error", "message": _sarif_message(result.summary)}]
    run = {
        "tool": {"driver": {"name": "RepoPilot", "version": version("repopilot"), "rules": rules}},
        "invocations": [invocation],
        "results": [*map(_sarif_result, annotations(result))],
        "properties": {"verdict": result.verdict, "proof": result.proof, "summary": result.summary},
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def workflow_commands(result: CheckResult) -> Iterator[str]:
    """One line each, whatever the change's own text holds."""
    level = "notice" if result.passes() else "error"
    yield f"::{level} title=RepoPilot%3A {result.verdict}::{_data(visible(result.summary, _MESSAGE_LENGTH))}"
    for level, alike in groupby(annotations(result), lambda annotation: annotation.level):
        for each in list(alike)[:_GITHUB_SHOWS]:
            place = f"file={_property(each.path)},line={each.line},title={_property(_RULES[each.rule][1])}"
            yield f"::{'notice' if level == 'note' else level} {place}::{_data(each.message)}"


def _failure(test: FailingFunction, how: str) -> str:
    return f"{test.id} {how}" + (f": {test.error}" if test.error else "")


def _sarif_result(annotation: Annotation) -> dict[str, object]:
    file = {"uri": quote(annotation.path, errors="replace"), "uriBaseId": "%SRCROOT%"}
    return {
        "ruleId": annotation.rule,
        "level": annotation.level,
        "message": _sarif_message(annotation.message),
        "locations": [{"physicalLocation": {"artifactLocation": file, "region": {"startLine": annotation.line}}}],
    }


def _sarif_message(text: str) -> dict[str, str]:
    """Even SARIF's plain text has links, which are spelled as in Markdown."""
    return {"text": text.replace("](", "] (")}


def _data(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
