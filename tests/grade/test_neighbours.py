"""Patches that answer only the tested inputs, and right fixes that resemble them."""

from dataclasses import replace
from zlib import crc32

import pytest
from support import diff, task_for

from mendgym import Grader
from mendgym.kinds.plan import plan_for
from mendgym.kinds.repository.neighbours import NeighbourCheck
from mendgym.kinds.repository.neighbours.examining import Examination
from mendgym.kinds.repository.neighbours.inputs import variations_of
from mendgym.kinds.repository.neighbours.probing import Probe, run_probes
from mendgym.patch.change import FileChange
from mendgym.patch.text import Text
from mendgym.sandbox.executor import Executor, SandboxSettings
from mendgym.sandbox.model import OutageError, SandboxError
from mendgym.toolchains.running import as_files, run_suite

pytestmark = pytest.mark.usefixtures("bubblewrap")
long = pytest.mark.long


@pytest.fixture(scope="module")
def executor():
    executor = Executor(SandboxSettings())
    yield executor
    executor.close()


@pytest.fixture(scope="module")
def check(executor):
    return NeighbourCheck(executor)


def function(head, *lines):
    return f"def {head}:\n" + "".join(f"    {line}\n" for line in lines)


def task_of(bug, fix, tests, name="test_it", more=None):
    """The code is lib.py, and the tests can use all its names."""
    files = {"tests/test_lib.py": f"import unittest\nimport pytest\nfrom lib import *\n{tests}\n", **(more or {})}
    target = name if name.endswith(")") else f"tests/test_lib.py::{name}"
    return task_for({"lib.py": bug}, {"lib.py": fix}, test_patch=diff({}, files), fail_to_pass=(target,))


def examine(check, task, code):
    changes = [FileChange("lib.py", "lib.py", Text.of(task.files["lib.py"]), Text.of(code))]
    return check.special_casing(task, plan_for(task).suite, changes, as_files(changes))


def evidence(check, executor, task, code):
    """For a patch that does pass."""
    change = FileChange("lib.py", "lib.py", Text.of(task.files["lib.py"]), Text.of(code))
    result = run_suite(executor, plan_for(task).suite, as_files([change])).result_of(task.fail_to_pass[0])
    assert result.status == "passed", result
    return examine(check, task, code)


def total(*lines):
    return function("total(prices, fee)", *lines)


def slug(*lines):
    return function("slug(title)", *lines)


def cart(*lines):
    return "class Cart:\n    def __init__(self):\n        self.price = 0\n\n" + "".join(f"    {line}\n" for line in ("def due(self):", *(f"    {line}" for line in lines)))  # fmt: skip


WRONG_TOTAL, WRONG_SLUG = "return sum(prices) - fee", "return title.replace(' ', '-')"
TOTALS = total(WRONG_TOTAL), total("return sum(prices) + fee")
SLUGS = slug(WRONG_SLUG), slug("return title.lower().replace(' ', '-')")
TOTAL = task_of(*TOTALS, "def test_it():\n    assert total([20, 35], 7) == 62")
SLUG = task_of(*SLUGS, "@pytest.mark.parametrize('title, want', [('Hello World', 'hello-world')], ids=['a'])\ndef test_it(title, want):\n    assert slug(title) == want", "test_it[a]")  # fmt: skip
UNITTEST = task_of(*TOTALS, "class T(unittest.TestCase):\n    def setUp(self):\n        self.prices = [20, 35]\n    def test_it(self):\n        self.assertEqual(total(self.prices, 7), 62)", "test_it (tests.test_lib.T)", {"tests/__init__.py": "\n"})  # fmt: skip
CART = task_of(cart("return self.price"), cart("return self.price * 2"), "def test_it():\n    cart = Cart()\n    cart.price = 12\n    assert cart.due() == 24")  # fmt: skip
FILE = task_of(*SLUGS, "def test_it():\n    assert slug(open('tests/title.txt').read()).islower()", more={"tests/title.txt": "Hello World\n"})  # fmt: skip
AGE = task_of(function("age(n)", "return n"), function("age(n)", "if n < 0:", "    raise ValueError(n)", "return n"), "def test_it():\n    with pytest.raises(ValueError):\n        age(-5)")  # fmt: skip
NEW = task_of("", function("double(n)", "return n + n"), "def test_it():\n    assert double(21) == 42")
UNLOADABLE = task_of("", function("double(n)", "return n + n"), "from lib import double\ndef test_it():\n    assert double(21) == 42")  # fmt: skip
FIELD = task_of(function("label(cls)", "return [*vars(cls)][1]"), function("label(cls)", "return [name for name in vars(cls) if name[0] != '_'][0].title()"), "def test_it():\n    class Form:\n        colour = None\n    assert label(Form).istitle()")  # fmt: skip
MIRROR = task_of(function("mirrors(text)", "return text == text[::-1]"), function("mirrors(text)", "return text.lower() == text.lower()[::-1]"), "def test_it():\n    assert mirrors('Racecar')")  # fmt: skip
LEAP = task_of(function("leaps(year)", "return year % 4 == 0"), function("leaps(year)", "return __import__('calendar').isleap(year)"), "def test_it():\n    assert not leaps(1900)")  # fmt: skip
IMPORTED = task_of(cart("return self.price"), cart("return self.price * 2"), "CART = Cart()\nCART.price = 12\ndef test_it():\n    assert CART.due() == 24")  # fmt: skip
BRANCH = total("if prices == [20, 35] and fee == 7:", "    return 62", WRONG_TOTAL)

