"""Old tests that do not load before the fix, only because a new test beside them uses something new."""

import shutil
from dataclasses import replace

import pytest
from commits import mined, names, outcome, validated
from support import needs

from mendgym import Runtime
from mendgym.kinds.repository.isolating import IsolatedTests
from mendgym.sandbox.model import File
from mendgym.toolchains.model import Project, Suite


def python_test(name, check):
    return f"\n\ndef test_{name}():\n    assert {check}\n"


def unittest_test(name, check):
    return f"\n    def test_{name}(self):\n        self.assertTrue({check})\n"


def go_test(name, check):
    return f'\nfunc Test_{name}(t *testing.T) {{\n\tif !({check}) {{\n\t\tt.Fatal("no")\n\t}}\n}}\n'


def rust_test(name, check):
    return f"\n    #[test]\n    fn test_{name}() {{\n        assert!({check});\n    }}\n"


def node_test(name, check):
    return f'\n  it("test_{name}", () => {{\n    assert.ok({check});\n  }});\n'


NODE_HEAD = (
    'import assert from "node:assert";\nimport { describe, it } from "node:test";\nimport {NAMES} from "./box.js";\n'
)
RUST_FILES = {"Cargo.toml": '[package]\nname = "shop"\nversion = "1.0.0"\nedition = "2021"\n'}
RUST_FUNCTION = "pub fn NAME(x: i32) -> i32 { BODY }\n"
# The tool, other files, the source's path, head and functions, and the test file's path, head, tests and foot.
LANGUAGES = {
    "pytest": (
        "git",
        {},
        ("box.py", "", "def NAME(x):\n    return BODY\n"),
        ("test_box.py", "from box import (\n    NAMES,\n)\n", python_test, ""),
    ),
    "unittest": (
        "git",
        {},
        ("box.py", "", "def NAME(x):\n    return BODY\n"),
        ("test_box.py", "import unittest\nfrom box import NAMES\n\nclass Box(unittest.TestCase):", unittest_test, ""),
    ),
    "go": (
        "go",
        {"go.mod": "module example.test/box\n\ngo 1.19\n"},
        ("box.go", "package box\n", "func NAME(x int) int { return BODY }\n"),
        ("box_test.go", 'package box\n\nimport (\n\t"testing"\n)\n', go_test, ""),
    ),
    "cargo": (
        "cargo",
        RUST_FILES,
        ("src/lib.rs", "", RUST_FUNCTION),
        ("src/lib.rs", "\n#[cfg(test)]\nmod tests {\n    use super::{NAMES};\n", rust_test, "}\n"),
    ),
    "node": (
        "node",
        {"package.json": '{"type": "module", "scripts": {"test": "node --test"}}\n'},
        ("box.js", "", "export const NAME = (x) => BODY;\n"),
        ("box.test.js", NODE_HEAD + 'describe("box", () => {', node_test, "});\n"),
    ),
}
OLD_FUNCTIONS = {"same": "x", "twice": "x + 2"}
OLD_TESTS = {
    "untouched": "same(1) == 1",
    "reworded": "same(2) == 2",
    "corrected": "twice(3) == 5",
    "stricter": "twice(2) == 4",
    "extended": "same(3) == 3",
}
NEW_FUNCTIONS = {"same": "x", "twice": "x * 2", "square": "x * x"}
NEW_TESTS = OLD_TESTS | {
    "reworded": "2 == same(2)",
    "corrected": "twice(3) == 6",
    "stricter": "twice(2) + twice(4) == 12",
    "extended": "same(3) + square(3) == 12",
    "added": "square(4) == 16",
}


def project(runner, functions, tests):
    _, others, (source, head, function), (path, test_head, test, foot) = LANGUAGES[runner]
    code = head + "".join(function.replace("NAME", name).replace("BODY", body) for name, body in functions.items())
    files = others | {source: code}
    written = "".join(test(name, check) for name, check in tests.items())
    return files | {path: files.get(path, "") + test_head.replace("NAMES", ", ".join(functions)) + written + foot}


def short(test_ids):
    return sorted(test.lower().rpartition("test_")[2] for test in test_ids)


@pytest.mark.parametrize("runner", [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in LANGUAGES])
def test_only_the_tests_that_need_the_fix_are_targets(tmp_path, grader, runner):
    needs(shutil.which(LANGUAGES[runner][0]), f"{LANGUAGES[runner][0]} is not installed")
    task = mined(tmp_path, project(runner, OLD_FUNCTIONS, OLD_TESTS), project(runner, NEW_FUNCTIONS, NEW_TESTS))
    task = grader.validate(replace(task, runtime=Runtime(runner=runner)), repeats=1)
    assert short(task.fail_to_pass) == ["added", "corrected", "extended", "stricter"]
    assert short(task.pass_to_pass) == ["reworded", "untouched"]


