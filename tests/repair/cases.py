"""A small project, and evidence from it, for the tests of what a model is asked."""

from repopilot.domain.evidence import Chunk, ContextPack, Evidence
from repopilot.domain.monitor import SILENT
from repopilot.domain.report import TestReport, TestRun
from repopilot.repair.conversation import Conversation
from repopilot.repair.excerpts import conventions

ISSUE = "total should ignore prices that are None"
CART = '''"""Carts."""

from shop.money import rounded


def total(prices):
    """The sum, in cents."""
    return rounded(sum(prices))


class Cart:
    @property
    def size(self):
        return len(self.items)
'''
FILES = {
    "src/shop/__init__.py": "",
    "src/shop/cart.py": CART,
    "src/shop/money.py": "def rounded(amount):\n    return round(amount, 2)\n",
    "tests/test_cart.py": "from shop.cart import total\n\n\ndef test_total():\n    assert total([1]) == 1\n",
    ".env": "PASSWORD=hunter2hunter2\n",
}
PLACES = [
    ("src/shop/cart.py", 6, 8, "total"),
    ("src/shop/cart.py", 12, 14, "Cart.size"),
    ("tests/test_cart.py", 4, 5, "test_total"),
]
FAILED = TestReport(
    verdict="failed",
    summary="1 test broke.",
    before=TestRun(outcomes={"test_total": "passed"}),
    after=TestRun(outcomes={"test_total": "failed"}, failures={"test_total": "noise\n" * 9000 + "E assert 0 == 1"}),
    broken=("test_total",),
)


def evidence_from(tree, places=PLACES):
    chunks = [
        Chunk(
            path=path,
            start_line=start,
            end_line=end,
            kind="function",
            symbol=symbol,
            signature="",
            text=tree.text(path).excerpt(start, end),
            file_sha256=tree.files[path].sha256,
        )
        for path, start, end, symbol in places
    ]
    evidence = tuple(Evidence(id=f"E{n}", chunk=chunk, reasons=(), tokens=40) for n, chunk in enumerate(chunks, 1))
    return ContextPack(evidence=evidence, budget_tokens=1500, mode="lexical")


def conversation_with(provider, tree, context=None, issue=ISSUE, **options):
    notes = conventions(tree, provider.profile)
    return Conversation(provider, issue, context or evidence_from(tree), SILENT, conventions=notes, **options)


def collects_nothing(function):
    return ()
