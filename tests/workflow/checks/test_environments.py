"""Which environment each side of a change gets, and what the judge is told about it. Nothing is really built."""

import pytest

from repopilot.domain.environment import Concession, Recipe
from repopilot.domain.monitor import SILENT
from repopilot.environments.catalog import NoEnvironment, ProjectLocation, adopt
from repopilot.environments.failures import IndexUnreachable
from repopilot.environments.for_checks import CheckBuilder
from repopilot.environments.recipe.dates import today
from repopilot.environments.recipe.inputs import dependency_inputs
from repopilot.environments.recipe.metadata import metadata_inputs
from repopilot.receipts.receipt import CheckedChange
from repopilot.settings import SettingsSource
from repopilot.workflow.checks.environments import side_environments
from repopilot.workflow.checks.request import CheckRequest
from repopilot.workflow.checks.sides import Sides
from tests.environments.interpreter import this_interpreter

FILES = {
    "pyproject.toml": '[project]\nname = "shop"\ndynamic = ["version"]\n',
    "requirements.txt": "rates==1\nold==0\n",
    "shop/__init__.py": '__version__ = "1.0"\n',
    "test_shop.py": "from importlib.metadata import version\n",
}
NEW_PIN = {"requirements.txt": b"rates==7\nold==0\n"}
NEW_VERSION = {"shop/__init__.py": b'__version__ = "1.1"\n'}
NO_SUCH_VERSION = Concession(
    kind="requirement", subject="rates==7", message="Not held.", fault="no version of rates==7"
)


def made_for(tree, id, *concessions, **fields):
    environment = this_interpreter("local")
    runtime = environment.runtime.replace(
        metadata=metadata_inputs(tree), concessions=concessions, built_on=str(today())
    )
    return environment.replace(id=id, inputs=dependency_inputs(tree), runtime=runtime, **fields)


@pytest.fixture
def base(make_tree):
    return make_tree(FILES)


@pytest.fixture
def choose(base, tmp_path, store, monkeypatch):
    def run(changes, *, stored=None, head_gives_way=(), base_gives_way=(), **request):
        def like(builder, model, _, tree):
            if isinstance(head_gives_way, Exception):
                raise head_gives_way
            return made_for(tree, "built", *(base_gives_way if tree is base else head_gives_way))

        monkeypatch.setattr(CheckBuilder, "like", like)
        root, settings = tmp_path / "project", SettingsSource().load(sandbox="local")
        for environment in stored or [made_for(base, "own")]:
            adopt(root, environment, store)
        sides = Sides(base, base.with_files(changes), CheckedChange(kind="patch", base="main"))
        with side_environments(ProjectLocation(root), sides, CheckRequest(**request), settings, store, SILENT) as found:
            return found

    return run


def hiding(found):
    return [gap.hides_regressions for gap in found.gaps]


def test_an_edit_of_code_shares_the_bases_environment(choose):
    found = choose({"shop/__init__.py": b'__version__ = "1.0"\nprice = 2\n'}, build_env=True)
    assert (found.head.id, found.gaps) == ("own", ())


def test_a_new_version_in_a_source_file_is_installed_afresh(choose):
    found = choose(NEW_VERSION, build_env=True)
    assert (found.head.id, found.gaps) == ("built", ())


def test_a_new_version_that_is_not_installed_hides_regressions_where_code_reads_it(choose):
    assert hiding(choose(NEW_VERSION)) == [True]
    assert hiding(choose(NEW_VERSION | {"test_shop.py": b""})) == [False]


def test_a_pin_that_does_not_exist_is_the_changes_fault(choose):
    found = choose(NEW_PIN, head_gives_way=[NO_SUCH_VERSION], build_env=True)
    assert found.build_failure == "rates==7 cannot be installed with the change (no version of rates==7)."


@pytest.mark.parametrize(
    "changes",
    [
        {"head_gives_way": IndexUnreachable("The index is down.")},
        {"head_gives_way": [NO_SUCH_VERSION.replace(fault=None)]},
        {"head_gives_way": [NO_SUCH_VERSION], "base_gives_way": [NO_SUCH_VERSION]},
    ],
)
def test_a_head_that_gives_way_for_another_reason_hides_regressions(choose, changes):
    found = choose(NEW_PIN, build_env=True, **changes)
    assert (found.build_failure, hiding(found)) == (None, [True])


@pytest.mark.parametrize(
    "changes",
    [
        {"requirements.txt": b"--extra-index-url https://index.invalid\nrates==7\n"},
        NEW_PIN | {"uv.toml": b'[[index]]\nurl = "https://index.invalid"'},
    ],
)
def test_a_pin_that_the_changes_own_index_may_have_is_not_called_its_fault(choose, changes):
    found = choose(changes, head_gives_way=[NO_SUCH_VERSION], build_env=True)
    assert (found.build_failure, hiding(found)) == (None, [True])


def test_what_both_sides_gave_way_on_stands_beside_the_verdict(choose, base):
    older = made_for(base, "own", notices=("old is not held to old==0, which failed (no such version).",))
    older = older.replace(runtime=older.runtime.replace(concessions=None))
    same = Concession(kind="requirement", subject="old==0", message="Not held.", fault="no such version")
    found = choose(NEW_PIN, stored=[older], head_gives_way=[same], build_env=True)
    assert (found.build_failure, hiding(found)) == (None, [False])


def test_a_named_environment_hides_regressions_if_the_change_alters_the_dependencies(choose):
    assert hiding(choose(NEW_PIN, environment="own")) == [True]


def test_a_stored_environment_of_an_older_date_is_a_gap_or_is_built_again(choose, base):
    stored = [made_for(base, "own"), made_for(base.with_files(NEW_PIN), "dated", as_of="2020-01-01")]
    assert hiding(choose(NEW_PIN, stored=stored)) == [True]
    assert choose(NEW_PIN, stored=stored, build_env=True).head.id == "built"


def test_a_base_of_another_day_is_built_again_beside_a_new_head(choose, base):
    own = made_for(base, "own")
    stored = [own.replace(runtime=own.runtime.replace(built_on="2020-01-01"))]
    assert choose({"a.py": b""}, stored=stored, build_env=True).base.id == "own"
    assert choose(NEW_PIN, stored=stored, build_env=True).base.id == "built"


def test_each_side_runs_with_its_own_addopts(choose, base):
    stored = [made_for(base, "own", recipe=Recipe(test_args=("-o", "addopts=-x")))]
    found = choose({"pytest.ini": b"[pytest]\naddopts = --flake8 -Werror\n"}, stored=stored)
    assert found.base.recipe.test_args == ("-o", "addopts=")
    assert found.head.recipe.test_args == ("-o", "addopts=-Werror")
    assert found.head.id != found.base.id


@pytest.mark.parametrize("named", [None, "own"])
def test_an_older_environment_that_discards_all_of_addopts_is_not_used(choose, base, named):
    notice = "pytest runs with -o addopts=, for it fails without."
    stored = [made_for(base, "own", recipe=Recipe(test_args=("-o", "addopts=")), notices=(notice,))]
    with pytest.raises(NoEnvironment):
        choose({"a.py": b""}, stored=stored, environment=named)
