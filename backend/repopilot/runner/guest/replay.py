"""A pytest plugin that stops at calls into the project, and makes each again with inputs near its own.

A neighbour is a value changed a little, such as 19 for 20, or a call with one argument so changed.
Each call is replayed in a fork, where its arguments are at hand as they are, so nothing needs to be pickled. The fork
may not write, start programs or use the network: a neighbour of a harmless path need not be harmless.
It is loaded as a module of its own at the top of the scratch folder, so it imports nothing of this package.
PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import copy
import dis
import hashlib
import inspect
import io
import json
import os
import random
import re
import signal
import sys
import time
from collections import Counter
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import cached_property
from itertools import chain, islice, zip_longest
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import Any

import pytest

ORDER = "REPOPILOT_REPLAY"
"""The variable that names the file for the outcomes. With none, this plugin does nothing."""
SETUP = "replay-setup.json"
LONGEST_TEXT = 8000

_LONGEST_CALL = 2000
_PLAIN_TYPES = (type(None), bool, int, float, str, bytes)
_FOLDER = Path(__file__).parent
_ROOT = Path.cwd().resolve()
_MOST_CALLS_OF_A_FUNCTION = 2
_MOST_CALLS_FROM_A_TEST = 5
_MOST_NEIGHBOURS = 48
_MOST_PARTS_OF_A_TEXT = 10
_CPU_SECONDS, _SECONDS = 0.15, 3
"""The time for a call with all its neighbours."""
_MOST_ITEMS = 50
_MAX_DEPTH = 6
_ADDRESS = re.compile(r"(?: at)? 0x[0-9a-fA-F]{6,}")
_SIDE_EFFECT_EVENTS = re.compile(
    r"os\.(?!listdir|scandir|walk)|(shutil|socket|subprocess|ctypes|sqlite3|tempfile|pty|webbrowser)\."
)
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_IGNORED_METHODS = ("__hash__", "__del__", "__getattr__", "__getattribute__", "__setattr__", "__enter__", "__exit__")
_ASYNC = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: Any) -> Generator[None, None, None]:
    replays = ORDER in os.environ
    if replays:
        sys.setprofile(CallWatcher(item.nodeid, os.environ[ORDER]).on_event)
    yield
    if replays:
        sys.setprofile(None)


class CallWatcher:
    """Waits for calls of the changed functions, and for those that the test itself makes into the project."""

    def __init__(self, test: str, output: str) -> None:
        self._setup = json.loads((_FOLDER / SETUP).read_bytes())
        self._test = test
        self._output = str(_FOLDER / output)
        self._sources = {str(_ROOT / path): path for path in self._setup["sources"]}
        self._test_files = {str(_ROOT / path) for path in self._setup["tests"]}
        self._calls: Counter[str] = Counter()
        self._calls_of_unchanged = 0

    def on_event(self, frame: FrameType, event: str, _: object) -> None:
        code = frame.f_code
        if event != "call" or code.co_filename not in self._sources:
            return
        path = self._sources[code.co_filename]
        is_changed = code.co_name in self._setup["changed"].get(path, ())
        is_from_test = frame.f_back is not None and frame.f_back.f_code.co_filename in self._test_files
        is_wanted = is_changed or (is_from_test and self._calls_of_unchanged < _MOST_CALLS_FROM_A_TEST)
        if not is_wanted or not _can_be_replayed(frame):
            return
        name = f"{path}:{code.co_name}"
        if self._calls[name] >= _MOST_CALLS_OF_A_FUNCTION:
            return
        self._calls[name] += 1
        if not is_changed:
            self._calls_of_unchanged += 1
        call_site = {"test": self._test, "path": path, "number": self._calls[name], "entry": is_from_test}
        if hasattr(os, "fork"):
            child = os.fork()
            if not child:
                try:
                    self._replay(frame, call_site)
                finally:
                    os._exit(0)
            os.waitpid(child, 0)

    def _replay(self, frame: FrameType, call_site: dict[str, object]) -> None:
        """Repeat the frame's call, first as it is and then with one argument varied, and write each outcome as JSON.

        Call this only in a fork, since it confines the process for good. Every record includes `call_site`.
        """
        output = confine(self._output)
        function = _function_of(frame)
        arguments = {name: frame.f_locals[name] for name in _parameters(function)}
        origin = _call_text(function, arguments)
        if len(origin) > _LONGEST_CALL:
            return
        deadline = time.process_time() + _CPU_SECONDS
        others = _varied_arguments(function, arguments, self._setup["constants"], bool(call_site["entry"]))
        for varied in [arguments, *islice(others, _MOST_NEIGHBOURS)]:
            try:
                passed = copy.deepcopy(varied)
                is_last = time.process_time() > deadline
            except Exception:  # The originals serve for one call.
                passed = varied
                is_last = True
            record = dict(
                call_site,
                function=function.__qualname__,
                origin=origin,
                call=_call_text(function, varied),
                recorded=varied is arguments,
                can_be_pasted=_can_be_pasted(function, varied),
                varied=_varied_argument(arguments, varied),
            )
            record.update(_outcome(function, passed))
            os.write(output, json.dumps(record).encode() + b"\n")
            if is_last:
                break


def _can_be_replayed(frame: FrameType) -> bool:
    code = frame.f_code
    is_resumed_generator = code.co_flags & inspect.CO_GENERATOR and frame.f_lineno != code.co_firstlineno
    return not (is_resumed_generator or code.co_flags & _ASYNC or code.co_name in _IGNORED_METHODS)


def confine(output: str) -> int:
    """Cut this process off from files, programs and the network. Give the one descriptor that still leads anywhere."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for name in os.listdir("/dev/fd"):  # noqa: PTH208
        os.dup2(nothing, int(name))
    descriptor = os.open(output, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    if hasattr(signal, "setitimer"):
        for timer, number, seconds in (
            (signal.ITIMER_PROF, signal.SIGPROF, 4 * _CPU_SECONDS),
            (signal.ITIMER_REAL, signal.SIGALRM, _SECONDS),
        ):
            signal.signal(number, signal.SIG_DFL)
            signal.setitimer(timer, seconds)
    sys.addaudithook(_refuse_effects)
    return descriptor


def _refuse_effects(event: str, arguments: tuple[Any, ...]) -> None:
    # Ending the fork, since the code under test could catch an exception.
    if _SIDE_EFFECT_EVENTS.match(event) or (event == "open" and arguments[2] & _WRITING):
        os._exit(0)


def _function_of(frame: FrameType) -> FunctionType:
    """Find the function that a frame runs, among its module's functions and methods, under any decorators."""
    code: CodeType = frame.f_code
    classes = [value for value in frame.f_globals.values() if isinstance(value, type)]
    for scope in (frame.f_globals, *map(vars, classes)):
        found = scope.get(code.co_name)
        for _ in range(_MAX_DEPTH):
            if isinstance(found, FunctionType) and found.__code__ is code:
                return found
            found = _unwrapped(found)
    raise LookupError(code.co_name)


def _unwrapped(wrapper: Any) -> Any:
    for name in ("__func__", "fget", "func", "__wrapped__"):
        wrapped = getattr(wrapper, name, None)
        if wrapped is not None:
            return wrapped
    return None


def _parameters(function: FunctionType) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(function, follow_wrapped=False).parameters)


