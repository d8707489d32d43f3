"""Check that the tables of a settings file name tasks and repositories that exist."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable
from difflib import get_close_matches

from mendgym.errors import DataError
from mendgym.task import Task
from mendgym.toolchains.choices import Choices

_SLIP_SIMILARITY = 0.8


def check_tables(choices: Choices, tasks: Iterable[Task]) -> None:
    """Raises `DataError` if a table's name is misspelled, or if no table of the file applies to any of the tasks.

    Any other table that matches nothing is only announced, since one file may serve several sets of tasks.
    """
    tables = choices.tables
    if not (tables.get("repos") or tables.get("tasks")):
        return
    repo_of = {task.id: task.repo for task in tasks}
    names = {"repos": {*repo_of.values()}, "tasks": repo_of.keys()}
    unmatched = [title for kind in names for title in _unmatched(choices, kind, names[kind])]
    if "all" not in tables and len(unmatched) == sum(len(tables.get(kind, ())) for kind in names):
        raise DataError(f"{choices.path}: no task matches {_listed(unmatched)}, so the file would have no effect.")
    _announce(choices, unmatched)


def check_names(choices: Choices, kind: str, names: Collection[str]) -> None:
    """The same for the tables of one kind, "repos" or "tasks", where the file need not apply at all."""
    _announce(choices, _unmatched(choices, kind, names))


def _unmatched(choices: Choices, kind: str, names: Collection[str]) -> list[str]:
    """The titles of the tables that have none of these names. Raises `DataError` at a slip for one."""
    tables, titles = choices.tables.get(kind, {}), []
    without_table = [name for name in names if name and name not in tables]
    for name in (name for name in tables if name not in names):
        titles.append(title := f'[{kind}."{name}"]')
        if meant := _meant_by(name, without_table):
            raise DataError(f'{choices.path}: no task matches {title}. Did you mean "{meant}"?')
    return titles


def _meant_by(name: str, names: Iterable[str]) -> str:
    """A name that differs only in case, in lacking its owner, or by one letter. Other digits are no slip."""
    name, digits = name.lower(), re.sub(r"\D", "", name)
    alike = {}
    for other in names:
        if f"/{name}".endswith(f"/{other.lower()}") or f"/{other.lower()}".endswith(f"/{name}"):
            return other
        if abs(len(other) - len(name)) <= 1 and re.sub(r"\D", "", other) == digits:
            alike[other.lower()] = other
    for near in get_close_matches(name, alike, cutoff=_SLIP_SIMILARITY):
        if (Counter(name) - Counter(near)).total() <= 1:
            return alike[near]
    return ""


def _announce(choices: Choices, titles: list[str]) -> None:
    if titles:
        logging.getLogger("mendgym.notices").warning("%s: no task matches %s.", choices.path, _listed(titles))


def _listed(titles: list[str]) -> str:
    return ", ".join(titles[:5]) + (f" and {len(titles) - 5:,} more tables" if titles[5:] else "")
