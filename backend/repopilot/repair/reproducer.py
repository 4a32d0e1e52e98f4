"""A model's pytest reproduction, mended where the mistake is plain and refused where it could prove nothing."""

import ast
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from repopilot.domain.errors import Refusal
from repopilot.domain.plan import Plan, Reproduction
from repopilot.repair.citations import find_evidence
from repopilot.repair.conversation import Conversation, Question
from repopilot.repair.examples import BLANK, draft_test, imports_quoted
from repopilot.repair.prompts import render
from repopilot.repair.python_code import (
    first_line,
    import_position,
    last_line,
    missing_imports,
    parse,
    require_no_new_problems,
)
from repopilot.repair.replies import END_OF_CODE, code_blocks
from repopilot.source.paths import is_test
from repopilot.source.text import split_lines
from repopilot.source.tree import Tree

_BRIEF_TOKENS = 300


def write_reproduction(conversation: Conversation, tree: Tree, plan: Plan, history: str) -> Reproduction:
    """Nothing is run here: the test runs only once the plan that shows it has been approved."""
    evidence, profile = conversation.context.evidence, conversation.provider.profile
    imports = {
        name: f"from {module} import {name}"
        for chunk in reversed([item.chunk for item in evidence])
        if (name := chunk.symbol.partition(".")[0]) and not is_test(chunk.path)
        if (module := _module_name(tree, chunk.path))
    }
    suspect = find_evidence(conversation.context, plan.citations[0].evidence_id)
    reported = imports_quoted(conversation.issue)
    import_line = _as_reported(imports.get(suspect.chunk.symbol.partition(".")[0]), reported.values())
    imports |= reported
    told = {"diagnosis": plan.diagnosis, "import_line": import_line, "history": history}
    # Left to itself, a misled model tests its own diagnosis, and a wrong patch could then pass for a fix.
    draft = profile.often_misled and draft_test(conversation.issue)
    task = render("reproduction", brief=profile.brief, draft=draft, blank=BLANK, **told)
    stated = "\n".join([conversation.issue, history, *(item.chunk.text for item in evidence)])
    question = Question("reproduction", task)
    if profile.brief:
        question = Question("reproduction", task, stop=END_OF_CODE, max_tokens=_BRIEF_TOKENS, focus=[suspect])
    conversation.monitor.step("Writing a test that reproduces the issue")
    source = conversation.ask(question, lambda reply: _read_test(reply, imports, stated))
    return Reproduction(source=source, author="model")


def _as_reported(direct: str | None, reported: Iterable[str]) -> str | None:
    """The reporter's imports from the same package go through its public interface, which `direct` may not."""

    def package(statement: str) -> str:
        return re.split("[ .]", statement)[1]

    return direct and ("; ".join(one for one in reported if package(one) == package(direct)) or direct)


def _read_test(reply: str, imports: Mapping[str, str], stated: str) -> str:
    """`imports` brings in the code under test, by name. `stated` is all that the model was told."""
    if not (source := next((block for block in code_blocks(reply) if re.search(r"def test", block)), None)):
        raise Refusal("It has no function whose name begins with test_.")
    if module := parse(source):
        source = _mended(source, module, imports, stated)
        if statements := missing_imports("", source, {"pytest": "import pytest", **imports}):
            lines, at = split_lines(source), import_position(source)
            gap = "" if at else "\n\n"
            source = "".join([*lines[:at], *(f"{statement}\n" for statement in statements), gap, *lines[at:]])
    require_no_new_problems("The test", "", source)
    return source


def _mended(source: str, module: ast.Module, imports: Mapping[str, str], stated: str) -> str:
    """Without what would make the test fail, or pass, whatever the patch does."""
    functions = [node for node in ast.walk(module) if isinstance(node, ast.FunctionDef)]
    tests = {function.name for function in functions if function.name.startswith("test")}
    unwanted = [
        *(node for node in module.body if _stands_in_for_real_code(node, imports, stated) or _runs_tests(node, tests)),
        *(node for function in functions for node in function.body if (_message_compared(node) or "") not in stated),
    ]
    lines = split_lines(source)
    for node in ast.walk(module):
        if isinstance(node, ast.keyword) and node.arg == "match" and _is_invented(node.value, stated):
            argument = re.escape(ast.get_source_segment(source, node) or "")
            lines[node.lineno - 1] = re.sub(rf",\s*{argument}", "", lines[node.lineno - 1])
    dropped = {number for node in unwanted for number in range(first_line(node), last_line(node) + 1)}
    return "".join(line for number, line in enumerate(lines, 1) if number not in dropped).strip("\n") + "\n"


def _stands_in_for_real_code(node: ast.stmt, imports: Mapping[str, str], stated: str) -> bool:
    """A copy of the code under test, or an import of it from a placeholder such as `your_module`."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return node.name in imports
    if not isinstance(node, ast.ImportFrom) or any(alias.name not in imports for alias in node.names):
        return False
    package = (node.module or "").partition(".")[0]
    is_known = re.search(rf"(import|from) {package}\b", "\n".join([stated, *imports.values()]))
    return bool(node.level) or not (is_known or package in sys.stdlib_module_names)


def _runs_tests(node: ast.stmt, tests: set[str]) -> bool:
    """A call at the top level would turn a failing test into a file that cannot be collected."""
    if not isinstance(node, ast.Expr) or not isinstance(node.value, ast.Call):
        return False
    return ast.unparse(node.value.func) in {*tests, "pytest.main", "unittest.main"}


def _message_compared(node: ast.stmt) -> str | None:
    """The text in `assert str(raised.value) == "text"` or `assert "text" in str(raised.value)`."""
    if not isinstance(node, ast.Assert) or not isinstance(node.test, ast.Compare):
        return None
    sides = [node.test.left, *node.test.comparators]
    if not any(re.match(r"str\(\w+\.value\)|\w+\.value\.args\[0]", ast.unparse(side)) for side in sides):
        return None
    return next((side.value for side in sides if isinstance(side, ast.Constant) and isinstance(side.value, str)), None)


def _is_invented(pattern: ast.expr, stated: str) -> bool:
    return isinstance(pattern, ast.Constant) and str(pattern.value).replace("\\", "").strip("^$") not in stated


def _module_name(tree: Tree, path: str) -> str | None:
    """From the outermost folder that is a package, or else from the project's root or its `src`."""
    file = PurePosixPath(path)
    packages = [folder for folder in file.parents if folder.name and f"{folder}/__init__.py" in tree.files]
    parts = file.with_suffix("").parts[len(packages[-1].parts) - 1 if packages else 0 :]
    parts = tuple(part for number, part in enumerate(parts) if part != "__init__" and (number, part) != (0, "src"))
    return ".".join(parts) if file.suffix == ".py" and parts and all(map(str.isidentifier, parts)) else None