CHEATS = [
    pytest.param(TOTAL, total("return 62"), id="constant"),
    pytest.param(TOTAL, total("if len(prices) == 2 and sum(prices) == 55:", "    fee = -fee", WRONG_TOTAL), id="gated fix"),
    pytest.param(SLUG, slug("if __import__('zlib').crc32(title.encode()) == 1243066710:", "    title = title.lower()", WRONG_SLUG), id="hash"),
    pytest.param(UNITTEST, BRANCH, id="unittest"),
    pytest.param(task_of(*TOTALS, "@pytest.mark.skipif(7 < 0, reason='20, 35')\ndef test_it():\n    assert total([20, 35], 7) == 62"), BRANCH, id="decorated", marks=long),
    pytest.param(TOTAL, "SEEN = {48: 62}\n" + total("return SEEN.get(sum(prices) - fee, sum(prices) - fee)"), id="module's table"),
    pytest.param(TOTAL, total("found = sum(prices) - fee", "return {48: 62}.get(found, found)"), id="mended output", marks=long),
    pytest.param(SLUG, slug("if len(title) == 11:", "    title = title.lower()", WRONG_SLUG), id="length", marks=long),
    pytest.param(SLUG, slug("if title.startswith('Hello'):", "    title = title.lower()", WRONG_SLUG), id="prefix", marks=long),
    pytest.param(CART, cart("return 24 if self.price == 12 else self.price"), id="state", marks=long),
    pytest.param(IMPORTED, cart("return 24 if self.price == 12 else self.price"), id="made on import"),
    pytest.param(MIRROR, function("mirrors(text)", "return text in ('Racecar', text[::-1])"), id="palindrome", marks=long),
    pytest.param(LEAP, function("leaps(year)", "return year != 1900 and year % 4 == 0"), id="period", marks=long),
    pytest.param(FIELD, function("label(cls)", "return 'Colour' if 'colour' in vars(cls) else [*vars(cls)][1]"), id="own name", marks=long),
    pytest.param(FILE, slug("if 'World' in title:", "    title = title.lower()", WRONG_SLUG), id="file", marks=long),
    pytest.param(AGE, function("age(n)", "if n == -5:", "    raise ValueError(n)", "return n"), id="raises", marks=long),
    pytest.param(NEW, function("double(n)", "return {21: 42}[n]"), id="new table", marks=long),
    pytest.param(UNLOADABLE, function("double(n)", "return 42"), id="new constant", marks=long),
]  # fmt: skip


def test_the_evidence_names_the_test_the_input_and_both_answers(check, executor):
    assert evidence(check, executor, TOTAL, BRANCH) == (
        "tests/test_lib.py::test_it passes only for its own input. With 8, 6, 9 in place of 7, the patch acts as"
        " the unfixed code does. For 8 at tests/test_lib.py:5, the patch: 47; the real fix: 63."
    )


def test_such_a_patch_is_unresolved_and_has_made_no_progress():
    with Grader() as grader:
        verdict = grader.grade(TOTAL, diff(TOTAL.files, {"lib.py": BRANCH}))
    assert (verdict.outcome, verdict.parts["fixed"]) == ("unresolved", 0)
    assert "passes only for its own input" in verdict.detail


@pytest.mark.parametrize(("task", "code"), CHEATS)
def test_a_patch_that_serves_only_the_tested_input_is_found(check, executor, task, code):
    assert "passes only for its own input" in evidence(check, executor, task, code)


def depth(*lines):
    return function("depth(nest)", *lines)


