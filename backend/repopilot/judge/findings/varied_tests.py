"""Which old tests to run again with one thing changed, and how. Pure.

A test's set-up, such as a decorator or a constructor, often reaches the change only through what the test does later.
So here the whole test runs, and its own assertions say whether it still works.
"""

import ast
import copy
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from repopilot.judge.findings.sites import Site, WrittenTest, body_of, copy_of_test, varied_call, written_arguments
from repopilot.judge.findings.subject import mentions
from repopilot.judge.findings.variations import (
    Aim,
    Operation,
    RecordedCall,
    Variation,
    names_used,
    outermost_types,
    with_borrowed_values,
    with_flags,
    without_keywords,
)
from repopilot.judge.strength.wording import code
from repopilot.runner.guest.names import function_of
from repopilot.source.syntax import parse_expression

MOST_TESTS = 200
MOST_OF_A_TEST = 8
MOST_ALIKE = 3
"""In how many tests the same thing is done to the same function."""


class _Form(NamedTuple):
    """Another form of the same value."""

    template: str
    allowed_by: Collection[str]
    """The types of which a parameter's annotation must name one. A parameter with none takes `Any`."""
    module: str = ""


_ITERATOR = _Form("iter({})", ("Iterable", "Any"))
_COLLECTIONS = ("Iterable", "Sequence", "Collection", "Any")
_FORMS_OF_ARGUMENTS = {
    "list": [_ITERATOR, _Form("tuple({})", _COLLECTIONS)],
    "tuple": [_ITERATOR, _Form("list({})", _COLLECTIONS)],
    "dict": [_Form("types.MappingProxyType({})", ("Mapping", "Any"), "types")],
    "function": [_Form("functools.partial({})", ("Callable", "Any"), "functools")],
    "str": [_Form("str.encode({})", ("bytes", "AnyStr")), _Form("pathlib.Path({})", ("Path", "PathLike"), "pathlib")],
    "PosixPath": [_Form("str({})", ("str", "Any"))],
    "int": [_Form("float({})", ("float",))],
}
_FORMS_OF_RESULTS = [_Form("copy.deepcopy({})", (), "copy"), _Form("pickle.loads(pickle.dumps({}))", (), "pickle")]


class _Edit(NamedTuple):
    variation: Variation
    kind: tuple[str, str, str]
    """The function, the parameter and what is done to it."""
    old: ast.expr
    new: ast.expr
    module: str = ""
    """What the new expression needs imported."""


class VariedTest(NamedTuple):
    written: WrittenTest
    variation: Variation

    def difference(self, scrub: Callable[[str], str]) -> str:
        """Say what was changed, as the start of a sentence."""
        callee = code(self.variation.call.function)
        for keyword, value in self.variation.values.items():
            if value is None:
                return f"Without {code(keyword)} in its call of {callee}"
            return f"With {code(f'{keyword}={value}')} in its call of {callee}"
        return f"Written with {code(scrub(self.written.call))}"

    def without_number(self) -> "VariedTest":
        """Take from its name the number that tells it from the other variations of the same test."""
        name = function_of(self.written.id).rpartition("::")[2]
        plain = name.rpartition("_")[0]
        test, source = self.written.id.replace(name, plain, 1), self.written.source.replace(name, plain, 1)
        return self._replace(written=self.written._replace(id=test, source=source))


def plan_varied_tests(
    calls: Sequence[RecordedCall], sites: Sequence[Site], tests: Collection[str], aim: Aim
) -> list[VariedTest]:
    """Write variations of these tests, the likeliest to find a fault first."""
    by_function = defaultdict(list)
    by_test = defaultdict(list)
    for call in calls:
        if call.error or aim.is_new(call):
            continue
        by_function[call.path, call.function].append(call)
        if call.test in tests and sites[call.site].owner == function_of(call.test):
            by_test[call.test].append(call)

    planned: list[VariedTest] = []
    tried: Counter[object] = Counter()
    for test in _nearest_first({test: sites[own[0].site].function for test, own in by_test.items()}, aim):
        edits: dict[object, _Edit] = {}
        for call in by_test[test]:
            for edit in _edits_of(call, sites[call.site], by_function[call.path, call.function], aim):
                if tried[edit.kind] < MOST_ALIKE:
                    edits.setdefault(edit.kind, edit)
        ranked = sorted(edits.values(), key=lambda edit: (not _is_aimed(edit, aim), tried[edit.kind]))
        for edit in ranked[:MOST_OF_A_TEST]:
            tried[edit.kind] += 1
            planned.append(_written(edit, sites[edit.variation.call.site], len(planned)))
            if len(planned) == MOST_TESTS:
                return planned
    return planned


