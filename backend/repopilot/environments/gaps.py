"""What the judge cannot see because an environment is not what a tree declares."""

from collections.abc import Sequence

from repopilot.domain.environment import Concession, Environment
from repopilot.domain.errors import NextStep
from repopilot.domain.gaps import Gap
from repopilot.domain.wording import listed
from repopilot.environments.concessions import concessions_of, is_shortfall
from repopilot.environments.fit import serves
from repopilot.environments.index_settings import without_logins
from repopilot.environments.recipe.documents import Documents
from repopilot.environments.recipe.inputs import dependency_inputs
from repopilot.environments.recipe.metadata import metadata_inputs, reads_metadata
from repopilot.environments.recipe.project import read_project
from repopilot.environments.recipe.pytest_settings import left_undone
from repopilot.environments.recipe.requirements import constraints, locked_versions, name_of
from repopilot.environments.recipe.sources import unbound_indexes
from repopilot.source.tree import Tree

CHECK_WITH_A_BUILD = "Check the change with `--build-env`, which installs what it declares."


def environment_gaps(environment: Environment, base: Tree, head: Tree, test_args: Sequence[str]) -> list[Gap]:
    """List where the environment that tests the head differs from a fresh install of it, run as the project does.

    `test_args` are the user's own arguments for pytest.
    """
    gaps = []
    if not serves(environment, head):
        gaps.append(_dependency_gap(base, head))
    elif not has_own_metadata(environment, base, head):
        gaps += _metadata_gaps(base, head)
    return gaps + _concession_gaps(environment, base, head) + _option_gaps(environment, head, test_args)


def _option_gaps(environment: Environment, head: Tree, test_args: Sequence[str]) -> list[Gap]:
    """Report the options and commands by which tox, nox or CI test more than was tested here."""
    documents = Documents(head).at(environment.recipe.folder)
    tool, undone = left_undone(documents, environment.python_minor, [*environment.recipe.test_args, *test_args])
    if not undone:
        return []
    message = f"The tests ran without {listed([f'`{each}`' for each in undone], 10)}, which the project's {tool} uses."
    step = NextStep("Give pytest an option", "env build", {"path": "."}, asks="test_arg")
    return [Gap(cause="dropped_option", message=without_logins(message), steps=(step,))]


def _dependency_gap(base: Tree, head: Tree) -> Gap:
    altered = dependency_inputs(base) != dependency_inputs(head)
    if altered:
        message = "The change alters the dependency files, and was tested in an environment made for other ones."
    else:
        message = "The environment was made for other dependency files than the repository has."
    return Gap(cause="environment", message=f"{message} {CHECK_WITH_A_BUILD}", hides_regressions=altered)


def _metadata_gaps(base: Tree, head: Tree) -> list[Gap]:
    """Report stale metadata, if the change alters it or the code reads it."""
    altered = metadata_inputs(base) != metadata_inputs(head)
    is_read = reads_metadata(head)
    if altered:
        message = "The change alters the project's version or other metadata, and the tests ran with the old."
    elif is_read:
        message = "The project was installed with an earlier version or other metadata than it has now."
    else:
        return []
    return [Gap(cause="environment", message=f"{message} {CHECK_WITH_A_BUILD}", hides_regressions=altered and is_read)]


def _concession_gaps(environment: Environment, base: Tree, head: Tree) -> list[Gap]:
    """Report where the build gave way, with one gap for all the concessions that share a message."""
    hiding: dict[str, bool] = {}
    for concession in concessions_of(environment):
        is_altered = _is_altered(concession, base, head)
        if is_shortfall(concession) or is_altered:
            hiding[concession.message] = hiding.get(concession.message) or is_altered
    return [Gap(cause="environment", message=text, hides_regressions=hides) for text, hides in hiding.items()]


def has_own_metadata(environment: Environment, base: Tree, head: Tree) -> bool:
    """Whether the head's metadata is what is installed. Where that was not recorded, it is taken to be the base's."""
    if environment.runtime.metadata is None and not serves(environment, base):
        return serves(environment, head)
    installed = environment.runtime.metadata or metadata_inputs(base)
    return installed == metadata_inputs(head)


def _is_altered(concession: Concession, base: Tree, head: Tree) -> bool:
    """Whether the change alters the very declaration that was not followed."""
    if concession.kind == "isolation":
        return False
    if concession.kind == "index":
        return unbound_indexes(Documents(base)) != unbound_indexes(Documents(head))
    if concession.kind == "file":
        return base.files.get(concession.subject) != head.files.get(concession.subject)
    if concession.kind == "project":
        return metadata_inputs(base) != metadata_inputs(head)
    name = name_of(concession.subject.partition(" from ")[0])
    return _declarations(base, name) != _declarations(head, name)


def _declarations(tree: Tree, name: str) -> set[str]:
    documents = Documents(tree)
    declared = [*read_project(documents).every_requirement, *locked_versions(documents), *constraints(documents)]
    return {each for each in declared if name_of(each) == name}
