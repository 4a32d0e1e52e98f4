import pytest

from repopilot.judge.findings import finding
from repopilot.judge.findings.dependencies import Distribution, find_undeclared_imports, modules_users_lack
from repopilot.judge.findings.leftovers import find_leftovers
from repopilot.judge.findings.public_names import find_broken_names
from repopilot.judge.policy import REPAIR

PROJECT = {"pyproject.toml": '[project]\nname = "shop"\n', "shop/__init__.py": "", "shop/utils.py": "x = 1\n"}


@pytest.mark.parametrize(
    ("edits", "places"),
    [
        ({"shop/utils.py.bak": ""}, [("shop/utils.py.bak", 1)]),
        ({"shop/.utils.py.swp": ""}, [("shop/.utils.py.swp", 1)]),
        ({"reproduce_issue.py": "print(1)\n"}, [("reproduce_issue.py", 1)]),
        ({"bug_reproduction.py": "", "replicate.py": ""}, [("bug_reproduction.py", 1)]),
        ({"shop/utils.py": "def f():\n    breakpoint()\n"}, [("shop/utils.py", 2)]),
        ({"shop/utils.py": "import pdb; pdb.set_trace()\n"}, [("shop/utils.py", 1)]),
        ({"shop/utils.py": "def f(debug):\n    if debug:\n        breakpoint()\n"}, []),
        ({"shop/utils.py": "HELP = 'call breakpoint()'  # breakpoint()\n"}, []),
        ({"tests/data/a.txt": "", "tests/data/a.txt.bak": ""}, []),
        ({"reproduce.py": "", "README.md": "Run reproduce.py for the figures.\n"}, []),
        ({"shop/debug.py": "", "template.py": "", "reprocess.py": ""}, []),
    ],
)
def test_leftovers_are_told_from_files_and_calls_that_are_meant(subject_of, edits, places):
    assert [(each.path, each.line) for each in find_leftovers(subject_of(PROJECT, edits))] == places


@pytest.mark.parametrize(
    ("line", "others", "is_found"),
    [
        ("print(word)", {}, True),
        ("print('Saved.')", {}, False),
        ("print(word, file=log)", {}, False),
        ("if verbose: print(word)", {}, False),
        ("print(word)", {"CHANGES.md": "`save` prints each word.\n"}, False),
        ("print(word)", {"tests/test_save.py": "def test_save(capsys): ...\n"}, False),
    ],
)
def test_a_print_of_a_value_in_a_module_that_was_silent_is_a_leftover(subject_of, line, others, is_found):
    old = "def save(word):\n    return word\n"
    new = f"def save(word):\n    {line}\n    return word\n"
    subject = subject_of(PROJECT | {"shop/words.py": old}, {"shop/words.py": new} | others)
    assert [each.line for each in find_leftovers(subject)] == ([2] if is_found else [])


@pytest.mark.parametrize(
    ("declared", "lacking"),
    [
        ([], {"web", "yaml", "socks"}),
        (["Web>=1"], {"socks"}),
        (["web[proxy]"], set()),
        (["pyyaml; python_version < '3.9'"], {"web", "yaml", "socks"}),
        (["pyyaml; sys_platform == 'win32'"], {"web", "socks"}),
        (["pyyaml; extra == 'test'"], {"web", "yaml", "socks"}),
    ],
)
def test_users_have_what_the_runtime_dependencies_bring(declared, lacking):
    installed = {
        "web": Distribution("Web", ["web"], ["PyYAML", "pysocks; extra == 'proxy'"]),
        "pyyaml": Distribution("PyYAML", ["yaml"], []),
        "pysocks": Distribution("PySocks", ["socks"], []),
    }
    assert modules_users_lack(declared, installed, "3.12.1").keys() == lacking


def test_only_an_import_that_an_old_module_cannot_do_without_is_a_finding(subject_of):
    utils = """\
        import json
        from packaging.version import Version
        try:
            import pluggy
        except ImportError:
            pluggy = None
        """
    edits = {"shop/utils.py": utils, "shop/optional.py": "import iniconfig\n"}
    (found,) = find_undeclared_imports(subject_of(PROJECT, edits))
    assert (found.path, found.line) == ("shop/utils.py", 2)
    assert "Add `packaging`" in found.message
    assert found.input.endswith("import shop.utils\n")


