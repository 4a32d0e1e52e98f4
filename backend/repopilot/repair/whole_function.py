"""One function as a small model is shown it, and the model's rewrite put back in its place."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from repopilot.domain.errors import Refusal
from repopilot.domain.evidence import Chunk
from repopilot.domain.patch import Replacement
from repopilot.repair.python_code import first_line, imports_in, is_docstring, last_line, parse, syntax_error
from repopilot.repair.replies import code_blocks
from repopilot.repair.search_replace import indentation, reindented, replace_lines
from repopilot.source.text import split_lines

Definition = ast.FunctionDef | ast.AsyncFunctionDef
FUNCTION_KINDS = ("function", "method")


@dataclass(frozen=True)
class Function:
    """A definition, with all the lines of the text that it was parsed from."""

    node: Definition
    lines: list[str]

    @property
    def indent(self) -> str:
        return indentation(self.lines[self.node.lineno - 1])

    @property
    def docstring(self) -> range:
        """Its line numbers; empty, at the start of the body, if there is none on lines of its own."""
        first, *rest = self.node.body
        alone = rest and first.lineno > self.node.lineno and rest[0].lineno > last_line(first)
        if is_docstring(first) and alone:
            return range(first.lineno, last_line(first) + 1)
        start = first_line(first)
        while start - 1 > self.node.lineno and not _is_code(self.lines[start - 2]):
            start -= 1
        return range(start, start)

    @property
    def meaning(self) -> str:
        body = self.node.body[1:] if self.docstring else self.node.body
        return "".join(map(ast.dump, [self.node.args, *body]))

    @property
    def shown(self) -> str:
        """Without decorators and docstring, which a model would spend its time copying, and copy wrongly."""
        return "".join(self.moved(self.node.lineno, indent="", docstring=[]))

    def moved(self, start: int, *, indent: str, docstring: list[str], like: "Function | None" = None) -> list[str]:
        """Its lines from `start` at another indentation, with another docstring, and indented as `like` is."""
        strings = self.string_lines
        # The lines of a string are data: those of the original stay as they were, wherever the model put them.
        originals = [like.lines[number - 1] for number in sorted(like.string_lines)] if like else []
        lines = []
        for number in range(start, last_line(self.node) + 1):
            line = self.lines[number - 1].removesuffix("\n") + "\n"
            if number == self.docstring.start and number > self.node.lineno:
                lines += docstring
            if number in self.docstring:
                continue
            if number in strings:
                alike = [original for original in originals if original.strip() == line.strip()]
                lines.append(alike[0] if alike and line not in alike else line)
            else:
                lines.append(reindented(_restepped(line, self, like), self.indent, indent))
        return lines

    @property
    def step(self) -> str:
        """One level of indentation, or nothing in a function of one line."""
        return indentation(self.lines[self.node.body[0].lineno - 1]).removeprefix(self.indent)

    @property
    def string_lines(self) -> set[int]:
        strings = (n for n in ast.walk(self.node) if isinstance(n, ast.Constant | ast.JoinedStr))
        spans = ((n, range(n.lineno + 1, (n.end_lineno or 0) + 1)) for n in strings)
        quoted = (span for n, span in spans if any(q in self.lines[n.lineno - 1] for q in ('"""', "'''")))
        return {number for span in quoted for number in span} - set(self.docstring)


@dataclass(frozen=True)
class Rewrite:
    replacement: Replacement
    imports: dict[str, str]
    """Those that the reply made, of which the file gets the ones that it turns out to need."""


def function_at(text: str, start_line: int, end_line: int) -> Function | None:
    """The function or method that holds all the code on these lines."""
    lines = split_lines(text)
    code = [n for n, line in enumerate(lines[start_line - 1 : end_line], start_line) if _is_code(line)]
    for node in _definitions(parse(text) or ast.Module([], [])):
        if code and first_line(node) <= code[0] and code[-1] <= last_line(node):
            return Function(node, lines)
    return None


def bare(chunk: Chunk) -> str:
    """A whole function as it is shown for rewriting, so that the model has read it already. Other code as it is."""
    if chunk.kind not in FUNCTION_KINDS:
        return chunk.text
    text = f"if 1:\n{chunk.text}" if indentation(chunk.text) else chunk.text
    function = function_at(text, 1 + bool(indentation(chunk.text)), len(split_lines(text)))
    return function.shown if function else chunk.text