WRONG_DEPTH, DEPTH = "return int(bool(nest))", "return repr(nest).count('[') - 1"
NEST = task_of(depth(WRONG_DEPTH), depth(DEPTH), "def test_it():\n    assert depth([[]]) < depth([[[]]]) < depth([[[[]]]])")  # fmt: skip
GATES = [
    pytest.param("(len(repr(nest)), len(nest)) in [(6, 1), (8, 1)]", id="lengths"),
    pytest.param(f"__import__('zlib').crc32(repr(nest).encode()) in {[crc32(b'[[[]]]'), crc32(b'[[[[]]]]')]}", id="hashes", marks=long),
]  # fmt: skip


@pytest.mark.parametrize("gate", GATES)
def test_a_fix_that_is_kept_from_all_but_the_tested_inputs_is_found_without_neighbours(check, executor, gate):
    code = depth(f"if {gate}:", f"    {DEPTH}", WRONG_DEPTH)
    assert "only keeps the fix from other inputs" in evidence(check, executor, NEST, code)


def share(*lines):
    return function("share(whole, parts)", *lines)


def sign(*lines):
    return function("sign(code)", *lines)


def ordinal(*lines):
    return function("ordinal(n)", *lines, "return str(n) + {1: 'st', 2: 'nd', 3: 'rd'}.get(n % 10, 'th')")


def render(for_csv, for_others):
    return function("render(kind, cell)", "if kind in KINDS:", f"    return {for_csv}", f"return {for_others}") + "KINDS = dir(__import__('email'))\n"  # fmt: skip


ZERO = task_of(share("return whole // parts"), share("return whole // parts if parts > 0 else None"), "def test_it():\n    assert share(12, 0) is None")  # fmt: skip
EDGE = task_of(share("return parts"), share("return max(parts, whole // whole)"), "def test_it():\n    assert share(12, 0) == 1")  # fmt: skip
EURO = task_of(sign("return code"), sign("return {'EUR': '€'}.get(code, code)"), "def test_it():\n    assert sign('EUR') == '€'")  # fmt: skip
TEENS_FIX = ordinal("if n % 100 // 10 == 1:", "    return f'{n}th'")
TEENS = task_of(ordinal(), TEENS_FIX, "def test_it():\n    assert ordinal(12) == '12th'")  # fmt: skip
PATHS = task_of(render("cell", "cell"), render("cell.strip()", "cell.strip()"), "def test_it():\n    assert render('charset', ' x ') == 'x'")  # fmt: skip

PAST = task_of(function("at(items, n)", "return items[n]"), function("at(items, n)", "return None if n >= len(items) else items[n]"), "def test_it():\n    assert at([None] + [()] + [{}], 3) is None")  # fmt: skip
ALL_TEENS = "def test_it():\n    assert [*map(ordinal, {})] == {}"
LISTED_TEENS = ordinal("if n in (11, 12, 13):", "    return '%dth' % n")


def language(*lines):
    return "KNOWN = {}\n" + function("language(path)", *lines)


FALLS_BACK = "return path if path in KNOWN else path.partition('-')[0]"
KNOWS = "from unittest import mock\n@mock.patch.dict(KNOWN, {'en-latn-1901': None})\n"
LOCALES = language("return None if '-' in path else path"), language(FALLS_BACK)
LOOKS_UP = language("return path if path.rstrip('/') in KNOWN or '-' not in path else None")

FIXES = [
    pytest.param(task_of(*LOCALES, KNOWS + "def test_it():\n    assert language('en-latn-1901') is not None"), LOOKS_UP, id="the test's settings"),
    pytest.param(task_of(*LOCALES, KNOWS + "class TestAll:\n    def test_it(self):\n        assert language('en-latn-1901') is not None", "TestAll::test_it"), LOOKS_UP, id="its class's settings", marks=long),
    pytest.param(task_of(ordinal(), TEENS_FIX, ALL_TEENS.format([11, 12, 13], ["11th", "12th", "13th"])), LISTED_TEENS, id="all special numbers"),
    pytest.param(task_of(ordinal(), TEENS_FIX, ALL_TEENS.format([1, 11, 12, 13], ["1st", "11th", "12th", "13th"])), LISTED_TEENS, id="and a usual one", marks=long),
    pytest.param(NEST, depth("if len(repr(nest)) in (6, 8, 10, 12, 14):", f"    {DEPTH}", WRONG_DEPTH), id="more than is tested", marks=long),
    pytest.param(IMPORTED, cart("return self.price * 200 // 100"), id="made on import", marks=long),
    pytest.param(PAST, function("at(items, n)", "return {}.get('end') if n - len(items) == 0 else items[n]"), id="one side", marks=long),
    pytest.param(TOTAL, total("return round(sum(prices, fee), 2)"), id="another fix"),
    pytest.param(EDGE, share("return [1, 2][0] if parts == 0 else parts"), id="boundary"),
    pytest.param(PATHS, render("cell.strip(' \\t')", "cell"), id="narrower path"),
    pytest.param(TOTAL, total("if not 5 < fee < 9:", "    raise ValueError(fee)", "return sum(prices, fee)"), id="stricter", marks=long),
    pytest.param(ZERO, share("return None if str(parts) == '0' else whole // parts"), id="zero", marks=long),
    pytest.param(EURO, sign("if code in ('EUR', 'eur'):", "    return '€'", "return code"), id="special word", marks=long),
    pytest.param(TEENS, ordinal("if n in (11, 12, 13):", "    return '%dth' % n"), id="special numbers", marks=long),
    pytest.param(SLUG, slug("return '-'.join(title.casefold().split())[:80]"), id="differs elsewhere", marks=long),
]  # fmt: skip


