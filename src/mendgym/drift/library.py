"""The library's side of each primitive: what the library becomes, and how the script must follow."""

import ast
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from mendgym.drift.parameters import value_code
from mendgym.drift.primitives import EDITS, result_accesses, steps_of, tokenizer_calls
from mendgym.drift.proposal import NO_MATCH, InvalidError, Proposal
from mendgym.drift.syntax import Edit, Script, callee

Calls = Mapping[str, Any]  # what guest/mendgym_calls.py found
Change = dict[str, Any]  # what guest/mendgym_release.py carries out
Edits = tuple[Edit, ...]

_MAKE_DATA = re.compile(r"from_(dict|list|pandas|generator|csv|json|parquet)|load_dataset|load_from_disk")
_OPPOSITES = {"on": "off", "yes": "no", "enabled": "disabled", "always": "never"}
_OPPOSITES |= {no: yes for yes, no in _OPPOSITES.items()}


class Release(NamedTuple):
    changes: tuple[Change, ...]
    edits: Edits
    """They adapt the script. Without any, there is no way to."""

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(json.dumps(change, sort_keys=True) for change in self.changes))

    @classmethod
    def joined(cls, parts: Sequence["Release"]) -> "Release":
        edits = tuple(edit for part in parts for edit in part.edits) if all(part.edits for part in parts) else ()
        return cls(tuple(change for part in parts for change in part.changes), edits)


class Usage:
    """A working script, with what its calls turned out to call."""

    def __init__(self, source: str, calls: Calls) -> None:
        self.script, self._calls = Script(source), calls

    def about(self, call: ast.Call) -> Mapping[str, Any]:
        """Empty unless the call was made, and to a library."""
        return self._calls.get(f"{call.func.end_lineno}:{call.func.end_col_offset}") or {}

    def to_libraries(self, calls: Iterable[ast.Call]) -> list[ast.Call]:
        found = list(calls)
        if not found:
            raise InvalidError(*NO_MATCH)
        if not any(map(self.about, found)):
            raise InvalidError("implausible", f"{callee(found[0])} is no library's, so no release could change it.")
        return [call for call in found if self.about(call)]

    def renamable(self, calls: Iterable[ast.Call], name: str) -> list[ast.Call]:
        """As `to_libraries`, if the name too is a library's."""
        found = self.to_libraries(calls)
        if any(self.about(call)["kind"] == "object" for call in found):
            raise InvalidError("implausible", f"{name} is the script's own variable.")
        return found

    def place(self, call: ast.Call, *, of_its_name: bool = False) -> Change:
        """The attribute that a call runs or, for a class `of_its_name`, that it is found under."""
        kind, owner = self.about(call)["kind"], self.about(call)["owner"]
        if kind == "function" or (kind == "class" and of_its_name):
            module, _, name = self._imported_path(call).rpartition(".")
            return {"owner": module, "name": name}
        return {"owner": owner, "name": {"class": "__init__", "object": "__call__"}.get(kind, callee(call))}

    def _imported_path(self, call: ast.Call) -> str:
        first, dot, rest = ast.unparse(call.func).partition(".")
        for node in self.script.nodes:
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                if (alias.asname or alias.name.partition(".")[0]) == first:
                    home = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
                    return (home if alias.asname or isinstance(node, ast.ImportFrom) else first) + dot + rest
        raise InvalidError("implausible", f"{first} is not imported from a library.")


def release_for(usage: Usage, proposal: Proposal) -> Release:
    """Raises `InvalidError` if no release could make the change, or if it would not touch the script."""
    if proposal.primitive_type not in _SIDES:
        raise InvalidError("malformed", f"{proposal.primitive_type} has no library side.")
    edits = tuple(EDITS[proposal.primitive_type](usage.script, **proposal.params))
    release = _SIDES[proposal.primitive_type](usage, edits, **proposal.params)
    is_removal = any(change.get("to") == "" for change in release.changes)
    if not release.changes or (not is_removal and usage.script.is_same(usage.script.edited(release.edits))):
        raise InvalidError(*NO_MATCH)
    return release


def _rename(usage: Usage, edits: Edits, old_name: str, new_name: str) -> Release:
    calls = usage.renamable(usage.script.calls(old_name), old_name)
    to = new_name.rpartition(".")[2]
    return Release(tuple({"do": "rename", "to": to, **usage.place(call, of_its_name=True)} for call in calls), edits)


def _move(usage: Usage, edits: Edits, old_module: str, new_module: str) -> Release:
    imports = (node for node in usage.script.nodes if isinstance(node, ast.ImportFrom) and node.module == old_module)
    names = [alias.name for node in imports for alias in node.names]
    used = [call for call in usage.script.calls() if ast.unparse(call.func).partition(".")[0] in names]
    usage.to_libraries(used)
    return Release(tuple({"do": "move", "owner": old_module, "name": name, "to": new_module} for name in names), edits)


