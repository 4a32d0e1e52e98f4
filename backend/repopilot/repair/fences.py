"""Markdown code fences: putting text inside one safely, and getting code out of a model's reply."""

import re

END_OF_CODE = ("\n```\n",)
"""Stops a model where it would go on to explain its code."""

_OPENING = re.compile(r"^(?P<indent>[ \t]*)(?P<fence>`{3,})[ \t]*(?P<language>[\w+-]*)[^`\n]*$")
_THINKING = re.compile(r"\A\s*<think>.*?</think>", re.DOTALL)
_END_OF_THINKING = re.compile(r"^</think>|</think>(?=$|[{<]|```)", re.MULTILINE)
_FENCE = re.compile(r"^[ \t]*```", re.MULTILINE)


def fenced(text: str, language: str = "") -> str:
    """In a fence longer than any in the text, which therefore cannot end it and pose as an instruction."""
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    body = text.strip("\n")
    return f"{fence}{language}\n{body}\n{fence}"


def without_thinking(reply: str) -> str:
    """A chat template may write the opening `<think>` itself, and the reply then holds only the closing one."""
    reply = reply.replace("\r\n", "\n")
    if thinking := _THINKING.match(reply):
        return reply[thinking.end() :]
    for closing in _END_OF_THINKING.finditer(reply):
        before = reply[: closing.start()]
        # Inside code it is the code's own, as in a project that handles such tags.
        if len(_FENCE.findall(before)) % 2 == 0 and before.count("<<<<< SEARCH") == before.count(">>>>> REPLACE"):
            return reply[closing.end() :]
    return reply


def code_blocks(reply: str) -> list[str]:
    """The reply's fenced blocks, of which the last may be unclosed; or, if it has no fence, the reply itself."""
    blocks: list[list[str]] = []
    opening = None
    lines = without_thinking(reply).split("\n")
    for line in lines:
        fence = _OPENING.match(line)
        if opening is None:
            if opening := fence:
                blocks.append([])
        elif fence and _closes(fence, opening):
            opening = None
        else:
            blocks[-1].append(line)
    found = [block for block in blocks if "".join(block).strip()]
    bare = [line for line in lines if not _OPENING.match(line)]
    return ["\n".join(block).strip("\n").rstrip() + "\n" for block in found or [bare]]


def _closes(fence: re.Match[str], opening: re.Match[str]) -> bool:
    # A fence further in than the opening one belongs to the code, as in a docstring's example.
    return (
        not fence["language"]
        and len(fence["fence"]) >= len(opening["fence"])
        and len(fence["indent"]) <= len(opening["indent"])
    )
