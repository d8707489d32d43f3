import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import mendgym
from mendgym.kinds.repository.audit.assertions import assertions_in
from mendgym.languages import LANGUAGES, language_of, syntax_of
from mendgym.task import Runtime
from mendgym.toolchains import toolchain_for

# Processing is written like Java, so it can borrow a grammar that is installed.
PROCESSING = r"""
from mendgym.languages.assertions import call_of, negated, text_of
from mendgym.languages.model import Grammar, Language, Syntax


def _falsify(node):
    is_check = node.type == "method_invocation" and text_of(node.child_by_field_name("name")) == "check"
    return negated(call_of(node)[1][0]) if is_check else None


PROCESSING = Language(
    name="Processing",
    suffixes=("pde",),
    syntax=Syntax("Processing", ("//",), blocks="braces"),
    grammar=Grammar("tree_sitter_java", functions=("method_declaration",), branches=("if_statement",)),
    test_files=r"Check\.pde$",
    falsify=_falsify,
)
"""
PROBE = r"""
import json
from mendgym import Task, score
from mendgym.filekinds import is_code, kind_of
from mendgym.kinds.repository.audit.assertions import assertions_in

def fix(line):
    return f"--- a/Cart.pde\n+++ b/Cart.pde\n@@ -1,3 +1,3 @@\n int total(int n) {{\n-  return n;\n+  {line}\n }}\n"

task = Task(id="cart", gold=fix("return n * price;"), files={"Cart.pde": "int total(int n) {\n  return n;\n}\n"})
test = "class CartCheck { void adds() { check(total(2) == 6); if (slow) { check(total(9) == 27); } } }"
print(json.dumps({
    "ignores comments": score(task, fix("return n; // return n * price;")).similarity == 0,
    "finds syntax errors": score(task, fix("return n * price +;")).outcome.value == "syntax_error",
    "is code": is_code("Cart.pde"),
    "kind": kind_of("CartCheck.pde").value,
    "falsified": [[found.test, found.edits[0].text] for found in assertions_in("CartCheck.pde", test)],
}))
"""


def test_a_new_language_needs_one_module_and_its_entry_in_the_table(tmp_path):
    package = shutil.copytree(Path(mendgym.__file__).parent, tmp_path / "mendgym")

    def probe():
        env = os.environ | {"PYTHONPATH": str(tmp_path)}
        return json.loads(subprocess.check_output([sys.executable, "-c", PROBE], env=env))

    unknown = probe()
    (package / "languages/processing.py").write_text(PROCESSING)
    table = package / "languages/__init__.py"
    listed = "from mendgym.languages import processing\nLANGUAGES = (\n    processing.PROCESSING,"
    table.write_text(table.read_text().replace("LANGUAGES = (", listed))
    known = probe()
    assert known == {
        "ignores comments": True,
        "finds syntax errors": True,
        "is code": True,
        "kind": "test",
        "falsified": [["adds", "!(total(2) == 6)"]],
    }
    assert all(unknown[fact] != known[fact] for fact in known)


def test_no_two_languages_claim_a_suffix():
    claims = Counter(suffix for language in LANGUAGES for suffix in language.suffixes)
    assert [suffix for suffix, count in claims.items() if count > 1] == []


def test_each_runner_leads_back_to_its_language():
    for language in LANGUAGES:
        for runner in language.runners:
            assert toolchain_for(Runtime(runner=runner)).owns(f"a.{language.suffixes[0]}")


def test_a_suffix_in_another_case_is_read_alike_but_gets_no_grammar():
    """`.C` is C++, which C's grammar would reject."""
    assert syntax_of("a.C") is syntax_of("a.c")
    assert language_of("a.c").grammar
    assert not language_of("a.C").grammar


@pytest.mark.parametrize(
    ("path", "test", "assertion", "falsified"),
    [
        ("a.js", "it('t', () => { @; if (a) { @ } })", "expect(f()).toBe(8)", "expect(f()).toBe(4)"),
        ("a.ts", "it('t', (): void => { @; a ? @ : 0 })", "assert.ok(f())", "assert.ok(!(f()))"),
        ("a.tsx", "it('t', () => { @; try {} catch { @ } })", "expect(<A/>).not.toBeNull()", "expect(<A/>).toBeNull()"),
        ("a.go", "func t() { @; if a { @ } }", "assert.Equal(t, f(), g())", "assert.NotEqual(t, f(), g())"),
        ("a.rs", "fn t() { @; match a { _ => @ } }", 'assert_eq!(f(), "a")', 'assert_eq!(f(), "zq7a")'),
        ("A.java", "class A { void t() { @; if (a) @; } }", "assertEquals(1, f())", "assertEquals(3, f())"),
    ],
)
def test_only_the_assertion_that_always_runs_is_falsified(path, test, assertion, falsified):
    source = test.replace("@", assertion)
    (found,) = assertions_in(path, source)
    ((start, end, text),) = found.edits
    assert found.test == "t"
    assert source[:start] + text + source[end:] == source.replace(assertion, falsified, 1)
