"""Fitting a change to an approved scope, together with the reproduction that the reviewer keeps."""

from repopilot.diffs.policy import PatchPolicy, make_patch
from repopilot.domain.errors import Refusal
from repopilot.domain.patch import Patch
from repopilot.domain.plan import Plan, Reproduction
from repopilot.settings import Settings
from repopilot.source.tree import Contents, Tree


def kept_at(plan: Plan) -> str | None:
    return plan.checks.reproduction.keep_at if plan.checks.reproduction else None


def source_files(plan: Plan) -> tuple[str, ...]:
    """The scope without the kept reproduction, which only the reviewer may change."""
    return tuple(path for path in plan.files if path != kept_at(plan))


def model_policy(plan: Plan, settings: Settings) -> PatchPolicy:
    return PatchPolicy(source_files(plan), settings.max_patch_files, settings.max_patch_bytes)


def patch_for_plan(
    tree: Tree, contents: Contents, scope: tuple[str, ...], reproduction: Reproduction | None, settings: Settings
) -> Patch:
    if reproduction and (path := reproduction.keep_at):
        approved = reproduction.source.encode()
        if contents.get(path, approved) != approved:
            raise Refusal(f"{path} is the kept reproduction, which the plan covers. Change it with --test.")
        contents, scope = contents | {path: approved}, (*scope, path)
    return make_patch(tree, contents, PatchPolicy(scope, settings.max_patch_files, settings.max_patch_bytes))
