"""Which of the project's test files a new test joins, and what a model is shown of that file's style."""

import ast
import re
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

from repopilot.domain.plan import Plan
from repopilot.repair.excerpts import import_lines
from repopilot.repair.prompts import render
from repopilot.repair.python_code import first_line, last_line, parse_for_editing
from repopilot.repair.search_replace import source_of
from repopilot.retrieval.selection import Role, role_of, why_withheld
from repopilot.source.paths import is_test_module
from repopilot.source.syntax import FunctionNode, scopes_of
from repopilot.source.text import split_lines
from repopilot.source.tree import Tree

_SAME_NAME_SCORE = 100
_SIMILAR_NAME_SCORE = 20
_MOST_MENTIONS = 10
_EXAMPLE_LINES = 30
_IMPORT_LINES = 30
_NAMES_LISTED = 20
_CALLED = re.compile(r"(\w{3,})[(=]")


def is_readable_test_module(tree: Tree, path: str) -> bool:
    return path in tree.files and is_test_module(path) and not why_withheld(path, tree.snapshot)


def is_test_file(tree: Tree, path: str) -> bool:
    """Whether a new test could join this file."""
    return is_readable_test_module(tree, path) and b"def test" in tree.read(path)


def nearest_test_file(tree: Tree, plan: Plan, issue: str) -> str | None:
    """Choose the test file that is named after the code to change or, failing that, mentions it most."""
    sources = [path for path in plan.files if role_of(path) != Role.TEST]
    stems = [_stem(path) for path in sources[:1]]
    names = {*stems, *_names_at_fault(tree, plan), *_CALLED.findall(issue)}

    def nearness(path: str) -> tuple[int, int]:
        data = tree.read(path)
        score = sum(min(data.count(name.encode(errors="replace")), _MOST_MENTIONS) for name in names)
        subject = re.sub(r"^test_|_tests?$", "", PurePosixPath(path).stem)
        if subject in stems:
            score += _SAME_NAME_SCORE
        elif any(stem in subject or subject in stem for stem in stems):
            score += _SIMILAR_NAME_SCORE
        shared_folders = set(PurePosixPath(path).parts) & set(PurePosixPath(*sources[:1]).parts)
        return score, len(shared_folders)

    return max((path for path in sorted(tree.files) if is_test_file(tree, path)), key=nearness, default=None)


def new_test_file(tree: Tree, plan: Plan, beside: str | None) -> str:
    """Name an unused test file after the code to change, in the folder of the test file `beside`."""
    has_tests_folder = any(path.startswith("tests/") for path in tree.files)
    folder = PurePosixPath("tests" if has_tests_folder else "")
    if beside:
        folder = PurePosixPath(beside).parent
    stem = re.sub(r"\W", "_", _stem(plan.files[0])) if plan.files else "issue"
    # pytest cannot import two modules of one name, even from two folders.
    taken = {PurePosixPath(path).name for path in tree.files}
    name = f"test_{stem}.py"
    number = 1
    while name in taken:
        name = f"test_{stem}_regression.py" if number == 1 else f"test_{stem}_regression_{number}.py"
        number += 1
    return str(folder / name)


def style_of(tree: Tree, path: str, plan: Plan, issue: str) -> str:
    """Show a test file's imports, what it and its conftest.py files define, and its test nearest to the fault."""
    source = source_of(tree, path)
    lines = split_lines(source)
    module = parse_for_editing(source)
    definitions = [node for node in module.body if isinstance(node, FunctionNode | ast.ClassDef)] if module else []
    imports = import_lines(source)
    owner, example = _nearest_test(source, {*_names_at_fault(tree, plan), *_CALLED.findall(issue)})
    return render(
        "test_file",
        path=path,
        imports="".join(lines[imports.start : imports.stop][:_IMPORT_LINES]),
        names=[node.name for node in definitions if not node.name.startswith("test")][:_NAMES_LISTED],
        fixtures=_shared_fixtures(tree, path)[:_NAMES_LISTED],
        owner=owner,
        example=example,
    )


def _nearest_test(source: str, names: Collection[str]) -> tuple[str, str]:
    """Give the class, if any, and the text of the test that mentions most of these names, the shortest first."""
    lines = split_lines(source)
    tests = []
    for name, node in scopes_of(source.encode()).items():
        if isinstance(node, FunctionNode) and node.name.startswith("test"):
            tests.append((name.rpartition(".")[0], lines[first_line(node) - 1 : last_line(node)]))
    if not tests:
        return "", ""

    def worth(test: tuple[str, list[str]]) -> tuple[int, int]:
        text = "".join(test[1])
        return sum(name in text for name in names), -len(test[1])

    owner, body = max(tests, key=worth)
    return owner, "".join(_shortened(body))


def _shortened(lines: Sequence[str]) -> list[str]:
    if len(lines) <= _EXAMPLE_LINES:
        return list(lines)
    half = _EXAMPLE_LINES // 2
    return [*lines[:half], f"# [{len(lines) - _EXAMPLE_LINES} lines left out]\n", *lines[-half:]]


def _shared_fixtures(tree: Tree, path: str) -> list[str]:
    names = []
    for folder in PurePosixPath(path).parents:
        conftest = str(folder / "conftest.py")
        if conftest not in tree.files or why_withheld(conftest, tree.snapshot):
            continue
        for name, node in scopes_of(tree.read(conftest)).items():
            if isinstance(node, FunctionNode) and any("fixture" in ast.unparse(one) for one in node.decorator_list):
                names.append(name)
    return names


def _names_at_fault(tree: Tree, plan: Plan) -> set[str]:
    """The names of the functions and classes around the lines that the plan cites in its scope."""
    names = set()
    for cited in plan.citations:
        if cited.path not in plan.files or cited.path not in tree.files:
            continue
        for node in scopes_of(tree.read(cited.path)).values():
            if not isinstance(node, ast.Module) and first_line(node) <= cited.start_line <= last_line(node):
                names.add(node.name)
    return {name for name in names if not name.startswith("__")}


def _stem(path: str) -> str:
    file = PurePosixPath(path)
    return file.parent.name if file.stem == "__init__" and file.parent.name else file.stem.strip("_")
