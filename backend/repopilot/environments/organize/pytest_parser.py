"""The status of each test, from the log of `pytest --verbosity=1`, with or without xdist."""

import re

STATUSES = {"PASSED": "pass", "XPASS": "pass", "SKIPPED": "skip", "XFAIL": "skip"}
WORD = r"(?P<word>PASSED|XPASS|SKIPPED|XFAIL|FAILED|ERROR|SUBFAIL(?:ED)?)"
# A plugin's own kind of test may have spaces in its name, or no name after the "::".
TEST = r"(?P<test>[^\[]+?::[^\[]*?(?:\[.*\])?)(?: <- \S+)?"
PLAIN = re.compile(rf"{TEST} {WORD}(?: *[(\[].*| +[\d.]+\w*s)?")
XDIST = re.compile(rf"\[gw\d+\](?: \[[ \d%/]+\])? {WORD}(?:[(\[].*?[)\]])? {TEST}")
WORST_FIRST = ["fail", "pass", "skip"]


def parser(log: str) -> dict[str, str]:
    # What follows the first of these headings quotes the tests' own output, which may look like results.
    listing = re.split(r"(?m)^=+ (?:ERRORS|FAILURES|PASSES|warnings summary|short test summary info) =+", log)[0]
    lines = [line.rstrip() for line in re.sub(r"\x1b\[[\d;]*m", "", listing).splitlines()]
    pattern = XDIST if any(map(XDIST.fullmatch, lines)) else PLAIN
    statuses: dict[str, str] = {}
    for found in filter(None, map(pattern.fullmatch, lines)):
        test, status = found["test"], STATUSES.get(found["word"], "fail")
        statuses[test] = min(status, statuses.get(test, status), key=WORST_FIRST.index)
    return statuses
