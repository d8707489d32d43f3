"""Find a row's columns whatever their case, spaces and hyphens: `Problem Statement` is `problem_statement`."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from mendgym.sources.columns import ID_COLUMNS, decoded

_SLIP_SIMILARITY = 0.9
# Without one of these a row is still read, but wrongly. So a column with nearly its name is not passed over.
_MISSED_SILENTLY = (
    "problem_statement", "base_commit", "test_patch", "FAIL_TO_PASS", "PASS_TO_PASS", "test_runtime", "finish_reason",
)  # fmt: skip
_IDS_BY_RANK = (*ID_COLUMNS[:-1], "custom_id", "request_id", ID_COLUMNS[-1])


def respelled(row: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    """The row, with each column that stands for one of `names` under that name.

    Raises `ValueError`, naming the columns, if two of them stand for one name and differ, or if one looks like a
    typing slip for a name that the row lacks. A column whose value has another shape is neither, and keeps its name.
    """
    found: dict[str, Any] = {}
    source: dict[str, str] = {}
    for column, name in _meanings(row, names).items():
        if name not in found or _is_empty(found[name]):
            found[name], source[name] = row[column], column
        elif not _is_empty(row[column]) and _content(row[column]) != _content(found[name]):
            raise ValueError(f"{source[name]!r} and {column!r} both stand for {name!r}, and they differ. Remove one")
    return found


def letters_of(name: str) -> str:
    """What all spellings of a name share. That of `Pass2Pass` and of `PASS_TO_PASS` is "passtopass"."""
    return re.sub(r"[\W_]", "", str(name).lower()).replace("2pass", "topass")


def _meanings(row: Mapping[str, Any], names: tuple[str, ...]) -> dict[str, str]:
    """For each column, the name that it stands for, or else its own."""
    spelled = _names_of(tuple(row), names)
    filled = {name for column, name in spelled.items() if row[column] is not None}
    ids = [name for name in _IDS_BY_RANK if name in filled]
    meant = {}
    for column, name in spelled.items():
        stands_for_it = name != column and name not in ids[1:] and (_is_empty(row[column]) or _fits(row[column], name))
        meant[column] = name if stands_for_it else column
    lacking = tuple(name for name in _MISSED_SILENTLY if name in names and name not in meant.values())
    for column in (column for column, name in spelled.items() if name not in names):
        if (near := _nearest(column, lacking)) and not _is_empty(row[column]) and _fits(row[column], near):
            raise ValueError(f"{column!r} is not known, and looks like a slip for {near!r}. Rename it")
    return meant


@lru_cache(maxsize=256)
def _names_of(columns: tuple[str, ...], names: tuple[str, ...]) -> dict[str, str]:
    by_letters = {letters_of(name): name for name in names}
    return {column: by_letters.get(letters_of(column), column) for column in columns}


@lru_cache(maxsize=1024)
def _nearest(column: str, names: tuple[str, ...]) -> str | None:
    by_letters = {letters_of(name): name for name in names}
    near = get_close_matches(letters_of(column), by_letters, n=1, cutoff=_SLIP_SIMILARITY)
    return by_letters[near[0]] if near else None


def _shape(pattern: str, *types: type) -> Callable[[Any], bool]:
    """Holds for text in which the pattern is found, and for any value of these types."""
    return lambda value: bool(re.search(pattern, value)) if isinstance(value, str) else isinstance(value, types)


_DIFF = _shape(r"(?m)^(diff |--- |\+\+\+ |@@|\*\*\* |<{5,} )")
_OBJECT = _shape(r"^\s*\{", dict)
_LIST = _shape(r"^\s*\[|::", list, tuple)
_WORDS = _shape(r"[^\d\s.]", list, dict)
_SHAPES = {
    **dict.fromkeys(("patch", "test_patch", "golden_diff", "golden_patch", "gold_patch", "fix_patch"), _DIFF),
    **dict.fromkeys(("test_runtime", "exact_text", "install_config", "verification_info"), _OBJECT),
    **dict.fromkeys(("FAIL_TO_PASS", "PASS_TO_PASS", "passing_patches", "messages", "choices", "outputs"), _LIST),
    **dict.fromkeys(("problem_statement", "prompt", "repo", "clone", "finish_reason", "response", "error"), _WORDS),
    **dict.fromkeys(("completion", "model_patch"), _shape("", list, dict)),
    "files": _shape(r"^\s*[\[{]", list, dict),
    "base_commit": _shape(r"^\s*[0-9a-fA-F]{7,64}[~^\d]*\s*$"),
    "image": _shape(r"(?i)^(?!.*\.(png|jpe?g|gif|svg|webp)$)"),
}


def _fits(value: Any, name: str) -> bool:
    """Whether the value has the shape of what the column `name` holds."""
    return name not in _SHAPES or _SHAPES[name](value)


def _is_empty(value: Any) -> bool:
    return _content(value) in (None, "", [], {})


def _content(value: Any) -> Any:
    """A table may hold a list or an object as a string."""
    with suppress(ValueError):
        if isinstance(value, str) and value.startswith(("[", "{")):
            return decoded({"": value}, "")
    return value
