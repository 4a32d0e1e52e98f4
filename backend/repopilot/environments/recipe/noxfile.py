"""What a noxfile.py installs and runs for its tests, as far as that is written out. None of it is run."""

import ast
import re
from contextlib import suppress
from dataclasses import dataclass, field

from repopilot.environments.recipe.documents import Documents
from repopilot.environments.recipe.nox_words import UNKNOWN, Variables, whole_or_unknown, words_of
from repopilot.environments.recipe.project import assigned_names, literal
from repopilot.source import syntax

RUNS_TESTS = re.compile(r"\b(py\.?test|unittest|nosetests|run_?tests\.py|manage\.py test)\b")

_MAIN_SESSION = re.compile(r"(py|unit_?)?tests?|unit")
_GROUP_OPTION = re.compile(r"--(?:only-)?group[= ]([\w.-]+)")
_EXTRA_OPTION = re.compile(r"--extra[= ]([\w.-]+)")
_PIP_INSTALL = re.compile(rf"(\bpip[\d.]*|^python {re.escape(UNKNOWN)}) install")
"""A project may run pip through a script of its own."""
_WITHOUT_DEV_GROUP = {"--no-default-groups", "--no-dev", "--only-group"}
_MOST_HELPER_CALLS = 40

_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass
class Session:
    """A session of nox."""

    name: str
    installs: list[list[str]] = field(default_factory=list)
    """The arguments of each `pip install`."""
    groups: list[str] = field(default_factory=list)
    commands: list[list[str]] = field(default_factory=list)
    """The words of each command that installs nothing."""
    variables: dict[str, str] = field(default_factory=dict)
    pythons: list[str] = field(default_factory=list)


def sessions_that_test(documents: Documents) -> list[Session]:
    """List the sessions that run tests. The project's main one comes first."""
    module = syntax.parse(documents.text("noxfile.py"))
    if module is None:
        return []
    sessions = []
    for function in module.body:
        if isinstance(function, _Function) and _session_decorator(function):
            with suppress(RecursionError):  # A stranger's code may be nested to any depth.
                sessions.append(_SessionReader(module, function).read())
    testing = [session for session in sessions if any(map(_runs_tests, session.commands))]
    return sorted(testing, key=lambda session: not _MAIN_SESSION.fullmatch(session.name))


def _runs_tests(command: list[str]) -> bool:
    return bool(RUNS_TESTS.search(" ".join(command)))


def _session_decorator(function: _Function) -> ast.expr | None:
    for decorator in function.decorator_list:
        if "session" in ast.unparse(decorator).partition("(")[0]:
            return decorator
    return None


