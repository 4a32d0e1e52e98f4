"""The words of a command that an expression in a noxfile.py stands for, worked out without running it."""

import ast
import re

Variables = dict[str, list[str]]
"""The words that each variable holds. A string is one word, and None or an empty list is none."""

UNKNOWN = "<?>"
"""Stands for what would have to be computed, so that an option does not take the next word for its value."""

_MOST_WORDS = 200
_LONGEST_WORD = 300
_GROUP = re.compile(r".*\['dependency-groups'\]\['([\w.-]+)'\]")
_EXTRA = re.compile(r".*\['optional-dependencies'\]\['([\w.-]+)'\]")


def whole_or_unknown(word: str) -> str:
    """Give up a word of which a part is unknown, such as a path in a folder that is computed."""
    return UNKNOWN if UNKNOWN in word else word


def words_of(node: ast.expr | None, variables: Variables) -> list[str]:
    """Give the words of an expression: `["-e.", *[f"--group={g}" for g in ("a", "b")]]` gives three.

    The session is taken to be given no arguments of the user's. A list that is read from pyproject.toml is spelled
    as pip would be given it.
    """
    found = _words(node, variables)
    # Each assignment of a stranger's file could double these.
    return [word[:_LONGEST_WORD] for word in found[:_MOST_WORDS]]


def _words(node: ast.expr | None, variables: Variables) -> list[str]:
    match node:
        case ast.Constant(value=str(text)):
            return [text]
        case None | ast.Constant(value=None | False) | ast.Attribute(attr="posargs"):
            return []
        case ast.Name(id=name):
            return variables.get(name, [UNKNOWN])
        case ast.List(elts=parts) | ast.Tuple(elts=parts) | ast.Set(elts=parts):
            return _of_all(parts, variables)
        case ast.Starred(value=part) | ast.FormattedValue(value=part):
            return _words(part, variables)
        case ast.Call():
            return _of_call(node, variables)
        case ast.Subscript(value=ast.Subscript()):
            return _from_pyproject(ast.unparse(node))
        case ast.ListComp() | ast.SetComp() | ast.GeneratorExp():
            return _of_comprehension(node.elt, node.generators, variables)
    return _of_operation(node, variables)


def _of_all(parts: list[ast.expr], variables: Variables) -> list[str]:
    found = []
    for part in parts:
        found += _words(part, variables)
    return found


def _of_operation(node: ast.expr, variables: Variables) -> list[str]:
    match node:
        case ast.BinOp(op=ast.Add(), left=left, right=right):
            if _is_string(left) or _is_string(right):
                return [_one_word(left, variables) + _one_word(right, variables)]
            return _of_all([left, right], variables)
        case ast.JoinedStr(values=parts):
            return ["".join(_one_word(part, variables) for part in parts)]
        case ast.BoolOp(op=ast.Or(), values=[first, second]):
            return _words(first, variables) or _words(second, variables)
        case ast.IfExp(test=test, body=body, orelse=otherwise):
            # A condition that cannot be worked out most often asks for an unusual platform.
            is_true = any(UNKNOWN not in word for word in _words(test, variables))
            return _words(body if is_true else otherwise, variables)
    return [UNKNOWN]


def _of_call(call: ast.Call, variables: Variables) -> list[str]:
    match call.func, call.args:
        case ast.Name(id="list" | "tuple" | "sorted"), [members]:
            return _words(members, variables)
        case ast.Attribute(value=whole, attr="split"), [ast.Constant(value="," | " " as mark)]:
            return _one_word(whole, variables).split(mark)
        case ast.Attribute(attr="dependency_groups") | ast.Name(id="dependency_groups"), [_, *names]:
            return [f"--group={name}" for name in _of_all(names, variables)]
    return [UNKNOWN]


def _is_string(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant | ast.JoinedStr)


def _one_word(node: ast.expr, variables: Variables) -> str:
    words = _words(node, variables)
    return words[0] if len(words) == 1 else UNKNOWN


def _from_pyproject(subscript: str) -> list[str]:
    group = _GROUP.fullmatch(subscript)
    if group:
        return [f"--group={group[1]}"]
    extra = _EXTRA.fullmatch(subscript)
    return [f".[{extra[1]}]"] if extra else [UNKNOWN]


def _of_comprehension(element: ast.expr, loops: list[ast.comprehension], variables: Variables) -> list[str]:
    """Read a comprehension that only puts each word into a string, as `f"--extra={name}"` does."""
    is_nested = any(isinstance(part, ast.comprehension) for part in ast.walk(element))
    match loops:
        case [ast.comprehension(target=ast.Name(id=name), iter=members, ifs=[])] if not is_nested:
            return [_one_word(element, variables | {name: [word]}) for word in words_of(members, variables)]
    return [UNKNOWN]
