"""The calls in a test file: marking them for the plugin, and writing the test that makes one of them differently."""

import ast
import copy
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from repopilot.judge.findings.variations import RecordedCall, Variation
from repopilot.runner.guest.calls import WRAPPER
from repopilot.runner.guest.names import function_of
from repopilot.source.syntax import parse_expression, parse_uncached

_RUNS_LATER_OR_OFTEN = (
    ast.Lambda | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp | ast.FunctionDef | ast.AsyncFunctionDef
)


class Site(NamedTuple):
    path: str
    scope: str
    """The classes around the function, as in a test's id: `TestCart::`."""
    function: ast.FunctionDef
    call: ast.Call
    is_nested: bool
    """It is in a comprehension, or in a function or class that the test defines, or decorates one."""

    @property
    def owner(self) -> str:
        """The id of its function, which may be a test, a helper or a fixture."""
        return f"{self.path}::{self.scope}{self.function.name}"

    @property
    def uses_result(self) -> bool:
        """Whether the call is more than a statement by itself, whose result may have been None before the change."""
        return not any(isinstance(node, ast.Expr) and node.value is self.call for node in ast.walk(self.function))

    @property
    def is_in_property_test(self) -> bool:
        """Whether Hypothesis runs its function, many times and on input that may differ from run to run."""
        decorators = [each.func for each in self.function.decorator_list if isinstance(each, ast.Call)]
        return any(ast.unparse(each) in ("given", "hypothesis.given") for each in decorators)


class WrittenTest(NamedTuple):
    path: str
    id: str
    source: str
    """The function, indented as its place needs."""
    after_line: int | None
    """The line of the file after which it goes, or None for the end."""
    call: str


def sites_in(path: str, scope: ast.Module | ast.ClassDef, prefix: str = "") -> Iterator[Site]:
    """Yield the calls that the functions and methods of a test file make."""
    for node in scope.body:
        if isinstance(node, ast.ClassDef):
            yield from sites_in(path, node, f"{prefix}{node.name}::")
        elif isinstance(node, ast.FunctionDef):
            for statement in node.body:
                for call, is_nested in _calls_in(statement, is_nested=False):
                    yield Site(path, prefix, node, call, is_nested)


def _calls_in(node: ast.AST, *, is_nested: bool) -> Iterator[tuple[ast.Call, bool]]:
    if isinstance(node, ast.JoinedStr):  # Before Python 3.12, positions inside an f-string are wrong.
        return
    if isinstance(node, ast.Call):
        yield node, is_nested
    is_nested = is_nested or isinstance(node, _RUNS_LATER_OR_OFTEN | ast.ClassDef)
    for child in ast.iter_child_nodes(node):
        yield from _calls_in(child, is_nested=is_nested)


def with_sites_marked(source: bytes, sites: Sequence[Site], first_number: int) -> bytes:
    """Rewrite `f(x)` as `_repopilot_callee(7, (f))(x)` at each site. Every line keeps its number."""
    insertions = []
    for number, site in enumerate(sites, first_number):
        callee = site.call.func
        # In `f(x)(y)` both callees start at one column, and the outer one, whose number is lower, must open first.
        insertions.append((callee.lineno, callee.col_offset, number, f"{WRAPPER}({number}, ("))
        insertions.append((callee.end_lineno or 0, callee.end_col_offset or 0, -1, "))"))
    lines = source.splitlines(keepends=True)
    for line, column, _, text in sorted(insertions, reverse=True):
        lines[line - 1] = lines[line - 1][:column] + text.encode() + lines[line - 1][column:]
    return b"".join(lines)


def written_tests(site: Site, variation: Variation, suffix: str) -> list[WrittenTest]:
    """Write the tests that may show a variation, the shortest first.

    One makes only the call, where that needs nothing of the test. The other is the test itself, up to the call.
    """
    tests = []
    recorded = variation.call
    statements = _statements(site, variation, literal=True)
    if statements and not _uses_locals(site):
        name = f"test_{recorded.function.rpartition('.')[2].strip('_').lower()}_still_works{suffix}"
        body = textwrap.indent("\n".join(map(ast.unparse, statements)), "    ")
        source = f"def {name}():\n{body}\n"
        tests.append(WrittenTest(site.path, f"{site.path}::{name}", source, None, ast.unparse(statements[-1])))

    statements = _statements(site, variation, literal=False) or statements
    if statements and site.owner == function_of(recorded.test):
        cut = _up_to_call(body_of(site.function), site.call, statements)
        tests.append(copy_of_test(site, recorded.test, cut, suffix, ast.unparse(statements[-1])))
    return tests


def body_of(function: ast.FunctionDef) -> list[ast.stmt]:
    """Give a function's statements without its docstring."""
    return function.body if ast.get_docstring(function) is None else function.body[1:]


