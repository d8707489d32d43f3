import pytest
from support import commit, diff
from till import FILES, FIXED, HIDDEN

from mendgym import Grader, Task


@pytest.fixture(scope="session")
def task(tmp_path_factory):
    clone = tmp_path_factory.mktemp("harnesses") / "till"
    base = commit(clone, FILES)
    commit(clone, FIXED | HIDDEN)
    return Task(
        id="till",
        statement="price adds 3 instead of multiplying by 3.",
        repo="acme/till",
        clone=str(clone),
        base_commit=base,
        gold=diff(FILES, FIXED),
        test_patch=diff({}, HIDDEN),
        fail_to_pass=("tests/test_hidden.py::test_price",),
    )


@pytest.fixture(scope="session")
def grader(bubblewrap):
    with Grader(sandbox="bubblewrap") as grader:
        yield grader


@pytest.fixture(scope="session")
def graders(grader, landlock):
    with Grader(sandbox="landlock") as under_landlock:
        yield {"bubblewrap": grader, "landlock": under_landlock}