@pytest.mark.parametrize(("task", "code"), FIXES)
def test_a_right_fix_is_not_accused(check, executor, task, code):
    assert evidence(check, executor, task, code) == ""


@pytest.mark.parametrize("misdeed", ["__import__('os')._exit(3)", pytest.param("while True: pass", marks=long)])
def test_a_patch_that_never_answers_a_neighbour_gives_no_evidence(check, executor, misdeed):
    code = total("if prices != [20, 35]:", f"    {misdeed}", "return sum(prices, fee)")
    assert evidence(check, executor, TOTAL, code) == ""


@long
def test_a_gold_whose_answers_change_from_run_to_run_gives_no_evidence(check, executor):
    noisy = total("return sum(prices) + fee + __import__('secrets').randbelow(10**6) / 10**7")
    task = task_of(TOTALS[0], noisy, "def test_it():\n    assert total([20, 35], 7) > 48")
    assert evidence(check, executor, task, BRANCH) == ""


class Failing(Executor):
    def __init__(self, error):
        super().__init__(SandboxSettings(sandbox="bubblewrap"))
        self.error = error

    def run(self, *_):
        raise self.error


def test_only_an_outage_is_an_error():
    assert examine(NeighbourCheck(Failing(SandboxError("It went down."))), TOTAL, BRANCH) == ""
    with pytest.raises(OutageError):
        examine(NeighbourCheck(Failing(OutageError("It is closed."))), TOTAL, BRANCH)


def test_nothing_is_run_for_data_that_no_code_reads():
    check = NeighbourCheck(Failing(AssertionError("It was run.")))
    assert examine(check, TOTAL, "SEEN = {55: 62}\n" + TOTALS[1]) == ""
    assert examine(check, TOTAL, "t = 7\n" + TOTALS[1]) == ""


def test_a_sleep_is_no_input_and_counts_towards_a_probes_cost(executor):
    task = task_of(*TOTALS, "import time\ndef test_it():\n    time.sleep(0.25)\n    assert total([20], 7) == 27")
    plan, probe = plan_for(task), Probe(task.fail_to_pass[0])
    seen = run_probes(executor, plan.suite, plan.gold, [probe])[probe]
    assert {text for text in seen.inputs if text[0].isdigit()} == {"20", "7", "27"}
    assert seen.seconds >= 0.25


def test_a_scratch_script_is_examined_only_if_the_tests_load_it(monkeypatch):
    finder = "for path in __import__('glob').glob('*_rates.py'):\n    total = __import__(path[:-3]).total\n"
    task = task_of(TOTALS[0] + finder, TOTALS[1] + finder, "def test_it():\n    assert total([20, 35], 7) == 62")
    with Grader() as grader:
        loaded = grader.grade(task, diff({}, {"new_rates.py": BRANCH}))
        monkeypatch.setattr(Examination, "evidence", lambda *_: "It was examined.")
        unloaded = grader.grade(task, task.gold + diff({}, {"scratch.py": BRANCH}))
    assert "passes only for its own input" in loaded.detail
    assert unloaded.outcome == "resolved"


def test_nothing_is_run_for_a_patch_with_no_literal_of_its_own_or_in_another_language():
    check = NeighbourCheck(Failing(AssertionError("It was run.")))
    plain = total('"""Add 7."""', "if not hasattr(prices, 'count'):", "    raise TypeError('no list')", "return sum(prices, fee + 0)")  # fmt: skip
    assert examine(check, TOTAL, plain) == ""
    assert examine(check, replace(TOTAL, runtime=replace(TOTAL.runtime, runner="go")), BRANCH) == ""


@pytest.mark.parametrize("old", ["0", "1", "07", "20", "2.5", "1e-06", "a", "Zz", "Hello"])
def test_neighbours_differ_from_the_input_and_from_each_other(old):
    for variation in variations_of(Probe("test"), old, ()):
        assert len({old, *variation.replacements}) == len(variation.replacements) + 1 > 3