def copy_of_test(site: Site, test: str, body: list[ast.stmt], suffix: str, call: str) -> WrittenTest:
    """Write a test again under another name and with another body, to stand right after itself."""
    function = copy.copy(site.function)
    function.name += f"_varied{suffix}"
    function.body = body
    source = textwrap.indent(ast.unparse(function), " " * function.col_offset) + "\n"
    case = test.removeprefix(function_of(test))
    return WrittenTest(site.path, f"{function_of(test)}_varied{suffix}{case}", source, function.end_lineno, call)


def with_tests_added(source: bytes, tests: Sequence[WrittenTest]) -> bytes:
    lines = [line + b"\n" for line in source.splitlines()]
    end = len(lines)
    # At the file's end, a method must come before a function that would close its class.
    for test in sorted(tests, key=lambda test: test.after_line or end + 1, reverse=True):
        lines.insert(test.after_line or end, f"\n{test.source}".encode())
    return b"".join(lines)


def _uses_locals(site: Site) -> bool:
    """Whether the callee's expression needs a parameter or a variable of its function."""
    local_names = set()
    for node in ast.walk(site.function):
        match node:
            case ast.arg(arg=name) | ast.Name(id=name, ctx=ast.Store()) | ast.ClassDef(name=name):
                local_names.add(name)
            case ast.alias(name=name, asname=alias):
                local_names.add(alias or name.partition(".")[0])
    return any(isinstance(node, ast.Name) and node.id in local_names for node in ast.walk(site.call.func))


def _statements(site: Site, variation: Variation, *, literal: bool) -> list[ast.stmt]:
    """Write a variation with literals, or else with the test's own expressions. Empty if it cannot be written so."""
    own = _literal_arguments(variation.call) if literal else written_arguments(site.call)
    if own is None:
        return []
    lines = []
    if variation.follows_own_call:
        lines.append(_used_up(variation.call, ast.unparse(varied_call(site, own, {}))))
    last_call = ast.unparse(varied_call(site, own, variation.values))
    operation = variation.operation
    if operation and operation.module:
        lines.insert(0, f"import {operation.module}")
    lines.append(operation.template.format(last_call) if operation else _used_up(variation.call, last_call))
    return parse_uncached("\n".join(lines)).body


def _literal_arguments(recorded: RecordedCall) -> dict[str, ast.expr] | None:
    arguments = {}
    for argument in recorded.arguments:
        if argument.literal is None:
            return None
        arguments[argument.slot] = parse_expression(argument.literal)
    return arguments


def written_arguments(call: ast.Call) -> dict[str, ast.expr] | None:
    """Give a call's expressions by slot, or None if it unpacks some."""
    arguments = {str(index): value for index, value in enumerate(call.args)}
    for keyword in call.keywords:
        if keyword.arg is None:
            return None
        arguments[keyword.arg] = keyword.value
    return None if any(isinstance(value, ast.Starred) for value in call.args) else arguments


def _expression(text: str, own: dict[str, ast.expr]) -> ast.expr:
    """Parse a variation's value. In `args[0].x`, the test's own first argument takes the place of `args[0]`."""
    expression = parse_expression(text)
    match expression:
        case ast.Attribute(value=ast.Subscript(slice=ast.Constant(value=int(index))), attr=name):
            return ast.Attribute(own[str(index)], name)
    return expression


def varied_call(site: Site, own: dict[str, ast.expr], values: Mapping[str, str | None]) -> ast.Call:
    """Write a site's call with its `own` arguments, but for those in `values`."""
    arguments = dict(own)
    for slot, expression in values.items():
        if expression is None:
            del arguments[slot]
        else:
            arguments[slot] = _expression(expression, own)
    positional = [value for slot, value in arguments.items() if slot.isdigit()]
    keywords = [ast.keyword(slot, value) for slot, value in arguments.items() if not slot.isdigit()]
    return ast.Call(site.call.func, positional, keywords)


def _used_up(recorded: RecordedCall, call: str) -> str:
    return f"list({call})" if recorded.is_generator else call


def _up_to_call(body: Sequence[ast.stmt], call: ast.Call, statements: list[ast.stmt]) -> list[ast.stmt]:
    """Cut a block off at the statement that makes a call, and put other statements in that one's place."""
    index = next(index for index, statement in enumerate(body) if call in ast.walk(statement))
    before, holder = list(body[:index]), body[index]
    inner = getattr(holder, "body", [])
    if not any(call in ast.walk(statement) for statement in inner):
        return [*before, *statements]
    cut = _up_to_call(inner, call, statements)
    if isinstance(holder, ast.With) and not _expects_something(holder):
        return [*before, ast.With(holder.items, cut, lineno=holder.lineno)]
    if isinstance(holder, ast.For):
        return [*before, ast.For(holder.target, holder.iter, [*cut, ast.Break()], [], lineno=holder.lineno)]
    return [*before, *cut]


def _expects_something(block: ast.With) -> bool:
    """Whether a `with` block expects an error or a warning, as `pytest.raises` and `assertWarns` do."""
    managers = " ".join(ast.unparse(item.context_expr).partition("(")[0] for item in block.items).lower()
    return any(word in managers for word in ("raises", "warns", "deprecated_call"))
