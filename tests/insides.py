"""For tests that look at what a grader's callers cannot see."""

from types import SimpleNamespace


def executor_of(grader):
    return grader.execute(SimpleNamespace(run=lambda executor: executor))
