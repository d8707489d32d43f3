"""An injected task is dropped if a stub resolves it, and otherwise records how many damaged fixes its tests reject."""

import sys
from dataclasses import replace

import pytest
from library import fenced
from support import commit

from mendgym import Grader
from mendgym.factory.batches import Examination
from mendgym.factory.injector import RepositoryInjector
from mendgym.factory.mutations import mutation_drafts
from mendgym.kinds.repository.strength.check import STUB_RESOLVES

CHECK = 'def check(n):\n    if n < 0:\n        raise ValueError("negative")\n    print(n)\n'
FILES = {
    "lib.py": f"{CHECK}\n\ndef is_adult(age):\n    return age >= 18\n",
    "test_lib.py": "import lib\n\n\ndef test_check():\n    lib.check(1)\n\n\n"
    "def test_adult():\n    assert lib.is_adult(30)\n    assert not lib.is_adult(3)\n",
}
COLUMNS = "stubs_rejected", "damaged_copies", "damaged_copies_rejected"


@pytest.fixture(scope="module")
def injector(tmp_path_factory, bubblewrap):
    commit(folder := tmp_path_factory.mktemp("weak") / "lib", FILES)
    with Grader(python=sys.executable) as grader:
        yield RepositoryInjector.of(folder, grader)


def fates(injector, *wanted):
    """Of the mutations with these texts, on a codebase that remembers no earlier trial."""
    drafts = [*mutation_drafts(injector.codebase)]
    chosen = [next(draft for draft in drafts if text in "".join(draft.make().splices[0].lines)) for text in wanted]
    examination = Examination(replace(injector.codebase), {draft.id: draft.make() for draft in chosen}, combines=False)
    return [own.result for *_, own in injector.grader.execute(examination).values()]


def test_a_bug_in_a_function_that_only_must_not_crash_is_dropped_and_another_is_counted(injector):
    skip, task = fates(injector, "n > 0", "age <= 18")
    assert (skip.reason, "+    pass" in skip.detail) == (STUB_RESOLVES, True)
    # The line's other mutations, `age > 18` and an age that is off by one, pass both tests.
    assert [task.extra[column] for column in COLUMNS] == [1, 2, 0]


def test_the_counts_are_the_same_whether_the_other_bugs_were_tried_before_or_not(injector):
    *_, task = fates(injector, "age > 18", "age <= 18")
    assert [task.extra[column] for column in COLUMNS] == [1, 2, 0]


def test_a_generators_bug_that_a_stub_resolves_is_invalid(injector):
    brief = injector.brief("lib lib.py::check", "condition")
    invalid = injector.inject(brief, fenced(CHECK.replace("n < 0", "n != 0")))
    assert (invalid.reason, invalid.detail.startswith("The stub is")) == ("does_not_break", True)