def _outcome(function: FunctionType, arguments: dict[str, Any]) -> dict[str, object]:
    """Make the call, and describe what it gave or raised, and the state that it left."""
    bound = inspect.BoundArguments(inspect.signature(function, follow_wrapped=False), arguments)
    before = {name: shown(value) for name, value in arguments.items()}
    old_globals = _plain_globals(function)
    value = None
    error = ""
    crashed = False
    random.seed(0)
    try:
        value = function(*bound.args, **bound.kwargs)
        if function.__name__ == "__init__":
            text = f"makes {shown(bound.args[0])}"
        elif is_lazy(value) and not any(value is argument for argument in arguments.values()):
            text = f"yields {shown(list(islice(value, _MOST_ITEMS)))}"
        else:
            text = _return_text(value, arguments, before)
    except (Exception, SystemExit) as raised:
        text = f"raises {type(raised).__name__}"
        error = _ADDRESS.sub("", str(raised))
        crashed = is_crash(raised)
    state = [_plain_attributes(held) for held in (value, *arguments.values())]
    changed_globals = {name: now for name, now in _plain_globals(function).items() if now != old_globals.get(name)}
    state.append(changed_globals)
    return {
        "text": text[:LONGEST_TEXT],
        "digest": _digest(text),
        "state": _digest(shown(state)),
        "error": error[:LONGEST_TEXT],
        "crashed": crashed,
    }


def is_lazy(result: object) -> bool:
    """Whether a result does its work only as it is iterated. A file is left unread."""
    return isinstance(result, Iterator) and not isinstance(result, io.IOBase)


def _return_text(value: Any, arguments: dict[str, Any], before: dict[str, str]) -> str:
    """Say what a call gave and which arguments it changed: "returns 3; items = []", or "leaves items = []"."""
    changes = []
    for name, argument in arguments.items():
        now = shown(argument)
        if now != before[name]:
            changes.append(f"{name} = {now}")
    if changes and value is None:
        return "leaves " + "; ".join(changes)
    return "; ".join([f"returns {shown(value)}", *changes])


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _plain_attributes(value: Any) -> dict[str, Any]:
    """Give the attributes of an object that hold plain data, private or not."""
    attributes: dict[str, Any] = {}
    if not isinstance(value, type):
        with suppress(Exception):
            attributes.update(getattr(value, "__dict__", {}))
            for name in getattr(type(value), "__slots__", ()):
                attributes[name] = getattr(value, name, None)
    return {name: held for name, held in attributes.items() if _is_expression(held)}


