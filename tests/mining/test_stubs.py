"""The stubs and the damaged copies of a fix, as texts. `test_strength.py` runs them."""

import pytest

from mendgym.kinds.repository.strength.changes import changed_files
from mendgym.kinds.repository.strength.check import Response, response_of
from mendgym.kinds.repository.strength.damage import damage_to
from mendgym.kinds.repository.strength.stubs import EMPTY_BODIES, NEW_NAMES, stubs_of
from mendgym.languages.splices import spliced
from mendgym.toolchains.results import SuiteRun
from mendgym.verdict import Result

SHOP = """import os

RATE = 1
__all__ = ["Cart"]


class Cart:
    def total(self, tax=0):
        return sum(self.prices) + tax
"""


def stubs(path, base, gold):
    found = stubs_of(changed_files({path: base} if base else {}, {path: gold}))
    return {stub.description: stub.texts[path] for stub in found}


def test_a_python_stub_has_the_new_names_and_none_of_the_new_behaviour():
    gold = '''import math
import os
from decimal import Decimal

RATE = 2
__all__ = ["Cart", "Empty"]
os.umask(0)


class Empty(ValueError):
    def __str__(self):
        """Why."""
        return "empty"


class Cart:
    @cached
    def total(self, tax=1, *, off: Decimal = 0):
        return math.fsum(self.prices) + tax - off

    @property
    def size(self):
        return len(self.prices)
'''
    start = '''import os
from decimal import Decimal

RATE = 1
__all__ = ["Cart", "Empty"]
class Empty(ValueError):
    def __str__(self):
        """Why."""


class Cart:
'''
    size = "    @property\n    def size(self):\n        pass\n"
    old_body = "    def total(self, tax=0, *, off: Decimal = 0):\n        return sum(self.prices) + tax\n"
    no_body = "    def total(self, tax=1, *, off: Decimal = 0):\n        pass\n"
    assert stubs("shop.py", SHOP, gold) == {NEW_NAMES: start + old_body + size, EMPTY_BODIES: start + no_body + size}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('["Cart"]', '["Cart", "RATE"]'),
        ("RATE = 1", "RATE = 1\nFEE = RATE"),
        ("RATE = 1", "RATE = 2"),
        ("tax=0", "tax=0, unused=None"),
        ("tax=0", "tax=1"),
        ("        return", '        """Docs."""\n        # A comment.\n        return'),
        ("class Cart:", "class Cart:\n    def close(self):\n        pass\n"),
        ("class Cart:", "class Cart:\n    def isatty(self):\n        return False\n"),
        ("class Cart:", "class Empty(ValueError):\n    pass\n\n\nclass Cart:"),
        ("    def total(self, tax=0):\n        return sum(self.prices) + tax", "    pass"),
        ("return sum(self.prices) + tax", "return None"),
    ],
)
def test_a_fix_that_is_no_more_than_a_stub_has_none(old, new):
    assert old in SHOP
    assert stubs("shop.py", SHOP, SHOP.replace(old, new)) == {}


def test_a_statement_that_moves_out_of_its_block_is_new_code():
    base = "def f(x):\n    if x:\n        a()\n        b()\n"
    assert stubs("a.py", base, base.replace("        b()", "    b()")) == {EMPTY_BODIES: "def f(x):\n    pass\n"}


@pytest.mark.parametrize(
    ("decorator", "body", "empty"),
    [
        ("cache", "yield 1", "return; yield"),
        ("contextmanager", "yield 1", "yield"),
        ("cache", "def g():\n        yield 1", "pass"),
    ],
)
def test_a_generator_stays_one(decorator, body, empty):
    head = f"@{decorator}\ndef f():\n    "
    assert stubs("a.py", f"{head}a()\n", f"{head}{body}\n") == {EMPTY_BODIES: f"{head}{empty}\n"}


def test_a_new_file_is_all_stubs_and_only_a_package_keeps_its_unused_imports():
    gold = "from a import b\n\n\ndef f():\n    return b()\n"
    typed = "from __future__ import annotations\n" + gold.replace("f()", "f(x: b)")
    assert stubs("p/new.py", "", typed)[NEW_NAMES].startswith("from __future__ import annotations\nfrom a import b\n")
    assert stubs("p/new.py", "", gold)[NEW_NAMES].split() == ["def", "f():", "pass"]
    assert stubs("p/__init__.py", "", gold)[NEW_NAMES].startswith("from a import b\n")


def test_javascript_gets_new_exports_but_not_the_new_entries_of_a_table():
    base = "const SIZES = { s: 1 };\nfunction a() { return 1; }\nmodule.exports = { a };\n"
    gold = "const SIZES = { s: 1, m: 2 };\nfunction a() { return 1; }\nconst b = (x) => x + 1;\n"
    gold += "module.exports = { a, b, c() { return 3; } };\n"
    assert stubs("a.js", base, gold) == {
        NEW_NAMES: "const SIZES = { s: 1 };\nfunction a() { return 1; }\nconst b = (x) => {};\n"
        "module.exports = { a,\nb,\nc() {} };\n"
    }