@pytest.mark.xdist_group("cargo")
def test_a_rust_doc_test_is_never_graded(tmp_path, grader):
    """A patch could rewrite it."""
    needs(shutil.which("cargo"), "cargo is not installed")
    base, fixed = project("cargo", OLD_FUNCTIONS, OLD_TESTS), project("cargo", NEW_FUNCTIONS, NEW_TESTS)
    example = "//! ```\n//! assert_eq!(shop::twice(5), 10);\n//! ```\n"
    base, fixed = (files | {"src/lib.rs": example + files["src/lib.rs"]} for files in (base, fixed))
    task = replace(mined(tmp_path, base, fixed), fail_to_pass=("src/lib.rs - (line 1)",))
    assert grader.validate(task, repeats=1).reason == "a target test cannot pass here"


BASE = project("pytest", OLD_FUNCTIONS, OLD_TESTS)
WITH_SQUARE = OLD_FUNCTIONS | {"square": "x * x"}


@pytest.mark.parametrize("new_tests", [{}, {"of_old_code": "same(9) == 9"}], ids=["no new test", "an idle new test"])
def test_a_commit_whose_tests_a_stub_would_pass_is_no_task(tmp_path, grader, new_tests):
    result = validated(tmp_path, BASE, project("pytest", WITH_SQUARE, OLD_TESTS | new_tests), grader)
    assert result.reason == "tests pass without the fix"


def test_old_tests_that_a_published_row_lists_as_targets_are_moved(tmp_path, grader):
    task = mined(tmp_path, BASE, project("pytest", WITH_SQUARE, OLD_TESTS | {"added": "square(4) == 16"}))
    listed = ("test_box.py::test_untouched", "test_box.py::test_added")
    task = grader.validate(replace(task, fail_to_pass=listed), repeats=1)
    assert (task.pass_to_pass, task.fail_to_pass) == (listed[:1], listed[1:])
    stub = project("pytest", WITH_SQUARE | {"square": "0"}, {})["box.py"]
    assert outcome(grader, task, {"box.py": stub}) == "unresolved"


def test_an_expectation_outside_a_tests_body_counts_as_its_own(tmp_path, grader):
    tests = (
        "from box import same, twice\n\nCASES = [(2, 4)]\n"
        + python_test("table", "all(twice(x) == y for x, y in CASES)")
        + python_test("file", "str(twice(3)) == open('tests/three.txt').read()")
        + python_test("untouched", "same(1) == 1")
    )
    base = {"box.py": BASE["box.py"], "tests/test_box.py": tests, "tests/three.txt": "5"}
    changed = {
        "box.py": project("pytest", NEW_FUNCTIONS, {})["box.py"],
        "tests/test_box.py": tests.replace("(2, 4)", "(2, 4), (5, 10)"),
        "tests/three.txt": "6",
        "tests/conftest.py": "from box import square\n",
    }
    task = validated(tmp_path, base, changed, grader)
    assert (names(task.fail_to_pass), names(task.pass_to_pass)) == (["test_file", "test_table"], ["test_untouched"])


def test_a_fixture_that_every_test_gets_makes_no_target_of_an_old_one(tmp_path, grader):
    fixture = "import pytest\n@pytest.fixture(autouse=True)\ndef fresh():\n    from box import square\n"
    changed = project("pytest", WITH_SQUARE, {}) | {"test_box.py": BASE["test_box.py"], "conftest.py": fixture}
    changed["test_new.py"] = "import box\n" + python_test("added", "box.square(4) == 16")
    task = mined(tmp_path, BASE, changed)
    task = grader.validate(replace(task, runtime=Runtime(targets=("test_box.py", "test_new.py"))), repeats=1)
    assert names(task.fail_to_pass) == ["test_added"]


def test_a_java_test_is_isolated_with_its_helper():
    old = "package box;\n\nimport org.junit.Test;\n\npublic class BoxTest {\n    private int one() {\n        return 1;\n    }\n"
    old += "\n    @Test\n    public void same() {\n        assertEquals(one(), Box.same(1));\n    }\n}\n"
    changed = old.replace("return 1", "return 2 - 1")
    new = changed[:-2] + "\n    @Test\n    public void square() {\n        assertEquals(4, Box.square(2));\n    }\n}\n"
    path = "src/test/java/box/BoxTest.java"
    isolated = IsolatedTests(Suite(Project(Runtime(), (File(path, old),)), tests=(File(path, new),)))
    assert isolated.files_with(isolated.changes_for("box.BoxTest::same")) == (File(path, changed),)


def test_an_old_test_of_code_that_has_moved_is_a_target(tmp_path, grader):
    tests = (
        "from box import same, twice\n" + python_test("same", "same(1) == 1") + python_test("twice", "twice(2) == 4")
    )
    changed = {
        "fast.py": "def twice(x):\n    return x << 1\n",
        "test_box.py": tests.replace(", twice", "\nfrom fast import twice"),
    }
    task = validated(tmp_path, BASE | {"test_box.py": tests}, changed, grader)
    assert (names(task.fail_to_pass), names(task.pass_to_pass)) == (["test_twice"], ["test_same"])