class _SessionReader:
    """Follows one session statement by statement, into the functions of the file that it calls.

    Both branches of a condition are taken unless it is known to be false. What they assign counts only for a
    variable that has no value yet.
    """

    def __init__(self, module: ast.Module, function: _Function) -> None:
        self._module = module
        self._function = function
        self._helpers = {node.name: node for node in module.body if isinstance(node, _Function)}
        self._constants: Variables = {}
        self._names = assigned_names(module)
        self._helper_calls = 0
        self._session = Session(function.name)

    def read(self) -> Session:
        assignments = [node for node in self._module.body if isinstance(node, ast.Assign | ast.AnnAssign)]
        for assignment in assignments:
            self._assign(assignment, self._constants, is_certain=True)
        decorator = _session_decorator(self._function)
        if isinstance(decorator, ast.Call):
            self._session.name = str(self._keyword(decorator, "name") or self._function.name)
            self._session.pythons = re.findall(r"3\.\d+", str(self._keyword(decorator, "python")))
        self._enter(self._function, {})
        return self._session

    def _enter(self, function: _Function, arguments: Variables) -> None:
        outer_names = self._names
        self._names = outer_names | assigned_names(function)
        self._follow(function.body, self._constants | arguments)
        self._names = outer_names

    def _follow(self, statements: list[ast.stmt], variables: Variables, *, is_certain: bool = True) -> None:
        for statement in statements:
            if not isinstance(statement, ast.If):
                for node in _in_source_order(statement):
                    self._assign(node, variables, is_certain=is_certain)
                    self._call(node, variables)
            elif words_of(statement.test, variables):
                self._follow([*statement.body, *statement.orelse], variables, is_certain=False)
            else:
                self._follow(statement.orelse, variables, is_certain=is_certain)

    def _assign(self, node: ast.AST, variables: Variables, *, is_certain: bool) -> None:
        match node:
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                if is_certain or not variables.get(name):
                    variables[name] = words_of(node.value, variables)
            case ast.Assign(targets=[ast.Subscript(value=ast.Attribute(attr="env"), slice=ast.Constant(value=key))]):
                if is_certain:
                    self._set_variables({key: literal(node.value, self._names)})
            case (
                ast.AugAssign(target=ast.Name(id=name), value=more)
                | ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr="append" | "extend"), args=[more])
            ):
                if is_certain:
                    variables[name] = words_of(ast.List([ast.Name(name), more]), variables)

    def _call(self, node: ast.AST, variables: Variables) -> None:
        match node:
            case ast.Call(func=ast.Name(id=name)) if name in self._helpers:
                self._call_helper(self._helpers[name], node, variables)
            case ast.Call(func=ast.Attribute(attr="install")):
                self._install(words_of(ast.List(node.args), variables))
            case ast.Call(func=ast.Attribute(attr="run" | "run_install" | "run_always")):
                self._run(node, words_of(ast.List(node.args), variables))

    def _call_helper(self, helper: _Function, call: ast.Call, variables: Variables) -> None:
        self._helper_calls += 1
        if self._helper_calls <= _MOST_HELPER_CALLS:  # A helper may call itself.
            self._enter(helper, _defaults(helper.args, self._constants) | _given(helper.args, call, variables))

    def _install(self, arguments: list[str]) -> None:
        self._session.installs.append(list(map(whole_or_unknown, arguments)))
        self._session.groups += _GROUP_OPTION.findall(" ".join(arguments))

    def _run(self, call: ast.Call, words: list[str]) -> None:
        if "--dry-run" in words:
            return
        if "sync" in words or "install" in words:
            self._run_installer(words)
            return
        self._session.commands.append(words)
        if _runs_tests(words):
            self._set_variables(self._keyword(call, "env"))

    def _run_installer(self, words: list[str]) -> None:
        """Read a command such as `python -m pip install six` or `uv sync --extra fast`."""
        command = " ".join(words)
        if "install" in words and _PIP_INSTALL.search(command):
            self._install(words[words.index("install") + 1 :])
            return
        self._session.installs.append([f".[{extra}]" for extra in _EXTRA_OPTION.findall(command)])
        self._session.groups += _GROUP_OPTION.findall(command)
        options = {word.partition("=")[0] for word in words}
        if words[:2] == ["uv", "sync"] and not options & _WITHOUT_DEV_GROUP:
            self._session.groups.append("dev")

    def _keyword(self, call: ast.Call, name: str) -> object:
        given = {keyword.arg: keyword.value for keyword in call.keywords}
        return literal(given.get(name), self._names)

    def _set_variables(self, variables: object) -> None:
        if not isinstance(variables, dict):
            return
        for name, value in variables.items():
            if isinstance(name, str) and isinstance(value, str):
                self._session.variables[name] = value


def _in_source_order(statement: ast.stmt) -> list[ast.stmt | ast.Call]:
    nodes = [node for node in ast.walk(statement) if isinstance(node, ast.stmt | ast.Call)]
    return sorted(nodes, key=lambda node: (node.lineno, node.col_offset))


def _defaults(parameters: ast.arguments, constants: Variables) -> Variables:
    positional = zip(reversed(parameters.args), reversed(parameters.defaults), strict=False)
    by_keyword = zip(parameters.kwonlyargs, parameters.kw_defaults, strict=True)
    return {parameter.arg: words_of(default, constants) for parameter, default in [*positional, *by_keyword]}


def _given(parameters: ast.arguments, call: ast.Call, variables: Variables) -> Variables:
    """Give the words that a call passes for each of a function's parameters."""
    given = {}
    for parameter, argument in zip(parameters.args, call.args, strict=False):
        given[parameter.arg] = words_of(argument, variables)
    if parameters.vararg:
        given[parameters.vararg.arg] = words_of(ast.List(call.args[len(parameters.args) :]), variables)
    for keyword in call.keywords:
        if keyword.arg:
            given[keyword.arg] = words_of(keyword.value, variables)
    return given
