"""From an approved plan to a patch that is worth a test run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from repopilot.diffs.policy import PatchPolicy, check_scope, make_patch
from repopilot.domain.errors import Refusal
from repopilot.domain.evidence import ContextPack
from repopilot.domain.monitor import SILENT, Monitor
from repopilot.domain.patch import Patch, Replacement
from repopilot.domain.plan import Critique, Plan
from repopilot.domain.report import TestReport
from repopilot.llm.profiles import estimate_tokens
from repopilot.llm.provider import Provider
from repopilot.repair.conversation import Conversation, Question
from repopilot.repair.function_patch import subject_of
from repopilot.repair.grounding import first_cited
from repopilot.repair.history import ReviewerFeedback
from repopilot.repair.prompts import render
from repopilot.repair.python_code import import_position, missing_imports, require_no_new_problems
from repopilot.repair.replacements import apply_replacements
from repopilot.repair.search_replace import has_blocks, read_blocks, replace_lines, source_of
from repopilot.repair.whole_function import read_rewrite
from repopilot.source.text import split_lines
from repopilot.source.tree import Tree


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
    failure: str = "",
    monitor: Monitor = SILENT,
) -> Patch:
    """Every attempt is written against `tree`, the unpatched code. `not_again` has failed under this plan."""
    profile = provider.profile
    scope = check_scope(tree, plan.files, policy.max_files)
    revision = ReviewerFeedback(feedback, previous.diff, previous.report) if previous else ReviewerFeedback(feedback)
    history = revision.told(profile)
    critique = previous.critique if previous else None
    if subject := subject_of(tree, plan, profile):
        question = subject.rewriting(plan, first_cited(plan, context), history, critique)
        # A blank comes with neither plan nor history, so it would hide a reviewer's feedback.
        instead = None if feedback else subject.filling_in((critique or plan).citations)
        if critique and instead:
            question, instead = instead, question
    else:
        reproduction = plan.checks.reproduction
        beside = "".join([issue, history, plan.diagnosis, *plan.steps])
        room = min(profile.room_beside(beside) - context.used_tokens, profile.evidence_tokens)
        source = reproduction.source if reproduction and estimate_tokens(reproduction.source) < room else ""
        files = _files_shown(tree, scope, room - estimate_tokens(source))
        told = {"plan": plan, "history": history, "critique": critique}
        task = render("patch_replace", scope=scope, files=files, reproduction=source, **told)
        question, instead = Question("patch", task, second_try=previous is not None), None

    def read(reply: str) -> Patch:
        if subject and not has_blocks(reply):
            rewrite = read_rewrite(reply, subject.path, subject.function)
            patch = _checked(tree, [rewrite.replacement], rewrite.imports, policy)
        else:
            patch = _checked(tree, read_blocks(reply, tree, scope), {}, policy)
        if not_again and patch.changes == tuple(change for change in not_again.changes if change.path in scope):
            raise Refusal("It is the change that has already failed. A different one is needed.")
        return patch

    monitor.step(f"Writing the patch with {provider.choice.model}")
    return Conversation(provider, issue, context, monitor, plan.suspects, failure).ask(question, read, instead=instead)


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
