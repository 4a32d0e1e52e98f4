import ast
from dataclasses import replace
from textwrap import dedent

import pytest

from repopilot.judge.findings import calls
from repopilot.judge.findings.sites import sites_in, with_sites_marked, written_tests
from repopilot.judge.findings.variations import Aim, Argument, RecordedCall, Variation, outermost_types, plan_variations

NO_AIM = Aim(lines=(), names=(), constants=[], classes=(), tests=())

STORE = """\
class Table:
    def __init__(self, *columns):
        self.columns = list(columns)

    def insert(self, row, key=None, alter=False):
        # check
        if alter:
            self.columns += [name for name in row if name not in self.columns]

def fee(weight):
    # limit
    return weight * 2

def initial(name, upper=False):
    return name[:1].upper() if upper else name[:1]
"""
OLD_TESTS = """\
import pytest
from store import Table, fee, initial

def test_initial():
    assert initial("") == ""

def test_fee():
    assert fee(3) == 6
"""
NEW_TESTS = """
@pytest.mark.parametrize("key", ["id"])
def test_unknown_key(key):
    table = Table("a")
    with pytest.raises(LookupError):
        table.insert({"a": 1}, key=key, alter=True)

def test_negative_weight():
    with pytest.raises(ValueError):
        fee(-1)
"""


def test_a_crash_and_a_check_that_comes_too_early_are_found_and_a_tested_raise_is_not(judged):
    new = STORE.replace("# check", "if key and key not in self.columns:\n            raise LookupError(key)")
    new = new.replace("# limit", "if weight < 0:\n        raise ValueError(weight)")
    new = new.replace("name[:1].upper()", "name[0].upper()")
    files = {"store/__init__.py": STORE, "tests/test_store.py": OLD_TESTS}

    report = judged(files, {"store/__init__.py": new, "tests/test_store.py": OLD_TESTS + NEW_TESTS})

    crash, too_early = report.findings
    assert crash.message == "`initial('', upper=True)` worked and now raises `IndexError: string index out of range`."
    assert crash.input.splitlines()[-1] == "    initial('', upper=True)"
    assert too_early.line == 7
    assert too_early.input.startswith("# Add to tests/test_store.py. The case [id] shows it.\n@pytest.mark.param")
    assert too_early.input.endswith("    table.insert({'id': 1, 'a': 1}, key=key, alter=True)\n")
    assert report.verdict == "fixed"
    assert report.proof.strength == "weak"


def test_marked_calls_mean_the_same_and_keep_their_lines():
    source = dedent("""\
        def test():
            é = ("ü".upper() + str
                 (1)).lower()
            return é, (lambda: int)()("7"), f"{len(é)}", sum(n for n in range(3))
        """).encode()
    marked = with_sites_marked(source, list(sites_in("t.py", ast.parse(source))), 0)
    names = {"_repopilot_callee": lambda _, callee: callee}
    exec(marked, names)
    assert names["test"]() == ("ü1", 7, "2", 3)
    assert marked.count(b"\n") == source.count(b"\n")


def test_the_written_test_stops_at_the_call_and_expects_nothing():
    source = dedent("""\
        class TestCart:
            def test_add(self, cart):
                "About adding."
                with cart.open():
                    for item in ITEMS:
                        with pytest.raises(Full):
                            cart.add(item, count=2)
                assert cart.total
        """)
    *_, site = sites_in("t.py", ast.parse(source))
    arguments = [Argument("0", "item", None), Argument("count", "count", "2")]
    call = RecordedCall("t.py::TestCart::test_add", 0, "shop", "Cart.add", arguments)
    (test,) = written_tests(site, Variation(call, {"count": None}), "")
    assert test.id == "t.py::TestCart::test_add_varied"
    assert dedent(test.source) == dedent("""\
        def test_add_varied(self, cart):
            with cart.open():
                for item in ITEMS:
                    cart.add(item)
                    break
        """)


def test_a_call_takes_keywords_from_other_tests_and_only_one_that_reaches_the_change_is_varied():
    defaults = {"sep": "None", "strict": "False"}
    reaching = RecordedCall("t::a", 0, "m", "split", [Argument("0", "text", "'a'")], defaults, lines=[("m.py", 2)])
    other = RecordedCall("t::b", 1, "m", "split", [Argument("0", "text", "'b'"), Argument("sep", "sep", "';'")])
    planned = plan_variations([reaching, other], NO_AIM)
    values = [variation.values for variation in planned]
    assert {"sep": "';'"} in values
    assert {"strict": "True"} in values
    assert {variation.call.test for variation in planned} == {"t::a"}


def test_a_value_of_another_type_is_tried_only_where_the_annotation_allows_it():
    arguments = [Argument("0", "items", "[1]"), Argument("1", "names", "['a']")]
    annotations = {"items": "Iterable[int] | None", "names": "list[Iterable[str] | None]"}
    call = RecordedCall("t::a", 0, "m", "total", arguments, lines=[("m.py", 2)], annotations=annotations)
    values = [variation.values for variation in plan_variations([call], NO_AIM)]
    assert {"0": "iter([1])"} in values
    assert {"0": "None"} in values
    assert {"1": "iter(['a'])"} not in values
    assert {"1": "None"} not in values


