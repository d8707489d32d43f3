"""Let a class or a module show one attribute to the libraries, and another to everyone else."""

import builtins
import os
import sys
from types import ModuleType
from typing import Any, Callable, Dict, Iterator, Set

ABSENT: Any = object()
_STANDARD = os.path.dirname(os.__file__) + os.sep
_SEE_AS_USERS = ("mendgym_evidence", "mendgym_lookups", "mendgym_ranking")
_PASSED_THROUGH = ("mendgym_gates", "mendgym_shapes")
_hidden: Set[str] = set()
_plain_dir = dir


def is_library_file(path: str) -> bool:
    return "site-packages" in path or "dist-packages" in path


def is_user() -> bool:
    """Whether the code that asks is the user's. `inspect` and the like ask on behalf of whoever called them."""
    frame: Any = sys._getframe(1)
    while frame:
        name, path = str(frame.f_globals.get("__name__")), str(frame.f_globals.get("__file__"))
        is_standard = name.startswith(("importlib", "_frozen")) or (
            path.startswith(_STANDARD) and not is_library_file(path)
        )
        if not (is_standard or name in _PASSED_THROUGH or frame.f_code.co_name == "__getattr__"):
            return name in _SEE_AS_USERS or not (is_library_file(path) or name.startswith("mendgym_"))
        frame = frame.f_back
    return False


class _Gate:
    """Each side is a descriptor, a plain value or ABSENT."""

    def __init__(self, name: str, inside: Any, outside: Any) -> None:
        self._name, self._sides = name, (inside, outside)

    def __get__(self, instance: Any, owner: type) -> Any:
        value = self._sides[is_user()]
        if value is ABSENT:
            what = f"type object '{owner.__name__}'" if instance is None else f"'{owner.__name__}' object"
            error: Any = AttributeError(f"{what} has no attribute '{self._name}'")
            error.name, error.obj = self._name, owner if instance is None else instance
            raise error
        return value.__get__(instance, owner) if hasattr(value, "__get__") else value


def real_attribute(owner: type, name: str) -> Any:
    found = next((vars(base)[name] for base in owner.__mro__ if name in vars(base)), ABSENT)
    return found._sides[0] if isinstance(found, _Gate) else found


def show_on_class(owner: type, name: str, shown: Any) -> None:
    type.__setattr__(owner, name, _Gate(name, real_attribute(owner, name), shown))
    _note(name)


def show_on_module(module: ModuleType, name: str, shown: Any) -> None:
    if "_shown" not in vars(type(module)):
        module.__class__ = _gated(type(module))
    kind: Any = type(module)
    kind._shown[name] = shown

    def get(self: ModuleType) -> Any:
        value = shown if is_user() else vars(self).get(name, ABSENT)
        if value is ABSENT:
            raise AttributeError(name)  # which leads to __getattr__
        return value

    setattr(kind, name, property(get, lambda self, value: vars(self).update({name: value})))
    _note(name)


def _gated(base: Any) -> type:
    shown: Dict[str, Any] = {}

    def __getattr__(self: ModuleType, name: str) -> Any:  # noqa: N807
        if not (name in shown and is_user()):
            if hasattr(base, "__getattr__"):
                return base.__getattr__(self, name)
            if "__getattr__" in vars(self):
                return vars(self)["__getattr__"](name)
        raise AttributeError(f"module '{self.__name__}' has no attribute '{name}'")

    def __dir__(self: ModuleType) -> Any:  # noqa: N807
        return {*base.__dir__(self), *(name for name, value in shown.items() if value is not ABSENT and is_user())}

    return type(base.__name__, (base,), {"_shown": shown, "__getattr__": __getattr__, "__dir__": __dir__})


def modules_holding(value: Any, name: str, package: str) -> Iterator[ModuleType]:
    for path, module in list(sys.modules.items()):
        if path.partition(".")[0] == package and isinstance(module, ModuleType) and vars(module).get(name) is value:
            yield module


def _note(name: str) -> None:
    _hidden.add(name)
    listing: Callable[..., Any] = _dir
    builtins.dir = listing


def _dir(*value: Any) -> Any:
    if not value:
        return sorted(sys._getframe(1).f_locals)
    return [name for name in _plain_dir(*value) if name not in _hidden or hasattr(value[0], name)]
