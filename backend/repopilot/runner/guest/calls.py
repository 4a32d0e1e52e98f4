"""A pytest plugin that records the calls which tests make into the project, and tries variations of them.

The tests are rewritten so that `f(x)` reads `_repopilot_callee(7, f)(x)`, where 7 numbers the call's site.
A variation is tried in a fork that may not write, start programs or use the network. The test then goes on as written.
In the mode `tests` nothing is rewritten, and the plugin only tells how each test ends.
An argument's slot is its position, as in "0", or its keyword.
"""

from __future__ import annotations

import builtins
import importlib
import inspect
import json
import os
import random
import sys
import traceback
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from types import FrameType, GeneratorType
from typing import Any

import pytest

from .replay import confine, is_crash, is_lazy, shown

ORDER = "REPOPILOT_CALLS"
"""The variable that names the file with a job's order. The answers go to that name with `.out` added."""
WRAPPER = "_repopilot_callee"

_SCRATCH = Path(__file__).parent.parent
_ROOT = Path.cwd().resolve()
_LONGEST_TEXT = 2000
_MOST_ITEMS = 50
_MAX_DEPTH = 6


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: Any) -> Generator[None, None, None]:
    if ORDER not in os.environ:
        yield
        return
    order = _read_order(os.environ[ORDER])
    if _cpu_seconds() - order["started"] > order["cpu_seconds"]:
        os._exit(0)
    interceptor = Interceptor(item.nodeid, os.environ[ORDER])
    setattr(builtins, WRAPPER, interceptor.wrap)
    _interceptors[item.nodeid] = interceptor
    yield
    pytest_configure()
    _interceptors.pop(item.nodeid).close()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(item: Any, call: Any) -> None:
    # unittest's failures wait on the item until pytest's own hook moves them to the call.
    waiting = getattr(item, "_excinfo", None)
    excinfo = waiting[0] if waiting else call.excinfo
    if item.nodeid in _interceptors and call.when == "call":
        _interceptors[item.nodeid].note_ending(excinfo.value if excinfo else None)


def pytest_configure() -> None:
    """Leave calls alone outside tests, as when a decorator calls a helper during collection."""
    setattr(builtins, WRAPPER, lambda _, callee: callee)


_orders: dict[str, dict[str, Any]] = {}
_interceptors: dict[str, Interceptor] = {}


def _read_order(name: str) -> dict[str, Any]:
    if name not in _orders:
        order = json.loads((_SCRATCH / name).read_bytes())
        order["sources"] = {str(_ROOT / path): path for path in order["sources"]}
        order["watched"] = {str(_ROOT / path): set(lines) for path, lines in order["watched"].items()}
        order["started"] = _cpu_seconds()
        _orders[name] = order
    return _orders[name]


def _cpu_seconds() -> float:
    """Count the time of this process and of its forks. Unlike the clock's, a busy machine does not stretch it."""
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


