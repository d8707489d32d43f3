"""Calls and answers as JSON. Pickle would let whoever can reach a server run any code on it."""

import dataclasses
import json
from collections.abc import Callable, Mapping
from enum import Enum
from functools import cache
from importlib import import_module
from typing import Any

from mendgym.errors import DataError, MendgymError
from mendgym.patch.model import PatchError
from mendgym.verdict import REWARD_VERSION

VERSION = f"2.{REWARD_VERSION}"
"""Both ends must have the same. Raise the first number when a call or a record changes its meaning."""

ROUTE = "/grader"
SIGN_OF_LIFE_S = 5
"""While it works or waits, a server sends a space this often. So silence means that it is lost."""

# Before a record joins these, see whether it has a field that names something on a machine. `places.py` lists those.
JOBS = (
    "factory.batches:Examination", "kinds.repository.record:Recording", "kinds.script.probe:_ListVersions",
    "kinds.script.probe:_RunScript",
)  # fmt: skip
RECORDS = (
    *JOBS, "candidates:Skip", "factory.batches:Fate", "factory.bugs:Bug", "languages.splices:Splice",
    "factory.codebase:Codebase", "kinds.repository.record:GoldRecord", "kinds.repository.record:Group",
    "kinds.script.fingerprint:TrainingRun", "patch.change:FileChange", "patch.model:Refusal", "patch.model:Repair",
    "patch.text:Text", "sandbox.model:CommandResult", "sandbox.model:File", "similarity.reading:Reading",
    "task:Runtime", "task:Task", "toolchains.evidence:Evidence", "toolchains.model:Project", "toolchains.model:Suite",
    "toolchains.results:Reach", "toolchains.results:SuiteRun", "verdict:Outcome", "verdict:Result", "verdict:Verdict",
    "workspace.programs:Program",
)  # fmt: skip
_COLLECTIONS: dict[str, Any] = {"tuple": tuple, "list": list, "set": set, "frozenset": frozenset}
_LARGEST_PLAIN_NUMBER = 1 << 63  # Python refuses to read one of over 4,300 digits, as lines of coverage are

Fields = dict[str, Any]
Edit = Callable[[str, Fields], Fields]
"""Gets a record's name and its fields, and returns the fields to go on with."""


def unedited(name: str, fields: Fields) -> Fields:
    return fields


def name_of(kind: type) -> str:
    return f"{kind.__module__.removeprefix('mendgym.')}:{kind.__name__}"


def encoded(value: object, edit: Edit = unedited) -> Any:
    """As JSON values. Every array starts with a word for what it is."""
    kind = name_of(type(value))
    if kind in RECORDS:
        if isinstance(value, Enum):
            return [kind, value.value]
        return [kind, {name: encoded(part, edit) for name, part in edit(kind, _fields_of(value)).items()}]
    if isinstance(value, int) and abs(value) >= _LARGEST_PLAIN_NUMBER:
        return ["int", hex(value)]
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return ["dict", [[encoded(key, edit), encoded(part, edit)] for key, part in value.items()]]
    if isinstance(value, tuple | list | set | frozenset) and type(value).__name__ in _COLLECTIONS:
        return [type(value).__name__, [encoded(part, edit) for part in value]]
    raise TypeError(f"a {kind} cannot be sent to another machine")


def decoded(data: Any, edit: Edit = unedited) -> Any:
    """Raises `ValueError` or `TypeError` unless `encoded` could have given it."""
    if isinstance(data, dict):
        raise TypeError("an object stands where a value belongs")
    if not isinstance(data, list):
        return data
    kind, parts = data
    if kind in _COLLECTIONS:
        return _COLLECTIONS[kind](decoded(part, edit) for part in parts)
    if kind == "dict":
        return {decoded(key, edit): decoded(part, edit) for key, part in parts}
    if kind == "int":
        return int(parts, 16)
    if kind not in RECORDS:
        raise TypeError(f"{kind!r:.80} is no record of this mendgym's")
    if issubclass(record := _class_of(kind), Enum):
        return record(parts)
    return record(**edit(kind, {name: decoded(part, edit) for name, part in dict(parts).items()}))


def is_plain(value: object) -> bool:
    try:
        encoded(value)
    except TypeError:
        return False
    return True


def encoded_error(error: Exception) -> Any:
    """Our own errors arrive as they are, and any other as a `MendgymError`."""
    if not isinstance(error, MendgymError | PatchError):
        error = MendgymError(str(error) if isinstance(error, OSError) else f"a bug in mendgym: {error!r}")
    return [name_of(type(error)), str(error), encoded(vars(error))]


def decoded_error(data: Any) -> Exception:
    name, message, attributes = data
    if not issubclass(kind := _class_of(name), MendgymError | PatchError):
        raise TypeError(f"{name} is no error of this mendgym's")
    error: Exception = kind.__new__(kind, message)
    vars(error).update(decoded(attributes))
    return error


def dumps(message: Mapping[str, Any]) -> bytes:
    return json.dumps({"version": VERSION, **message}).encode()


def loads(text: bytes) -> Fields:
    """Raises `DataError` if the other end has another mendgym, and `ValueError` if it is no message at all."""
    message = json.loads(text)
    if not isinstance(message, dict) or "version" not in message:
        raise ValueError("it is no message of mendgym's")
    if (theirs := message.pop("version")) != VERSION:
        raise DataError(f"both ends need the same mendgym, but they speak versions {VERSION} and {theirs!s:.20}.")
    return message


def _fields_of(record: Any) -> Fields:
    if dataclasses.is_dataclass(record):
        return {field.name: getattr(record, field.name) for field in dataclasses.fields(record) if field.init}
    return dict(record._asdict())


@cache
def _class_of(name: str) -> type[Any]:
    module, _, attribute = name.partition(":")
    kind: type[Any] = getattr(import_module(f"mendgym.{module}"), attribute)
    return kind
