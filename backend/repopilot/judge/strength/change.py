"""A patch as changed Python code: each file beside its old self, its hunks, and the statements that it wrote."""

import ast
import gc
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from repopilot.diffs.changes import LineEdit, changed_files, line_edits
from repopilot.source.syntax import FunctionNode, parse
from repopilot.source.tree import Tree

_BLOCK_FIELDS = ("body", "orelse", "finalbody", "handlers", "cases")
"""The fields of a syntax node that hold further statements."""
_IGNORED_FIELDS = ("annotation", "returns", "type_comment", "kind")
"""The fields of a syntax node that make no difference to how it runs."""
_PLATFORM_NAMES = ("sys.platform", "sys.version_info", "os.name", "platform.system")
_MOVED_RUN = 3
"""So many statements in a row, removed from one function and written in another, were moved."""


class CodeStatement(NamedTuple):
    node: ast.stmt | ast.ExceptHandler
    function: str
    """The dotted name of the outermost function around it, or nothing for code that runs on import."""
    outermost: ast.stmt | ast.ExceptHandler
    """The node of the outermost function around it, or the statement's own node if there is none."""

    @property
    def lines(self) -> range:
        """The statement's own lines, without those of the statements inside it."""
        all_lines = lines_of(self.node)
        first_child = next(_child_statements(self.node), None)
        if first_child is None:
            return all_lines
        stop = max(lines_of(first_child).start, self.node.lineno + 1)
        return range(all_lines.start, stop)

    @property
    def is_traced(self) -> bool:
        """Whether a tracer always sees the statement run. Some Pythons compile `try` and `while True` to nothing."""
        is_endless_loop = isinstance(self.node, ast.While) and isinstance(self.node.test, ast.Constant)
        return not is_endless_loop and not isinstance(self.node, ast.Global | ast.Nonlocal | ast.Try)

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    @property
    def fingerprint(self) -> tuple[str, str]:
        """What stays the same when the statement moves: its function's name without the class, and its syntax."""
        return self.function.rpartition(".")[2], _dump(self.node, without_blocks=True)


@dataclass(frozen=True)
class SourceChange:
    """One Python file before and after a patch."""

    path: str
    old: bytes
    """Empty for a new file."""
    new: bytes
    """Empty for a deleted file."""
    whole_patch: Sequence["SourceChange"] = field(default=(), compare=False, repr=False)
    """All the Python files of the patch, since code may have moved from any of them."""

    @cached_property
    def module(self) -> ast.Module | None:
        return parse(self.new)

    @cached_property
    def old_module(self) -> ast.Module | None:
        return parse(self.old)

    @cached_property
    def hunks(self) -> list[LineEdit]:
        """The edits between the two versions, in lines as Python counts them. Line endings make no difference."""
        return line_edits(_with_unix_newlines(self.old), _with_unix_newlines(self.new))

    @cached_property
    def written_lines(self) -> set[int]:
        """The numbers of the lines that the patch added or replaced, in the new file."""
        return _line_numbers(hunk.new for hunk in self.hunks)

    @cached_property
    def removed_statements(self) -> list[CodeStatement]:
        """The old statements on the lines that the patch removed or replaced."""
        removed_lines = _line_numbers(hunk.old for hunk in self.hunks)
        return list(_statements_on_lines(self.old_module, removed_lines))

    @cached_property
    def added_statements(self) -> list[CodeStatement]:
        """The statements on the lines that the patch wrote, new or not."""
        return list(_statements_on_lines(self.module, self.written_lines))

    @cached_property
    def statements(self) -> list[CodeStatement]:
        """The new statements. One that the patch only moved, indented, wrapped or annotated is not among them."""
        removed = [change.removed_statements for change in self.whole_patch or [self]]
        return without_moved(self.added_statements, removed)

    @cached_property
    def platform_lines(self) -> set[int]:
        """The lines in either branch of an `if` that asks for the operating system or Python's version."""
        lines: set[int] = set()
        if self.module is None:
            return lines
        for node in ast.walk(self.module):
            if not isinstance(node, ast.If):
                continue
            condition = ast.unparse(node.test)
            if any(name in condition for name in _PLATFORM_NAMES):
                lines.update(lines_of(node))
        return lines

    @cached_property
    def changes_code(self) -> bool:
        return bool(self.statements) or not same_meaning(self.old_module, self.module)

    @cached_property
    def functions(self) -> dict[str, FunctionNode]:
        """The functions and methods that are new, or that mean something else than they did."""
        touched_lines = set(self.written_lines)
        for hunk in self.hunks:
            # A hunk that only removes lines touches those on either side of it.
            touched_lines.update((hunk.new.start, hunk.new.start + 1))
        before = dict(functions_of(self.old_module))
        after = {name: node for name, node in functions_of(self.module) if not touched_lines.isdisjoint(lines_of(node))}
        return {name: node for name, node in after.items() if not same_meaning(before.get(name), node)}

    @property
    def spans(self) -> list[range]:
        """The lines of each changed function's body, and of each changed assignment outside functions."""
        spans = [range(node.body[0].lineno, lines_of(node).stop) for node in self.functions.values()]
        for statement in self.statements:
            if not statement.function and isinstance(statement.node, ast.Assign | ast.AnnAssign):
                spans.append(statement.lines)
        return spans

    def undone(self, hunks: Iterable[LineEdit]) -> bytes:
        """Give the new file with these hunks reverted."""
        old_lines = self.old.splitlines(keepends=True)
        lines = self.new.splitlines(keepends=True)
        last_first = sorted(hunks, key=lambda hunk: -hunk.new.start)
        for hunk in last_first:
            lines[hunk.new.start : hunk.new.stop] = old_lines[hunk.old.start : hunk.old.stop]
        return b"".join(lines)