def read_rewrite(reply: str, path: str, original: Function) -> Rewrite:
    name, text = original.node.name, "".join(original.lines)
    blocks = [_mended(block, name) for block in code_blocks(reply)]
    modules = [(module, split_lines(block)) for block in blocks if (module := parse(block))]
    written = [Function(node, lines) for module, lines in modules for node in _definitions(module)]
    versions = [function for function in written if function.node.name == name]
    if not versions:
        broken = next(filter(None, (syntax_error(block) for block in blocks if f"def {name}" in block)), None)
        raise Refusal(f"Its code does not compile: {broken}." if broken else f"It does not define `{name}`.")
    # A model often repeats the faulty version before giving its own.
    if not (new := next((version for version in versions if version.meaning != original.meaning), None)):
        raise Refusal(f"It leaves `{name}` as it was, so the issue is not fixed. The code must change.")

    docstring = [original.lines[number - 1] for number in original.docstring]
    lines = new.moved(new.node.lineno, indent=original.indent, docstring=docstring, like=original)
    lines = lines if new.string_lines else [_spaced_as_before(line, original) for line in lines]
    for added in _new_helpers(written, new, text):
        lines += ["\n"] * (1 if original.indent else 2)
        lines += added.moved(first_line(added.node), indent=original.indent, docstring=[], like=original)
    imports = {name: statement for module, _ in modules for name, statement in imports_in(module).items()}
    return Rewrite(_difference(path, original, lines), imports)


def _definitions(node: ast.AST) -> Iterator[Definition]:
    """Functions and methods, but not the functions inside them."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, Definition):
            yield child
        elif not isinstance(child, ast.expr):
            yield from _definitions(child)


def _is_code(line: str) -> bool:
    return line.strip()[:1] not in ("", "#")


def _mended(block: str, name: str) -> str:
    """The block in a form that parses, if indenting it as a whole or dropping what surrounds the function does it."""
    lines = split_lines(block)
    start = next((n for n, line in enumerate(lines) if f"def {name}(" in line), 0)
    depth = len(indentation(lines[start]))
    outside = (n for n, line in enumerate(lines) if n > start and line.strip() and len(indentation(line)) <= depth)
    end = next((n for n in outside if not lines[n].lstrip().startswith((")", "#"))), len(lines))
    alone = "".join(lines[start:end])
    return next((form for form in (block, f"if 1:\n{block}", alone, f"if 1:\n{alone}") if parse(form)), block)


def _restepped(line: str, function: Function, like: Function | None) -> str:
    """The line with the levels inside the function spelt as the file spells them: tabs, or two spaces."""
    if not like or not like.step or not function.step or not line.startswith(function.indent):
        return line
    rest, levels = line.removeprefix(function.indent), 0
    while rest.startswith(function.step):
        rest, levels = rest.removeprefix(function.step), levels + 1
    return function.indent + like.step * levels + rest


def _spaced_as_before(line: str, original: Function) -> str:
    """A line that a model copied with a stray space is no change for a reviewer to read."""
    if '"' in line or "'" in line:
        return line
    before = original.lines[original.node.lineno - 1 : last_line(original.node)]
    alike = (old for old in before if old.split() == line.split() and indentation(old) == indentation(line))
    return line if line in before else next((old for old in alike if old.endswith("\n")), line)


def _new_helpers(written: list[Function], caller: Function, text: str) -> list[Function]:
    """The reply's other functions that the rewrite calls and the file lacks."""
    used = {getattr(node, "id", None) or getattr(node, "attr", None) for node in ast.walk(caller.node)}
    known = {getattr(node, "name", None) for node in ast.walk(parse(text) or ast.Module([], []))}
    beside = (function for function in written if function.indent == caller.indent)
    return list({f.node.name: f for f in beside if f.node.name in used - known}.values())


def _difference(path: str, original: Function, new: list[str]) -> Replacement:
    """From the first line that changed to the last, so that the lines around them keep their bytes."""
    start, end = original.node.lineno - 1, last_line(original.node)
    while new and start < end and original.lines[start] == new[0]:
        start, new = start + 1, new[1:]
    while new and start < end and original.lines[end - 1] == new[-1]:
        end, new = end - 1, new[:-1]
    return replace_lines(path, "".join(original.lines), start, end, "".join(new))
