"""The little code that a small model is shown: a few functions, without their docstrings."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import accumulate

from repopilot.domain.errors import Refusal
from repopilot.domain.evidence import Chunk, Citation, Evidence
from repopilot.domain.plan import Suspect
from repopilot.llm.profiles import estimate_tokens
from repopilot.repair.grounding import citation, holder_of, label
from repopilot.repair.search_replace import indentation
from repopilot.repair.whole_function import function_at
from repopilot.source.text import split_lines

_FUNCTIONS = ("function", "method")
_MOST_CANDIDATES = 3
_CANDIDATE_TOKENS = 600
_LEAST_LIKENESS = 0.7


def candidates(ranked: Sequence[Evidence], report: str, suspects: Sequence[Suspect] = ()) -> list[Evidence]:
    """The likeliest function, and the next ones while they are short. Reading them is most of a plan's time."""
    # Offered a class beside its method, a small model takes the class, which it cannot rewrite.
    offered = [e for e in ranked if e.chunk.kind in _FUNCTIONS or (e is ranked[0] and e.chunk.kind != "class")]
    first, *others = offered or ranked
    if _names(report, first):
        # The fault is then in it or in what it uses. A small model would be led off by code that merely calls it.
        ran = {holder_of(suspect, ranked) for suspect in suspects}
        others = [item for item in others if item in ran or _names(report + bare(first.chunk), item)]
    best = [first, *others][:_MOST_CANDIDATES]
    totals = accumulate(estimate_tokens(bare(item.chunk)) for item in best)
    return best[: max(1, sum(total <= _CANDIDATE_TOKENS for total in totals))]


def _names(text: str, evidence: Evidence) -> bool:
    return evidence.chunk.symbol.rpartition(".")[2] in re.findall(r"\w+", text)


def bare(chunk: Chunk) -> str:
    """A whole function as it is shown for rewriting, so that the model has read it already. Other code as it is."""
    if chunk.kind not in _FUNCTIONS:
        return chunk.text
    text = f"if 1:\n{chunk.text}" if indentation(chunk.text) else chunk.text
    function = function_at(text, 1 + bool(indentation(chunk.text)), len(split_lines(text)))
    return function.shown if function else chunk.text


def cite_line(evidence: Evidence, quote: str) -> Citation:
    """The line that a model quoted, or nearly did. With no quotation, all the code that it was shown."""
    lines = [line.strip() for line in split_lines(evidence.chunk.text)]
    shown = {line.strip() for line in split_lines(bare(evidence.chunk))}
    if not (quoted := quote.strip("` \n").partition("\n")[0].strip()):
        hidden = [number for number, line in enumerate(lines[:-1], 1) if line and line not in shown]
        return citation(evidence, range(max(hidden, default=0), len(lines)))
    code = [line for line in dict.fromkeys(lines) if line in shown and line and not line.startswith("#")]
    holding = [line for line in code if re.search(rf"(?<!\w){re.escape(quoted)}(?!\w)", line)]
    exact = [quoted] if quoted in code else holding
    if not (alike := exact or get_close_matches(quoted, code, 1, _LEAST_LIKENESS)):
        raise Refusal(f"It quotes {quoted[:120]!r}, which is not a line of {label(evidence)}.")
    number = lines.index(alike[0])
    return citation(evidence, range(number, number + 1), "exactly" if exact else "loosely")
