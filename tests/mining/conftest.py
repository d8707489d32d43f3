import pytest

from mendgym import Grader


@pytest.fixture(scope="module")
def grader(bubblewrap):
    with Grader() as grader:
        yield grader
