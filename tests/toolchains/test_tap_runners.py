"""The JavaScript runners that are read by their TAP. tape is in the conformance suite."""

import shutil

import pytest
from samples import DESCRIBED, FLAT, javascript, mined
from support import needs

from mendgym import Grader
from mendgym.toolchains.node.guest.mendgym_tap import suites_in

TAP = 'import { test } from "tap";\n', "t.equal({}, {})", FLAT
UVU = 'import { test } from "uvu";\nimport { is } from "uvu/assert";\nqueueMicrotask(test.run);\n'
PROGRAMS = {
    "ava ^6": ('import test from "ava";\n', "t.is({}, {})", FLAT),
    "jasmine ^5": ("", "expect({}).toBe({})", DESCRIBED),
    "qunit ^2": ("const { test } = QUnit;\n", "t.equal({}, {})", FLAT),
    "uvu ^0.5": (UVU, "is({}, {})", FLAT),
    "tap ^16": ('import tap from "tap";\nconst { test } = tap;\n', *TAP[1:]),
    "tap ^21": TAP,
}


@pytest.mark.parametrize(
    "wanted", [pytest.param(name, marks=pytest.mark.long if name.startswith("tap") else ()) for name in PROGRAMS]
)
def test_each_test_has_its_own_result(tmp_path, grader, wanted):
    needs(shutil.which("node"), "node is not installed")
    (program, version), (header, equal, form) = wanted.split(), PROGRAMS[wanted]
    sample = javascript(program, program, version, header, equal, {}, form)
    task = grader.validate(mined(tmp_path / "calc", sample.base, sample.fixed), repeats=1)
    assert (task.runtime.runner, task.runtime.command) == ("tap", (program,)), task
    assert (*task.fail_to_pass, *task.pass_to_pass) == sample.ids

    with Grader(all_tests=True) as thorough:
        right, wrong, broken = (
            thorough.grade(task, task.gold.replace("a + b;", code))
            for code in (f"{sample.unended};" if program != "tap" else "b + a;", "a * b;", "a + b; no.such.name;")
        )
    assert (right.outcome, right.audit) == ("resolved", "passed")
    assert [result.status for result in wrong.results] == ["failed", "passed", "passed"]
    assert "80" in wrong.results[0].message
    assert {result.status for result in broken.results} == {"missing"}
    assert "no is not defined" in broken.results[0].message


def test_a_line_of_a_log_takes_no_tests_place():
    (suite,) = suites_in("ok 1 - a\ntook 2 ms\nnot ok 2 - b\nnoteok 3 - c\n1..3\n", "ava")
    assert [(case["title"], case["status"]) for case in suite["assertionResults"]] == [
        ("a", "passed"),
        ("b", "failed"),
        ("c", "passed"),
    ]