def _argument(usage: Usage, calls: Iterable[ast.Call], old: str, new: str, value: str) -> tuple[Change, ...]:
    changes = []
    for call in usage.to_libraries([call for call in calls if any(word.arg == old for word in call.keywords)]):
        change = {"do": "argument", "old": old, "new": new, **usage.place(call)}
        was = next(word.value for word in call.keywords if word.arg == old)
        now = ast.parse(value_code(value, usage.script), mode="eval").body if value else was
        if ast.dump(now) != ast.dump(was):
            change |= _respelled(was, now, usage.about(call)["choices"].get(old, ()))
        changes.append(change)
    return tuple(changes)


def _respelled(was: ast.expr, now: ast.expr, choices: Sequence[str]) -> Change:
    old, new = (node.value if isinstance(node, ast.Constant) else None for node in (was, now))
    if not (isinstance(old, str | bool) and isinstance(new, str | bool)):
        detail = "A release may spell a word or a switch anew, but not a number or a variable."
        raise InvalidError("implausible", detail)
    others = [choice for choice in choices if choice != old] or filter(None, [_OPPOSITES.get(str(new))])
    allowed = {new, not new} if isinstance(new, bool) else {new, *others}
    return {"values": [repr(old), repr(new)], "allowed": sorted(map(repr, allowed))}


def _signature(
    usage: Usage, edits: Edits, function_name: str, removed_arg: str, added_arg: str, added_value: str
) -> Release:
    calls = usage.script.calls(function_name.removesuffix(".__init__"))
    return Release(_argument(usage, calls, removed_arg, added_arg, added_value), edits)


def _field(usage: Usage, edits: Edits, config_class: str, field_name: str, new_value: str) -> Release:
    """A field that the script sets gets another spelling, and one that it leaves alone gets another default."""
    calls = usage.to_libraries(usage.script.calls(config_class))
    if any(word.arg == field_name for call in calls for word in call.keywords):
        return Release(_argument(usage, calls, field_name, field_name, new_value), edits)
    old, new = usage.about(calls[0])["defaults"].get(field_name), value_code(new_value, usage.script)
    if not old or not new_value or not isinstance(ast.parse(new, mode="eval").body, ast.Constant | ast.UnaryOp):
        raise InvalidError("no_change", f"{config_class} has no plain default for {field_name} that could become that.")
    changes = ({"do": "default", "parameter": field_name, "old": old, "new": new, **usage.place(c)} for c in calls)
    pinned = EDITS["ModifyConfigField"](usage.script, config_class, field_name, old.replace("'", '"'))
    return Release(() if ast.literal_eval(old) == ast.literal_eval(new) else tuple(changes), tuple(pinned))


def _column(usage: Usage, edits: Edits, old_column: str, new_column: str) -> Release:
    calls = usage.to_libraries([call for call in usage.script.calls() if _MAKE_DATA.fullmatch(callee(call))])
    changes = ({"do": "column", "old": old_column, "new": new_column, **usage.place(call)} for call in calls)
    return Release(tuple(changes), edits)


def _tokenizing(usage: Usage, edits: Edits, old_kwarg: str, old_value: str, new_kwarg: str, new_value: str) -> Release:
    return Release(_argument(usage, tokenizer_calls(usage.script), old_kwarg, new_kwarg, new_value), edits)


def _removal(usage: Usage, edits: Edits, class_name: str, method_name: str, replacement: str) -> Release:
    """Whichever of the two the script calls goes, and the other comes."""
    script, changes, adapted = usage.script, [], []
    for call in usage.to_libraries([call for call in script.calls() if any(_edits(call, e, script) for e in edits)]):
        place = usage.place(call)
        to = replacement if place["name"] == method_name else method_name
        start, end = next(edit[:2] for edit in edits if _edits(call, edit, script))
        changes.append({"do": "rename", "to": to, **place})
        if to == "__call__":
            adapted.append((start - 1, end, ""))
        elif to:
            adapted.append((start, end, to if start < end else f".{to}"))
    return Release(tuple(changes), tuple(adapted))


def _edits(call: ast.Call, edit: Edit, script: Script) -> bool:
    return script.span(call.func)[1] == edit[1]


def _result(usage: Usage, edits: Edits, function_name: str, old_access: str, new_access: str) -> Release:
    read = {call for call, _, _ in result_accesses(usage.script)}
    calls = usage.to_libraries([call for call in usage.script.calls(function_name) if call in read])
    old, new = steps_of(old_access), steps_of(new_access)
    if not (old and new):
        raise InvalidError("malformed", "Both accesses need at least one step.")
    return Release(tuple({"do": "result", "old": old, "new": new, **usage.place(call)} for call in calls), edits)


_SIDES: dict[str, Callable[..., Release]] = {
    "RenameApiCall": _rename,
    "DeprecateImport": _move,
    "ChangeArgumentSignature": _signature,
    "ModifyConfigField": _field,
    "RestructureDatasetSchema": _column,
    "ChangeTokenizerBehavior": _tokenizing,
    "RemoveDeprecatedMethod": _removal,
    "ChangeReturnType": _result,
}
