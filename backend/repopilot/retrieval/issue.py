"""Reading an issue as an engineer does: its title, prose, code, names, paths, messages and tracebacks."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from repopilot.retrieval.terms import terms

MAX_QUERY_CHARACTERS = 40_000
"""Of a longer text, the beginning and the end are read."""

_LONGEST_LINE = 2000
_LONGEST_TITLE = 300
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_COMMENT = re.compile(r"<!--(?:(?!<!--).)*?-->", re.DOTALL)
_ADDRESS = re.compile(r"https?://[^\s)>\]]+")
_TAG = re.compile(r"^[#\s]*(\[[\w ]{1,20}\]:?|(bug|enh|feature|regression|doc)\w*:)?", re.IGNORECASE)
_FORM = re.compile(
    r"(#{1,6} .{0,60}|\*\*[^*]{1,60}\*\*:?|[-*] \[[ xX]\] .*|</?(details|summary)>.*|_No response_|Description)$"
)
_VERSION = re.compile(r"[-*\s]*[\w.\- ()]{1,40}?(:|==?|\s)\s*v?\d+\.\d+[^(]{0,60}$|[\w.\- ]{1,30}: +None$")
_CODE = re.compile(
    r"\s*(>>>|\.\.\. |In \[|Out\[|\$ |@\w|(from \S+ )?import \w|(def|class) \w+[(:]|[\w.\[\], ]+ = |[\w.]+\()|\t|    "
)
_FRAMES = tuple(
    re.compile(pattern)
    for pattern in (
        r'File "(?P<path>[^"]+\.py)", line (?P<line>\d{1,7}),? in (?P<function>[\w<>.]+)',
        r"^\s*(?:File )?(?P<path>\S+\.py):(?P<line>\d{1,7})[:,] (?:in (?P<function>[\w<>.]+)|\w*$)",
        r"^\s*(?P<path>\S+\.py)c?(?P<line>) in (?P<function>[\w<>.]+)\(",
    )
)
_ERROR = re.compile(r"\b\w*(?:Error|Exception|Warning|ERROR|WARNING|error|warning)\w*: (.+)")
_QUOTED = re.compile(r'"([^"\n]{12,200})"|`([^`\n]{12,200})`|(?<!\w)\'([^\'\n]{12,200})\'|“([^”\n]{12,200})”')
_PATH = re.compile(r"(?<![\w./\\-])[\w./\\-]*\w\.[A-Za-z]\w{0,7}\b")
_NAME = re.compile(r"(?<![\w/\\])[^\W\d]\w*(?:\.[^\W\d]\w*)*")
_SPELLED_AS_CODE = re.compile(r"[_.]|[a-z][A-Z]|[A-Z][A-Z][a-z]|[a-z]\d")
_SMALL_TALK = """
    actual able above additional again already always another any anyone anything appear appreciate approach around
    ask assume bad before behavior behaviour believe below best better bit both break broken bug cannot case cause
    certain change clear come confirm consider correct couple course crash current describe description desired
    detail didn different discuss easy either encounter enough error even everything exactly example expect
    experience fail failure feature feel few fine fix follow found further give go good got great guess happen
    happy hello help hi hope idea imho imo improve incorrect indeed instead intended issue know least let little
    ll look lot make many maybe mean minimal mention more most much must need never nice note nothing notice now
    obvious occur one only other otherwise outcome people perhaps please possible pr probably problem produce
    proper propose provide quite rather re really reason recent regression related report reproduce reproduction
    result right run same say see seem seen show similar simple simply snippet solution somehow someone something
    sometimes sorry still strange submit suggest support suppose sure take tell thank thing think though thought
    ticket tried unexpected understand unfortunately use user ve version want wasn way weird well whether without
    won wonder work workaround wouldn wrong yet https http github com org www traceback