ChangedStatement = tuple[SourceChange, CodeStatement]
"""A new statement, with the file that holds it."""


def new_statements(changes: Iterable[SourceChange]) -> Iterator[ChangedStatement]:
    for change in changes:
        for statement in change.statements:
            yield change, statement


def source_changes(base: Tree, candidate: Tree, paths: Iterable[str]) -> list[SourceChange]:
    """The Python files among `paths`, each beside what it was. A renamed file appears once, under its new path."""
    origins = renames(base, candidate)
    changes: list[SourceChange] = []
    for path in paths:
        entry = candidate.files.get(path)
        if not path.endswith(".py") or (entry and entry.kind == "symlink"):
            continue
        if entry is None and path in origins.values():
            continue
        origin = path if path in base.files else origins.get(path, path)
        changes.append(SourceChange(path, base.get(origin) or b"", candidate.get(path) or b"", changes))
    _parse_all(changes)
    return changes


def _parse_all(changes: Iterable[SourceChange]) -> None:
    gc.disable()  # It would walk every earlier file's nodes again and again, at six times the cost of parsing.
    try:
        for change in changes:
            _ = change.module, change.old_module
    finally:
        gc.enable()


def without_moved(
    statements: Sequence[CodeStatement], other_side: Iterable[Sequence[CodeStatement]]
) -> list[CodeStatement]:
    """The statements that the other side of the patch lacks. `other_side` has the statements of each of its files.

    A lone `return None` is the same only in a function of the same name. A run of statements is the same anywhere.
    """
    unmatched: Counter[tuple[str, str]] = Counter()
    known_runs: set[tuple[str, ...]] = set()
    for file in other_side:
        fingerprints = [statement.fingerprint for statement in file]
        unmatched.update(fingerprints)
        known_runs.update(_runs(fingerprints))

    fingerprints = [statement.fingerprint for statement in statements]
    in_known_run: set[int] = set()
    for start, run in enumerate(_runs(fingerprints)):
        if run in known_runs:
            in_known_run.update(range(start, start + _MOVED_RUN))

    lacking = []
    for index, fingerprint in enumerate(fingerprints):
        unmatched[fingerprint] -= 1
        if unmatched[fingerprint] < 0 and index not in in_known_run:
            lacking.append(statements[index])
    return lacking


def _runs(fingerprints: Sequence[tuple[str, str]]) -> list[tuple[str, ...]]:
    """Give the syntax of every `_MOVED_RUN` statements in a row."""
    dumps = tuple(dump for _, dump in fingerprints)
    return [dumps[start : start + _MOVED_RUN] for start in range(len(dumps) - _MOVED_RUN + 1)]


def renames(base: Tree, candidate: Tree) -> dict[str, str]:
    """The old path of each renamed file."""
    return {file.path: file.old_path for file in changed_files(base, candidate) if file.old_path}


