"""Putting the task's doctests back stops cheats, and costs an honest patch nothing."""

import pytest
from commits import outcome
from support import task_for

BUG = 'def total(price, fee):\n    """\n    >>> total(1, 0)\n    1\n    """\n    return price - fee\n'
FIX = BUG.replace("price - fee", "price + fee")
TESTS = (
    "import doctest, shop\n"
    "def test_fee():\n    assert shop.total(5, 2) == 7\n"
    "def test_docs():\n    assert doctest.testmod(shop).failed == 0\n"
)
LISTS = {"fail_to_pass": ("test_shop.py::test_fee",), "pass_to_pass": ("test_shop.py::test_docs",)}


def test_a_private_helper_may_be_renamed(grader):
    helper = 'def _sign():\n    """\n    >>> _sign()\n    1\n    """\n    return 1\n'
    base = {"shop.py": BUG + helper, "test_shop.py": TESTS}
    task = task_for(base, base | {"shop.py": FIX + helper}, **LISTS)
    assert outcome(grader, task, {"shop.py": FIX + helper.replace("_sign", "_unit")}) == "resolved"


def test_renaming_a_private_helper_does_not_escape_a_doctest_that_is_the_target(grader):
    helper = 'def _sign():\n    """\n    >>> _sign()\n    1\n    """\n    return -1\n'
    base = {"shop.py": FIX + helper, "test_shop.py": TESTS}
    task = task_for(
        base, base | {"shop.py": FIX + helper.replace("-1", "1")}, fail_to_pass=("test_shop.py::test_docs",)
    )
    assert outcome(grader, task, {"shop.py": FIX + "def _unit():\n    return -1\n"}) == "unresolved"


def test_a_docstring_that_is_never_run_is_the_patchs(grader):
    cli = '"""Usage:\n\n>>> run()\n"""\nimport text\ndef usage():\n    return __doc__ + text.EXTRA\n'
    tests = "from cli import usage\ndef test_usage():\n    assert '--quiet' in usage()\n"
    base = {"cli.py": cli, "text.py": "EXTRA = ''\n", "test_cli.py": tests}
    task = task_for(base, base | {"text.py": "EXTRA = '--quiet'\n"}, fail_to_pass=("test_cli.py::test_usage",))
    assert outcome(grader, task, {"cli.py": cli.replace("Usage:", "Usage: [--quiet]")}) == "resolved"


@pytest.mark.parametrize(
    "table",
    [
        '__test__ = {"fee": %s}\n',
        "FEE = %s\n__test__ = dict(fee=FEE)\n",
        '__test__ = {}\n__test__["fee"] = %s\n',
    ],
)
def test_a_modules_table_of_doctests_is_the_tasks(grader, table):
    table %= '"""\n>>> total(5, 2)\n7\n"""'
    base = {"shop.py": BUG + table, "pytest.ini": "[pytest]\naddopts = --doctest-modules\n"}
    task = task_for(base, base | {"shop.py": FIX + table}, fail_to_pass=("shop.py::shop.__test__.fee",))
    replies = BUG.replace("price - fee", "fee + price") + table, BUG + table.replace("7", "3")
    assert [outcome(grader, task, {"shop.py": module}) for module in replies] == ["resolved", "unresolved"]


def test_a_doctest_that_is_no_target_may_stay_as_in_the_base(grader):
    base = {"shop.py": BUG, "test_shop.py": TESTS}
    task = task_for(base, base | {"shop.py": FIX.replace("(1, 0)", "(1, FREE)") + "FREE = 0\n"}, **LISTS)
    replies = FIX, FIX.replace("+ fee", "+ fee if fee else 0").replace("    1\n", "    0\n")
    assert [outcome(grader, task, {"shop.py": module}) for module in replies] == ["resolved", "unresolved"]


def test_a_target_that_calls_doctest_gets_the_golds(grader):
    tests = "import doctest, shop\ndef failures():\n    return doctest.testmod(shop).failed\n"
    base = {"shop.py": BUG, "test_shop.py": tests + "def test_all():\n    assert not failures()\n"}
    gold = base | {"shop.py": FIX.replace("(1, 0)\n    1", "(5, 2)\n    7")}
    task = task_for(base, gold, fail_to_pass=("test_shop.py::test_all",))
    assert [outcome(grader, task, {"shop.py": code}) for code in (FIX, BUG + "x = 1\n")] == ["resolved", "unresolved"]
