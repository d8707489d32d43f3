"""Change a module of a library as a new release would. The libraries' own code still finds all that it had.

A warm process, which has imported the libraries already, is given the places to change. In any other, each changed
module runs this code for its own places when it is imported.
"""

import ast
import functools
import importlib
import inspect
import re
import sys
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType
from typing import Any, Callable, Dict, List, Tuple

import mendgym_gates as gates
from mendgym_shapes import reshaped

Change = Dict[str, Any]
Place = Dict[str, Any]
"""The attribute `name` of a `module`, or of its `class`. Users find it `shown_as` this, unless that is empty.

A module takes it from the module `origin`. Its calls are subject to the `changes`.
"""


def install(places_by_module: Dict[str, List[Place]]) -> None:
    for places in places_by_module.values():
        change(places)


def change(places: List[Place]) -> None:
    """Unless importing their module has already done so."""
    holders = [holder_of(place) for place in places]
    if any(place["name"] in gates.gated_names(holder) for place, holder in zip(places, holders)):
        return
    for place, holder in zip(places, holders):
        (_change_class if place["class"] else _change_module)(holder, place)


def holder_of(place: Place) -> Any:
    return functools.reduce(getattr, filter(None, place["class"].split(".")), _module(place["module"]))


def definition_of(value: Any) -> Any:
    """Without its decorators."""
    return inspect.unwrap(getattr(value, "__func__", value))


def _change_class(holder: Any, place: Place) -> None:
    name, new_name = place["name"], place["shown_as"]
    shown = _shown(gates.real_attribute(holder, name), f"{holder.__name__}.{new_name}", place["changes"])
    gates.show_on_class(holder, name, gates.frameless(_not_callable) if name == "__call__" else gates.ABSENT)
    if new_name:
        gates.show_on_class(holder, new_name, shown)
    if name == "__init__" or not new_name:
        holder.__doc__ = _documented(holder.__doc__, place["changes"])


def _change_module(module: ModuleType, place: Place) -> None:
    name, new_name = place["name"], place["shown_as"]
    held = vars(module).get(name)
    if new_name and inspect.isclass(held) and held.__module__ == module.__name__:
        held.__qualname__ = new_name  # by which `inspect` and pickle look for it
        vars(module).setdefault(new_name, held)

    def make() -> Any:
        """Not before it is asked for, since a library may load its parts lazily to avoid circular imports."""
        return _shown(getattr(importlib.import_module(place["origin"]), name), new_name, place["changes"])

    gates.show_on_module(module, name)
    if new_name:
        gates.show_on_module(module, new_name, make)


def _not_callable(self: Any, *args: Any, **kwargs: Any) -> None:
    raise TypeError(f"'{type(self).__name__}' object is not callable")


def _module(path: str) -> ModuleType:
    try:
        return importlib.import_module(path)
    except ImportError:
        above, _, name = path.rpartition(".")
        made = sys.modules[path] = ModuleType(path)
        made.__path__, made.__spec__ = [], ModuleSpec(path, None, is_package=True)
        if above:
            setattr(_module(above), name, made)
        return made


def _shown(real: Any, title: str, changes: List[Change]) -> Any:
    """What users find in the place of a function, a method or anything else."""
    to_calls = [change for change in changes if change["do"] not in ("rename", "move")]
    if isinstance(real, (classmethod, staticmethod)):
        return type(real)(_changed(real.__func__, title, to_calls))
    return _changed(real, title, to_calls) if to_calls or inspect.isfunction(real) else real


def _changed(function: Callable[..., Any], title: str, changes: List[Change]) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **_as_it_was(kwargs, title, changes))
        for change in changes:
            if change["do"] == "result":
                result = reshaped(result, change["old"], change["new"])
            elif change["do"] == "column":
                result = _with_column(result, change["old"], change["new"])
        return result

    changed = _in_the_place_of(definition_of(function), title.rpartition(".")[2], gates.frameless(call))
    changed.__qualname__ = title
    changed.__module__, changed.__doc__ = getattr(function, "__module__", ""), _documented(function.__doc__, changes)
    try:
        changed.__signature__ = _signature(inspect.signature(function), changes)
    except ValueError:
        return changed  # a function written in C may have none
    return changed


