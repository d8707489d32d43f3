"""What several layouts need."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from mendgym.sources import columns

Row = Mapping[str, Any]

_NO_INTERFACE = re.compile(r"(?i)\W*no (new )?(public )?interfaces?\b.{0,60}|\W*(none|n/a)?\W*", re.S)


def has(row: Row, *names: str) -> bool:
    return all(row.get(name) is not None for name in names)


def without(row: Row, *names: str) -> dict[str, Any]:
    return {name: value for name, value in row.items() if name not in names}


def with_sections(statement: str, **sections: str) -> str:
    told = (f"\n\n{title}:\n{text.strip()}" for title, text in sections.items() if not _NO_INTERFACE.fullmatch(text))
    return statement.strip() + "".join(told)


def commands(row: Row, name: str) -> list[str]:
    value = row.get(name) or []
    return [*map(str, value)] if isinstance(value, list) else [str(value)]


def unless_runnable(row: Row, tests: Sequence[str]) -> dict[str, str]:
    """Our runners answer to pytest's node ids, and to the bare names of Go's and Rust's tests."""
    patches = columns.text(row, "test_patch") + columns.text(row, "patch", "fix_patch")
    for ending, spelling in ((".py", r"\S+\.py::.+"), ("_test.go", r"(Test|Example|Fuzz)\S*"), (".rs", r"[\w:]+")):
        if ending in patches and all(re.fullmatch(spelling, test, re.S) for test in tests):
            return {}
    return {"similarity_only": "its tests are named by the set's own log parser, which mendgym does not run"}
