"""Which of the tests' calls to vary, and how. Pure.

A variation is a recorded call with one thing changed: a flag, a keyword, a key, a value that another test passes,
or what is done before the call or with its result.
"""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from repopilot.runner.guest.replay import interleave, neighbours

MOST_CALLS = 60
MOST_VARIATIONS_OF_A_CALL = 24
MOST_RESULTS = 12
_MOST_ALIKE = 3
"""How many calls are varied of those that pass the same arguments' names and run the same changed lines."""
_MOST_BORROWED = 3
_NO_VALUE = object()

Place = tuple[str, int]
"""A path and a line."""


class Operation(NamedTuple):
    """Something that is done with a value."""

    word: str
    """How a changelog would speak of it."""
    template: str
    module: str = ""
    """What the template needs imported."""


USES_OF_RESULTS = (
    Operation("hash", "hash({})"),
    Operation("len", "len({})"),
    Operation("iter", "iter({})"),
    Operation("contain", "'' in {}"),
    Operation("call", "inspect.signature({})", "inspect"),
)
"""What a caller may rely on in any function's result."""
USES_OF_OBJECTS = (
    *USES_OF_RESULTS,
    Operation("repr", "repr({})"),
    Operation("str", "str({})"),
    Operation("bool", "bool({})"),
    Operation("equal", "{} == object()"),
    Operation("weakref", "weakref.ref({})", "weakref"),
    Operation("copy", "copy.copy({})", "copy"),
    Operation("copy", "copy.deepcopy({})", "copy"),
    Operation("pickle", "pickle.loads(pickle.dumps({}))", "pickle"),
)
"""What users do with an object of the project's, though few tests do."""


@dataclass(frozen=True)
class RaisedError:
    types: Sequence[str]
    """The names of its class and of that one's bases."""
    text: str
    places: Sequence[Place]
    """The project's lines in its traceback, the innermost last."""
    is_deliberate: bool
    """Whether a `raise` or an `assert` of the project's made it."""
    is_from_tests: bool
    """Whether the tests' own code made it, as a stub does that is given what it does not expect."""

    @property
    def origin(self) -> tuple[str, Place | None]:
        return self.types[0], self.places[-1] if self.places else None


@dataclass(frozen=True)
class Argument:
    slot: str
    """Its position, as in "0", or its keyword."""
    name: str
    literal: str | None
    holder: int | None = None
    """The position of an argument that has an attribute of this one's name."""
    type_name: str = ""

    @property
    def value(self) -> Any:
        return _value_of(self.literal)


@dataclass(frozen=True)
class RecordedCall:
    test: str
    site: int
    path: str
    function: str
    arguments: Sequence[Argument]
    defaults: Mapping[str, str | None] = field(default_factory=dict)
    """The optional parameters, each with its default if that is a literal."""
    lines: Sequence[Place] = ()
    """What it ran of the changed code."""
    classes: Sequence[str] = ()
    """The class of its result and that one's bases, as in `shop/cart.py:Cart`."""
    annotations: Mapping[str, str] = field(default_factory=dict)
    is_generator: bool = False
    """Whether it gives an iterator, whose work may begin only when that is used."""
    takes_any_keyword: bool = False
    error: RaisedError | None = None

    @property
    def gives_own_object(self) -> bool:
        """Whether its result is of a class that the project defines."""
        return bool(self.classes) and self.classes[0].partition(":")[0].endswith(".py")

    def slot_of(self, name: str) -> str | None:
        """Say how this call can pass a parameter, or give None if it cannot."""
        for argument in self.arguments:
            if argument.name == name:
                return argument.slot
        if name in self.defaults or (self.takes_any_keyword and name.isidentifier()):
            return name
        return None