def test_typescript_gets_changed_types_and_the_imports_that_they_need():
    base = 'import { A } from "./t";\ninterface O { a: A }\nexport class C { constructor(o: O) { go(o); } }\n'
    gold = base.replace("{ A }", "{ A, B }").replace("a: A", "a: A; b: B").replace("go(o);", "go(o.b);")
    gold += "export function f(): number { return 1; }\n"
    assert stubs("a.ts", base, gold)[EMPTY_BODIES] == (
        'import { A, B } from "./t";\ninterface O { a: A; b: B }\nexport class C { constructor(o: O) {} }\n'
        "export function f(): number { return undefined as never; }\n"
    )


def test_go_gets_zero_values_and_just_the_imports_that_it_uses():
    base = 'package a\n\nimport (\n\t"fmt"\n\ty "gopkg.in/yaml.v3"\n)\n\nvar (\n\tA y.Node\n)\n\n'
    base += "func F(a int) (string, error) { return fmt.Sprint(a), nil }\n"
    gold = base.replace('"fmt"', '"fmt"\n\t"os"\n\t"time"').replace("A y.Node", "A y.Node\n\tB = 2")
    gold = gold.replace("a int", "a, b int").replace("Sprint(a)", "Sprint(a, b, os.Args)")
    gold += "func (t *T) G() (d time.Duration) { return 1 }\n"
    assert stubs("a.go", base, gold)[EMPTY_BODIES] == (
        'package a\nimport "time"\n\nimport (\n\t_ "fmt"\n\ty "gopkg.in/yaml.v3"\n)\n\nvar (\n\tA y.Node\n\tB = 2\n)\n\n'
        "func F(a, b int) (string, error) { return *new(string), *new(error) }\n"
        "func (t *T) G() (d time.Duration) { return }\n"
    )


def test_a_compiled_function_that_old_code_calls_gains_no_parameter():
    base = "fn a() -> u8 { b(1) }\nfn b(x: u8) -> u8 { x }\n"
    gold = "fn a() -> u8 { b(1, 2) }\nfn b(x: u8, y: u8) -> u8 { x + y }\nfn c() { b(3, 4); }\n"
    assert stubs("a.rs", base, gold)[NEW_NAMES] == base + "fn c() {}\n"


@pytest.mark.parametrize(
    ("head", "body"),
    [
        ("fn f(&mut self)", "{}"),
        ("fn f() -> Option<Self>", "{ Default::default() }"),
        ("fn f() -> fmt::Result", "{ Ok(Default::default()) }"),
        ("fn f() -> Result<HashMap<u8, u8>, Error>", "{ Ok(Default::default()) }"),
        ("fn f() -> Result<Self, Error>", "{ unimplemented!() }"),
        ("const fn f() -> u8", "{ unimplemented!() }"),
    ],
)
def test_rust_gets_a_default_value_where_there_is_one(head, body):
    base = "impl A {\n    fn a() { b() }\n}\n"
    gold = f"impl A {{\n    fn a() {{ b() }}\n    #[inline]\n    {head} {{ work() }}\n}}\n"
    assert stubs("a.rs", base, gold) == {NEW_NAMES: gold.replace("{ work() }", body)}


def test_damage_is_repeatable_lies_in_the_added_lines_and_takes_them_in_turn():
    base = "def f(a, b):\n    if a < 0:\n        return 0\n    return a * b\n"
    gold = base.replace("    return a * b", "    if b > 9:\n        b -= 9\n    return a * b")
    files = changed_files({"a.py": base}, {"a.py": gold})
    damage = list(damage_to(files, "seed"))
    assert damage == list(damage_to(files, "seed"))
    assert {splice.start for splice in damage} == {splice.start for splice in damage[:2]} == {3, 4}
    assert {base, gold}.isdisjoint(spliced({"a.py": gold}, [splice])["a.py"] for splice in damage)


@pytest.mark.parametrize(
    ("results", "ending", "expected"),
    [
        ({"t.py::a": "passed", "t.py::b": "passed"}, {}, Response.PASSED),
        ({"t.py::a": "failed"}, {}, Response.REJECTED),
        ({"t.py::a": "passed", "t.py::b": "error"}, {}, Response.REJECTED),
        ({"t.py": "error"}, {}, Response.UNKNOWN),
        ({"t.py::a": "passed", "t.py::b": "passed"}, {"fault": "It crashed."}, Response.UNKNOWN),
        ({}, {"timed_out": True}, Response.REJECTED),
        ({}, {"timed_out": True, "is_doubtful": True}, Response.UNKNOWN),
    ],
)
def test_only_a_test_that_ran_can_reject_a_patch(results, ending, expected):
    fields = {"aliases": {}, "tampering": (), "fault": "", "timed_out": False, "output": ""} | ending
    run = SuiteRun({test: Result(test, status) for test, status in results.items()}, **fields)
    assert response_of(run, ["t.py::a", "t.py::b"], ["t.py"]) is expected


def test_a_listed_file_that_does_not_load_rejects_nothing():
    assert response_of(SuiteRun.of_one("a.test.js", "SyntaxError"), ["a.test.js"], ["a.test.js"]) is Response.UNKNOWN
