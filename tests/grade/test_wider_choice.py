"""Which wider tests a task keeps, and which a patch gets. `test_wider.py` runs them."""

import json
import zlib
from base64 import b64encode
from dataclasses import replace

import pytest
from support import DATA

from mendgym import DataError, Task
from mendgym.kinds.plan import as_changes
from mendgym.kinds.repository.record import Group
from mendgym.kinds.repository.wider.choice import choose_tests
from mendgym.kinds.repository.wider.index import Index, index_of
from mendgym.kinds.repository.wider.indexing import index_for
from mendgym.kinds.repository.wider.places import places_of
from mendgym.kinds.repository.wider.ranking import Ranking, Route, routes_of
from mendgym.sandbox.model import File

SHOP = """RATE = 2


def tax(price):
    return price * RATE


class Cart:
    @property
    def size(self):
        return len(self.items)

    def clear(self):
        self.items = []
"""


def changes(old, new, path="shop.py", text=SHOP):
    assert old in text
    return as_changes({path: text}, [File(path, text.replace(old, new))])


@pytest.mark.parametrize(
    ("old", "new", "functions", "goes_outside"),
    [
        ("price * RATE", "RATE * price", ["tax"], False),
        ("def tax(price)", "def tax(price, off=0)", ["tax"], False),
        ("@property", "@cached_property", ["Cart.size"], False),
        ("    def clear", "    @locked\n    def clear", ["Cart.clear"], False),
        ("= []\n", "= []\n        self.total = 0\n", ["Cart.clear"], False),
        ("= []\n", "= []\n\n    def __len__(self):\n        return 0\n", [], True),
        ("RATE = 2", "RATE = 3", ["tax"], True),
        ("= []\n", "= []\nRATE = 3\n", ["tax"], True),
        ("= []\n", "= ()\ndel tax\n", ["Cart.clear"], True),
        ("RATE = 2", "# In percent.\n\nRATE = 2", [], False),
    ],
)
def test_where_a_change_lies(old, new, functions, goes_outside):
    assert places_of(*changes(old, new)) == ([f"shop.py::{name}" for name in functions], goes_outside)


def test_tests_that_run_the_same_lines_share_a_route():
    groups = [Group("", (test,), {"shop.py": bits}, 0, False) for test, bits in (("a", 32), ("b", 2080), ("c", 32))]
    assert routes_of(groups, {"shop.py": SHOP}) == [
        Route("shop.py", ["shop.py::tax"], ["a", "c"]),
        Route("shop.py", ["shop.py::tax", "shop.py::Cart.size"], ["b"]),
    ]


def test_another_route_comes_before_a_repeat_and_the_codes_own_file_before_others():
    seconds = dict.fromkeys(["own::a", "own::b", "own::c", "own::d", "else::e"], 0.01) | {"own::slow": 5.0}
    routes = [Route("m", ["m::f"], tests) for tests in (["own::a", "own::b", "own::c"], ["own::d"], ["own::slow"])]
    ranking = Ranking(seconds, [*routes, Route("m", ["m::f"], ["else::e"])])
    assert ranking.tests_for("m::f") == ["own::a", "own::d", "else::e", "own::b", "own::c", "own::slow"]


def test_a_full_index_gives_most_to_the_nearest_place():
    tests = {place: [f"{place}::{number:02}" for number in range(50)] for place in ("near", "far")}
    ranking = Ranking(dict.fromkeys(tests["near"] + tests["far"], 0.01), [Route(p, [], t) for p, t in tests.items()])
    index = index_for(ranking, ranking.seconds.keys() - {"near::00"}, {"near": 4, "far": 1}.get, most_links=10)
    assert index.reaching == {"near": tests["near"][1:9], "far": tests["far"][:2]}


INDEX = Index(
    {"t.py::tax1": 0.4, "t.py::tax2": 0.4, "t.py::tax3": 0.4, "u.py::size": 0.1, "v.py::far": 0.1},
    {"shop.py::tax": ["t.py::tax1", "t.py::tax2", "t.py::tax3"], "shop.py::Cart.size": ["u.py::size"]}
    | {"shop.py": ["u.py::size"]},
)


@pytest.mark.parametrize(
    ("patch", "listed", "budget", "chosen"),
    [
        (changes("* RATE", "+ RATE"), (), 1, ["t.py::tax1", "t.py::tax2"]),
        (changes("* RATE", "+ RATE"), (), 9, ["t.py::tax1", "t.py::tax2", "t.py::tax3"]),
        (changes("* RATE", "+ RATE"), ["t.py::tax1"], 1, ["t.py::tax2", "t.py::tax3"]),
        (changes("* RATE", "+ RATE"), ["t.py"], 1, []),
        (changes("return", "yield"), (), 1, ["t.py::tax1", "u.py::size"]),
        (changes("= []", "= ()"), (), 9, ["u.py::size"]),
        (changes("2", "3"), (), 9, sorted(INDEX.seconds)),
        (changes("2", "3", "rates.json", "[2]\n"), (), 9, sorted(INDEX.seconds)),
        (changes("2", "3", "README.md", "2\n"), (), 9, []),
    ],
)
def test_the_choice_follows_the_patch_and_the_budget(patch, listed, budget, chosen):
    assert choose_tests(INDEX, patch, listed, budget) == chosen


def test_a_task_whose_listed_tests_are_slow_gets_more():
    slow = Index(INDEX.seconds, INDEX.reaching, listed_s=10)
    assert len(choose_tests(slow, changes("* RATE", "+ RATE"), (), 1)) == 3


def test_a_slow_file_is_run_only_if_the_budget_allows_or_no_other_reaches_the_change():
    index = replace(INDEX, slow_files={"t.py": 2.0})
    assert choose_tests(index, changes("return", "yield"), (), 1) == ["u.py::size"]
    assert "t.py::tax1" in choose_tests(index, changes("return", "yield"), (), 9)
    assert choose_tests(index, changes("* RATE", "+ RATE"), (), 1) == ["t.py::tax1", "t.py::tax2"]


def test_an_index_survives_its_row():
    index = replace(INDEX, slow_files={"t.py": 2.0})
    assert index_of(Task(id="t", gold="", wider_tests=index.to_text())) == index


def packed(value):
    return b64encode(zlib.compress(json.dumps(value).encode())).decode()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (INDEX.to_text()[:40], ""),
        ("tests/test_shop.py", ""),
        (packed({"mendgym_wider": 1}), "'tests'"),
        (packed({"mendgym_wider": 9}), "of version 9"),
    ],
)
def test_a_damaged_index_is_the_tasks_fault(text, cause):
    with pytest.raises(DataError, match=f"task t: its wider_tests cannot be read .*{cause}.*mendgym validate"):
        index_of(Task(id="t", gold="", wider_tests=text))


def test_version_1_of_the_index_still_opens():
    stored = packed(json.loads((DATA / "formats/wider-1.json").read_text()))
    test = "tests/test_label.py::test_label"
    expected = Index({test: 0.003}, {"shop.py": [test], "shop.py::label": [test]}, 0.4)
    assert index_of(Task(id="t", gold="", wider_tests=stored)) == expected
