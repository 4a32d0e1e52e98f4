"""Following a test whose id changes: from run to run, with the source that it is made from, or because it moved."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import product

from repopilot.diffs.changes import changed_files
from repopilot.runner.guest.names import file_of, function_of
from repopilot.runner.results import SessionResult
from repopilot.source.syntax import body, source_of
from repopilot.source.tree import Tree

_SAME_CASE = 0.6
"""How similar two ids must be for one to be the other renamed."""
_SAME_TEST = 0.8
"""How similar two functions' words must be, their names counted too, for one to be the other renamed."""
_MOST_PAIRS = 40_000


@dataclass(frozen=True)
class Numbering:
    """Names by position, as in `test_a[#2]`, the tests whose ids change from run to run."""

    functions: frozenset[str] = frozenset()
    """Functions whose parameters change."""
    files: frozenset[str] = frozenset()
    """Files in which the names of some functions change."""
    stable_functions: frozenset[str] = frozenset()
    """Functions that have the same name in every run, even if they are in one of `files`."""

    @classmethod
    def between(cls, first: SessionResult, second: SessionResult) -> "Numbering":
        """Find the ids that change between two collections of the same code. The second may cover fewer files."""
        newcomers = {function_of(test) for test in set(second.collected) - set(first.collected)}
        stable_functions = _functions_in(first) & _functions_in(second)
        files = {file_of(function) for function in newcomers - stable_functions}
        return cls(frozenset(newcomers & stable_functions), frozenset(files), frozenset(stable_functions))

    def __call__(self, seen: SessionResult) -> SessionResult:
        """Replace each changing id in a run by its position: `test_a[0x7f3a]` becomes `test_a[#1]`."""
        if not self.functions and not self.files:
            return seen
        counts: Counter[str] = Counter()
        names = {}
        for test in seen.collected:
            prefix = self._numbered_prefix(test)
            if prefix:
                counts[prefix] += 1
                names[test] = f"{prefix}[#{counts[prefix]}]"
        return seen.renamed(lambda test: names.get(test, test))

    def _numbered_prefix(self, test: str) -> str | None:
        """Give the part of a changing id that is kept before its number, or None if the id does not change."""
        function = function_of(test)
        if function in self.functions:
            return function
        if file_of(test) in self.files and function not in self.stable_functions:
            return f"{file_of(test)}::"
        return None


@dataclass(frozen=True)
class IdMap:
    """Gives each test one id, and each shared teardown one test, in the runs of both trees."""

    numbering: Numbering
    renamed: dict[str, str]
    baseline: SessionResult
    lenient_xfail: bool
    """A strict xfail that passes counts as passing."""

    def old(self, seen: SessionResult) -> SessionResult:
        """Translate a run on the old tree."""
        return self._aligned(self._under_new_ids(seen))

    def new(self, seen: SessionResult) -> SessionResult:
        """Translate a run on the new tree."""
        return self._aligned(self.numbering(seen))

    def _under_new_ids(self, seen: SessionResult) -> SessionResult:
        return self.numbering(seen).renamed(lambda test: self.renamed.get(test, test))

    def _aligned(self, seen: SessionResult) -> SessionResult:
        seen = seen.with_teardowns_as_in(self._under_new_ids(self.baseline))
        return seen.without_strict_xfail() if self.lenient_xfail else seen


def unsettled_files(before: SessionResult, after: SessionResult, old: Tree, new: Tree) -> list[str]:
    """The files in which some ids were replaced by others."""
    return sorted({file_of(lost[0]) for lost, _ in _replaced_ids(before, after, old, new)})


def renamed_cases(before: SessionResult, after: SessionResult, old: Tree, new: Tree) -> dict[str, str]:
    """The new id of each case of a test whose ids are made from data. A case with no successor has been dropped."""
    old_places, new_places = _places(before), _places(after)
    pairs: dict[str, str] = {}
    for lost, gained in _replaced_ids(before, after, old, new):
        if [old_places[test] for test in lost] == [new_places[test] for test in gained]:
            pairs.update(zip(lost, gained, strict=True))
            continue
        similar = _pair_similar_ids(lost, gained)
        pairs |= similar
        unpaired_by_place = {new_places[test]: test for test in set(gained).difference(similar.values())}
        for test in lost:
            if test not in similar and old_places[test] in unpaired_by_place:
                pairs[test] = unpaired_by_place.pop(old_places[test])
    return pairs


def moved_tests(before: SessionResult, after: SessionResult, old: Tree, new: Tree) -> dict[str, str]:
    """The new id of each test that went to another file or class, or kept its body under another name."""
    new_paths = {file.old_path: file.path for file in changed_files(old, new) if file.old_path}

    def id_after_file_rename(test: str, tree: Tree) -> Hashable:
        path = file_of(test)
        return new_paths.get(path, path), test.partition("::")[2]

    def bare_name(test: str, tree: Tree) -> Hashable:
        return function_of(test).rpartition("::")[2] + _case_of(test)

    def body_and_case(test: str, tree: Tree) -> Hashable:
        code = _body_of(test, tree)
        return (code, _case_of(test)) if code else None

    pairs = {path: new_paths[path] for path in before.uncollected if new_paths.get(path) in after.uncollected}
    lost, gained = _lost_and_gained(before, after)
    if not gained:  # A run of a few files has lost all the others, whose parsing would take seconds.
        return pairs
    for key_of in (id_after_file_rename, bare_name, body_and_case):
        lost, gained = _unpaired(lost, gained, pairs)
        old_groups = _grouped((test, key_of(test, old)) for test in lost)
        new_groups = _grouped((test, key_of(test, new)) for test in gained)
        for key, old_tests in old_groups.items():
            new_tests = new_groups.get(key, [])
            if len(old_tests) == len(new_tests) == 1:
                pairs[old_tests[0]] = new_tests[0]
    lost, gained = _unpaired(lost, gained, pairs)
    return pairs | _renamed_and_edited(lost, gained, new_paths, old, new)