def _in_the_place_of(defined: Any, name: str, call: Callable[..., Any]) -> Any:
    """A plain function that makes the call. `inspect` and tracebacks take it for the library's own definition."""
    path, line, scope = "<string>", 1, {"__name__": __name__, "__builtins__": __builtins__}
    if inspect.isfunction(defined) and gates.is_library_file(defined.__code__.co_filename):
        path, line, scope = defined.__code__.co_filename, defined.__code__.co_firstlineno, defined.__globals__
        defined.__code__ = defined.__code__.replace(co_name=name or defined.__name__)
    constants = tuple(call if value == "CALL" else value for value in _entry.__code__.co_consts)
    code = _entry.__code__.replace(co_consts=constants, co_filename=path, co_firstlineno=line, co_name=name)
    return FunctionType(code, scope, name)


def _entry(*args: Any, **kwargs: Any) -> Any:
    call: Any = "CALL"
    try:
        return call(*args, **kwargs)
    except BaseException as error:
        error.__traceback__ = getattr(error.__traceback__, "tb_next", None)
        raise


def _as_it_was(given: Dict[str, Any], title: str, changes: List[Change]) -> Dict[str, Any]:
    kwargs = dict(given)
    for change in changes:
        if change["do"] == "default":
            kwargs.setdefault(change["parameter"], ast.literal_eval(change["new"]))
        elif change["do"] == "argument":
            old, new = change["old"], change["new"]
            if old in given and old != new:
                raise TypeError(f"{title}() got an unexpected keyword argument '{old}'")
            if new in given:
                kwargs[old] = _value_as_it_was(kwargs.pop(new), change)
    return kwargs


def _value_as_it_was(value: Any, change: Change) -> Any:
    if "values" not in change:
        return value
    old, new = map(ast.literal_eval, change["values"])
    if isinstance(value, type(old)) and value == old:
        raise ValueError(f"{value!r} is not a valid {change['new']}. Choose from {', '.join(change['allowed'])}.")
    return old if isinstance(value, type(new)) and value == new else value


def _with_column(data: Any, old: str, new: str) -> Any:
    if isinstance(data, dict):
        return type(data)({split: _with_column(part, old, new) for split, part in data.items()})
    return data.rename_column(old, new) if old in (getattr(data, "column_names", None) or ()) else data


def _signature(signature: inspect.Signature, changes: List[Change]) -> inspect.Signature:
    parameters = dict(signature.parameters)
    for change in changes:
        name = change.get("parameter") or change.get("old")
        if change["do"] in ("argument", "default"):
            found = parameters.get(name) or inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None)  # type: ignore[arg-type]
            parameters[found.name] = _parameter(found, change)
    return signature.replace(parameters=sorted(parameters.values(), key=lambda parameter: parameter.kind))


def _parameter(found: inspect.Parameter, change: Change) -> inspect.Parameter:
    if change["do"] == "default":
        return found.replace(default=ast.literal_eval(change["new"]))
    values: Tuple[Any, ...] = tuple(map(ast.literal_eval, change.get("values", ())))
    is_respelled = bool(values) and type(found.default) is type(values[0]) and found.default == values[0]
    return found.replace(name=change["new"], default=values[1] if is_respelled else found.default)


def _documented(text: Any, changes: List[Change]) -> str:
    """With the notes that a library would add. Of a name that has a successor, they tell nothing."""
    text, notes = str(text or ""), []
    for change in changes:
        if change["do"] == "argument":
            text = re.sub(rf"\b{change['old']}\b", change["new"], text)
        elif change["do"] == "default":
            what = f"the default of `{change['parameter']}` is {change['new']}. It was {change['old']}"
            notes.append(f"Changed in this release: {what}.")
        elif change["do"] == "rename" and not change["to"]:
            notes.append(f"Removed in this release: `{change['name']}`. Nothing replaces it.")
    return "\n\n".join([text, *notes])
