"""Turning what a user asks for into a revision's brief. Bad input is refused here, before anything is recorded."""

import math
from pathlib import Path

from repopilot.diffs.policy import check_scope
from repopilot.diffs.reading import read_diff
from repopilot.domain.environment import Environment
from repopilot.domain.errors import InputError, Refusal
from repopilot.domain.model import ModelChoice
from repopilot.domain.monitor import Monitor
from repopilot.domain.plan import Author, Reproduction
from repopilot.environments.adoption import environment_from_image
from repopilot.environments.catalog import find_environment
from repopilot.llm.embedders.choice import choose_embedder
from repopilot.settings import Settings
from repopilot.source.snapshots import project_tree
from repopilot.source.tree import Contents, Tree
from repopilot.store.home import Store
from repopilot.testing.scrubbing import MIN_SECRET_LENGTH, Scrubber
from repopilot.workflow.brief import Brief, GivenPatch, SnapshotSummary
from repopilot.workflow.issues import issue_text, typed_text
from repopilot.workflow.scope import patch_for_plan
from repopilot.workflow.steering import KEPT_SETTINGS, Steering


class Briefing:
    def __init__(self, store: Store, settings: Settings, root: Path, steering: Steering, monitor: Monitor) -> None:
        _check(steering)
        self.store = store
        self.settings = settings
        self.root = root
        self.steering = steering
        self.monitor = monitor
        self.scrub = Scrubber(settings, root)

    def first(self, issue: str, ref: str | None, model: ModelChoice) -> Brief:
        steering = self.steering
        text = self.scrub(issue_text(issue, self.settings))
        if not text and not steering.failing:
            raise InputError(
                "The issue is empty. Describe the fault with --issue or --issue-file, or name a test with --failing."
            )
        tree = self.snapshot(ref)
        contents = None if steering.patch is None else read_diff(tree, steering.patch)
        environment = self.environment(tree)
        brief = Brief(
            issue=text,
            snapshot=self.summary(tree),
            environment=self.store.blobs.save(environment),
            environment_description=environment.description,
            model=model,
            embedder=choose_embedder(self.settings),
        )
        brief = self.steered(brief, tree)
        return brief if contents is None else self.with_diff(brief, tree, contents, "user", brief.scope)

    def snapshot(self, ref: str | None) -> Tree:
        return project_tree(self.store, self.settings, self.root, ref, self.monitor)

    def summary(self, tree: Tree) -> SnapshotSummary:
        snapshot = tree.snapshot
        return SnapshotSummary(
            sha256=self.store.blobs.save(snapshot),
            files=len(snapshot.files),
            base_commit=snapshot.base_commit,
            uncommitted=len(snapshot.uncommitted),
            ref=snapshot.ref,
        )

    def environment(self, tree: Tree) -> Environment:
        if image := self.steering.image:
            return environment_from_image(self.root, image, tree, self.settings, self.store, monitor=self.monitor)
        return find_environment(self.root, tree, self.settings, self.store, id=self.steering.environment)

    def steered(self, brief: Brief, tree: Tree) -> Brief:
        """The brief with the scope, the checks and the settings that the user has given."""
        steering, checks = self.steering, brief.checks
        stays = not (brief.model_reproduces or steering.no_test or steering.failing)
        reproduction = self._reproduction() or (checks.reproduction if stays else None)
        checks = checks.replace(
            reproduction=reproduction,
            failing=steering.failing or (() if steering.no_test or steering.test else checks.failing),
            expect_change=steering.expect_change or checks.expect_change,
            only=steering.only or checks.only,
            budget_seconds=float(steering.test_budget) if steering.test_budget else checks.budget_seconds,
        )
        reproduces = brief.model_reproduces and not (steering.no_test or steering.failing or steering.test)
        return brief.replace(
            scope=check_scope(tree, steering.files, self.settings.max_patch_files) or brief.scope,
            checks=checks,
            model_reproduces=reproduces,
            keep_test=self._keep_test(tree) or (brief.keep_test if reproduction or reproduces else None),
            names_environment=brief.names_environment or bool(steering.environment or steering.image),
            flags=flags_of(steering, brief.flags),
            settings=self.settings.model_dump(mode="json", include=KEPT_SETTINGS),
        )

    def with_diff(self, brief: Brief, tree: Tree, contents: Contents, author: Author, scope: tuple[str, ...]) -> Brief:
        """With no `scope`, the diff's own files become the scope."""
        scope = scope or tuple(path for path in contents if path != brief.keep_test)
        reproduction = brief.checks.reproduction and brief.checks.reproduction.replace(keep_at=brief.keep_test)
        patch = patch_for_plan(tree, contents, scope, reproduction, self.settings)
        self.refuse_secrets("diff", self.store.blobs.get(patch.diff_sha256).decode(errors="replace"))
        return brief.replace(scope=scope, given=GivenPatch(patch=patch, author=author))

    def refuse_secrets(self, what: str, text: str) -> None:
        """For text that is exported exactly as given, and so cannot be scrubbed."""
        if any(len(secret) >= MIN_SECRET_LENGTH and secret in text for secret in self.settings.credentials()):
            raise Refusal(f"The {what} holds one of your keys or tokens, and would be exported with it. Take it out.")

    def _reproduction(self) -> Reproduction | None:
        if self.steering.test is None:
            return None
        source = typed_text(self.steering.test)
        if not source:
            raise InputError("The reproduction is empty. Give a pytest file with --test, or use --no-test.")
        self.refuse_secrets("reproduction", source)
        return Reproduction(source=source + "\n", author="user")

    def _keep_test(self, tree: Tree) -> str | None:
        if self.steering.keep_test is None:
            return None
        (path,) = check_scope(tree, [self.steering.keep_test], 1)
        if path in tree.files or not path.endswith(".py"):
            raise InputError(f"--keep-test needs the path of a new Python file, and {path} is not one.")
        return path


def flags_of(steering: Steering, earlier: dict[str, str]) -> dict[str, str]:
    """The settings given as flags. A model named for one provider is not passed on to another."""
    given = {"provider": steering.provider, "llm_model": steering.model, "sandbox": steering.sandbox}
    kept = {name: value for name, value in earlier.items() if not (steering.provider and name == "llm_model")}
    return kept | {name: value for name, value in given.items() if value}


def _check(steering: Steering) -> None:
    if steering.no_test and (steering.test is not None or steering.keep_test):
        raise InputError("--no-test drops the reproduction, so it cannot go with --test or --keep-test. Choose one.")
    if steering.environment and steering.image:
        raise InputError("--env and --image each name where the tests run. Give one of them.")
    if steering.test_budget is not None and not 0 < steering.test_budget < math.inf:
        raise InputError("--test-budget is a number of seconds above zero. Leave it out to run every test.")
    for selector in (*steering.failing, *steering.expect_change, *steering.only):
        if not selector.strip() or selector.startswith(("-", "@")) or not selector.isprintable():
            raise InputError(f"{selector!r} names no test. Give a file or an id, as in tests/test_app.py::test_name.")
