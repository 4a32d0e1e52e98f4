import pytest

from repopilot.domain.errors import InputError, NotFound, Refusal
from repopilot.retrieval.reading import MAX_READ_LINES, read_lines


def places(page):
    return [(item.path.removeprefix("src/shop/"), item.symbol) for item in page.items]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("shop.buy", [("api.py", "checkout")]),
        ("shop.quantize", [("money.py", "quantize")]),
        ("quantize", [("images.py", "quantize"), ("money.py", "quantize")]),
        ("images.quantize", [("images.py", "quantize")]),
        ("src/shop/money.py::quantize", [("money.py", "quantize")]),
        ("`Cart.validate()`", [("base.py", "Container.validate")]),
        ("PLACES", [("money.py", "PLACES")]),
        ("thumbnails", [("images.py", "thumbnail")]),
        ("xylophone", []),
    ],
)
def test_a_name_leads_to_its_definitions(shop, name, expected):
    assert places(shop.definitions(name)) == expected


def test_references_follow_aliases_and_leave_out_calls_of_a_namesake(shop):
    found = [(at.path, at.line, at.symbol, at.kind) for at in shop.references("shop.money.quantize").items]
    assert found == [
        ("src/shop/api.py", 8, "checkout", "call"),
        ("tests/test_api.py", 10, "test_cents", "call"),
        ("tests/test_api.py", 2, "", "import"),
    ]


def test_references_follow_a_re_export_under_another_name(shop):
    assert ("tests/test_api.py", "test_buying_nothing_is_free") in places(shop.references("checkout"))


def test_a_call_on_self_reaches_an_inherited_method(shop):
    assert [(at.symbol, at.kind) for at in shop.references("Container.validate").items] == [("Cart.total", "call")]


def test_cycles_of_imports_and_of_bases_end(make_index):
    index = make_index(
        {
            "a.py": "from b import *\nfrom b import ghost, B\nclass A(B): pass\n",
            "b.py": "from a import *\nfrom a import ghost, A\nclass B(A): pass\n",
        }
    )
    assert index.definitions("a.ghost").total == 0
    assert places(index.definitions("b.A")) == [("a.py", "A")]
    assert index.definitions("A.absent").total == 0


def test_the_map_is_paged_with_source_first(shop):
    first = shop.repository_map(limit=2)
    rest = shop.repository_map(offset=first.next_offset)
    assert first.items[1].symbols == ("def checkout(items)", "def refund(order)")
    assert (first.total, len(rest.items), rest.next_offset) == (8, 6, None)
    assert [outline.path for outline in shop.repository_map("tests/").items] == ["tests/test_api.py"]


def test_reading_is_bounded(make_tree):
    chunk = read_lines(make_tree({"long.py": "x = 1\n" * 1000}), "long.py", 11)
    assert (chunk.start_line, chunk.end_line, chunk.text) == (11, 10 + MAX_READ_LINES, "x = 1\n" * MAX_READ_LINES)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ([".env"], Refusal),
        (["../outside.py"], Refusal),
        (["absent.py"], NotFound),
        (["src/shop/api.py", 0], InputError),
        (["src/shop/api.py", 500], InputError),
        (["src/shop/api.py", 5, 4], InputError),
    ],
)
def test_reading_refuses_what_is_not_there_or_not_to_be_shown(shop, arguments, error):
    with pytest.raises(error):
        read_lines(shop.tree, *arguments)