def test_a_dependency_that_is_dropped_and_still_imported_is_a_finding(subject_of):
    declaring = PROJECT["pyproject.toml"] + 'dependencies = ["packaging"]\n'
    files = {"pyproject.toml": declaring, "shop/__init__.py": "import packaging\n"}
    (found,) = find_undeclared_imports(subject_of(files, {"pyproject.toml": PROJECT["pyproject.toml"]}))
    assert found.path == "shop/__init__.py"


def test_a_public_name_is_gone_unless_it_moved_was_deprecated_or_is_announced(subject_of):
    files = {
        "shop/__init__.py": "from .core import Cart, gone, moved, announced, stale\n",
        "shop/core.py": """\
            class Cart:
                def total(self): ...
                def inherited(self): ...
                def _private(self): ...
            def gone(): ...
            def moved(): ...
            def announced(): ...
            def stale(): "Deprecated."
            def helper(): ...
            """,
    }
    edits = {
        "shop/__init__.py": "from .core import Cart\nfrom .other import moved\n",
        "shop/core.py": "from .other import Base\nclass Cart(Base): ...\n",
        "shop/other.py": "def moved(): ...\nclass Base:\n    def inherited(self): ...\n",
        "CHANGES.md": "- Removed `announced`.\n- `gone` is deprecated and will be removed.\n\nSee `gone`.\n",
    }
    inputs = {each.input for each in find_broken_names(subject_of(files, edits))}
    assert inputs == {"from shop import gone\n", "from shop import Cart\nCart.total\n"}


def test_a_name_that_leaves_all_and_a_module_that_moves_into_its_package_are_gone(subject_of):
    files = {
        "shop/__init__.py": "from .recipes import *\nfrom .cart import Cart\nfrom ._till import Till\n",
        "shop/recipes.py": '__all__ = ["chain", "take"]\ndef chain(): ...\ndef take(): ...\n',
        "shop/cart.py": "class Cart: ...\n",
        "shop/_till.py": "class Till: ...\n",
    }
    edits = {
        "shop/__init__.py": "from .recipes import *\nclass Cart: ...\nclass Till: ...\n",
        "shop/recipes.py": 'from itertools import chain\n__all__ = ["take"]\ndef take(): ...\n',
        "shop/cart.py": None,
        "shop/_till.py": None,
    }
    inputs = {each.input for each in find_broken_names(subject_of(files, edits))}
    assert inputs == {"from shop import chain\n", "from shop.cart import Cart\n"}


def test_a_signature_that_no_longer_takes_an_old_call_is_shown_with_that_call(subject_of):
    old = """\
        def keyword(a, sep=","): ...
        def required(a): ...
        def swapped(a, b=1, c=2): ...
        def renamed(s): ...
        def widened(a): ...
        class Cart:
            def __init__(self, items, owner=None): ...
        """
    new = """\
        def keyword(a, separator=","): ...
        def required(a, b): ...
        def swapped(a, c=2, b=1): ...
        def renamed(text): ...
        def widened(a, b=1): ...
        class Cart:
            def __init__(self, items, *, owner=None): ...
        """
    found = find_broken_names(subject_of({"shop/__init__.py": old}, {"shop/__init__.py": new}))
    assert [each.input.splitlines()[-1] for each in found] == [
        "signature(keyword).bind_partial(sep=...)",
        "signature(required).bind(...)",
        'assert list(signature(swapped).parameters).index("b") == 1',
        'assert "owner" in signature(Cart).bind_partial(..., ...).arguments',
    ]


def test_a_method_is_public_where_the_manual_calls_it_though_its_class_is_not_exported(subject_of):
    old = "class Shop: ...\nclass Table:\n    def split(self, fast=False): ...\n    def scan(self, fast=False): ...\n"
    files = {"shop/__init__.py": "from .db import Shop\n", "shop/db.py": old, "README.md": "A Table has `t.split()`."}
    (found,) = find_broken_names(subject_of(files, {"shop/db.py": old.replace(", fast=False", "")}))
    assert found.message.startswith("`shop.db.Table.split` no longer takes the keyword `fast`")


def test_a_finder_that_breaks_is_a_notice_and_the_others_still_report(subject_of, monkeypatch):
    monkeypatch.setattr(finding, "find_broken_names", lambda _: 1 / 0)
    report = finding.with_findings(subject_of(PROJECT, {"shop/utils.py.orig": ""}), REPAIR)
    assert report.verdict == "no_regressions"
    assert [each.code for each in report.findings] == ["leftover"]
    assert report.notices[0].startswith("RepoPilot could not look for public names that are gone: ZeroDivisionError")
