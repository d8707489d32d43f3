"""Edits inside tool calls, as chat templates write them: in JSON, or as `<function=...>` with `<parameter=...>`."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from mendgym.patch.cursor import Cursor
from mendgym.patch.extract import PATCH_START
from mendgym.patch.model import FileEdit, PatchError, Refusal, clip

_MARK = re.compile(
    r"<tool_call>|<function=|\[TOOL_CALLS\]|<\|python_tag\|>|<｜tool▁call▁begin｜>|<\|tool_call_begin\|>"
    r"|\bto=(?:functions|container)\.|^\[?\{\"(?:name|type)\":(?=.*\"(?:arguments|parameters|input)\":)"
)
_FUNCTION = re.compile(r"\s*+<function=([\w.-]++)>(.*?)</function>", re.S)
_PARAMETER = re.compile(r"<parameter=(\w++)>\n?(.*?)\n?</parameter>", re.S)
_JSON = re.compile(r"\{\s*+\"|\[\s*+\{")
_NAME = re.compile(r"[A-Za-z][\w-]*")
_PATH = ("path", "file_path", "filePath", "file", "filename", "target_file")
_OLD = ("old_str", "old_string", "oldString", "old_text", "oldText", "search", "old")
_NEW = ("new_str", "new_string", "newString", "new_text", "newText", "replace", "new")
_WHOLE = ("file_text", "content", "contents")
_EDITING_TOOL = re.compile(r"edit|write|patch|replace|insert|create|delete|remove|rename|move", re.I)
_WRITING_COMMAND = re.compile(r"\bsed\b.*\s-i|(?<![\d&>=-])>>? *(?!/dev/|&)\S|\b(tee|rm|mv|cp|patch|apply)\s|\.write")
_MOST_CALLS = 200


class Call(NamedTuple):
    name: str
    arguments: Any


def starts_here(line: str) -> bool:
    found = _MARK.search(line)
    return found is not None and not line[: found.start()].endswith("`")


def read(cursor: Cursor) -> list[Call]:
    """The calls that start on this line. The cursor moves past them."""
    text, calls = "\n".join(cursor.lines[cursor.at :]).lstrip(" \t"), []
    mark, end = _MARK.search(text), 0
    while mark:
        cursor.calls += 1
        if cursor.calls > _MOST_CALLS:
            raise PatchError(Refusal.TOO_LARGE, f"The reply has more than {_MOST_CALLS} tool calls.")
        found, end = _calls_at(text, mark.start())
        calls += found
        mark = _MARK.search(text, end, line_end if (line_end := text.find("\n", end)) >= 0 else len(text))
    cursor.at += text.count("\n", 0, end) + 1
    return calls


def _calls_at(text: str, start: int) -> tuple[list[Call], int]:
    if function := _FUNCTION.match(text, start + len("<tool_call>") * text.startswith("<tool_call>", start)):
        return [Call(function[1], dict(_PARAMETER.findall(function[2])))], function.end()
    if opening := _JSON.search(text, start, start + 300):
        with suppress(ValueError, RecursionError):
            value, end = json.JSONDecoder(strict=False).raw_decode(text, opening.start())
            heading = re.sub(r"<[^>]*>|\[\w+\]|to=\w+\.|functions?\b|json", " ", text[start : opening.start()])
            name = next(iter(_NAME.findall(heading)), "")
            return [_call(name, item) for item in (value if isinstance(value, list) else [value])], end
    raise PatchError(Refusal.MALFORMED, "A tool call cannot be read: its arguments are cut off, or are not valid JSON.")


def _call(name: str, value: Any) -> Call:
    inner = value.get("function", value) if isinstance(value, dict) else None
    key = next((key for key in ("arguments", "parameters", "input") if isinstance(inner, dict) and key in inner), "")
    if not (inner and key):
        return Call(name, value)
    arguments = inner[key]
    with suppress(ValueError, TypeError):
        arguments = json.loads(arguments, strict=False)
    return Call(str(inner.get("name") or name), arguments)


def contents(call: Call) -> list[FileEdit | str]:
    """A call's edits, and the patches that it holds as text. Refuses one that may change files in any other way."""
    arguments = call.arguments if isinstance(call.arguments, dict) else {"input": call.arguments}
    path, found = _first(arguments, _PATH), list[FileEdit | str]()
    for edit in arguments["edits"] if isinstance(arguments.get("edits"), list) else [arguments]:
        if path and isinstance(edit, dict) and (old := _first(edit, _OLD)) is not None and not edit.get("replace_all"):
            found.append(FileEdit(path if old else None, path, swap=(old, _first(edit, _NEW) or "")))
        elif edit is not arguments:
            raise _unread(call)
    if not found and path and (whole := _first(arguments, _WHOLE)) is not None and not PATCH_START.match(whole):
        found.append(FileEdit(path, path, swap=("", whole)))
    if not found:
        found += (_under(path, text) for text in _strings(arguments) if PATCH_START.search(text))
    commands = " ".join(_strings([arguments.get("command"), arguments.get("cmd")]))
    may_edit = _EDITING_TOOL.search(call.name) or _WRITING_COMMAND.search(commands)
    if not found and may_edit and commands != "view":
        raise _unread(call)
    return found


def _unread(call: Call) -> PatchError:
    return PatchError(Refusal.MALFORMED, f"The edit in the call to '{clip(call.name)}' cannot be read. Give a patch.")


def _under(path: str | None, patch: str) -> str:
    """With the file's name above it, where the call gives that apart."""
    if path and patch.lstrip().startswith("@@"):
        return f"--- a/{path}\n+++ b/{path}\n{patch.lstrip()}"
    return f"{path}\n{patch}" if path else patch


def _first(arguments: dict[str, Any], names: tuple[str, ...]) -> str | None:
    return next((arguments[name] for name in names if isinstance(arguments.get(name), str)), None)


def _strings(value: Any, depth: int = 4) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif depth and isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item, depth - 1)
