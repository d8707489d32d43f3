"""An assertion of a test, and the edit that makes it contradict itself."""

from typing import NamedTuple

from mendgym.languages.assertions import Edit


class Assertion(NamedTuple):
    lines: range
    test: str
    """The name or title of the function that holds it, and any other name that it goes by, each on a line."""
    test_lines: range
    edits: tuple[Edit, ...]
    """No deterministic program passes both with and without them."""
    changes_value: bool
    """As against negating it, which an object that equals anything also fails."""
