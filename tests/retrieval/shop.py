"""A small project with re-exports, aliases, inheritance, tests, configuration and a secret."""

SHOP = {
    "src/shop/__init__.py": "from .api import checkout as buy\nfrom .money import *\n",
    "src/shop/api.py": '''from shop import money as cash
from .carts import Cart


def checkout(items):
    """Charge the customer."""
    cart = Cart(items)
    return cash.quantize(cart.total())


def refund(order):
    raise LookupError("that order was never placed with us")
''',
    "src/shop/money.py": """PLACES = 2


def quantize(amount):
    return int(amount * 10**PLACES) / 10**PLACES


def convert(amount, rate):
    return amount * rate
""",
    "src/shop/base.py": """class Container:
    def validate(self):
        return bool(self.items)
""",
    "src/shop/carts.py": '''from . import base


class Cart(base.Container):
    """What a customer has picked."""

    def __init__(self, items):
        self.items = items

    def total(self):
        self.validate()
        return sum(item.price for item in self.items)
''',
    "src/shop/images.py": """def quantize(picture):
    return picture


def thumbnail(picture):
    return quantize(picture)
""",
    "tests/test_api.py": """import shop
from shop.money import quantize as cut


def test_buying_nothing_is_free():
    assert shop.buy([]) == 0


def test_cents():
    assert cut(1.239) == 1.23
""",
    "deploy/gateway.toml": "[gateway]\nretry_backoff_seconds = 30\n",
    ".env": "GATEWAY_PASSWORD=hunter2\n",
}
