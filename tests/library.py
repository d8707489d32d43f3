"""A small Python project with a history, whose tests pass. Some of them are flaky or depend on others."""

from support import commit

TEXT = '''\
"""Words."""

SEPARATOR = "-"


def slug(title, limit=20):
    """Lower case, with one separator between words."""
    words = title.lower().split()
    if not words:
        raise ValueError("there are no words")
    joined = SEPARATOR.join(words)
    return joined[:limit].rstrip(SEPARATOR)


def initials(name):
    parts = [part for part in name.split() if part[0].isupper()]
    letters = "".join(part[0] for part in parts)
    return letters + "."


def unused(value):
    doubled = value * 2
    doubled += 1
    return doubled
'''
NUMBERS = """\
def clamp(value, low, high):
    if value < low:
        return low
    if value > high:
        return high
    return value


def digits(number):
    count = 1
    while number >= 10:
        number //= 10
        count += 1
    return count


def parse(text, default=0):
    try:
        return int(text)
    except ValueError:
        return default


def scale(factor):
    base = 10
    base *= factor
    return base


UNIT = scale(2)
"""
BASKET = """\
from stock.numbers import clamp


class Basket:
    def __init__(self):
        self.items = {}

    def add(self, name, count=1):
        count = clamp(count, 1, 9)
        if name in self.items:
            count += self.items[name]
        self.items[name] = count

    def total(self, prices):
        total = 0
        for name, count in self.items.items():
            total += prices[name] * count
        return total
"""
TESTS = {
    "tests/test_text.py": """\
import pytest

from stock.text import initials, slug


@pytest.mark.parametrize(("title", "expected"), [("Big Apple", "big-apple"), ("  a  b ", "a-b")])
def test_slug(title, expected):
    assert slug(title) == expected


def test_limit():
    assert slug("one two three", 4) == "one"


def test_no_words():
    with pytest.raises(ValueError):
        slug(" ")


class TestInitials:
    def test_particles(self):
        assert initials("Ada of Lovelace") == "AL."
""",
    "tests/test_numbers.py": """\
import os

from stock import numbers

SEEN = []


def test_clamp():
    assert numbers.clamp(5, 1, 9) == 5
    assert numbers.clamp(0, 1, 9) == 1
    assert numbers.clamp(12, 1, 9) == 9


def test_digits():
    assert [numbers.digits(n) for n in (9, 10, 123)] == [1, 2, 3]


def test_parse():
    assert (numbers.parse("7"), numbers.parse("x", 3)) == (7, 3)


def test_scale():
    assert (numbers.UNIT, numbers.scale(3)) == (20, 30)


def test_first():
    SEEN.append(1)


def test_only_after_the_first():
    assert SEEN and numbers.clamp(3, 3, 3) is not None


def test_always_fails():
    assert numbers.digits(1) == os.getpid() + 1
""",
    "tests/test_basket.py": """\
from stock.basket import Basket


def test_adding_twice():
    basket = Basket()
    basket.add("fig", 2)
    basket.add("fig", 3)
    assert basket.items == {"fig": 5}


def test_total():
    basket = Basket()
    basket.add("fig", 2)
    basket.add("nut")
    assert basket.total({"fig": 3, "nut": 4}) == 10
""",
}
FILES = {
    "stock/__init__.py": "",
    "stock/text.py": TEXT,
    "stock/numbers.py": NUMBERS,
    "stock/basket.py": BASKET,
    **TESTS,
}
_DATES = {"GIT_AUTHOR_DATE": "2026-03-02T12:00:00Z", "GIT_COMMITTER_DATE": "2026-03-02T12:00:00Z"}


def make_library(folder):
    """Returns the commit that strips a trailing separator. The file has been moved and changed since."""
    first = TEXT.replace(".rstrip(SEPARATOR)", "").replace('"""Words."""\n\n', "")
    others = {path: text for path, text in FILES.items() if path != "stock/text.py"}
    commit(folder, {**others, "text.py": first.replace('+ "."', '+ "!"')}, "Start", _DATES)
    fix = commit(folder, {"text.py": TEXT.replace('"""Words."""\n\n', "").replace('+ "."', '+ "!"')}, "Strip", _DATES)
    (folder / "text.py").unlink()
    commit(folder, {"stock/text.py": TEXT}, "Move it, and end with a full stop", _DATES)
    return fix


def fenced(code):
    return f"Here it is.\n\n```python\n{code}```\n"


CLAMP = NUMBERS.partition("\n\n\n")[0] + "\n"
BROKEN_CLAMP = fenced(CLAMP.replace("return high", "return low  # the bug"))
CLAMP_FIX = "--- a/stock/numbers.py\n+++ b/stock/numbers.py\n@@\n     if value > high:\n-        return low\n+        return high\n"
