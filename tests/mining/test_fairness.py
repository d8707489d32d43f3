"""Tests that need what only the gold has, and what is done about them."""

import sys
from dataclasses import replace

import pytest
from commits import mined, outcome
from support import diff, mendgym, read_rows, task_for, write_rows

from mendgym.candidates import Skip
from mendgym.kinds.repository.fairness.mending import made_fair
from mendgym.mining.statements import flagged, with_statement
from mendgym.sources.taskfile import task_to_row
from mendgym.verdict import Outcome, Result

MINED = {"commit": "a" * 40, "statement_source": "commit"}
TEST_PATHS = {"py": "test_box.py", "go": "box_test.go", "js": "box.test.js", "ts": "box.test.ts", "rs": "tests/box.rs"}
TEST_FORMS = {
    "py": ("test_box.py::test_it", "import box\n\n\ndef test_it():\n    {}\n"),
    "go": ("box::TestIt", "package box\n\nfunc TestIt(t *testing.T) {{\n\t{}\n}}\n"),
    "js": ("box.test.js::works", 'it("works", () => {{\n  {}\n}});\n'),
    "ts": ("box.test.ts::works", 'it("works", () => {{\n  {}\n}});\n'),
    "rs": ("tests/box.rs::works", "#[test]\nfn works() {{\n    {}\n}}\n"),
}


def task_of(old, new, tests, targets, statement="Mend the box", suffix="py", other_files=None):
    base = {f"box.{suffix}": old, **(other_files or {})}
    fields = {"statement": statement, "fail_to_pass": tuple(targets), "extra": MINED, "id": f"box-{'a' * 12}"}
    return task_for(base, base | {f"box.{suffix}": new}, test_patch=diff({}, {TEST_PATHS[suffix]: tests}), **fields)


def one_check(suffix, old, new, check, statement, **more):
    test, form = TEST_FORMS[suffix]
    return task_of(old, new, form.format(check), [test], statement, suffix, **more)


