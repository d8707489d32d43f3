"""Each toolchain finds the wider tests of a patch, and runs them."""

import pytest
from samples import SAMPLES, validated
from support import diff

RUNNERS = [pytest.param(name, marks=() if name == "node" else pytest.mark.long) for name in SAMPLES]


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_file_of_tests_that_the_commit_left_alone_still_counts(runner, tmp_path, grader):
    sample = SAMPLES[runner]
    fixed = {path: text for path, text in sample.fixed.items() if path != sample.second}
    task = validated(tmp_path, grader, runner, fixed=fixed)
    assert sample.ids[2] not in task.pass_to_pass

    def grade(doubling):
        source = fixed[sample.source].replace("a * 2", doubling)
        return grader.grade(task, diff(sample.base, sample.base | {sample.source: source}))

    assert grade("a + a").detail.endswith("It breaks none of 1 wider tests.")
    verdict = grade("a + 2")
    assert (verdict.outcome, verdict.results[-1][:2]) == ("unresolved", (sample.ids[2], "failed"))
