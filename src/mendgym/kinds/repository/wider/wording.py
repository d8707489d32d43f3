"""Take back a patch's rewording of the messages that the statement quotes.

A statement may ask for a better message, and the gold may leave it as it is. The tests that expect the old words then
pass with the gold, and fail with a patch that does as it was told.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from mendgym.kinds.repository.fairness.given import Given, tokens_of
from mendgym.kinds.repository.fairness.literals import with_values_as
from mendgym.patch.change import FileChange
from mendgym.patch.text import Text

_STRING = re.compile(r"""(?:\b[frbu]{1,2})?(["'`])((?:\\.|(?!\1)[^\\\n])*)\1""")
_FEWEST_WORDS = 3  # fewer may be a key or a name


def with_old_wording(changes: Sequence[FileChange], statement: str) -> list[FileChange]:
    given = Given(statement, {}, ())
    return [_with_old_wording(change, given) for change in changes]


def _with_old_wording(change: FileChange, given: Given) -> FileChange:
    lines = [*change.after.lines]
    for block in reversed(change.blocks):
        old, new = change.before.lines[block.old_start : block.old_end], lines[block.new_start : block.new_end]
        if _rewords("\n".join(old), "\n".join(new), given):
            lines[block.new_start : block.new_end] = old
    return replace(change, after=Text(lines, change.after.terminated))


def _rewords(old: str, new: str, given: Given) -> bool:
    """Whether a quoted message gives way to another. The code around it may only grow, as to fill in a value."""
    pieces = (piece for _, text in _STRING.findall(old) for piece in with_values_as("\0", text).split("\0"))
    messages = (piece for piece in pieces if len(re.findall(r"\w+", piece)) >= _FEWEST_WORDS)
    if not any(given.states_text(tokens_of(message)) and message not in new for message in messages):
        return False
    new_code = iter(_code_of(new))
    return bool(_STRING.search(new)) and all(token in new_code for token in _code_of(old))


def _code_of(lines: str) -> list[str]:
    return tokens_of(_STRING.sub(" ", lines))