def same_meaning(one: ast.AST | None, other: ast.AST | None) -> bool:
    """Whether only layout, comments, docstrings and annotations differ."""
    return one is not None and other is not None and _dump(one) == _dump(other)


def functions_of(scope: ast.AST | None, prefix: str = "") -> Iterator[tuple[str, FunctionNode]]:
    """Yield the functions and methods of a module, with their dotted names.

    Nested functions cannot be called by name and overloads never run, so both are left out.
    """
    for node in _child_statements(scope):
        if isinstance(node, FunctionNode):
            decorators = [ast.unparse(decorator).rpartition(".")[2] for decorator in node.decorator_list]
            if "overload" not in decorators:
                yield prefix + node.name, node
        else:
            yield from functions_of(node, _prefix_inside(node, prefix))


def own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """Yield a statement and its expressions, without annotations or the statements inside it."""
    yield node
    for name, value in ast.iter_fields(node):
        is_list = isinstance(value, list)
        if name in _IGNORED_FIELDS or (name in _BLOCK_FIELDS and is_list):
            continue
        children = value if is_list else [value]
        for child in children:
            if isinstance(child, ast.AST):
                yield from own_nodes(child)
    for case in getattr(node, "cases", ()):
        yield from own_nodes(case)


def lines_of(node: ast.stmt | ast.ExceptHandler) -> range:
    """The numbers of all the lines of a statement, with its decorators and its body."""
    decorators = getattr(node, "decorator_list", ())
    first = min(part.lineno for part in (node, *decorators))
    return range(first, (node.end_lineno or first) + 1)


def _line_numbers(index_ranges: Iterable[range]) -> set[int]:
    """Turn ranges of indexes, which count from 0, into line numbers."""
    numbers: set[int] = set()
    for indexes in index_ranges:
        numbers.update(index + 1 for index in indexes)
    return numbers


def _with_unix_newlines(source: bytes) -> bytes:
    return b"".join(line + b"\n" for line in source.splitlines())


def _statements_on_lines(
    scope: ast.AST | None, lines: set[int], prefix: str = "", function: tuple[str, FunctionNode] | None = None
) -> Iterator[CodeStatement]:
    """Yield the statements that do something on these lines. `function` is the outermost one around `scope`."""
    for node in _child_statements(scope):
        if lines.isdisjoint(lines_of(node)) or _does_nothing(node):
            continue
        name, outermost = function or ("", node)
        statement = CodeStatement(node, name, outermost)
        if not lines.isdisjoint(statement.lines):
            yield statement
        around_children = function
        if function is None and isinstance(node, FunctionNode):
            around_children = (prefix + node.name, node)
        yield from _statements_on_lines(node, lines, _prefix_inside(node, prefix), around_children)


def _prefix_inside(node: ast.AST, prefix: str) -> str:
    """The start of the dotted names that are defined inside a node: `Cart.` inside `class Cart`."""
    return f"{prefix}{node.name}." if isinstance(node, ast.ClassDef) else prefix


def _child_statements(node: ast.AST | None) -> Iterator[ast.stmt | ast.ExceptHandler]:
    if node is None:
        return
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.match_case):
            yield from child.body
        elif isinstance(child, ast.stmt | ast.ExceptHandler):
            yield child


def _does_nothing(node: object) -> bool:
    match node:
        case ast.Expr(value=ast.Constant()) | ast.Pass() | ast.AnnAssign(value=None):
            return True
        case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING"), orelse=[]):
            return True
        case ast.FunctionDef(decorator_list=decorators) | ast.AsyncFunctionDef(decorator_list=decorators):
            return any(ast.unparse(decorator).endswith("overload") for decorator in decorators)
    return False


def _dump(node: object, *, without_blocks: bool = False) -> str:
    """Write a node out as `ast.dump` does, but without what cannot change how the code runs."""
    match node:
        case list():
            items = [_dump(item) for item in node if not _does_nothing(item)]
            return f"[{','.join(items)}]"
        case ast.AnnAssign(target=target, value=ast.expr() as value):
            return _dump(ast.Assign([target], value))
        case ast.AST():
            skipped = (*_IGNORED_FIELDS, *_BLOCK_FIELDS) if without_blocks else _IGNORED_FIELDS
            fields = [_dump(value) for name, value in ast.iter_fields(node) if name not in skipped]
            return f"{type(node).__name__}({','.join(fields)})"
    return repr(node)
