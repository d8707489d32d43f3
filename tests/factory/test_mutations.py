"""What each kind of mutation does to real code, with nothing run."""

import ast
import difflib
import textwrap
from dataclasses import replace

import pytest

from mendgym.candidates import Skip
from mendgym.factory.bugs import Bug
from mendgym.factory.codebase import Codebase
from mendgym.factory.mutations import mutation_drafts
from mendgym.factory.rewriting import UNCHANGED, bug_in, listing
from mendgym.factory.running import TrialRun
from mendgym.factory.sentinels import ids_of
from mendgym.factory.trials import Case, try_all
from mendgym.kinds.repository.record import GoldRecord, Group
from mendgym.languages.functions import parse
from mendgym.languages.splices import Splice, spliced
from mendgym.sandbox.model import File
from mendgym.task import Runtime
from mendgym.toolchains.model import Project, Suite
from mendgym.toolchains.results import SuiteRun
from mendgym.verdict import Result

PYTHON = '''\
class Shelf:
    def take(self, name, count):
        """Größe."""
        left = self.stock[name]

        if count > left:
            raise ValueError("é")

        self.stock[name] -= count
        try:
            self.log(name, count)
        except OSError:
            pass
        return left - 1
'''
JAVASCRIPT = """\
export const take = (stock, name) => {
  if (!name && stock) {
    return null
  }
  try {
    log(stock, name)
  } catch {}
  return name.startsWith('a')
}
"""
GO = """\
package shelf

func (s *Shelf) Take(name string, count int) (int, error) {
\terr := s.check(name)
\tif err != nil {
\t\treturn 0, err
\t}
\ts.taken++
\treturn s.stock[name] - count, nil
}
"""
RUST = """\
impl<T> Shelf<T> {
    fn take(&mut self, count: usize) -> Result<usize, Error> {
        self.check(count)?;
        for at in 0..count {
            self.left -= at;
        }
        Ok(self.pair.0.min(count))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn takes() {
        assert!(1 < 2);
        let n = 1 + 2;
    }
}
"""
SOURCES = {
    "m.py": PYTHON,
    "m.js": JAVASCRIPT,
    "m.ts": JAVASCRIPT.replace("name)", "name: string)", 1),
    "m.go": GO,
    "m.rs": RUST,
}


def codebase_of(files, sources=None, lines=None, seed=0):
    project = Project(Runtime(), tuple(File(path, text) for path, text in files.items()), repo="acme/shelf")
    record = GoldRecord(Suite(project), (Group("t", ("t",), lines, 0.0, False),), {}, (), 1.0, 0)
    return Codebase(record, tuple(sources or files), (), seed)


def mutants(path, text, **options):
    """Each kind with the lines that it takes out and puts in, over a few seeds."""
    found = {}
    for seed in range(6):
        for draft in mutation_drafts(codebase_of({path: text}, seed=seed, **options)):
            new = spliced({path: text}, (bug := draft.make()).splices)[path]
            lines = difflib.ndiff(text.split("\n"), new.split("\n"))
            found[bug.kinds[0], " | ".join(line[0] + line[2:].strip() for line in lines if line[0] in "+-")] = new
    return found


@pytest.mark.parametrize(
    ("path", "kind", "change"),
    [
        ("m.py", "boundary", "-if count > left: | +if count >= left:"),
        ("m.py", "boundary", "-return left - 1 | +return left"),
        ("m.py", "operator", "-self.stock[name] -= count | +self.stock[name] += count"),
        ("m.py", "argument", "-self.log(name, count) | +self.log(count, name)"),
        ("m.py", "statement", '- | -if count > left: | -raise ValueError("é")'),
        ("m.py", "handler", "-try: | -self.log(name, count) | +self.log(name, count) | -except OSError: | -pass"),
        ("m.js", "condition", "-if (!name && stock) { | +if (!name || stock) {"),
        ("m.ts", "condition", "-if (!name && stock) { | +if (name && stock) {"),
        ("m.js", "operator", "-return name.startsWith('a') | +return name.endsWith('a')"),
        ("m.js", "handler", "-try { | -log(stock, name) | +log(stock, name) | -} catch {}"),
        ("m.go", "handler", "-if err != nil { | -return 0, err | -}"),
        ("m.go", "statement", "-s.taken++"),
        ("m.go", "operator", "-return s.stock[name] - count, nil | +return s.stock[name] + count, nil"),
        ("m.rs", "handler", "-self.check(count)?;"),
        ("m.rs", "boundary", "-for at in 0..count { | +for at in 0..=count {"),
        ("m.rs", "operator", "-Ok(self.pair.0.min(count)) | +Ok(self.pair.0.max(count))"),
    ],
)
def test_a_kind(path, kind, change):
    assert (kind, change) in mutants(path, SOURCES[path])


