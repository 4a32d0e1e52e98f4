"""The two ways in which a small model is asked to patch one function: write it anew, or fill in a blank."""

from collections.abc import Sequence
from dataclasses import dataclass

from repopilot.domain.evidence import Citation, Evidence
from repopilot.domain.plan import Critique, Plan
from repopilot.llm.profiles import Profile, estimate_tokens
from repopilot.repair.blanks import BLANK, blank_at
from repopilot.repair.conversation import Question, render
from repopilot.repair.fences import END_OF_CODE
from repopilot.repair.focus import bare
from repopilot.repair.search_replace import source_of
from repopilot.repair.whole_function import Function, function_at
from repopilot.source.tree import Tree

_ROOM_TO_GROW_TOKENS = 200


@dataclass(frozen=True)
class Subject:
    path: str
    function: Function

    def rewriting(self, plan: Plan, suspect: Evidence | None, history: str, critique: Critique | None) -> Question:
        # Shown as the evidence that it was for the plan, the function is in the model's cache.
        focus = [suspect] if suspect and bare(suspect.chunk) == self.function.shown else []
        code = "" if focus else self.function.shown
        task = render(
            "patch_function", name=self.function.node.name, code=code, plan=plan, history=history, critique=critique
        )
        return Question("patch", task, stop=END_OF_CODE, max_tokens=self._room, second_try=bool(critique), focus=focus)

    def filling_in(self, citations: Sequence[Citation]) -> Question | None:
        """For the first single line that is cited, if it can be left blank."""
        lines = [
            cited.start_line for cited in citations if cited.path == self.path and cited.start_line == cited.end_line
        ]
        if not lines or not (blank := blank_at(self.function, lines[0])):
            return None
        task = render("patch_blank", blank=blank, mark=BLANK)
        return Question("patch", task, stop=END_OF_CODE, max_tokens=self._room, focus=[], in_full=blank.filled)

    @property
    def _room(self) -> int:
        return estimate_tokens(self.function.shown) + _ROOM_TO_GROW_TOKENS


def subject_of(tree: Tree, plan: Plan, profile: Profile) -> Subject | None:
    """The function that the plan cites first, if this model rewrites functions and can write one that long."""
    cited = next((citation for citation in plan.citations if citation.path in plan.files), None)
    if profile.edit_format != "function" or not cited or not cited.path.endswith(".py"):
        return None
    function = function_at(source_of(tree, cited.path), cited.start_line, cited.end_line)
    fits = function and estimate_tokens(function.shown) < profile.reply_tokens
    return Subject(cited.path, function) if function and fits else None
