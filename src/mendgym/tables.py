"""Read TOML tables into typed settings with pydantic, and say in the file's own terms what is wrong."""

import difflib
import json
from collections.abc import Mapping
from dataclasses import field, fields
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

Table = TypeVar("Table")
Number = TypeVar("Number", int, float)

_EXPECTED = {
    "int_type": "a whole number", "float_type": "a number", "finite_number": "finite", "bool_type": "true or false",
    "string_type": "a string", "tuple_type": "a list", "list_type": "a list",
    "dict_type": "a table", "dataclass_type": "a table", "literal_error": "one of {expected}",
    "greater_than_equal": "from {ge:g}", "less_than_equal": "at most {le:g}",
}  # fmt: skip


def number(default: Number, least: float = 0, most: float | None = None) -> Number:
    return field(default=default, metadata={"ge": least, "le": most})


def read_table(kind: type[Table], table: Mapping[str, object], context: object = None) -> Table:
    """Raises `ValueError` with the key and the cause."""
    try:  # as JSON, for which strict checking takes lists for tuples and tables for records
        text = json.dumps(table, default=str)
        return TypeAdapter(kind).validate_json(text, strict=True, extra="forbid", context=context)
    except ValidationError as error:
        raise ValueError(_explained(kind, error.errors()[0])) from error


def unknown_key(place: str, key: str, known: list[str]) -> str:
    near = difflib.get_close_matches(key, known, n=1)
    return f"unknown key {place}; " + (f"{near[0]} is nearest" if near else f"the keys are {', '.join(known)}")


def _explained(kind: Any, error: Mapping[str, Any]) -> str:
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in error["loc"])[1:]
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["type"] in ("unexpected_keyword_argument", "extra_forbidden"):
        for step in error["loc"][:-1]:
            if get_origin(kind) is dict:
                kind = get_args(kind)[1]
            else:
                kind = next(key.type for key in fields(kind) if key.name == step)
                kind = get_args(kind)[0] if isinstance(kind, UnionType) else kind
        return unknown_key(place, error["loc"][-1], [key.metadata.get("alias", key.name) for key in fields(kind)])
    if error["type"] not in _EXPECTED:
        return f"{place}: {error['msg']}"
    return f"{place} must be {_EXPECTED[error['type']].format_map(error.get('ctx', {}))}, not {error['input']!r}"