@dataclass(frozen=True, eq=False)
class Variation:
    call: RecordedCall
    values: Mapping[str, str | None] = field(default_factory=dict)
    """An expression for each slot that differs, or None where an argument is left out."""
    follows_own_call: bool = False
    """The test's own call is made first."""
    operation: Operation | None = None
    """What is done with the result."""
    garbles_text: bool = False
    """A string is cut or added to, so that it may no longer be well formed."""
    keeps_meaning: bool = False
    """It gives the same values in another form, such as a tuple for a list."""


@dataclass(frozen=True)
class Aim:
    """What the change wrote, which is where a new fault can be."""

    lines: Collection[Place]
    names: Collection[str]
    """The names that changed statements use. Parameters of these names are varied first."""
    constants: list[Any]
    classes: Collection[str]
    tests: Collection[str]
    """The tests that show what the change is for."""
    new_names: Collection[tuple[str, str]] = ()
    """The functions, classes and parameters that only the head has, each with its file."""
    attributes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For each changed class, the public attributes that its objects may have lost."""

    def is_new(self, call: RecordedCall, keywords: Iterable[str] = ()) -> bool:
        """Whether a call uses something new. The base can take it only by accident, as through `**kwargs`."""
        names = [*call.function.split("."), *(argument.slot for argument in call.arguments), *keywords]
        return any((call.path, name) in self.new_names for name in names)


def names_used(nodes: Iterable[ast.AST]) -> set[str]:
    """Give the names of the variables, attributes and keywords among these nodes."""
    names = set()
    for node in nodes:
        match node:
            case ast.Name(id=name) | ast.Attribute(attr=name) | ast.keyword(arg=str(name)):
                names.add(name)
    return names


def plan_variations(calls: Sequence[RecordedCall], aim: Aim) -> list[Variation]:
    """List what to try, the likeliest to find a fault first."""
    calls = [call for call in calls if not aim.is_new(call)]
    by_function = defaultdict(list)
    for call in calls:
        if call.error is None:
            by_function[call.path, call.function].append(call)
    showing_the_fix = [call for call in calls if call.test in aim.tests and call.lines and call.error is None]
    planned = list(_operations(calls, aim))
    for call in _worth_varying(calls, aim):
        variations = _variations_of(call, by_function[call.path, call.function], showing_the_fix, aim)
        planned += islice(variations, MOST_VARIATIONS_OF_A_CALL)
    return planned


def _operations(calls: Sequence[RecordedCall], aim: Aim) -> Iterator[Variation]:
    """Use an object of each changed class, and the result of each changed function, in the ways that callers may.

    A function that the fix's own tests call is left out, since a result of another type may be that very fix.
    """
    fixed_functions = {call.function for call in calls if call.test in aim.tests}
    by_class: dict[str, RecordedCall] = {}
    by_function: dict[tuple[str, str], RecordedCall] = {}
    # A test that shows the fix may fail on the base before it comes to the call.
    for call in sorted(calls, key=lambda call: call.test in aim.tests):
        runs_new_line = any(place in aim.lines for place in call.lines)
        if any(kind in aim.classes for kind in call.classes):
            by_class.setdefault(call.classes[0], call)
        elif call.classes and runs_new_line and call.function not in fixed_functions:
            by_function.setdefault((call.function, call.classes[0]), call)
    for call in [*by_class.values(), *by_function.values()][:MOST_RESULTS]:
        for kind in call.classes:
            for name in aim.attributes.get(kind, ()):
                yield Variation(call, operation=Operation(name, f"{{}}.{name}"))
        for operation in USES_OF_OBJECTS if call.gives_own_object else USES_OF_RESULTS:
            yield Variation(call, operation=operation)


def _worth_varying(calls: Iterable[RecordedCall], aim: Aim) -> list[RecordedCall]:
    """Choose calls that reach the change: first those that take a new branch of it, then those that are unlike."""
    seen_lines: set[tuple[str, Place]] = set()
    seen_calls = set()
    alike: Counter[object] = Counter()
    ranked = []
    for call in calls:
        identity = (call.site, tuple(call.arguments), tuple(call.lines))
        if not call.lines or identity in seen_calls:
            continue
        seen_calls.add(identity)
        kind = (call.function, tuple(call.lines), tuple(argument.slot for argument in call.arguments))
        alike[kind] += 1
        new_lines = {(call.function, place) for place in call.lines if place in aim.lines} - seen_lines
        seen_lines |= new_lines
        if alike[kind] <= _MOST_ALIKE:
            rank = 0 if new_lines or call.test in aim.tests else alike[kind]
            ranked.append((rank, call))
    ranked.sort(key=lambda pair: pair[0])
    return [call for _, call in ranked[:MOST_CALLS]]


def _variations_of(
    call: RecordedCall, others: Sequence[RecordedCall], showing_the_fix: Sequence[RecordedCall], aim: Aim
) -> Iterator[Variation]:
    kinds = [
        _with_keys(call, others),
        _with_held_values(call),
        _with_inputs_of(call, showing_the_fix),
        with_flags(call),
        with_borrowed_values(call, others),
        without_keywords(call),
        _without_last_argument(call),
        _with_other_types(call),
    ]
    names = {argument.slot: argument.name for argument in call.arguments}
    series = []
    for kind in kinds:
        aimed_first = sorted(kind, key=lambda values: not any(names.get(slot, slot) in aim.names for slot in values))
        series.append([Variation(call, values) for values in aimed_first])
    series += [list(_neighbours_of(call, argument, aim)) for argument in call.arguments]
    series.append(list(_pairs(call, others)))

    own = {argument.slot: argument.literal for argument in call.arguments}
    seen = set()
    for variation in interleave(series):
        is_own_call = all(value and own.get(slot) == value for slot, value in variation.values.items())
        key = (tuple(variation.values.items()), variation.follows_own_call)
        if aim.is_new(call, variation.values):
            continue
        if key not in seen and (variation.follows_own_call or not is_own_call):
            seen.add(key)
            yield variation


Values = dict[str, str | None]


def with_flags(call: RecordedCall) -> Iterator[Values]:
    """`f(x)` becomes `f(x, strict=True)`."""
    given = {argument.name for argument in call.arguments}
    for name, default in call.defaults.items():
        if name not in given and default in ("True", "False"):
            yield {name: repr(default == "False")}


def without_keywords(call: RecordedCall) -> Iterator[Values]:
    """`f(x, sep=",")` becomes `f(x)`."""
    for argument in call.arguments:
        if argument.slot in call.defaults:
            yield {argument.slot: None}


def _without_last_argument(call: RecordedCall) -> Iterator[Values]:
    """`f(x, ",")` becomes `f(x)`, where the last parameter has a default."""
    positional = [argument for argument in call.arguments if argument.slot.isdigit()]
    if positional and positional[-1].name in call.defaults:
        yield {positional[-1].slot: None}


def _neighbours_of(call: RecordedCall, argument: Argument, aim: Aim) -> Iterator[Variation]:
    """`f(20)` becomes `f(19)`."""
    for value in islice(neighbours(argument.value, aim.constants), MOST_VARIATIONS_OF_A_CALL):
        if _value_of(repr(value)) is not _NO_VALUE:
            garbles_text = isinstance(value, str) and bool(value) and value not in aim.constants
            yield Variation(call, {argument.slot: repr(value)}, garbles_text=garbles_text)


def _with_other_types(call: RecordedCall) -> Iterator[Values]:
    """`f([1])` becomes `f(iter([1]))` or `f(None)`, where the parameter's annotation allows that."""
    for argument in call.arguments:
        allowed = outermost_types(call.annotations.get(argument.name, ""))
        if "None" in allowed:
            yield {argument.slot: "None"}
        if "Iterable" in allowed and isinstance(argument.value, list | tuple):
            yield {argument.slot: f"iter({argument.literal})"}