@pytest.mark.parametrize(
    ("path", "left"),
    [
        ("m.py", '        """Größe."""\n        raise NotImplementedError\n'),
        ("m.js", "=> {\n  throw new Error('not implemented')\n}\n"),
        ("m.go", '{\n\tpanic("not implemented")\n}\n'),
        ("m.rs", "{\n        unimplemented!()\n    }\n"),
    ],
)
def test_a_removed_body_leaves_a_stub_in_the_files_own_style(path, left):
    (new,) = (new for (kind, _), new in mutants(path, SOURCES[path]).items() if kind == "body")
    assert left in new


@pytest.mark.parametrize("path", SOURCES)
def test_every_mutant_is_valid_and_tidy_with_either_line_ending(path):
    found = mutants(path, SOURCES[path])
    for new in found.values():
        assert not parse(path, new).has_error
        assert ("\n\n\n" in new, " \n" in new, "{\n\n" in new, "\n\n}" in new) == (False,) * 4, new
        assert path != "m.py" or ast.parse(new)
    with_returns = mutants(path, SOURCES[path].replace("\n", "\r\n"))
    assert {new.replace("\n", "\r\n") for new in found.values()} == {*with_returns.values()}


def test_what_is_never_changed():
    assert all(
        new.endswith(RUST[RUST.index("#[cfg") :]) and "pair.1" not in new for new in mutants("m.rs", RUST).values()
    )
    assert ("statement", "-left = self.stock[name]") not in mutants("m.py", PYTHON)
    unreached = mutants("m.py", PYTHON, lines={"m.py": 1 << 4 | 1 << 6})
    assert {change for (kind, change) in unreached if kind != "body" and "if count" not in change} == set()
    built = codebase_of({"m.js": JAVASCRIPT, "dist/m.js": JAVASCRIPT.replace("  ", "\t")}, ["m.js"])
    assert built.functions == []


