from contextlib import ExitStack

import pytest

from repopilot.retrieval.index import open_index
from tests.retrieval.shop import SHOP


@pytest.fixture
def make_index(store, make_tree):
    with ExitStack() as stack:
        yield lambda files, *options: stack.enter_context(open_index(store, make_tree(files), *options))


@pytest.fixture
def shop(make_index):
    return make_index(SHOP)