def outermost_types(annotation: str) -> set[str]:
    """Name the types that an annotation allows: `Optional[Union[str, list[int]]]` gives None, str and list."""
    names = set()
    enclosing: list[str] = []
    for word, bracket in re.findall(r"(\w*)([][]?)", annotation):
        if word and set(enclosing) <= {"Optional", "Union"}:
            names.add("None" if word in ("Optional", "NoneType") else word)
        if bracket == "[":
            enclosing.append(word)
        elif bracket and enclosing:
            enclosing.pop()
    return names - {"Union"}


def _with_held_values(call: RecordedCall) -> Iterator[Values]:
    """`replace(point, x=1)` becomes `replace(point, x=point.x)`."""
    for argument in call.arguments:
        if argument.holder is not None and argument.name.isidentifier():
            yield {argument.slot: f"args[{argument.holder}].{argument.name}"}


def with_borrowed_values(call: RecordedCall, others: Iterable[RecordedCall]) -> Iterator[Values]:
    """`f(1)` and `f(2, sep=",")` give `f(2)` and `f(1, sep=",")`."""
    by_slot: dict[str, dict[str, None]] = defaultdict(dict)
    for other in others:
        for argument in other.arguments:
            slot = call.slot_of(argument.name)
            if slot and argument.value is not _NO_VALUE and argument.literal:
                by_slot[slot][argument.literal] = None
    series = []
    for slot, literals in by_slot.items():
        series.append([{slot: literal} for literal in islice(literals, _MOST_BORROWED)])
    yield from interleave(series)


