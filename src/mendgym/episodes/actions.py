"""What an agent's reply asks for: native tool calls, calls written as text, a bash block or a patch."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from mendgym.patch import toolcalls
from mendgym.patch.cursor import Cursor
from mendgym.patch.extract import PATCH_START, after_reasoning
from mendgym.patch.model import PatchError, Refusal
from mendgym.patch.toolcalls import Call
from mendgym.policy.model import Completion

_OPENER = re.compile(r"(?![-+]).*?(`{3,}+)[ \t]*+(?:bash|sh|shell)\s*")
_HEREDOC = re.compile(r"""(?<!<)<<-? *["'\\]?(\w+)""")


class Actions(NamedTuple):
    patch: str
    """To be applied first, if the reply holds one."""
    calls: list[Call]


def actions_in(completion: Completion) -> Actions:
    """Raises `PatchError`, with what to tell the model, if part of the reply cannot be read."""
    if completion.tool_calls:
        return Actions("", [_native(call.get("function") or call) for call in completion.tool_calls])
    cursor = Cursor(
        after_reasoning(completion.text).replace("\r\n", "\n").split("\n"), whole=False, terminated=True, strict=False
    )
    calls: list[Call] = []
    commands, prose = 0, []
    while cursor.at < len(cursor.lines):
        line = cursor.lines[cursor.at]
        if toolcalls.starts_here(line):
            calls += toolcalls.read(cursor)
        elif opener := _OPENER.fullmatch(line):
            calls.append(Call("bash", {"command": "\n".join(_block(cursor, opener[1]))}))
            commands += 1
        else:
            prose.append(line)
            cursor.at += 1
    if commands > 1:
        raise PatchError(Refusal.AMBIGUOUS, f"The reply has {commands} bash blocks, so none was run. Give one.")
    rest = "\n".join(prose)
    return Actions(rest if PATCH_START.search(rest) else "", calls)


def _native(function: Mapping[str, Any]) -> Call:
    arguments: Any = function.get("arguments") or {}
    with suppress(ValueError, TypeError, RecursionError):
        arguments = json.loads(arguments, strict=False)
    return Call(str(function.get("name")), arguments)


def _block(cursor: Cursor, fence: str) -> Iterator[str]:
    """A fence inside a here-document does not end it."""
    lines, quoted_until = cursor.lines, 0
    for at in range(cursor.at + 1, len(lines)):
        line = lines[at]
        if at > quoted_until and line.rstrip().endswith(fence):
            cursor.at = at + 1
            yield from filter(str.strip, [line.rstrip().rstrip("`")])
            return
        if at > quoted_until and (heredoc := _HEREDOC.search(line)):
            quoted_until = next((end for end in range(at + 1, len(lines)) if lines[end].strip() == heredoc[1]), 0)
        yield line
    raise PatchError(Refusal.TRUNCATED, "The bash block is never closed, so it was not run.")
