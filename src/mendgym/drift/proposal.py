"""The generator's answer: one primitive with its parameters."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mendgym.drift.parameters import KINDS, MAX_CHARS
from mendgym.drift.primitives import Primitive, primitives
from mendgym.injector import Invalid
from mendgym.patch.extract import extract_answer
from mendgym.patch.model import PatchError, clip

_MAX_REPLY_CHARS = 100_000
_MAX_OBJECTS = 200


class InvalidError(Exception):
    """A proposal has failed a check. `Lab.inject` returns the reason to its caller."""

    def __init__(self, reason: str, detail: str) -> None:
        self.invalid = Invalid(reason, detail)


NO_MATCH = Invalid("no_change", "Nothing in the script matches the parameters.")
NOT_PYTHON = Invalid("malformed", "The edited script is not valid Python, which no library release could cause.")


@dataclass(frozen=True)
class Proposal:
    primitive_type: str
    params: Mapping[str, str]

    def __hash__(self) -> int:
        return hash(self.to_json())

    def to_json(self) -> str:
        return json.dumps({"primitive_type": self.primitive_type, "params": dict(sorted(self.params.items()))})


def parse_proposal(reply: str) -> Proposal | Invalid:
    try:
        return parse_proposals(reply, 1)[0]
    except InvalidError as error:
        return error.invalid


def parse_proposals(reply: str, most: int) -> list[Proposal]:
    """The JSON objects in a reply's answer. Raises `InvalidError` unless each fits its primitive."""
    try:
        objects = _objects(extract_answer(reply)[0][:_MAX_REPLY_CHARS])
    except PatchError as error:
        raise InvalidError("malformed", str(error)) from error
    if not 0 < len(objects) <= most:
        wanted = "one JSON object" if most == 1 else f"from 1 to {most} JSON objects"
        raise InvalidError("malformed", f'Expected {wanted} with "primitive_type" and "params", found {len(objects)}.')
    return [_checked(found) for found in objects]


def _checked(found: dict[str, Any]) -> Proposal:
    name, params, known = found["primitive_type"], found.get("params"), primitives()
    if not isinstance(name, str) or name not in known:
        raise InvalidError("malformed", f"Unknown primitive {clip(str(name))!r}. Choose from {', '.join(known)}.")
    wanted = known[name].parameters
    if len(found) != 2 or not isinstance(params, dict) or params.keys() != wanted.keys():
        raise InvalidError("malformed", f'{name} takes "params" with exactly these keys: {", ".join(wanted)}.')
    for key, kind in wanted.items():
        if not isinstance(params[key], str) or not KINDS[kind].accepts(params[key]):
            detail = f"{key} must be a string that holds {KINDS[kind].meaning}, not {clip(repr(params[key]))}."
            raise InvalidError("malformed", detail)
    return Proposal(name, {key: params[key] for key in wanted})


def _objects(text: str) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    end = 0
    for _ in range(_MAX_OBJECTS):
        if (start := text.find("{", end)) < 0:
            break
        try:
            value, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError):
            value, end = {}, start + 1
        if "primitive_type" in value and value not in found:
            found.append(value)
    return found


def proposal_schema() -> dict[str, Any]:
    """The JSON schema of a proposal, for constrained decoding. A value that fits it may still not be a literal."""

    def record(properties: dict[str, Any]) -> dict[str, Any]:
        return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}

    def text(kind: str) -> dict[str, Any]:
        meaning, pattern, _ = KINDS[kind]
        return {"type": "string", "description": meaning, "pattern": f"^{pattern}$", "maxLength": MAX_CHARS}

    def choice(primitive: Primitive) -> dict[str, Any]:
        params = record({name: text(kind) for name, kind in primitive.parameters.items()})
        whole = record({"primitive_type": {"const": primitive.name}, "params": params})
        return {"description": f"{primitive.category}: {primitive.effect}"} | whole

    dialect, choices = "https://json-schema.org/draft/2020-12/schema", [*map(choice, primitives().values())]
    return {"$schema": dialect, "title": "mendgym drift proposal", "oneOf": choices}
