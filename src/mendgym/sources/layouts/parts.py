"""What several layouts need."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from mendgym.sources import columns

Row = Mapping[str, Any]

PYTHON_FILE = r"\.py\w?"
# Each runner, with the files of its language and the ids that it answers to.
_RUNNERS = {
    "pytest": (PYTHON_FILE, r"\S+\.py::.+"),
    "go": (r"\.go", r"(\S+::)?(Test|Example|Fuzz)\S*"),
    "cargo": (r"\.rs", r"(\S+\.rs::)?[\w:#]+( - should panic)?"),
}
_DOCTEST = re.compile(r"\S+\.(rs|md) - .*\(line \d+\).*")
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
    """The column that says why a row cannot be run, if none of our runners answers to its target tests."""
    if runner_for(row, tests):
        return {}
    if tests and all(map(_DOCTEST.fullmatch, tests)):
        return {"similarity_only": "only Rust doctests tell its fix, and a patch could rewrite those"}
    return {"similarity_only": "its tests are named by the set's own log parser, which mendgym does not run"}


def runner_for(row: Row, tests: Sequence[str]) -> str:
    """The runner for the language that the row's patches change, if it answers to these ids."""
    ids = [test for test in tests if not _DOCTEST.fullmatch(test)]
    if tests and not ids:
        return ""
    for runner, (ending, spelling) in _RUNNERS.items():
        if changes_files(row, ending) and all(re.fullmatch(spelling, test, re.S) for test in ids):
            return runner
    return ""


def changes_files(row: Row, ending: str) -> bool:
    """Whether the row's patches change a file whose name ends in this pattern."""
    patches = columns.text(row, "test_patch") + "\n" + columns.text(row, "patch", "fix_patch")
    return bool(re.search(rf'(?m)^(---|\+\+\+|diff --git) .*{ending}"?(\t.*|\r)?$', patches))


def without_doctests(row: Row) -> Row:
    """Rust's doctests are never run, so they cannot count. A row that has no other target keeps them."""
    lists = {name: columns.strings(row, name) for name in ("FAIL_TO_PASS", "PASS_TO_PASS")}
    kept = {name: [test for test in tests if not _DOCTEST.fullmatch(test)] for name, tests in lists.items()}
    return {**row, **kept} if kept["FAIL_TO_PASS"] else row