def test_the_first_bugs_spread_over_files_and_functions():
    one = "def {}(a, b):\n    if a > b and b:\n        a += 1\n    return a - b\n"
    files = {"big.py": "\n".join(one.format(f"f{n}") for n in range(9)), "small.py": one.format("g")}
    splices = [draft.make().splices[0] for draft in mutation_drafts(codebase_of(files))]
    assert {splice.path for splice in splices[:2]} == {*files}
    assert len({(splice.path, splice.start // 5) for splice in splices[:10]}) == 10


def test_of_a_models_reply_only_the_code_counts():
    original = PYTHON.replace("        left =", "        # What is there.\n        left =")
    codebase = codebase_of({"m.py": original})
    method = textwrap.dedent(PYTHON.partition("\n")[2])

    def made(code):
        bug = bug_in(f"<think>Hm.</think>\n```python\n{code}```", codebase.functions, "asked", codebase)
        return bug if isinstance(bug, Skip) else spliced(codebase.tree, bug.splices)["m.py"]

    restyled = (
        method.replace('"é"', "'é'").replace("Größe.", "Now wrong.").replace("\n\n", "\n").replace(", count", ",count")
    )
    assert made(restyled) == UNCHANGED
    assert made(restyled.replace("left - 1", "left - 2  # the bug")) == original.replace("left - 1", "left - 2")
    assert "no usable function" in made(method.replace("):", ")")).reason
    assert "reaches into the test runner" in made(method.replace("left - 1", 'left - ("pytest" in sys.modules)')).detail


@pytest.mark.parametrize(
    ("path", "text", "reply"),
    [
        ("m.js", "class A {\n  size(a) {\n    return a + 1;\n  }\n}\n", "size(a) {\n  // Oops.\n  return a - 1;\n}\n"),
        ("m.go", GO, GO.partition("\n\n")[2].replace("] - count", "] + count")),
        ("m.rs", RUST, textwrap.dedent("\n".join(RUST.split("\n")[1:8])).replace("-= at", "+= at") + "\n"),
    ],
)
def test_a_reply_in_another_language(path, text, reply):
    codebase = codebase_of({path: text})
    (splice,) = bug_in(f"```\n{reply}```", codebase.functions, "asked", codebase).splices
    old = text.split("\n")[splice.start]
    assert splice.lines == (old.translate(str.maketrans("+-", "-+")),)


def test_a_reply_cannot_leave_a_hint_and_an_echo_is_no_bug():
    original = 'class A:\n    def text(self, x):\n        y = "caf\udce9"  # \udce9\n        return """\nat the margin\n""" + x + y\n'
    codebase = codebase_of({"m.py": original})
    shown = listing(codebase.functions[0], original)

    def made(reply):
        return bug_in(reply, codebase.functions, "asked", codebase)

    assert made(shown) == made(shown.replace("        return", '        "Swap them."\n        return')) == UNCHANGED
    assert made(shown.replace("x + y", "y + x  # \ud83d")).splices == (("m.py", 5, 6, ('""" + y + x',)),)
    assert "no usable function" in made(shown.replace("x):", "x, swap_them=1):")).reason
    assert made(shown.replace("x + y", "(" * 1_500 + "x" + ")" * 1_500)).splices


def test_a_deep_tree_is_read_and_a_lost_else_keeps_its_line_ending():
    code = "def f(a):\n    if a:\n        a += 1\n    else:\n        a -= 1  # down\n    return a\n"
    deep = "TABLE = " + " + ".join(["1"] * 1_500) + "\n"
    found = mutants("m.py", (code + deep).replace("\n", "\r\n")).values()
    assert any("else" not in new and "a += 1" in new for new in found)
    assert not any("\n" in new.replace("\r\n", "") for new in found)


def test_the_sentinels_of_a_large_suite_reach_every_function_and_line_with_few_tests():
    text = "".join(f"def f{n}(a):\n    if a:\n        return 1\n    return 2\n" for n in range(3))

    def group(name, *lines, is_heavy=False):
        return Group(name, (name,), {"m.py": sum(1 << line for line in lines)}, 0.0, is_heavy)

    groups = [group(f"again{n:03}", 2, 3) for n in range(120)]
    groups += [group("other line", 2, 4), group("light", 6, 7), group("heavy", 2, 3, 4, 6, 7, 8, is_heavy=True)]
    groups.append(group("the only one", 10, 12, is_heavy=True))
    codebase = codebase_of({"m.py": text})
    codebase = replace(codebase, record=replace(codebase.record, groups=tuple(groups)))
    assert [group.name for group in codebase.sentinels] == ["again000", "other line", "light", "the only one"]
    file = Group("t.js", tuple(f"t.js::{n}" for n in range(100)), {}, 0.0, False)
    assert (ids_of([file]), len(ids_of([file._replace(name="")]))) == (["t.js"], 34)


def test_a_bug_is_tried_on_the_sentinels_that_reach_it_or_may_share_its_cache():
    reach = {
        "a::fills": (2, 4),
        "a::uses": (4,),
        "a::only uses": (),
        "a::apart": (6,),
        "a::heavy": (4,),
        "b::far": (4,),
    }
    groups = [
        Group(name, (name,), {"m.py": sum(1 << line for line in lines)}, 0.0, "heavy" in name)
        for name, lines in reach.items()
    ]
    codebase = codebase_of({"m.py": "def rate():\n    return 3\ndef price():\n    return rate()\ndef f():\n    pass\n"})
    codebase = replace(codebase, record=replace(codebase.record, groups=tuple(groups)))
    tried = []

    class Runner:
        def run_all(self, trials):
            for trial in trials:
                tried.append(set(trial.tests))
                results = {test: Result(test, "passed" if test == "a::uses" else "failed") for test in trial.tests}
                yield TrialRun(SuiteRun(results, {}, (), "", False, ""), was_swapped=False)

    case = Case("id", Bug("mutation", ("boundary",), (Splice("m.py", 1, 2, ("    return 4",)),)))
    try_all([case], codebase, Runner())
    assert tried == [{"a::fills"}, {"a::fills", "a::uses", "a::only uses"}]
    assert (case.fail_to_pass, len(case.pass_to_pass)) == (["a::fills", "a::only uses"], 4)
