"""The status of each test, from the log of `pytest --verbosity=1`, with or without xdist."""

import re

STATUSES = {"PASSED": "pass", "XPASS": "pass", "SKIPPED": "skip", "XFAIL": "skip"}
WORD = r"(?P<word>PASSED|XPASS|SKIPPED|XFAIL|FAILED|ERROR|SUBFAIL(?:ED)?)"
TEST = r"(?P<test>[^\[]+?::[^\s\[]+(?:\[.*\])?)(?: <- \S+)?"
LINES = [
    re.compile(rf"\[gw\d+\](?: \[ *\d+%\])? {WORD}(?:[(\[].*?[)\]])? {TEST}"),
    re.compile(rf"{TEST} {WORD}(?: *[(\[].*| +[\d.]+\w*s)?"),
]
WORST_FIRST = ["fail", "pass", "skip"]


def parser(log: str) -> dict[str, str]:
    statuses: dict[str, str] = {}
    for line in re.sub(r"\x1b\[[\d;]*m", "", log).splitlines():
        # What follows quotes the tests' own output, which may look like results.
        if re.fullmatch(r"=+ (ERRORS|FAILURES|PASSES|warnings summary|short test summary info) =+", line):
            break
        for pattern in LINES:
            if found := pattern.fullmatch(line.rstrip()):
                test, status = found["test"], STATUSES.get(found["word"], "fail")
                statuses[test] = min(status, statuses.get(test, status), key=WORST_FIRST.index)
                break
    return statuses