"""
_SMALL_TALK_TERMS = frozenset(terms(_SMALL_TALK))
_SMALL_TALK_WEIGHT = 0.2
"""Any report has such words. Code seldom does, so BM25 would take them for telling ones."""


class Frame(NamedTuple):
    path: str
    line: int
    function: str


class Mention(NamedTuple):
    name: str
    in_title: bool
    in_prose: bool
    as_code: bool
    """False for a plain word, which may name a function only by chance."""


@dataclass(frozen=True)
class Issue:
    title: str
    prose: str
    code: str
    trace: str
    frames: tuple[Frame, ...]
    """Outermost first, as Python prints them."""
    messages: tuple[str, ...]
    paths: tuple[str, ...]
    mentions: tuple[Mention, ...]


def read_issue(text: str) -> Issue:
    if len(text) > MAX_QUERY_CHARACTERS:
        text = f"{text[: MAX_QUERY_CHARACTERS // 2]}\n{text[-MAX_QUERY_CHARACTERS // 2 :]}"
    text = unicodedata.normalize("NFKC", _COLOUR.sub("", text).encode(errors="ignore").decode())
    text = _COMMENT.sub("", text).strip() or text
    lines = [line[:_LONGEST_LINE] for line in text.splitlines()] or [""]
    parts: dict[str, list[str]] = {"prose": [], "code": [], "trace": []}
    for part, line in _classified(lines):
        parts[part].append(_ADDRESS.sub(" ", line))
    prose, code, trace = ("\n".join(kept) for kept in parts.values())
    is_title = not lines[0].startswith(("Traceback", "```"))
    title = _TAG.sub("", _ADDRESS.sub(" ", lines[0]))[:_LONGEST_TITLE] if is_title else ""
    outside_frames = "\n".join(line for line in lines if not _frame(line))
    quoted = ["".join(groups) for groups in _QUOTED.findall(prose)]
    return Issue(
        title=title,
        prose=prose,
        code=code,
        trace=trace,
        frames=tuple(filter(None, map(_frame, lines))),
        messages=tuple(dict.fromkeys(_ERROR.findall(outside_frames) + quoted)),
        paths=tuple(dict.fromkeys(path.replace("\\", "/") for path in _PATH.findall(outside_frames))),
        mentions=_mentions(title, prose, code),
    )


def _classified(lines: list[str]) -> Iterator[tuple[str, str]]:
    """Each line that is not an issue template's heading, checklist or list of versions, with its part."""
    fenced = in_traceback = False
    for number, line in enumerate(lines):
        bare = line.strip()
        if bare.startswith(("```", "~~~")) and bare.count("```") < 2:
            fenced, in_traceback = not fenced, False
        elif _frame(line) or bare.startswith("Traceback"):
            in_traceback = True
            yield "trace", line if bare.startswith("File") or number == 0 else ""
        elif in_traceback and (line[:1] in " \t->" and not bare.startswith(">>>")):
            yield "trace", line
        elif number == 0:
            yield "prose", line
        elif not (_VERSION.match(bare) or (not fenced and _FORM.match(bare))):
            in_traceback = False
            yield "code" if fenced or _CODE.match(line) else "prose", line


def _frame(line: str) -> Frame | None:
    found = next(filter(None, (pattern.search(line) for pattern in _FRAMES)), None) if ".py" in line else None
    return found and Frame(found["path"].replace("\\", "/"), int(found["line"] or 0), found["function"] or "")


def _mentions(title: str, prose: str, code: str) -> tuple[Mention, ...]:
    found: dict[str, Mention] = {}
    for part, text in (("title", title), ("prose", prose), ("code", code)):
        for match in _NAME.finditer(text):
            name, before, after = match[0], text[match.start() - 1 : match.start()], text[match.end() : match.end() + 1]
            if name.endswith(".py"):
                continue
            as_code = bool(_SPELLED_AS_CODE.search(name)) or after == "(" or before in ("`", ".", "@")
            as_code |= (
                name[0].isupper() and not name.isupper() and text[match.start() - 2 : match.start() - 1].isalpha()
            )
            seen = found.get(name, Mention(name, part == "title", part != "code", False))
            found[name] = seen._replace(as_code=seen.as_code or as_code)
    return tuple(found.values())


def weighted_terms(issue: Issue) -> dict[str, float]:
    """The title counts again, as it is part of the prose. A repeated term counts for more, but less each time."""
    weights: dict[str, float] = defaultdict(float)
    parts = ((issue.title, 30, 0.5), (issue.prose, 80, 1), (issue.code, 50, 0.5), (issue.trace, 30, 0.2))
    for text, most_terms, weight in parts:
        for term, count in Counter(terms(text)).most_common(most_terms):
            weights[term] += weight * count * 3 / (count + 2) * (_SMALL_TALK_WEIGHT if term in _SMALL_TALK_TERMS else 1)
    return weights
