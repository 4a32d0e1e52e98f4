"""How a small model is asked to patch one function: to write it anew, or to fill in a blank."""

from collections.abc import Sequence
from dataclasses import dataclass

from repopilot.domain.evidence import Citation, Evidence
from repopilot.domain.plan import Critique, Plan
from repopilot.llm.profiles import Profile, estimate_tokens
from repopilot.repair.blanks import BLANK, blank_at
from repopilot.repair.conversation import Question
from repopilot.repair.fences import END_OF_CODE
from repopilot.repair.focus import bare
from repopilot.repair.prompts import render
from repopilot.repair.search_replace import source_of
from repopilot.repair.whole_function import Function, function_at
from repopilot.source.tree import Tree

_MOST_COPIED_TOKENS = 600
"""A longer function takes a CPU minutes to write out, so only an edit of it is asked for."""
_ROOM_TO_GROW_TOKENS = 200
_EDIT_TOKENS = 400


@dataclass(frozen=True)
class Subject:
    path: str
    function: Function

    def rewriting(self, plan: Plan, suspect: Evidence | None, history: str, critique: Critique | None) -> Question:
        # Shown as the evidence that it was for the plan, the function is in the model's cache.
        focus = [suspect] if suspect and bare(suspect.chunk) == self.function.shown else []
        told = {"plan": plan, "history": history, "critique": critique, "code": "" if focus else self.function.shown}
        tokens = estimate_tokens(self.function.shown)
        is_short = tokens <= _MOST_COPIED_TOKENS
        return Question(
            "patch",
            render("patch_function" if is_short else "patch_lines", name=self.function.node.name, **told),
            stop=END_OF_CODE if is_short else (),
            max_tokens=tokens + _ROOM_TO_GROW_TOKENS if is_short else _EDIT_TOKENS,
            second_try=bool(critique),
            focus=focus,
        )

    def filling_in(self, citations: Sequence[Citation]) -> Question | None:
        """For the first single line that is cited, if it can be left blank."""
        lines = [
            cited.start_line for cited in citations if cited.path == self.path and cited.start_line == cited.end_line
        ]
        if not lines or not (blank := blank_at(self.function, lines[0])):
            return None
        task = render("patch_blank", blank=blank, mark=BLANK)
        return Question(
            "patch", task, stop=END_OF_CODE, max_tokens=_MOST_COPIED_TOKENS, focus=[], blind=True, in_full=blank.filled
        )


def subject_of(tree: Tree, plan: Plan, profile: Profile) -> Subject | None:
    """The function that the plan cites first, if this model rewrites functions and can read one that long.

    A scope of several files is a reviewer's word that one function will not do.
    """
    cited = next((citation for citation in plan.citations if citation.path in plan.files), None)
    if profile.edit_format != "function" or len(plan.files) > 1 or not cited or not cited.path.endswith(".py"):
        return None
    function = function_at(source_of(tree, cited.path), cited.start_line, cited.end_line)
    fits = function and estimate_tokens(function.shown) < profile.reply_tokens
    return Subject(cited.path, function) if function and fits else None