def _with_inputs_of(call: RecordedCall, others: Iterable[RecordedCall]) -> Iterator[Values]:
    """Give another function's input to this one: `parse(text="a")` and `render(text="b")` give `render(text="a")`."""
    own = {argument.name for argument in call.arguments}
    for values in with_borrowed_values(call, [other for other in others if other.function != call.function]):
        if all(slot.isdigit() or slot in own for slot in values):
            yield values


def _with_keys(call: RecordedCall, others: Iterable[RecordedCall]) -> Iterator[Values]:
    """Make a name and a record agree: `f({"a": 1}, key="b")` gives `f({"a": 1, "b": 1}, key="b")` and `key="a"`."""
    words = [argument.value for argument in call.arguments if isinstance(argument.value, str)]
    takes_a_word: dict[str, None] = {}
    for other in (call, *others):
        takes_a_word |= {argument.name: None for argument in other.arguments if isinstance(argument.value, str)}
    for argument in call.arguments:
        value = argument.value
        records = value if isinstance(value, list) else [value]
        if not records or not all(isinstance(record, dict) and record for record in records):
            continue
        for word in words:
            extended = [{word: number} | record for number, record in enumerate(records, 1)]
            yield {argument.slot: repr(extended if isinstance(value, list) else extended[0])}
        last_key = list(records[-1])[-1]
        for slot in map(call.slot_of, takes_a_word):
            if slot and slot != argument.slot and isinstance(last_key, str):
                yield {slot: repr(last_key)}


def _pairs(call: RecordedCall, others: Iterable[RecordedCall]) -> Iterator[Variation]:
    """Make the call twice, or follow it with another test's call of the same method."""
    if call.error:
        return
    yield Variation(call, follows_own_call=True)
    if "." not in call.function:
        return
    for other in others:
        values: Values = {argument.slot: None for argument in call.arguments if argument.slot in call.defaults}
        for argument in other.arguments:
            slot = call.slot_of(argument.name)
            if slot is None or argument.value is _NO_VALUE:
                break
            values[slot] = argument.literal
        else:
            yield Variation(call, values, follows_own_call=True)


def _value_of(literal: str | None) -> Any:
    with suppress(ValueError, SyntaxError, TypeError):
        if literal is not None:
            return ast.literal_eval(literal)
    return _NO_VALUE