class Interceptor:
    """Stands in the first call that one test makes at each site."""

    def __init__(self, test: str, order_name: str) -> None:
        self._order = _read_order(order_name)
        self._sources: dict[str, str] = self._order["sources"]
        self._test = test
        self._output_path = str(_SCRATCH / f"{order_name}.out")
        self._output = os.open(self._output_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self._seen_sites: set[int] = set()
        self._write = os.write  # Tests may mock it.

    def close(self) -> None:
        os.close(self._output)

    def note_ending(self, error: BaseException | None) -> None:
        if self._order["mode"] != "tests":
            return
        ending: dict[str, Any] = {"number": self._order["variations"][self._test]}
        if error is not None:
            described = self._described_error(_kept_crash(error) or error)
            # `pytest.raises` and unittest's assertions fail outside the test's file.
            described["is_from_tests"] |= not described["places"]
            ending["error"] = described
        self._answer(ending)

    def wrap(self, site: int, callee: Any) -> Any:
        if site in self._seen_sites:
            return callee
        self._seen_sites.add(site)
        if self._order["mode"] == "record":
            return partial(self._record, site, callee) if self._is_public_in_project(callee) else callee
        variations = self._order["variations"].get(self._test, {}).get(str(site))
        if variations:
            return partial(self._vary, variations, callee)
        return callee

    def _is_public_in_project(self, callee: Any) -> bool:
        with suppress(Exception):
            is_private = callee.__name__.startswith("_") and not callee.__name__.endswith("__")
            if is_private or self._path_of(callee) is None or inspect.iscoroutinefunction(callee):
                return False
            owners = type(callee.__self__).__mro__ if inspect.ismethod(callee) else ()
            return any(_is_offered(each) for each in (callee, *owners) if self._path_of(each))
        return False

    def _path_of(self, definition: Any) -> str | None:
        module = sys.modules.get(definition.__module__)
        return self._sources.get(getattr(module, "__file__", None) or "")

    def _answer(self, record: dict[str, Any]) -> None:
        self._write(self._output, json.dumps(record).encode() + b"\n")

    def _record(self, site: int, callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        record = _described_call(callee, args, kwargs)
        record.update(test=self._test, site=site, path=self._path_of(callee))
        tracer = _Tracer(self._order["watched"], self._sources)
        try:
            with tracer:
                result = callee(*args, **kwargs)
            record["classes"] = [f"{self._path_of(kind)}:{kind.__name__}" for kind in type(result).__mro__]
            record["is_generator"] |= is_lazy(result)
            if isinstance(result, GeneratorType):  # Its body has yet to run.
                tracer.note_start(result.gi_code)
            return result
        except Exception as error:
            record["error"] = self._described_error(error)
            raise
        finally:
            record["lines"] = sorted(tracer.came_from)
            self._answer(record)

    def _vary(self, variations: list[dict[str, Any]], callee: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not hasattr(os, "fork"):
            return callee(*args, **kwargs)
        attempt = self._try_twice if self._order["mode"] == "twice" else self._try_once
        for variation in variations:
            child = os.fork()
            if not child:
                try:
                    self._output = confine(self._output_path)
                    random.seed(0)
                    outcome = attempt(partial(_call_varied, variation, callee, args, kwargs))
                    self._answer(dict(outcome, number=variation["number"]))
                finally:
                    os._exit(0)
            os.waitpid(child, 0)
        return callee(*args, **kwargs)

    def _try_once(self, call: Callable[[], object]) -> dict[str, Any]:
        try:
            result = call()
        except Exception as error:
            return {"error": self._described_error(error)}
        return {"gives_none": result is None}

    def _try_twice(self, call: Callable[[], object]) -> dict[str, Any]:
        """Make a call twice, and list the lines that only the first ran though the second came right up to them."""
        first, second = (_Tracer(self._order["watched"], self._sources) for _ in range(2))
        with first:
            outcome = self._try_once(call)
        with second:
            self._try_once(call)
        passed_by = [
            place
            for place, before in first.came_from.items()
            if place not in second.came_from and before in second.came_from
        ]
        return dict(outcome, only_first_time=passed_by)

    def _described_error(self, error: BaseException) -> dict[str, Any]:
        places = []
        last_file = ""
        entry = error.__traceback__
        while entry:
            last_file = entry.tb_frame.f_code.co_filename
            if last_file in self._sources:
                places.append((self._sources[last_file], entry.tb_lineno))
            entry = entry.tb_next
        in_project = last_file in self._sources
        in_tests = last_file.startswith(f"{_ROOT}{os.sep}") and not in_project and "site-packages" not in last_file
        text = "<unprintable>"
        with suppress(Exception):
            text = str(error)
        return {
            "types": [kind.__name__ for kind in type(error).__mro__],
            "text": text if len(text) < _LONGEST_TEXT else "",  # A text that was cut may end in half a secret.
            "places": places[-_MOST_ITEMS:],
            "is_deliberate": in_project and not is_crash(error),
            "is_from_tests": in_tests,
        }


class _Tracer:
    """Notes each watched line that runs, with the line of the same function that ran just before it."""

    def __init__(self, watched: dict[str, set[int]], sources: dict[str, str]) -> None:
        self._watched = watched
        self._sources = sources
        self._outer: Any = None
        self.came_from: dict[tuple[str, int], tuple[str, int]] = {}

    def __enter__(self) -> None:
        self._outer = sys.gettrace()
        sys.settrace(self._on_call)

    def __exit__(self, *_: object) -> None:
        sys.settrace(self._outer)

    def note_start(self, code: Any) -> bool:
        """Note a function's first line if it is watched, and say whether it is."""
        if code.co_firstlineno not in self._watched.get(code.co_filename, ()):
            return False
        place = (self._sources[code.co_filename], code.co_firstlineno)
        self.came_from.setdefault(place, place)
        return True

    def _on_call(self, frame: FrameType, _event: str, _argument: object) -> Any:
        if not self.note_start(frame.f_code):
            return None
        path = self._sources[frame.f_code.co_filename]
        previous = (path, frame.f_code.co_firstlineno)

        def on_line(frame: FrameType, event: str, _: object) -> Any:
            nonlocal previous
            if event == "line":
                place = (path, frame.f_lineno)
                self.came_from.setdefault(place, previous)
                previous = place
            return on_line

        return on_line


def _kept_crash(error: BaseException) -> Exception | None:
    """Find the crash behind a failed assertion, where a runner caught it and kept it, as in `result.exception`."""
    if not isinstance(error, AssertionError):
        return None
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    for value in list(frame.f_locals.values()):
        with suppress(Exception):
            for held in vars(value).values():
                if isinstance(held, Exception) and is_crash(held):
                    return held
    return None


def _is_offered(definition: Any) -> bool:
    """Whether users can name a function or class with no underscore: in its module, or in a package above that."""
    name = getattr(definition, "__qualname__", definition.__name__).partition(".")[0]
    module = definition.__module__
    while module and not name.startswith("_"):
        is_public = not any(part.startswith("_") for part in module.split("."))
        if is_public and name in getattr(sys.modules.get(module), "__dict__", ()):
            return True
        module = module.rpartition(".")[0]
    return False


def _call_varied(variation: dict[str, Any], callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    if variation["follows_own_call"]:
        _consume(callee(*args, **kwargs))
    positional = list(args)
    keywords = dict(kwargs)
    for slot, expression in variation["values"].items():
        if expression is None and slot.isdigit():
            del positional[int(slot)]
        elif expression is None:
            del keywords[slot]
        elif slot.isdigit():
            positional[int(slot)] = eval(expression, {"args": args})
        else:
            keywords[slot] = eval(expression, {"args": args})
    result = callee(*positional, **keywords)
    if variation["operation"]:
        _operate(result, *variation["operation"])
    else:
        _consume(result)
    return result


def _operate(result: object, template: str, module: str) -> None:
    names = {"result": result}
    if module:
        names[module] = importlib.import_module(module)
    eval(template.format("result"), names)


def _consume(result: Any) -> None:
    if is_lazy(result):
        list(islice(result, _MOST_ITEMS))


def _described_call(callee: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    parameters: list[inspect.Parameter] = []
    with suppress(Exception):
        parameters = list(inspect.signature(callee).parameters.values())
    positional = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    arguments: list[dict[str, object]] = []
    for index, value in enumerate(args):
        name = positional[index] if index < len(positional) else f"*{index}"
        arguments.append(_described_argument(str(index), name, value))
    for name, value in kwargs.items():
        arguments.append(dict(_described_argument(name, name, value), holder=_holder_of(name, args)))
    optional = [each for each in parameters if each.default is not each.empty and each.kind != each.POSITIONAL_ONLY]
    is_generator = inspect.isgeneratorfunction(callee)
    return {
        "function": getattr(callee, "__qualname__", callee.__name__),
        "arguments": arguments,
        "defaults": {each.name: _literal(each.default) for each in optional},
        "annotations": {each.name: str(each.annotation) for each in parameters if each.annotation is not each.empty},
        "is_generator": is_generator,
        "takes_any_keyword": any(each.kind == each.VAR_KEYWORD for each in parameters),
    }


def _described_argument(slot: str, name: str, value: Any) -> dict[str, object]:
    return {"slot": slot, "name": name, "literal": _literal(value), "type_name": type(value).__name__}


def _holder_of(name: str, args: tuple[Any, ...]) -> int | None:
    """Find the positional argument that holds a value under a keyword's name, as in `replace(point, x=1)`."""
    for index, value in enumerate(args):
        held = inspect.getattr_static(value, name, None)
        if held is not None and not callable(held) and not _is_literal(value, 1):
            return index
    return None


def _literal(value: Any) -> str | None:
    """Write a value as a Python literal, or give None if it is none or is long."""
    with suppress(Exception):
        if _is_literal(value, _MAX_DEPTH - 1):
            text = shown(value)
            return text if len(text) < _LONGEST_TEXT else None
    return None


def _is_literal(value: Any, depth: int) -> bool:
    kind = type(value)
    if kind in (str, bytes):
        return len(value) < _LONGEST_TEXT
    if kind in (type(None), bool, int, float):
        return True
    if kind not in (list, tuple, set, dict) or not depth or len(value) > _MOST_ITEMS:
        return False
    parts = [*value, *value.values()] if kind is dict else value
    return all(_is_literal(part, depth - 1) for part in parts)