def test_what_only_the_head_has_is_not_tried():
    call = RecordedCall("t::a", 0, "m.py", "load", [], {"strict": "False", "lazy": "False"}, lines=[("m.py", 2)])
    planned = plan_variations([call], replace(NO_AIM, new_names={("m.py", "lazy")}))
    assert [variation.values for variation in planned if variation.values] == [{"strict": "True"}]
    assert plan_variations([call], replace(NO_AIM, new_names={("m.py", "load")})) == []


def test_an_object_of_a_changed_class_is_hashed_copied_and_printed():
    call = RecordedCall("t::a", 0, "m", "item", [], classes=["m.py:Integer", "m.py:Item"])
    planned = plan_variations([call], replace(NO_AIM, classes={"m.py:Item"}))
    assert {"hash({})", "repr({})", "copy.deepcopy({})"} <= {variation.operation.template for variation in planned}


def test_a_result_of_another_librarys_class_is_not_copied_or_pickled():
    call = RecordedCall("t::a", 0, "m", "pairs", [], lines=[("m.py", 2)], classes=["None:zip"])
    planned = plan_variations([call], replace(NO_AIM, lines={("m.py", 2)}))
    words = {variation.operation.word for variation in planned if variation.operation}
    assert words == {"hash", "len", "iter", "contain", "call"}


def test_the_result_of_a_function_that_the_fix_tests_may_have_another_type():
    call = RecordedCall("t::old", 0, "m", "size", [], lines=[("m.py", 2)], classes=["None:int"])
    aim = replace(NO_AIM, lines={("m.py", 2)}, tests={"t::fix"})
    planned = plan_variations([call, replace(call, test="t::fix")], aim)
    assert not any(variation.operation for variation in planned)


def test_an_object_is_taken_from_a_test_that_also_passes_without_the_change():
    in_the_fix = RecordedCall("t::fix", 0, "m", "item", [], classes=["m.py:Item"])
    in_an_old_test = replace(in_the_fix, test="t::old")
    planned = plan_variations([in_the_fix, in_an_old_test], replace(NO_AIM, classes={"m.py:Item"}, tests={"t::fix"}))
    assert {variation.call.test for variation in planned} == {"t::old"}


def test_calls_are_varied_where_the_base_has_an_environment_of_its_own(judged):
    files = {"store/__init__.py": STORE, "tests/test_store.py": OLD_TESTS}
    edits = {"store/__init__.py": STORE.replace("name[:1].upper()", "name[0].upper()")}
    report = judged(files, edits, base_environment="another")
    assert [finding.code for finding in report.findings] == ["call-raises"]


SHAPES = """\
class Label:
    def __init__(self, text):
        self.text = text

class Chain:
    pass

def shout():
    return str.upper

def save():
    return None

def words(text, sep=None):
    return map(str.strip, text.split(sep))
"""
SHAPES_TESTS = """\
from shapes import Label, save, shout, words

def test_all():
    save()
    assert Label("a")
    assert shout()
    assert list(words("a,b", ",")) == ["a", "b"]
"""


def test_a_lost_attribute_a_result_of_another_kind_and_a_default_that_breaks_later_are_found(judged, monkeypatch):
    new = SHAPES.replace("self.text =", "self._text =").replace("return str.upper", "return Chain()")
    new = new.replace("return None", "return []")  # Nobody can have relied on hashing that None.
    new = new.replace("map(str.strip,", "map(lambda word: word.removesuffix(sep),")

    monkeypatch.setattr(calls, "MOST_FINDINGS", 10)

    report = judged({"shapes/__init__.py": SHAPES, "tests/test_shapes.py": SHAPES_TESTS}, {"shapes/__init__.py": new})

    shown = {finding.input.splitlines()[-1].strip() for finding in report.findings}
    assert shown == {"Label('a').text", "inspect.signature(shout())", "list(words('a,b'))"}


@pytest.mark.parametrize(
    ("annotation", "types"),
    [
        ("Optional[Union[str, list[int]]]", {"None", "str", "list"}),
        ("dict[str, bytes | None] | float", {"dict", "float"}),
        ("Callable[[str], None]", {"Callable"}),
    ],
)
def test_an_annotation_allows_only_its_outermost_types(annotation, types):
    assert outermost_types(annotation) == types


def test_a_function_with_any_keywords_takes_those_of_other_tests_and_the_input_of_the_fix():
    lines = [("m.py", 2)]
    text = Argument("0", "text", "'a'")
    render = RecordedCall("t::a", 0, "m", "render", [text], lines=lines, takes_any_keyword=True)
    indented = RecordedCall("t::b", 1, "m", "render", [text, Argument("indent", "indent", "2")])
    fix = RecordedCall("t::c", 2, "m", "parse", [Argument("0", "text", "'(b'")], lines=lines)
    planned = plan_variations([render, indented, fix], replace(NO_AIM, tests={"t::c"}))
    values = [variation.values for variation in planned if variation.call is render]
    assert {"indent": "2"} in values
    assert {"0": "'(b'"} in values


def test_a_test_that_hypothesis_runs_is_told_from_the_others():
    source = "@given(text())\ndef test_a(name):\n    f(name)\n@mark.slow()\ndef test_b():\n    f()\n"
    assert [site.is_in_property_test for site in sites_in("t.py", ast.parse(source))] == [True, False]
