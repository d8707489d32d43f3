"""Read typed values out of a row. Each function raises `ValueError` naming the column and the cause."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from itertools import repeat
from typing import Any

ID_COLUMNS = ("instance_id", "problem_id", "task_id", "id")
_STRING = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
_STARTS_MESSAGES = re.compile(r"""\s*\[?\s*\{\s*["']""")


def first_present(row: Mapping[str, Any], *names: str) -> str | None:
    """The first of these columns that has a value. Tables fill absent ones with null."""
    return next((name for name in names if row.get(name) is not None), None)


def text(row: Mapping[str, Any], *names: str) -> str:
    name = first_present(row, *names)
    if name and not isinstance(row[name], str):
        raise ValueError(f"'{name}' must be text, not {type(row[name]).__name__}")
    return row[name] if name else ""


def identifier(row: Mapping[str, Any]) -> str:
    name = first_present(row, *ID_COLUMNS)
    value = row[name] if name else ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise ValueError(f"'{name}' must be text or a whole number, not {type(value).__name__}")
    return str(value).strip()


def decoded(row: Mapping[str, Any], name: str) -> Any:
    """A column that holds a list or an object, perhaps as a JSON string."""
    value = row.get(name)
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value) if value.strip() else None
    except (ValueError, RecursionError) as error:
        if (literal := _literal(value)) is not None:
            return literal
        raise ValueError(f"'{name}' is a string that is not valid JSON: {error}") from error


def _literal(text: str) -> Any:
    """A list or an object as Python prints it. NumPy prints no commas, and its strings would be joined."""
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if text.startswith(("[", "{")) and not re.search(r"\0\s*\0", _STRING.sub("\0", text)):
            return ast.literal_eval(text)
    return None


def messages_in(value: Any) -> Any:
    """Chat messages that a table holds as a string. Any other value stays as it is."""
    if isinstance(value, str) and _STARTS_MESSAGES.match(value):
        with suppress(ValueError):
            found = decoded({"": value.strip()}, "")
            listed = found if isinstance(found, list) else [found]
            return found if all(isinstance(one, dict) and "role" in one for one in listed) else value
    return value


def mapping(row: Mapping[str, Any], name: str) -> dict[str, Any]:
    value = decoded(row, name) or {}
    if not isinstance(value, dict):
        raise ValueError(f"'{name}' must be an object")
    return value


def strings(row: Mapping[str, Any], name: str) -> tuple[str, ...]:
    value = decoded(row, name) or []
    if not isinstance(value, list) or not all(map(isinstance, value, repeat(str))):
        raise ValueError(f"'{name}' must be a list of strings")
    return tuple(value)


def message_text(row: Mapping[str, Any], name: str, role: str) -> str:
    """A column that is text, or chat messages: then the content of the last one from `role`."""
    value = messages_in(row[name])
    if isinstance(value, str):
        return value
    messages = value if isinstance(value, list) else [value]
    if all(isinstance(message, dict) and "role" in message for message in messages):
        content = next((m.get("content") or "" for m in reversed(messages) if m["role"] == role), None)
        if isinstance(content, list) and all(isinstance(part, dict) for part in content):
            content = "".join(str(part.get("text") or "") for part in content if not is_thought(part))
        if isinstance(content, str):
            return content
    raise ValueError(f"'{name}' must be text, or chat messages with one from the {role}")


def is_thought(part: Mapping[str, Any]) -> bool:
    return bool(re.search("reason|think|thought", str(part.get("type"))) or part.get("thought"))


def files(row: Mapping[str, Any]) -> dict[str, str]:
    value = decoded(row, "files") or {}
    if isinstance(value, list):
        try:
            value = dict(item if isinstance(item, tuple) else (item["path"], item["content"]) for item in value)
        except (TypeError, KeyError):
            value = None
    if not isinstance(value, dict) or not all(
        isinstance(k, str) and isinstance(v, str | None) for k, v in value.items()
    ):
        raise ValueError("'files' must map paths to text, or be a list of {path, content}")
    return {path.removeprefix("./"): content for path, content in value.items() if content is not None}
