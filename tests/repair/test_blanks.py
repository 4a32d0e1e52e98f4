import pytest

from repopilot.repair.small_model import blank_at
from repopilot.repair.whole_function import function_at

SOURCE = '''class Shelf:
    @cached(size=100)
    def fill(
        self,
        items: Sequence[Item],
        strict: Literal[True, False] = True,
    ) -> list[Item]:
        """Fills it."""
        größe, rest = divmod(len(items), 2)  # Halves.
        if strict and rest > 0:
            raise ValueError("odd")
        else:
            self.sizes[len(self.sizes) - 1] += 1
        return sorted(
            items, key=lambda item: item.size
        ), f"""
        {größe} é {rest}"""
'''


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (6, "strict: Literal[True, False] = ???,"),
        (9, "größe, rest = ???  # Halves."),
        (10, "if ???:"),
        (11, "raise ???"),
        (13, "self.sizes[len(self.sizes) - 1] += ???"),
        (15, "items, key=???"),
    ],
)
def test_the_widest_expression_of_the_line_is_all_that_goes(line, expected):
    function = function_at(SOURCE, 9, 9)
    pairs = zip(function.shown.splitlines(), blank_at(function, line).shown.splitlines(), strict=True)
    assert [new.strip() for old, new in pairs if old != new] == [expected]


@pytest.mark.parametrize("line", [1, 2, 3, 5, 7, 8, 12, 16, 17, 99])
def test_a_line_that_computes_nothing_has_no_blank(line):
    assert blank_at(function_at(SOURCE, 9, 9), line) is None


@pytest.mark.parametrize(
    "reply",
    [
        "if rest:",
        "Here:\n```python\n    größe, rest = divmod(len(items), 2)\n    if rest:  # Corrected.\n",
        "```python\nif ???:\n```\nbecomes\n```python\nif rest:\n```",
        SOURCE.replace("strict and rest > 0", "rest").replace("odd", "uneven"),
    ],
    ids=["bare", "with the lead-in", "after the blank", "with other changes"],
)
def test_only_the_blank_is_taken_from_a_reply(reply):
    function = function_at(SOURCE, 9, 9)
    assert blank_at(function, 10).filled(reply) == function.shown.replace("strict and rest > 0", "rest")


def test_the_excerpt_ends_at_the_blank():
    excerpt = blank_at(function_at(SOURCE, 9, 9), 11).excerpt
    assert excerpt.splitlines()[0].startswith(") ->") and excerpt.endswith("> 0:\n        raise ???\n")
