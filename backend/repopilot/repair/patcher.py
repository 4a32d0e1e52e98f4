"""From an approved plan to a patch that is worth a test run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from repopilot.domain.errors import Refusal
from repopilot.domain.evidence import ContextPack
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.domain.patch import Patch, Replacement
from repopilot.domain.plan import Critique, Plan
from repopilot.domain.report import TestReport
from repopilot.llm.profiles import Profile, estimate_tokens
from repopilot.llm.provider import Provider
from repopilot.repair.conversation import Conversation, Question, render
from repopilot.repair.fences import END_OF_CODE
from repopilot.repair.history import Revision
from repopilot.repair.policy import PatchPolicy, check_scope, make_patch
from repopilot.repair.python_code import import_position, missing_imports, require_no_new_problems
from repopilot.repair.replacements import apply_replacements
from repopilot.repair.search_replace import has_blocks, read_blocks, replace_lines, source_of
from repopilot.repair.whole_function import Function, function_at, read_rewrite
from repopilot.source.text import split_lines
from repopilot.source.tree import Tree

_ROOM_TO_GROW_TOKENS = 300


@dataclass(frozen=True)
class FailedAttempt:
    diff: str
    report: TestReport
    critique: Critique | None = None


@dataclass(frozen=True)
class _FileShown:
    path: str
    text: str | None
    whole: bool = True


def write_patch(
    provider: Provider,
    tree: Tree,
    issue: str,
    plan: Plan,
    context: ContextPack,
    policy: PatchPolicy,
    *,
    previous: FailedAttempt | None = None,
    not_again: Patch | None = None,
    feedback: str = "",
    monitor: Monitor = SILENT,
) -> Patch:
    """Every attempt is written against `tree`, the unpatched code. `not_again` has failed under this plan."""
    profile = provider.profile
    scope = check_scope(tree, plan.files, policy.max_files)
    revision = Revision(feedback, previous.diff, previous.report) if previous else Revision(feedback)
    history = revision.told(profile)
    told = {"plan": plan, "history": history, "critique": previous and previous.critique}
    target = _function_to_rewrite(tree, plan, profile)
    if target:
        function = target[1]
        question = Question(
            "patch",
            render("patch_function", name=function.node.name, code=function.shown, **told),
            stop=END_OF_CODE,
            max_tokens=estimate_tokens(function.shown) + _ROOM_TO_GROW_TOKENS,
            second_try=previous is not None,
        )
    else:
        reproduction = plan.checks.reproduction
        beside = "".join([issue, history, plan.diagnosis, *plan.steps])
        room = min(profile.room_beside(beside) - context.used_tokens, profile.evidence_tokens)
        source = reproduction.source if reproduction and estimate_tokens(reproduction.source) < room else ""
        files = _files_shown(tree, scope, room - estimate_tokens(source))
        task = render("patch_replace", scope=scope, files=files, reproduction=source, **told)
        question = Question("patch", task, second_try=previous is not None)

    def read(reply: str) -> Patch:
        if target and not has_blocks(reply):
            rewrite = read_rewrite(reply, *target)
            patch = _checked(tree, [rewrite.replacement], rewrite.imports, policy)
        else:
            patch = _checked(tree, read_blocks(reply, tree, scope), {}, policy)
        if not_again and patch.changes == tuple(change for change in not_again.changes if change.path in scope):
            raise Refusal("It is the change that has already failed. A different one is needed.")
        return patch

    monitor.step(f"Writing the patch with {provider.choice.model}")
    return Conversation(provider, issue, context, monitor).ask(question, read)


def _function_to_rewrite(tree: Tree, plan: Plan, profile: Profile) -> tuple[str, Function] | None:
    """The function that the plan cites first, if this model rewrites functions and can write one that long."""
    cited = next((citation for citation in plan.citations if citation.path in plan.files), None)
    if profile.edit_format != "function" or not cited or not cited.path.endswith(".py"):
        return None
    function = function_at(source_of(tree, cited.path), cited.start_line, cited.end_line)
    return (cited.path, function) if function and estimate_tokens(function.shown) < profile.reply_tokens else None


def _files_shown(tree: Tree, scope: Sequence[str], room: int) -> list[_FileShown]:
    """Each file whole while there is room, and otherwise its imports, which an edit may have to add to."""
    shown = []
    for path in scope:
        text = source_of(tree, path)
        head = "".join(split_lines(text)[: import_position(text)])
        if path not in tree.files:
            shown.append(_FileShown(path, None))
        elif part := next((part for part in (text, head) if estimate_tokens(part) <= room), None):
            shown.append(_FileShown(path, part, whole=part == text))
            room -= estimate_tokens(part)
    return shown


def _checked(tree: Tree, replacements: Sequence[Replacement], imports: Mapping[str, str], policy: PatchPolicy) -> Patch:
    contents = apply_replacements(tree, replacements)
    patched = tree.patched(make_patch(tree, contents, policy))
    for path in [path for path in contents if path.endswith(".py")]:
        before, after = source_of(tree, path), source_of(patched, path)
        if statements := missing_imports(before, after, imports):
            at = import_position(after)
            added = "".join(f"{statement}\n" for statement in statements) + ("" if at else "\n\n")
            contents |= apply_replacements(patched, [replace_lines(path, after, at, at, added)])
            after = source_of(tree.with_files(contents), path)
        require_no_new_problems(path, before, after)
    return make_patch(tree, contents, policy)
