"""Change the installed libraries as a new release would. Their own code still finds all that it had.

The changes are made in memory, once the library in question has been imported.
"""

import ast
import builtins
import functools
import importlib
import inspect
import re
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable, Dict, List, Tuple

import mendgym_gates as gates
from mendgym_shapes import reshaped

Change = Dict[str, Any]


def install(changes: List[Change]) -> None:
    waiting, plain_import, plain_module = list(changes), builtins.__import__, importlib.import_module

    def catch_up() -> None:
        due = [change for change in waiting if re.split("[.:]", change["owner"])[0] in sys.modules]
        waiting[:] = [change for change in waiting if change not in due]
        for owner, name in dict.fromkeys((change["owner"], change["name"]) for change in due):
            _change(owner, name, [change for change in due if (change["owner"], change["name"]) == (owner, name)])

    def after_package(load: Any) -> Any:
        def importing(name: str, *args: Any, **kwargs: Any) -> Any:
            caller = sys._getframe(1).f_globals
            is_users = not gates.is_library_file(str(caller.get("__file__"))) and caller.get("__name__") != __name__
            package = name.partition(".")[0]
            if is_users and any(re.split("[.:]", change["owner"])[0] == package for change in waiting):
                plain_module(package)
                catch_up()
            return load(name, *args, **kwargs)

        return importing

    catch_up()
    if waiting:
        builtins.__import__, importlib.import_module = after_package(plain_import), after_package(plain_module)


def _change(owner: str, name: str, changes: List[Change]) -> None:
    """All that happens to one attribute of a module, or of a class if `owner` is "MODULE:CLASS"."""
    path, _, qualified = owner.partition(":")
    module = importlib.import_module(path)
    by_kind = {change["do"]: change for change in changes}
    new_name = by_kind["rename"]["to"] if "rename" in by_kind else name
    to_calls = [change for change in changes if change["do"] not in ("rename", "move")]
    holder: Any = functools.reduce(getattr, filter(None, qualified.split(".")), module)
    real = gates.real_attribute(holder, name) if qualified else getattr(module, name)
    title = f"{holder.__name__}.{new_name}" if qualified else new_name
    shown = _as_method(real, title, to_calls) if to_calls or inspect.isfunction(real) else real
    if qualified:
        gates.show_on_class(holder, name, _not_callable if name == "__call__" else gates.ABSENT)
        if new_name:
            gates.show_on_class(holder, new_name, shown)
    else:
        homes = [module, *gates.modules_holding(real, name, path.partition(".")[0])]
        for home in homes:
            gates.show_on_module(home, name, gates.ABSENT)
        for home in [_module(by_kind["move"]["to"])] if "move" in by_kind else homes if new_name else ():
            gates.show_on_module(home, new_name, shown)
    if qualified and (name == "__init__" or not new_name):
        holder.__doc__ = _documented(holder.__doc__, changes)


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


def _as_method(real: Any, title: str, changes: List[Change]) -> Any:
    if isinstance(real, (classmethod, staticmethod)):
        return type(real)(_changed(real.__func__, title, changes))
    return _changed(real, title, changes)


def _changed(function: Callable[..., Any], title: str, changes: List[Change]) -> Any:
    def changed(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **_as_it_was(kwargs, title, changes))
        for change in changes:
            if change["do"] == "result":
                result = reshaped(result, change["old"], change["new"])
            elif change["do"] == "column":
                result = _with_column(result, change["old"], change["new"])
        return result

    changed.__name__, changed.__qualname__ = title.rpartition(".")[2], title
    changed.__module__, changed.__doc__ = getattr(function, "__module__", ""), _documented(function.__doc__, changes)
    try:
        changed.__signature__ = _signature(inspect.signature(function), changes)  # type: ignore[attr-defined]
    except ValueError:
        return changed  # a function written in C may have none
    return changed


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