def _plain_globals(function: FunctionType) -> dict[str, str]:
    """Give the globals that a function names and that hold plain data, as text, but for large tables."""
    found = {}
    for name in function.__code__.co_names:
        value = function.__globals__.get(name)
        is_small = type(value) in _PLAIN_TYPES or (type(value) in (list, dict, set) and len(value or ()) <= _MOST_ITEMS)
        if is_small and _is_expression(value):
            found[name] = shown(value)
    return found


def _varied_argument(arguments: dict[str, Any], varied: dict[str, Any]) -> list[str]:
    """Give the name of the argument that was varied, the test's value for it, and the new one."""
    for name, value in varied.items():
        if value is not arguments[name]:
            return [name, shown(arguments[name]), shown(value)]
    return []


def _can_be_pasted(function: FunctionType, arguments: dict[str, Any]) -> bool:
    """Whether the text of the call, run as Python, would make this very call."""
    values = list(arguments.values())
    if function.__name__ == "__init__":
        values = values[1:]
    public = function.__globals__.get(function.__qualname__, function)
    is_wrapped = public is not function and not hasattr(public, "cache_info")
    return not is_wrapped and all(map(_is_expression, values))


def _is_expression(value: Any, depth: int = _MAX_DEPTH) -> bool:
    """Whether what `shown` gives for the value is Python that makes it."""
    kind = type(value)
    if not depth:
        return False
    if kind in _PLAIN_TYPES:
        return True
    if kind is dict:
        return all(_is_expression(part, depth - 1) for part in chain(value, value.values()))
    if kind in (list, tuple, set, frozenset):
        return all(_is_expression(item, depth - 1) for item in value)
    if isinstance(value, (type, FunctionType)):
        return "<" not in value.__qualname__
    with suppress(Exception):
        text = repr(value)
        compile(text, "", "eval")
        return kind.__name__ + "(" in text and "..." not in text
    return False


def is_crash(error: BaseException) -> bool:
    """Whether an exception came from anything but a `raise` or an `assert`."""
    innermost = error.__traceback__
    if innermost is None:
        return False
    while innermost.tb_next:
        innermost = innermost.tb_next
    opcode = innermost.tb_frame.f_code.co_code[innermost.tb_lasti]
    return dis.opname[opcode] not in ("RAISE_VARARGS", "RERAISE")


def shown(value: Any, depth: int = _MAX_DEPTH) -> str:
    """Write a value like `repr`, but the same in every process. An object with no repr shows its public attributes."""
    kind = type(value)
    if not depth:
        return "..."
    if kind is dict:
        pairs = [f"{shown(key, depth - 1)}: {shown(item, depth - 1)}" for key, item in value.items()]
        return "{" + ", ".join(pairs) + "}"
    if kind in (list, tuple, set, frozenset) and value:
        return _bracketed(kind, [shown(item, depth - 1) for item in value])
    if isinstance(value, (type, FunctionType)):
        return value.__name__
    with suppress(Exception):
        if any("__repr__" in vars(base) for base in kind.__mro__[:-1]):
            return _ADDRESS.sub("", repr(value))
    attributes = sorted(getattr(value, "__dict__", {}).items())
    public = (f"{name}={shown(held, depth // 2)}" for name, held in attributes if not name.startswith("_"))
    return f"{kind.__name__}({', '.join(public)})"


def _bracketed(kind: type, items: list[str]) -> str:
    if kind is list:
        return "[" + ", ".join(items) + "]"
    if kind is tuple and len(items) == 1:
        return f"({items[0]},)"
    if kind is tuple:
        return "(" + ", ".join(items) + ")"
    return "{" + ", ".join(sorted(items)) + "}"


def _call_text(function: FunctionType, arguments: dict[str, Any]) -> str:
    """Write a call as one would in code, leaving out the arguments that have their defaults."""
    words: list[str] = []
    callee = function.__qualname__
    follows_omitted = False
    is_property = False
    for index, (name, parameter) in enumerate(_parameters(function).items()):
        value = arguments[name]
        if index == 0 and name in ("self", "cls"):
            if function.__name__ in ("__init__", "__new__"):
                callee = callee.rpartition(".")[0]
            else:
                callee = f"{shown(value)}.{function.__name__}"
            attribute = inspect.getattr_static(value, function.__name__, None)
            is_property = isinstance(attribute, (property, cached_property))
        elif parameter.kind == parameter.VAR_POSITIONAL:
            words += map(shown, value)
        elif parameter.kind == parameter.VAR_KEYWORD:
            words += [f"{keyword}={shown(item)}" for keyword, item in value.items()]
        elif value is parameter.default:
            follows_omitted = True
        elif follows_omitted or parameter.kind == parameter.KEYWORD_ONLY:
            words.append(f"{name}={shown(value)}")
        else:
            words.append(shown(value))
    if is_property and not words:
        return callee
    return f"{callee}({', '.join(words)})"


