"""What one run of pytest is asked to do. The plugin reads it as JSON."""

from collections.abc import Collection, Iterable

from repopilot.domain.frozen import Frozen
from repopilot.runner.guest.names import EVERYTHING, file_of, function_of, holders_of
from repopilot.source.paths import is_test_module
from repopilot.source.tree import Tree


class Selection(Frozen):
    tests: tuple[str, ...] = ()
    """Selectors of the tests to run. With none, every test that pytest collects."""
    skip: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    """Given to pytest as arguments, since what a user names may lie outside `testpaths`."""
    insist: bool = False
    """Run the tests even if the project's own -m or -k would not."""

    @classmethod
    def named(cls, selectors: Iterable[str], tree: Tree, *, insist: bool = False) -> "Selection":
        """Select what a user means by these selectors."""
        tests = tuple(dict.fromkeys(map(normalize_selector, selectors)))
        if EVERYTHING in tests:
            return cls(insist=insist)
        return cls(tests=tests, paths=paths_holding(tests, tree), insist=insist)

    def narrowed(self, tests: Collection[str], collected: Iterable[str]) -> "Selection":
        """Select only `tests`, out of all the test ids that pytest `collected`.

        Their functions are selected and the other cases skipped, since a parameter's id may differ in the next run.
        """
        functions = {function_of(test) for test in tests}
        other_cases = {test for test in collected if test not in tests and function_of(test) in functions}
        return self.replace(tests=tuple(sorted(functions)), skip=tuple(sorted(other_cases - functions)))

    def without(self, tests: Collection[str], collected: Iterable[str]) -> "Selection":
        """Skip `tests` as well, out of all the test ids that pytest `collected`.

        Skipping `test_a[1]` and `test_a[2]` skips `test_a` itself, if it has no other case.
        """
        remaining_functions = {function_of(test) for test in collected if test not in tests}
        skip = set(self.skip)
        for test in tests:
            function = function_of(test)
            if "::" in function and function not in remaining_functions:
                skip.add(function)
            else:
                skip.add(test)
        return self.replace(skip=tuple(sorted(skip)))


class Order(Frozen):
    """In what order the tests run, and when no more are started."""

    ranks: dict[str, int] = {}
    """Files run by rising rank, and unranked ones last."""
    spared: int = 0
    """Tests up to this rank run whatever happens."""
    budget: float | None = None
    """Seconds after which no other test is started."""
    stop_after: float | None = None
    """Seconds after which pytest is stopped, even in a test. That test has then not had its turn, and has not hung."""


RUN_NONE = Order(spared=-1, budget=0)
"""Collect the tests, and start none."""


class Limits(Frozen):
    """Seconds after which the process has hung."""

    startup: float
    usual: float
    tests: dict[str, float] = {}
    """By test or by file, where `usual` does not apply."""

    def of(self, name: str) -> float:
        """Give the limit of a test, or of a file as it is collected."""
        if "::" not in name:
            return self.startup
        return next((self.tests[holder] for holder in holders_of(name) if holder in self.tests), self.usual)


class PytestRequest(Frozen):
    selection: Selection = Selection()
    order: Order = Order()
    limits: Limits
    watch: dict[str, tuple[str, ...]] = {}
    """Files whose loading is reported, with the names under which each may be imported."""
    trace: tuple[str, ...] = ()
    """Files whose executed lines are reported."""
    traced_tests: tuple[str, ...] = ()
    """Selectors of the tests whose lines count. With none, all do."""
    coverage: bool = True
    """Keep the project's pytest-cov threshold in force, if the whole suite runs."""
    rewrites_asserts: bool = True
    """Have pytest explain failed assertions. Preparing for that is most of the time that collecting takes."""
    lightweight: bool = False
    """Record no reach, and use the bytecode of an earlier run of the same tree.

    Never for a run that could excuse a failure, since a warning that is given only on compiling can be its cause.
    """


def normalize_selector(selector: str) -> str:
    """Spell a selector as test ids do: `.\\tests\\` is `tests`."""
    path, separator, rest = selector.strip().partition("::")
    if not path or "[" in path:  # An empty one, as from an unset shell variable, must not come to mean everything.
        return selector.strip()
    parts = [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]
    if rest.rfind("@") > rest.rfind("]"):  # As xdist's loadgroup prints an id.
        rest = rest.rpartition("@")[0]
    return ("/".join(parts) or EVERYTHING) + separator + rest


def paths_holding(selectors: Iterable[str], tree: Tree) -> tuple[str, ...]:
    """Give the files and folders that hold the selected tests, or nothing if they could be anywhere."""
    paths = dict.fromkeys(map(file_of, selectors))
    return tuple(paths) if all(exists(path, tree) for path in paths) else ()


def paths_to_collect(selectors: Iterable[str], tree: Tree) -> tuple[str, ...]:
    """Like `paths_holding`, but a test module that only the other side of a change has does not mean anywhere."""
    paths = dict.fromkeys(map(file_of, selectors))
    return tuple(paths) if all(is_test_module(path) or exists(path, tree) for path in paths) else ()


def exists(path: str, tree: Tree) -> bool:
    """Whether the tree has a file or a folder at this path."""
    return path in tree.files or any(file.startswith(f"{path}/") for file in tree.files)
