"""Release notes for a change to the libraries. They set how hard a task with several changes is for a single reply.

A run shows only the first failure, so without notes a single reply cannot know of the others. With `additions`, the
notes name only what is new, and the model must work out which of the script's lines that replaces. With `full`, they
name the old use too.
"""

import json
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, get_args

from mendgym.drift.library import Change

ReleaseNotes = Literal["none", "additions", "full"]
RELEASE_NOTES: tuple[str, ...] = get_args(ReleaseNotes)


class Note(NamedTuple):
    additions: str
    full: str


def notes_for(release: Sequence[str], level: str) -> str:
    """`release` has each change as JSON. The notes are sorted, so their order tells nothing of the script's."""
    if level == "none":
        return ""
    notes = (_BY_ACTION[change["do"]](change) for change in map(json.loads, release))
    return "Release notes:" + "".join(f"\n- {text}" for text in sorted({getattr(note, level) for note in notes}))


def _renamed(change: Change) -> Note:
    owner, old, new = _owner(change), change["name"], change["to"]
    if not new:
        return Note(*[f"`{owner}.{old}` is gone, and nothing takes its place."] * 2)
    if new == "__call__":
        return Note(f"A `{owner}` can itself be called.", f"`{owner}.{old}` is gone. Call the object itself.")
    full = (
        f"A `{owner}` cannot be called. Use its `{new}`."
        if old == "__call__"
        else f"In `{owner}`, `{old}` is now `{new}`."
    )
    return Note(f"`{owner}` has a new `{new}`.", full)


def _moved(change: Change) -> Note:
    old, new = change["owner"], change["to"]
    return Note(f"There is a new module `{new}`.", f"`{change['name']}` has moved from `{old}` to `{new}`.")


def _argument(change: Change) -> Note:
    old, new = change["old"], change["new"] or change["old"]
    if values := change.get("values"):
        old, new = f"{old}={values[0]}", f"{new}={values[1]}"
    return Note(f"`{_callee(change)}` now takes `{new}`.", f"In `{_callee(change)}`, `{old}` is now `{new}`.")


def _default(change: Change) -> Note:
    """The repair is to pass the old default, so even the shorter note must give it."""
    was = f"`{_callee(change)}` no longer defaults to `{change['parameter']}={change['old']}`"
    return Note(f"{was}.", f"{was}, but to `{change['new']}`. Pass the old value to keep it.")


def _column(change: Change) -> Note:
    old, new = change["old"], change["new"]
    return Note(f"Data sets have a new column `{new}`.", f"In data sets, the column `{old}` is now `{new}`.")


def _result(change: Change) -> Note:
    old, new = (
        "".join(f".{key}" if step == "attribute" else f"[{json.dumps(key)}]" for step, key in change[side])
        for side in ("old", "new")
    )
    result = f"the result of `{_callee(change)}`"
    return Note(f"There is a new `{new}` in {result}.", f"In {result}, `{old}` is now `{new}`.")


def _owner(change: Change) -> str:
    """A class's name, or a module's path."""
    return str(change["owner"]).rpartition(":")[2]


def _callee(change: Change) -> str:
    return _owner(change) if change["name"] in ("__init__", "__call__") else f"{_owner(change)}.{change['name']}"


_BY_ACTION: dict[str, Callable[[Change], Note]] = {
    "rename": _renamed,
    "move": _moved,
    "argument": _argument,
    "default": _default,
    "column": _column,
    "result": _result,
}
