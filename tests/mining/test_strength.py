"""A task is dropped if a stub of its fix resolves it, and otherwise records how many damaged copies its tests reject."""

import shutil
import sys
from typing import NamedTuple

import pytest
from support import diff, needs

from mendgym import Runtime, Task
from mendgym.kinds.judge import JudgeSettings
from mendgym.kinds.repository.runs import HiddenTestRuns
from mendgym.kinds.repository.strength.check import STUB_RESOLVES, check_strength
from mendgym.sandbox.executor import Executor, SandboxSettings


class Sample(NamedTuple):
    """The fix gives `price` a discount. Its test is a template for a condition."""

    tool: str
    base: dict
    fixed: dict
    test_path: str
    test: str
    test_id: str


SAMPLES = {
    "pytest": Sample(
        "git",
        {"shop.py": "def price(n):\n    return n * 2\n"},
        {"shop.py": "def price(n, off=0):\n    return n * 2 - off\n"},
        "test_shop.py",
        "from shop import *\n\n\ndef test_off():\n    assert {}\n",
        "test_shop.py::test_off",
    ),
    "node": Sample(
        "node",
        {"package.json": "{}\n", "shop.js": "exports.none = 0;\n"},
        {"shop.js": "exports.none = 0;\nexports.price = function (n, off) {\n  return n * 2 - off;\n};\n"},
        "shop.test.js",
        'const {{ price }} = require("./shop");\nrequire("node:test")("off", () => require("assert")({}));\n',
        "shop.test.js::off",
    ),
    "go": Sample(
        "go",
        {
            "go.mod": "module acme.invalid/shop\n\ngo 1.19\n",
            "shop.go": "package shop\n\nfunc price(n int) int {\n\treturn n * 2\n}\n",
        },
        {"shop.go": "package shop\n\nfunc price(n, off int) int {\n\treturn n*2 - off\n}\n"},
        "shop_test.go",
        'package shop\n\nimport "testing"\n\nfunc TestOff(t *testing.T) {{\n\tif !({}) {{\n\t\tt.Fail()\n\t}}\n}}\n',
        "acme.invalid/shop::TestOff",
    ),
    "cargo": Sample(
        "cargo",
        {
            "Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n',
            "src/lib.rs": "pub fn price(n: i32) -> i32 {\n    n * 2\n}\n",
        },
        {"src/lib.rs": "pub fn price(n: i32, off: i32) -> i32 {\n    n * 2 - off\n}\n"},
        "tests/shop.rs",
        "use shop::price;\n\n#[test]\nfn off() {{\n    assert!({});\n}}\n",
        "tests/shop.rs::off",
    ),
}
RUNNERS = [pytest.param(name, marks=() if name in ("pytest", "node") else pytest.mark.long) for name in SAMPLES]


@pytest.fixture(scope="module")
def executor(bubblewrap):
    executor = Executor(SandboxSettings())
    yield executor
    executor.close()


def checked(executor, runner, condition, fixed=None, resolves=lambda task, files: True):
    sample = SAMPLES[runner]
    needs(shutil.which(sample.tool), f"{sample.tool} is not installed")
    task = Task(
        id="t",
        repo="acme/shop",
        files=sample.base,
        gold=diff(sample.base, sample.base | (fixed or sample.fixed)),
        test_patch=diff({}, {sample.test_path: sample.test.format(condition)}),
        fail_to_pass=(sample.test_id,),
        runtime=Runtime(runner=runner, python=sys.executable if runner == "pytest" else ""),
    )
    return check_strength(task, 0.0, executor, HiddenTestRuns(executor, JudgeSettings()), resolves)


def counts(task):
    return [task.extra[column] for column in ("stubs_rejected", "damaged_copies", "damaged_copies_rejected")]


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_task_whose_test_only_passes_the_new_argument_is_dropped(executor, runner):
    skip = checked(executor, runner, "price(5, 1) != 99")
    assert skip.reason == STUB_RESOLVES
    assert "new parameters ignored" in skip.detail
    assert "- off" not in skip.detail


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_test_of_the_result_rejects_the_stubs_and_the_damaged_copies(executor, runner):
    assert counts(checked(executor, runner, "price(50, 7) == 93")) == [1 if runner == "node" else 2, 3, 3]


def test_a_task_whose_test_only_checks_that_nothing_crashes_is_dropped(executor):
    fixed = {"shop.py": "def price(n):\n    return (n or 0) * 2\n"}
    skip = checked(executor, "pytest", "price(None) or True", fixed)
    assert (skip.reason, "+    pass" in skip.detail) == (STUB_RESOLVES, True)


def test_a_stub_that_other_tests_reject_and_copies_that_pass_drop_nothing(executor):
    asked = []
    task = checked(executor, "pytest", "price(5, 1) != 99", resolves=lambda task, files: asked.append(files))
    assert (counts(task), len(asked)) == ([2, 3, 0], 2)


def test_a_fix_that_only_accepts_an_argument_is_kept(executor):
    fixed = {"shop.py": "def price(n, off=0):\n    return n * 2\n"}
    assert counts(checked(executor, "pytest", "price(5, 1) == 10", fixed)) == [0, 0, 0]


def test_a_gold_patch_that_now_fails_costs_only_its_own_task(executor):
    assert checked(executor, "pytest", "price(5, 1) == 0").reason == "the gold patch does not pass every time"


def test_a_patch_that_does_not_load_is_not_counted(executor):
    fixed = {"shop.py": "def price(n):\n    return n * 2\n\n\ndef unit():\n    return [1][0]\n\n\nUNIT = unit() + 0\n"}
    stubs, copies, rejected = counts(checked(executor, "pytest", "UNIT == 1", fixed))
    assert (stubs, copies, rejected) == (0, 1, 1)  # of the two copies, `[1][1]` fails on import