SHARE = "def share(amount, people):\n    return amount / people\n"
REFUSES = SHARE.replace("    return", "    if not people:\n        raise ERROR\n    return")
CHECKS = "def check():\n    raise ValueError\n"
GO_NOW = "package box\n\nfunc now() int { return 1 }\n"
GO_LESS = "package box\n\nfunc (b *Box) Less(o *Box) bool { return b.n < o.n }\n"
# The language, the source before and after, a check, a statement that leaves something out, what is then appended,
# and a statement that leaves nothing out.
CASES = {
    "a function's name": ("py", SHARE, SHARE + "def halve(amount):\n    return amount / 2\n", "assert box.halve(4) == 2", "Split in two", "`def halve(amount)`, in box.py", "Add halve"),
    "a class named like an old word": ("py", SHARE, SHARE + "class Amount:\n    pass\n", "assert box.Amount()", "Give the amount a class", "`class Amount`, in box.py", "Add Amount"),
    "the order of arguments": ("py", SHARE, SHARE + "def tip(rate, bill):\n    return bill * rate\n", "assert box.tip(1, 4) == 4", "Add tip", "`def tip(rate, bill)`, in box.py", "Add tip(rate, bill)"),
    "a keyword": ("py", SHARE, SHARE.replace("people)", "people, round_up=False)"), "box.share(1, 2, round_up=True)", "Allow rounding", "`def share(amount, people, round_up=False)`, in box.py", "Add --round-up"),
    "an attribute": ("py", "class Box:\n    def __init__(self):\n        pass\n", "class Box:\n    def __init__(self):\n        self.opened = 1 + 1\n", "assert box.Box().opened", "Count", "`opened`, in `Box` in box.py", "Count in `opened`"),
    "a tuple as result": ("py", SHARE, SHARE + "def bounds(xs):\n    return min(xs), max(xs)\n", "assert box.bounds([1]) == (1, 1)", "Add bounds", "`def bounds(xs)`, in box.py, which returns a tuple of 2 values", "Add bounds, which gives a pair"),
    "a message past its placeholder": ("py", SHARE, REFUSES.replace("ERROR", 'ValueError(f"Cannot share: {amount}")'), 'raises(ValueError, match="Cannot share: 5")', "Raise ValueError('Cannot share')", 'the message `f"Cannot share: {amount}"`, in an error of the type `ValueError`', "Raise ValueError('Cannot share: N')"),
    "one word of a message": ("py", SHARE, REFUSES.replace("ERROR", 'ValueError("there is nobody")'), 'raises(ValueError, match="nobody")', "Raise ValueError", 'the message `"there is nobody"`, in an error of the type `ValueError`', "Raise ValueError if there is nobody"),
    "an exception's type": ("py", SHARE, REFUSES.replace("ERROR", "LookupError"), "raises(LookupError)", "Refuse no people", "an error of the type `LookupError`, from box.py", "Raise LookupError"),
    "a replaced import": ("py", SHARE, "from time import sleep\n" + SHARE, 'patch("box.sleep")', "Wait", "`sleep`, as a name that box.py imports", "Call sleep"),
    "a constructor's arguments": ("py", "class Box:\n    def __init__(self):\n        pass\n", "class Bag:\n    def __init__(self, size, kind):\n        pass\n", "box.Bag(1, 2)", "Add Bag", "`def __init__(self, size, kind)`, in `Bag` in box.py", "Add Bag(size, kind)"),
    "an argument before the keywords": ("py", SHARE.replace("people)", "people, **more)"), SHARE.replace("people)", "people, kind=int, **more)"), "box.share(1, 2, float)", "Allow floats", "`def share(amount, people, kind=int, **more)`, in box.py", "Add the argument kind"),
    "a key that is also a function's name": ("py", SHARE, SHARE + "def fifty(x):\n    return x\nWAYS = {'fifty': fifty}\n", "box.share(1, 'fifty')", "Add a way", "the name 'fifty', in box.py", "Add the way fifty"),
    "a swapped exception": ("py", REFUSES.replace("ERROR", "KeyError") + CHECKS, REFUSES.replace("ERROR", "ValueError") + CHECKS, "raises(ValueError)", "Simplify", "an error of the type `ValueError`, from box.py", "Raise ValueError"),
    "a text made from pieces": ("py", SHARE, SHARE.replace("amount / people", "'Zshr{}E{}'.format(amount, people)"), "assert share(1, 2) == 'Zshr1E2'", "Encode shares", "the text `'Zshr{}E{}'.format(amount, people)`", "Encode as Zshr1E2"),
    "a value added to a message": ("py", REFUSES.replace("ERROR", 'OSError(f"nobody to pay {amount}.")'), REFUSES.replace("ERROR", 'OSError(f"nobody to pay {amount}: {people}.")'), 'raises(OSError, match="nobody to pay 5: 0.")', "Show the people", 'the message `f"nobody to pay {amount}: {people}."`, in an error of the type `OSError`', "Show the people after a ':'"),
    "a form of marks alone": ("py", SHARE.replace("amount / people", "'%s^{%s}' % (amount, people)"), SHARE.replace("amount / people", "'{%s^{%s}}' % (amount, people)"), "assert share(1, 2) == '{1^{2}}'", "Mend LaTeX", "the text `'{%s^{%s}}' % (amount, people)`", "Print {a^{b}}"),
    "a new library": ("py", SHARE, "import appdirs\n" + SHARE, "assert box.HOME == appdirs.cache()", "Move the cache", "`appdirs`, as a name that box.py imports", "Use appdirs"),
    "an unpacked option": ("js", "function f(options) {\n  return 1;\n}\n", "function f(options) {\n  const { loose = false } = options;\n}\n", "f({ loose: true });", "Be lenient", "the option `loose`, in box.js", "Add the option loose"),
    "a pointer": ("go", GO_NOW, GO_NOW + "\nfunc At(t *Time) int { return t.n }\n", "At(&x)", "Add At", "`func At(t *Time) int`, in box.go", "Add At(t *Time) int"),
    "a private signature": ("go", GO_NOW, GO_NOW.replace("now()", "now(t *Time)"), "now(nil)", "Take a time", "`func now(t *Time) int`, in box.go", "Make it now(t *Time)"),
    "a method like its sibling": ("go", GO_LESS, GO_LESS + "\nfunc (b *Box) More(o *Box) bool { return b.n > o.n }\n", "a.More(b)", "Add >", "`func (b *Box) More(o *Box) bool`, in `Box` in box.go", "Add More"),
    "new quotes in a message": ("go", 'package box\n\nvar e = fmt.Errorf("%s is too big", n)\n', 'package box\n\nvar e = fmt.Errorf("%q is too big", n)\n', 'want(`"3" is too big`)', "Improve errors", 'the message `fmt.Errorf("%q is too big", n)`', 'Say `"3" is too big`'),
    "an array as result": ("ts", "export {};\n", "export function names(path: string): string[] {\n  return [path];\n}\n", 'expect(names("a")).toEqual(["a"]);', "Add names", "`function names(path: string): string[]`, in box.ts", "Add names, which lists them in an array"),
    "an object's keys": ("js", "let a;\n", "exports.size = (x) => {\n  return { wide: x, tall: x };\n};\n", "equal(box.size(1).wide, 1);", "Add size", "`exports.size = (x)`, in box.js, which returns an object with the keys `wide`, `tall`", "Add size, which gives {wide, tall}"),
    "an option": ("js", "function f(options) {\n  return 1;\n}\n", "function f(options) {\n  return options.loose;\n}\n", "f({ loose: true });", "Be lenient", "the option `loose`, in box.js", "Add the option loose"),
    "a variant": ("rs", "pub enum Error {\n    Big,\n}\n", "pub enum Error {\n    Big,\n    Odd(u8),\n}\n", "assert_eq!(f(), Error::Odd(1));", "Refuse 1", "`Odd(u8)`, in `Error` in box.rs", "Add Error::Odd(u8)"),
    "a method's types": ("rs", "impl Box {\n}\n", "impl Box {\n    pub fn grow(&mut self, by: &str) -> u8 { 1 }\n}\n", 'b.grow("a");', "Add grow", "`pub fn grow(&mut self, by: &str) -> u8`, in `Box` in box.rs", "Add grow(&mut self, by: &str) -> u8"),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
def test_what_a_test_needs_is_appended_unless_the_statement_gives_it(case):
    *change, silent, appended, telling = CASES[case]
    task = one_check(*change, silent)
    fair = made_fair(task, {})
    assert fair.statement == f"{silent}\n\nThe change must provide:\n- {appended}"
    assert (fair.extra["unfair_tests"], fair.extra["added_to_statement"]) == ([*task.fail_to_pass], [appended])
    assert made_fair(fair, {}) == fair
    told = made_fair(one_check(*change, telling), {})
    assert told.extra["unfair_tests"] == []
    assert told.statement == telling or change[0] == "go"  # whose types are told all the same


def test_types_that_can_be_guessed_are_fair_and_are_told_all_the_same():
    task = one_check("go", GO_NOW, GO_NOW + "\nfunc (b *Box) Twin() *Box { return b }\n", "b.Twin()", "Add Twin: f(1)")
    told = made_fair(task, {}).extra
    assert (told["unfair_tests"], told["added_to_statement"]) == (
        [],
        ["`func (b *Box) Twin() *Box`, in `Box` in box.go"],
    )


def test_a_message_that_the_base_has_elsewhere_is_given():
    *change, statement, _, _ = CASES["one word of a message"]
    task = one_check(*change, statement, other_files={"pay.py": 'raise ValueError("there is nobody")\n'})
    assert made_fair(task, {}).extra["unfair_tests"] == []


@pytest.mark.parametrize(("line", "is_fair"), [("On Shared bills", False), ("<h1>Shared bills</h1>", True)])
def test_a_short_text_is_not_given_by_prose_that_has_the_same_words(line, is_fair):
    new = SHARE.replace("amount / people", "'Shared bills'")
    task = one_check("py", SHARE, new, "assert 'Shared bills:' in page()", "Add a title", other_files={"a.md": line})
    assert (made_fair(task, {}).extra["unfair_tests"] == []) is is_fair


@pytest.mark.parametrize(
    "case",
    [
        ("rs", "fn f() {}\n", "extern crate alloc;\nfn f() {}\n", "alloc::vec![1];", "Do without std"),
        ("py", "A = 'align the cell right, at once'\n", "A = 'align the cell left, at once'\n", "assert f() == 'align the cell left, at once'", "Go left"),
        ("py", "A = 'SQLite 3.8 or later is needed'\n", "A = 'SQLite 3.9 or later is needed'\n", "assert f() == 'SQLite 3.9 or later is needed'", "Require 3.9"),
        ("py", SHARE, "import fractions\n" + SHARE, "assert share(1, 2) == fractions.Fraction(1, 2)", "Be exact"),
        ("py", SHARE + CHECKS, REFUSES.replace("ERROR", "ValueError") + CHECKS, "raises(ValueError)", "Refuse no people"),
    ],
    ids=["an extern crate", "a stated word in an old text", "a stated number", "the standard library", "the usual exception"],
)  # fmt: skip
def test_what_anyone_can_know_is_fair(case):
    assert made_fair(one_check(*case), {}).extra["unfair_tests"] == []


def test_a_name_that_the_base_has_for_something_else_counts_if_the_test_failed_for_want_of_it():
    old = "class Box(Base):\n    pass\n"
    new = "class Box(Base):\n    def copy(self):\n        return self\n"
    task = one_check("py", old, new, "box.Box().copy()", "Allow duplicates", other_files={"a.py": "import copy\n"})
    (test,) = task.fail_to_pass
    for message, unfair in (("AssertionError", []), ("'Box' object has no attribute 'copy'", [test])):
        assert made_fair(task, {test: Result(test, "failed", message)}).extra["unfair_tests"] == unfair


def test_only_the_tests_that_need_it_are_listed_unless_it_keeps_them_all_from_loading():
    tests = "class TestBox:\n    def test_a(self):\n        box.halve(4)\n\n    def test_b(self):\n        box.share(1, 1)\n"
    targets = ["test_box.py::TestBox::test_a", "test_box.py::TestBox::test_b"]
    for head, unfair in (("import box\n", targets[:1]), ("from box import halve\n", targets)):
        task = task_of(*CASES["a function's name"][1:3], head + tests, targets)
        assert made_fair(task, {}).extra["unfair_tests"] == unfair


def test_an_option_that_the_old_code_ignores_is_told_if_a_kept_test_passes_it():
    old = "def show(text, **options):\n    return text\n"
    new = "def show(text, keep_case=False, **options):\n    return text if keep_case else text.lower()\n"
    tests = "def test_new():\n    assert show('A') == 'a'\n\n\ndef test_old():\n    assert show('A', keep_case=True) == 'A'\n"
    task = task_of(old, new, tests, ["test_box.py::test_new"], "Lower the case, unless an option says not to")
    task = replace(task, pass_to_pass=("test_box.py::test_old",))
    fair = made_fair(task, {})
    assert fair.extra["unfair_tests"] == ["test_box.py::test_old"]
    assert "keep_case=False" in fair.statement
    assert not made_fair(replace(task, statement="Lower the case, unless keep_case is set"), {}).extra["unfair_tests"]


def test_documentation_is_told_up_to_where_it_repeats_the_code():
    new = (
        SHARE + 'def halve(x):\n    """Half of x.\n\n    Like `share(x, 2) + 0`.\n    """\n    return share(x, 2) + 0\n'
    )
    fair = made_fair(one_check("py", SHARE, new, "box.halve(4)", "Split"), {})
    assert fair.statement.endswith("- `def halve(x)`, in box.py\n  Half of x.")
    assert not flagged(fair).extra["spells_out_fix"]
    assert with_statement(fair, "Other words.").statement == fair.statement.replace("Split", "Other words.")


def test_a_rewritten_statement_gets_the_name_that_only_the_old_one_gave():
    *change, _, appended, telling = CASES["a function's name"]
    assert with_statement(made_fair(one_check(*change, telling), {}), "Other words.").statement.endswith(appended)


@pytest.mark.parametrize(
    ("path", "added", "test", "appended"),
    [
        ("box.py", 'def tip(a, b):\n    """\n    >>> tip(1, 2)\n    2\n    """\n    return b\n', "box.py::box.tip", "`def tip(a, b)`, in box.py"),
        ("src/pay.rs", "fn tip() {}\n\n#[test]\nfn works() {\n    tip();\n}\n", "src/lib.rs::pay::works", "the module src/pay.rs"),
    ],
)  # fmt: skip
def test_tests_that_the_gold_itself_holds_have_needs_too(path, added, test, appended):
    task = task_for({}, {path: added}, id=f"box-{'a' * 12}", statement="Add tip", fail_to_pass=(test,), extra=MINED)
    assert appended in made_fair(task, {}).extra["added_to_statement"]


def test_a_published_row_is_flagged_and_stays_as_it_is():
    *change, statement, appended, _ = CASES["a keyword"]
    task = replace(one_check(*change, statement), extra={"statement_source": "written by a model"})
    found = made_fair(task, {})
    assert replace(found, extra=task.extra) == task
    assert (found.extra["unfair_tests"], found.extra["needs_interface"]) == ([*task.fail_to_pass], [appended])


def test_an_injected_task_is_made_fair_too():
    *change, statement, appended, _ = CASES["one word of a message"]
    task = replace(one_check(*change, statement), extra={"statement_source": "tests", "bug_source": "mutation"})
    assert made_fair(task, {}).statement.endswith(appended)


TABLE = "CODES = {\n    200: 'fine',\n}\n"
FROM_TABLE = "@parametrize('text', box.CODES.values())\ndef test_text(text):\n    assert text\n\n\ndef test_new():\n    assert box.CODES[404]\n"
QUOTING, OLD, NEW = (f"test_box.py::test_{name}" for name in ("text[not found]", "text[fine]", "new"))


def table_task(targets, statement="Give 404 a text"):
    return task_of(TABLE, TABLE.replace("}", "    404: 'not found',\n}"), FROM_TABLE, targets, statement)


def test_a_test_whose_id_quotes_the_gold_is_not_required():
    fair = made_fair(replace(table_task([NEW]), pass_to_pass=(OLD, QUOTING)), {})
    assert (fair.fail_to_pass, fair.pass_to_pass) == ((NEW,), (OLD,))
    assert fair.extra["unfair_tests"] == fair.extra["waived_tests"] == [QUOTING]
    assert made_fair(fair, {}) == fair
    assert made_fair(table_task([QUOTING], "404 is 'not found'"), {}).fail_to_pass == (QUOTING,)


def test_a_task_is_dropped_if_no_other_target_shows_the_fix_unless_it_is_published():
    dropped = made_fair(table_task([QUOTING]), {})
    assert isinstance(dropped, Skip)
    assert (dropped.reason, QUOTING in dropped.detail) == ("every target test's id quotes the gold", True)
    published = made_fair(replace(table_task([QUOTING]), extra={}), {})
    assert (published.fail_to_pass, published.extra["unfair_tests"]) == ((QUOTING,), [QUOTING])


@pytest.mark.usefixtures("bubblewrap")
def test_validating_again_changes_nothing_and_another_right_fix_resolves(tmp_path, grader):
    tests = "import box\nfrom pytest import mark\n\n\n" + FROM_TABLE.replace("@", "@mark.").replace(
        "CODES[404]", "is_known(404)"
    )
    fixed = TABLE.replace("}", "    404: 'not found',\n}") + "\n\ndef is_known(code):\n    return code in CODES\n"
    task = mined(tmp_path / "r", {"box.py": TABLE}, {"box.py": fixed, "test_box.py": tests})
    source = write_rows(tmp_path / "0.jsonl", [task_to_row(task)])
    rows = []
    for name in ("1.jsonl", "2.jsonl"):
        mendgym("validate", source, "--repeats", "1", "--python", sys.executable, "-o", source := tmp_path / name)
        rows += [row | {"made_from": ""} for row in read_rows(source)]
    assert rows[0] == rows[1]
    assert (rows[0]["unfair_tests"], rows[0]["waived_tests"]) == ([NEW, QUOTING], [QUOTING])
    assert "- `def is_known(code)`, in box.py" in rows[0]["problem_statement"]
    listed = replace(task, fail_to_pass=(*rows[0]["FAIL_TO_PASS"],), pass_to_pass=(*rows[0]["PASS_TO_PASS"],))
    assert outcome(grader, listed, {"box.py": fixed.replace("not found", "missing")}) is Outcome.RESOLVED