def _varied_arguments(
    function: FunctionType, arguments: dict[str, Any], constants: list[Any], is_from_test: bool
) -> Iterator[dict[str, Any]]:
    """Give copies of the arguments that each differ in one value, taking the arguments in turn."""

    def varying(name: str) -> Iterator[dict[str, Any]]:
        seen = {shown(arguments[name])}
        annotation = str(function.__annotations__.get(name, ""))
        for value in chain(_as_other_types(arguments[name], annotation), neighbours(arguments[name], constants)):
            if shown(value) not in seen:
                seen.add(shown(value))
                yield {**arguments, name: value}

    names = list(arguments)
    is_private = re.match(r"_(?!_.*__$)", function.__name__)
    if is_private and not is_from_test:  # It may trust its caller to keep collections in step.
        names = [name for name in names if not isinstance(arguments[name], (list, tuple, dict))]
    return interleave(map(varying, names))


def _as_other_types(value: Any, annotation: str) -> list[Any]:
    """Give `20.0` for `20`, where the annotation names `float`."""
    if type(value) is int and abs(value) < sys.float_info.max and re.search(r"\bfloat\b", annotation):
        return [float(value)]
    return []


def neighbours(value: Any, constants: list[Any]) -> Iterable[Any]:
    """Give near values of the same type. `constants` are those of the changed lines, near which behaviour turns."""
    kind = type(value)
    if kind is bool:
        return [not value]
    if kind in (int, float):
        near_value = [value + 1, value - 1, kind(0), -value, value * 10, kind(value // 10), kind(1)]
        return interleave([near_value, _near_constants(kind, constants)])
    if kind is timedelta and abs(value.days) < timedelta.max.days // 2:
        return [-value, timedelta(0), value * 2, value / 2]
    if kind is str:
        other_lines = _other_parts(value, r".*\n|.+")
        other_words = _other_parts(value, r"\s*\S+")
        texts = [text for text in constants if isinstance(text, str)]
        return interleave([_near_text(value), other_lines, other_words, texts])
    if kind is bytes:
        return _resized(value)
    if kind in (list, tuple):
        ends = sorted({0, len(value) - 1}) if value else []
        other_items = [_with_other_item(value, index, constants) for index in ends]
        return interleave([_resized(value), *other_items])
    if kind is dict:
        fewer_keys = (_without_key(value, key) for key in value)
        other_values = [_with_other_item(value, key, constants) for key in islice(value, 3)]
        return interleave([fewer_keys, *other_values])
    return []


def _near_constants(kind: type, constants: list[Any]) -> Iterator[Any]:
    for constant in constants:
        if not isinstance(constant, str):
            for step in (0, 1, -1):
                yield kind(constant + step)


def _without_key(mapping: dict[Any, Any], unwanted: Any) -> dict[Any, Any]:
    return {key: value for key, value in mapping.items() if key != unwanted}


def _with_other_item(container: Any, key: Any, constants: list[Any]) -> Iterator[Any]:
    """Give copies of a container in which the item at `key` is changed a little: `[1, 19]` for `[1, 20]`."""
    for item in neighbours(container[key], constants):
        changed = dict(container) if isinstance(container, dict) else list(container)
        changed[key] = item
        yield type(container)(changed)


def _resized(value: Any) -> list[Any]:
    return [value[:-1], value[1:], value[:0], value + value[-1:], value[:1], value * 2, value[::-1]]


def _near_text(text: str) -> list[str]:
    other_digit = re.sub(r"\d", lambda digit: str((int(digit[0]) + 1) % 10), text, count=1)
    return [other_digit, *_resized(text), f"{text}x", text.swapcase(), f" {text}", f"{text}\n"]


def _other_parts(text: str, pattern: str) -> Iterator[str]:
    """Give the text with one line or word left out, or said twice. To a parser, one character more is only noise."""
    parts = list(re.finditer(pattern, text))
    if len(parts) <= 1:
        return
    step = len(parts) // _MOST_PARTS_OF_A_TEXT + 1
    for part in parts[::step]:
        yield text[: part.start()] + text[part.end() :]
        yield text[: part.end()] + text[part.start() :]


def interleave(series: Iterable[Iterable[Any]]) -> Iterator[Any]:
    """Take one item of each series in turn: `abc` and `12` give `a1b2c`."""
    missing = object()
    for row in zip_longest(*series, fillvalue=missing):
        for item in row:
            if item is not missing:
                yield item
