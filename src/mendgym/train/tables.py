"""Read TOML tables into typed settings."""

import difflib
import math
from collections.abc import Mapping
from dataclasses import MISSING, field, fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

Settings = TypeVar("Settings")
Number = TypeVar("Number", int, float)

_NAMES = {int: "a whole number", float: "a number", bool: "true or false", str: "a string", Path: "a path"}


def number(default: Number, least: float = 0, most: float = math.inf) -> Number:
    return field(default=default, metadata={"range": (least, most)})


def read_table(kind: type[Settings], table: Mapping[str, object], folder: Path, place: str = "") -> Settings:
    """Paths are taken from `folder`. Raises `ValueError` with the key and the cause."""
    known, types = {entry.name: entry for entry in fields(kind)}, get_type_hints(kind)  # type: ignore[arg-type]
    values = {}
    for key, value in table.items():
        if key not in known:
            raise ValueError(unknown_key(place + key, key, list(known)))
        values[key] = _read(types[key], value, folder, place + key)
        least, most = known[key].metadata.get("range", (None, None))
        if least is not None and not (least <= values[key] <= most and math.isfinite(values[key])):
            raise ValueError(f"{place}{key} must be from {least}{f' to {most}' * (most < math.inf)}, not {value}")
    for key, entry in known.items():
        if key not in values and entry.default is entry.default_factory is MISSING:
            raise ValueError(f"{place}{key} is missing")
    return kind(**values)


def unknown_key(place: str, key: str, known: list[str]) -> str:
    near = difflib.get_close_matches(key, known, n=1)
    return f"unknown key {place}; " + (f"{near[0]} is nearest" if near else f"the keys are {', '.join(known)}")


def _read(kind: Any, value: Any, folder: Path, place: str) -> Any:
    if isinstance(kind, UnionType):  # TOML has no null, so the value is of the other type
        kind = get_args(kind)[0]
    if is_dataclass(kind) or get_origin(kind) is dict:
        if isinstance(value, dict):
            return value if get_origin(kind) else read_table(kind, value, folder, f"{place}.")
        expected = "a table"
    elif get_origin(kind) is tuple:
        if isinstance(value, list):
            return tuple(_read(get_args(kind)[0], item, folder, f"{place}[{at}]") for at, item in enumerate(value))
        expected = "a list"
    elif get_origin(kind) is Literal:
        if value in get_args(kind):
            return value
        expected = f"one of {', '.join(get_args(kind))}"
    elif kind is Path and isinstance(value, str):
        return folder / Path(value).expanduser()
    elif type(value) is kind or (kind is float and type(value) is int):
        return kind(value)
    else:
        expected = _NAMES[kind]
    raise ValueError(f"{place} must be {expected}, not {value!r}")