def _unpaired(lost: list[str], gained: list[str], pairs: dict[str, str]) -> tuple[list[str], list[str]]:
    taken = set(pairs.values())
    still_lost = [test for test in lost if test not in pairs]
    still_gained = [test for test in gained if test not in taken]
    return still_lost, still_gained


def _renamed_and_edited(
    lost: list[str], gained: list[str], new_paths: dict[str, str], old: Tree, new: Tree
) -> dict[str, str]:
    """Pair the functions of one file that read nearly the same, as when a test follows its subject's new name."""
    olds = {function: _words_of(function, old) for function in map(function_of, lost)}
    news = {function: _words_of(function, new) for function in map(function_of, gained)}
    if len(olds) * len(news) > _MOST_PAIRS:
        return {}
    scored = []
    for (was, old_words), (now, new_words) in product(olds.items(), news.items()):
        in_same_file = new_paths.get(file_of(was), file_of(was)) == file_of(now)
        if old_words and was != now and in_same_file:
            matcher = SequenceMatcher(None, old_words, new_words, autojunk=False)
            if matcher.quick_ratio() >= _SAME_TEST:
                scored.append((matcher.ratio(), was, now))
    functions: dict[str, str] = {}
    for similarity, was, now in sorted(scored, reverse=True):
        if similarity >= _SAME_TEST and was not in functions and now not in functions.values():
            functions[was] = now
    successors = {test: functions.get(function_of(test), "") + _case_of(test) for test in lost}
    return {test: successor for test, successor in successors.items() if successor in gained}


def _words_of(function: str, tree: Tree) -> list[bytes]:
    """The words and signs of a test function's source."""
    path, *scopes = function.split("::")
    source = source_of(tree.get(path) or b"", ".".join(scopes)) if scopes else b""
    return re.findall(rb"[A-Za-z0-9]+|[^\sA-Za-z0-9_]", source)


def _lost_and_gained(before: SessionResult, after: SessionResult) -> tuple[list[str], list[str]]:
    """The ids that only the first run has, and those that only the second has."""
    old, new = set(before.collected), set(after.collected)
    lost = [test for test in before.collected if test not in new and after.state(test) == "gone"]
    gained = [test for test in after.collected if test not in old and before.state(test) == "gone"]
    return lost, gained


def _replaced_ids(
    before: SessionResult, after: SessionResult, old: Tree, new: Tree
) -> list[tuple[list[str], list[str]]]:
    """The ids lost and gained by each function, or by a file that makes its functions and did not itself change."""
    lost, gained = _lost_and_gained(before, after)
    if not lost or not gained:
        return []
    kept_functions = _functions_in(before) & _functions_in(after)

    def group_of(test: str) -> str | None:
        if function_of(test) in kept_functions:
            return function_of(test)
        path = file_of(test)
        return path if old.files.get(path) == new.files.get(path) else None

    old_groups = _grouped((test, group_of(test)) for test in lost)
    new_groups = _grouped((test, group_of(test)) for test in gained)
    return [(tests, new_groups[group]) for group, tests in old_groups.items() if group in new_groups]


def _pair_similar_ids(lost: list[str], gained: list[str]) -> dict[str, str]:
    """Pair old ids with new ones, the most similar first. Too many to compare are paired in their order."""
    if len(lost) * len(gained) > _MOST_PAIRS:
        return dict(zip(lost, gained, strict=False))
    scored = [(_similarity(old, new), old, new) for old, new in product(lost, gained)]
    pairs: dict[str, str] = {}
    for similarity, old, new in sorted(scored, key=lambda entry: -entry[0]):
        if similarity > _SAME_CASE and old not in pairs and new not in pairs.values():
            pairs[old] = new
    return pairs


def _similarity(old: str, new: str) -> float:
    """Score two ids from 0 to 1 by their labels, and add 1 if their first parameter is the same."""
    old_label, new_label = _label_of(old), _label_of(new)
    score = SequenceMatcher(None, old_label, new_label).ratio()
    if old_label.partition("-")[0] == new_label.partition("-")[0]:
        score += 1
    return score


def _label_of(test: str) -> str:
    """The part of an id that tells it from its neighbours: `1-x` of `test_a[1-x]`, or `_b` of `test_b`."""
    parameters = _case_of(test)[1:-1]
    return parameters or test.rpartition("::")[2].removeprefix("test")


def _places(seen: SessionResult) -> dict[str, int]:
    """Each id's place among those of its function, or of its file if it has no parameters."""
    counts: Counter[str] = Counter()
    places = {}
    for test in seen.collected:
        group = function_of(test) if _case_of(test) else file_of(test)
        places[test] = counts[group]
        counts[group] += 1
    return places


def _functions_in(seen: SessionResult) -> set[str]:
    return {function_of(test) for test in seen.collected}


def _grouped(keyed: Iterable[tuple[str, Hashable]]) -> dict[Hashable, list[str]]:
    """Group tests by their keys, leaving out those that have none."""
    groups = defaultdict(list)
    for test, key in keyed:
        if key:
            groups[key].append(test)
    return groups


def _case_of(test: str) -> str:
    """The parameters of an id with their brackets, such as `[1-x]`, or nothing."""
    return test[len(function_of(test)) :]


def _body_of(test: str, tree: Tree) -> str | None:
    path, *scopes = function_of(test).split("::")
    return body(tree.get(path) or b"", ".".join(scopes)) if scopes else None
