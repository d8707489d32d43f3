"""Find a row's columns whatever their case, spaces and hyphens: `Problem Statement` is `problem_statement`."""

import re
from collections.abc import Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from mendgym.sources.columns import decoded

_SLIP_SIMILARITY = 0.9
# Without one of these a row is still read, but wrongly. So a column with nearly its name is not passed over.
_MISSED_SILENTLY = (
    "problem_statement", "base_commit", "test_patch", "FAIL_TO_PASS", "PASS_TO_PASS", "test_runtime", "finish_reason",
)  # fmt: skip


def respelled(row: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    """The row, with each column that stands for one of `names` under that name.

    Raises `ValueError`, naming the columns, if two of them stand for one name and differ, or if one looks like a
    typing slip for a name that the row lacks.
    """
    found: dict[str, Any] = {}
    source: dict[str, str] = {}
    for column, name in _names_of(tuple(row), names).items():
        if name not in found or _is_empty(found[name]):
            found[name], source[name] = row[column], column
        elif not _is_empty(row[column]) and _content(row[column]) != _content(found[name]):
            raise ValueError(f"{source[name]!r} and {column!r} both stand for {name!r}, and they differ. Remove one")
    return found


def letters_of(name: str) -> str:
    """What all spellings of a name share. That of `Pass2Pass` and of `PASS_TO_PASS` is "passtopass"."""
    return re.sub(r"[\W_]", "", str(name).lower()).replace("2pass", "topass")


@lru_cache(maxsize=256)
def _names_of(columns: tuple[str, ...], names: tuple[str, ...]) -> dict[str, str]:
    """For each column, the name that it stands for, or else its own."""
    by_letters = {letters_of(name): name for name in names}
    meant = {column: by_letters.get(letters_of(column), column) for column in columns}
    lacking = [letters_of(name) for name in _MISSED_SILENTLY if name in names and name not in meant.values()]
    for column in (column for column, name in meant.items() if name not in names):
        if near := get_close_matches(letters_of(column), lacking, n=1, cutoff=_SLIP_SIMILARITY):
            raise ValueError(f"{column!r} is not known, and looks like a slip for {by_letters[near[0]]!r}. Rename it")
    return meant


def _is_empty(value: Any) -> bool:
    return _content(value) in (None, "", [], {})


def _content(value: Any) -> Any:
    """A table may hold a list or an object as a string."""
    with suppress(ValueError):
        if isinstance(value, str) and value.startswith(("[", "{")):
            return decoded({"": value}, "")
    return value
