"""Bugs are written, measured and reported under each runner, with its language's own coverage tool."""

import json
import shutil
import sys
from dataclasses import replace

import pytest
from support import commit, needs
from toolchains.samples import JAVA_SOURCE, JAVA_TESTS, java_test, java_tests, pom

from mendgym import Grader, Runtime, Task
from mendgym.factory.batches import Examination
from mendgym.factory.measuring import measure
from mendgym.factory.mutations import mutation_drafts
from mendgym.toolchains.model import Project

DATES = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2026-03-02T12:00:00Z")
CALLS = (("adds", "add(40, 2)", 42), ("doubles", "twice(2)", 4), ("zero", "twice(0)", 0))


def javascript(script, packages, header, equal):
    functions = (("add", "a, b", "a + b"), ("twice", "a", "a * 2"), ("unused", "a", "a - 1"))
    source = "".join(f"function {name}({names}) {{\n  return {value};\n}}\n" for name, names, value in functions)
    is_module = "import" in header
    header += (
        'import { add, twice } from "../calc.js";\n' if is_module else 'const { add, twice } = require("../calc");\n'
    )
    manifest = {"name": "calc", "scripts": {"test": script}, "devDependencies": packages}
    tests = [f'it("{name}", () => {{\n  {equal.format(call, value)};\n}});\n' for name, call, value in CALLS]
    return {
        "package.json": json.dumps(manifest | ({"type": "module"} if is_module else {})),
        "calc.js": source
        + ("export { add, twice, unused };\n" if is_module else "module.exports = { add, twice, unused };\n"),
        "test/one.test.js": header + tests[0] + tests[2],
        "test/two.test.js": header + tests[1],
    }


GO_TEST = 'func Test_{0}(t *testing.T) {{\n\tif got := {1}; got != {2} {{\n\t\tt.Errorf("%s is not {2}", fmt.Sprint(got))\n\t}}\n}}\n'
ASSERT, EXPECT = 'import assert from "node:assert";\n', "expect({}).toBe({})"
PROJECTS = {
    "unittest": {
        "calc.py": "def add(a, b):\n    return a + b\n\n\ndef twice(a):\n    return a * 2\n\n\ndef unused(a):\n    return a - 1\n",
        "tests/__init__.py": "",
        "tests/test_calc.py": "import unittest\nfrom calc import add, twice\n\n\nclass Calc(unittest.TestCase):\n"
        + "".join(f"    def test_{name}(self):\n        self.assertEqual({call}, {value})\n\n" for name, call, value in CALLS),
    },
    "node": javascript("node --test", {}, ASSERT + 'import { it } from "node:test";\n', "assert.strictEqual({}, {})"),
    "mocha": javascript("mocha", {"mocha": "^10"}, ASSERT, "assert.equal({}, {})"),
    "jest": javascript("jest", {"jest": "^29"}, "", EXPECT),
    "vitest": javascript("vitest", {"vitest": "^3", "@vitest/coverage-v8": "^3"}, 'import { expect, it } from "vitest";\n', EXPECT),
    "go": {
        "go.mod": "module acme.invalid/calc\n\ngo 1.19\n",
        "calc.go": "package calc\n"
        + "".join(f"\nfunc {head} int {{\n\treturn {value}\n}}\n" for head, value in (("add(a, b int)", "a + b"), ("twice(a int)", "a * 2"), ("unused(a int)", "a - 1"))),
        "add_test.go": 'package calc\n\nimport (\n\t"fmt"\n\t"testing"\n)\n\n' + GO_TEST.format(*CALLS[0]),
        "twice_test.go": 'package calc\n\nimport (\n\t"fmt"\n\t"testing"\n)\n\n' + "\n".join(GO_TEST.format(*call) for call in CALLS[1:]),
    },
    "cargo": {
        "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
        "src/lib.rs": "".join(f"pub fn {head} -> i32 {{\n    {value}\n}}\n\n" for head, value in (("add(a: i32, b: i32)", "a + b"), ("twice(a: i32)", "a * 2"), ("unused(a: i32)", "a - 1")))
        + "#[cfg(test)]\nmod tests {\n    use super::*;\n"
        + "".join(f"\n    #[test]\n    fn {name}() {{\n        assert_eq!({call}, {value});\n    }}\n" for name, call, value in CALLS)
        + "}\n",
    },
    "maven": {
        "pom.xml": pom(),
        JAVA_SOURCE: "package acme;\n\npublic class Calc {"
        + "".join(f"\n    static int {head} {{\n        return {value};\n    }}\n" for head, value in (("add(int a, int b)", "a + b"), ("twice(int a)", "a * 2"), ("unused(int a)", "a - 1")))
        + "}\n",
        f"{JAVA_TESTS}/OneTest.java": java_tests("OneTest", *(java_test(name, f"Calc.{call}", value) for name, call, value in CALLS[::2])),
        f"{JAVA_TESTS}/TwoTest.java": java_tests("TwoTest", java_test("doubles", "Calc.twice(2)", 4)),
    },
}  # fmt: skip
TOOLS = {"maven": "mvn", "unittest": "git", "go": "go", "cargo": "cargo"}


@pytest.mark.parametrize(
    "runner", [pytest.param(name, marks=pytest.mark.long if name in ("jest", "mocha") else ()) for name in PROJECTS]
)
def test_a_bug_under_a_runner(runner, tmp_path, bubblewrap, caplog):
    needs(shutil.which(tool := TOOLS.get(runner, "node")), f"{tool} is not installed")
    commit(tmp_path, PROJECTS[runner], "Start", DATES)
    runtime = Runtime(runner="unittest") if runner == "unittest" else Runtime()
    with Grader(python=sys.executable if runner == "unittest" else "") as grader:
        codebase = measure(Project(runtime, clone=str(tmp_path), commit="HEAD", repo="acme/calc"), grader, repeats=1)
        assert (codebase.project.runtime.runner, codebase.test_count) == (runner, 3)
        if runner != "cargo" or all(group.lines is not None for group in codebase.record.groups):
            assert [function.name for function in codebase.functions] == ["add", "twice"]
        else:
            assert "rustup component add llvm-tools" in caplog.text

        (draft,) = (draft for draft in mutation_drafts(codebase) if "a - b" in draft.make().splices[0].lines[0])
        for hides_tests in (False, True):
            examination = Examination(replace(codebase, hides_tests=hides_tests), {draft.id: draft.make()})
            ((_, task),) = grader.execute(examination)[draft.id]
            assert isinstance(task, Task), task
            assert ([*map("adds".__eq__, (test[-4:] for test in task.fail_to_pass))], len(task.pass_to_pass)) == (
                [True],
                2,
            )
            assert task.statement.startswith("`add` gives a wrong result")
            assert ("add(40, 2)" in task.statement, "38" in task.statement, "a - b" in task.statement) == (
                True,
                True,
                False,
            )
            assert runner == "go" or "I expected `42`, but got `38`" in task.statement
            assert any("add(40, 2)" in text for text in task.tree.values()) != hides_tests
        verdict = grader.grade(task, task.gold.replace("a + b", "b + a"))
        assert (verdict.outcome, verdict.audit) == ("resolved", "passed")
        if runner == "go":
            with grader.workspace(task) as workspace:
                assert workspace.run("go test ./...").exit_code == 0