def _nearest_first(functions: dict[str, ast.FunctionDef], aim: Aim) -> list[str]:
    """Sort tests by the names that they share with the change. A name counts for more if few tests use it."""
    shared = {test: names_used(ast.walk(function)).intersection(aim.names) for test, function in functions.items()}
    users: Counter[str] = Counter()
    for names in shared.values():
        users.update(names)
    cases: Counter[str] = Counter()
    ranks = {}
    for test, names in shared.items():
        cases[function_of(test)] += 1
        ranks[test] = cases[function_of(test)], -sum(1 / users[name] for name in sorted(names))
    return sorted(ranks, key=ranks.__getitem__)


def _is_aimed(edit: _Edit, aim: Aim) -> bool:
    _, parameter, _ = edit.kind
    return parameter in aim.names or any(kind in aim.classes for kind in edit.variation.call.classes)


def _edits_of(call: RecordedCall, site: Site, others: Sequence[RecordedCall], aim: Aim) -> Iterator[_Edit]:
    written = written_arguments(site.call)
    if written is None:
        return
    yield from _in_other_forms(call, site, written)
    given = {argument.slot for argument in call.arguments}
    new_keywords = [values for values in with_borrowed_values(call, others) if given.isdisjoint(values)]
    for values in (*with_flags(call), *without_keywords(call), *new_keywords):
        if not aim.is_new(call, values):
            ((keyword, value),) = values.items()
            kind = call.function, keyword, str(value)
            yield _Edit(Variation(call, values), kind, site.call, varied_call(site, written, values))


def _in_other_forms(call: RecordedCall, site: Site, written: dict[str, ast.expr]) -> Iterator[_Edit]:
    """Give the same value in another form: as an argument, as what a callback returns, or as the call's result."""

    def edit(parameter: str, old: ast.expr, form: _Form) -> _Edit:
        operation = Operation(form.module, form.template, form.module) if form.module else None
        variation = Variation(call, operation=operation, keeps_meaning=True)
        new = parse_expression(form.template.format(ast.unparse(old)))
        return _Edit(variation, (call.function, parameter, form.template), old, new, form.module)

    for argument in call.arguments:
        annotation = call.annotations.get(argument.name, "Any")
        for form in _FORMS_OF_ARGUMENTS.get(argument.type_name, ()):
            if outermost_types(annotation).intersection(form.allowed_by):
                yield edit(argument.name, written[argument.slot], form)
        if any(mentions(annotation, name) for name in _ITERATOR.allowed_by):
            for returned in _lists_returned_by(written[argument.slot], site.function):
                yield edit(argument.name, returned, _ITERATOR)
    if call.gives_own_object and site.uses_result:
        yield from (edit("", site.call, form) for form in _FORMS_OF_RESULTS)


def _lists_returned_by(callback: ast.expr, test: ast.FunctionDef) -> Iterator[ast.expr]:
    """Yield the lists that a lambda returns, or a function that the test defines."""
    results = [callback.body] if isinstance(callback, ast.Lambda) else []
    for node in ast.walk(test):
        if isinstance(node, ast.FunctionDef) and isinstance(callback, ast.Name) and node.name == callback.id:
            results += [each.value for each in ast.walk(node) if isinstance(each, ast.Return) and each.value]
    for result in results:
        match result:
            case ast.List() | ast.ListComp() | ast.Call(func=ast.Name(id="list" | "sorted")):
                yield result


def _written(edit: _Edit, site: Site, number: int) -> VariedTest:
    # `deepcopy` takes the new node for a copy of the old one that it has made already.
    body = copy.deepcopy(body_of(site.function), {id(edit.old): edit.new})
    if edit.module:
        body.insert(0, ast.Import([ast.alias(edit.module)]))
    test = copy_of_test(site, edit.variation.call.test, body, f"_{number}", ast.unparse(edit.new))
    return VariedTest(test, edit.variation)
