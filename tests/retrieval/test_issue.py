import pytest

from repopilot.retrieval.issue import Frame, read_issue

REPORT = """[Bug]: `Cart.total` is wrong
<!-- Please read the contributing guidelines -->
### Steps to reproduce
- [x] I searched the tracker
It rounds down, see https://example.invalid/blob/main/src/shop/money.py
```python
buy(basket)
```
ValueError: that order was never placed
numpy: 1.26.4
"""


def test_a_template_counts_for_nothing_and_the_rest_is_sorted_out():
    issue = read_issue(REPORT)
    assert issue.title.strip() == "`Cart.total` is wrong"
    assert not {"guidelines", "reproduce", "tracker", "numpy:"} & set(f"{issue.prose} {issue.code}".split())
    assert issue.code == "buy(basket)"
    assert "that order was never placed" in issue.messages
    assert any(path.endswith("/src/shop/money.py") for path in issue.paths)
    assert {mention.name for mention in issue.mentions if mention.as_code} == {"Cart.total", "buy", "ValueError"}


@pytest.mark.parametrize(
    ("line", "frame"),
    [
        ('  File "/venv/shop/api.py", line 8, in checkout', Frame("/venv/shop/api.py", 8, "checkout")),
        ('  File "C:\\My Work\\shop\\api.py", line 8, in checkout', Frame("C:/My Work/shop/api.py", 8, "checkout")),
        ("src/shop/api.py:8: in checkout", Frame("src/shop/api.py", 8, "checkout")),
        ("src/shop/api.py:8: ValueError", Frame("src/shop/api.py", 8, "")),
        ("File ~/shop/carts.py:11, in Cart.total(self)", Frame("~/shop/carts.py", 11, "Cart.total")),
        ("~/shop/api.py in checkout(items)", Frame("~/shop/api.py", 0, "checkout")),
    ],
)
def test_tracebacks_of_python_pytest_and_ipython_are_read(line, frame):
    assert read_issue(f"Crash\n{line}\n").frames == (frame,)


@pytest.mark.parametrize("change", [("\n", "\r\n"), (" ", "\xa0"), ("ValueError", "\x1b[1;31mValueError\x1b[0m")])
def test_line_ends_hard_spaces_and_terminal_colours_make_no_difference(change):
    assert read_issue(REPORT.replace(*change)) == read_issue(REPORT)


def test_the_title_and_the_last_traceback_of_a_huge_log_are_kept():
    issue = read_issue("Crash\n" + "noise\n" * 100_000 + '  File "a.py", line 1, in f\n')
    assert (issue.title, issue.frames) == ("Crash", (Frame("a.py", 1, "f"),))
