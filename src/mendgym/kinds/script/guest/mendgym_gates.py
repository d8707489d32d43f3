"""Let a class or a module show one attribute to the libraries, and another to everyone else.

Each changed module of a library carries its own copy of this code, so it keeps no state and knows a gate by its shape.
"""

import builtins
import contextlib
import functools
import os
import sys
from types import BuiltinFunctionType, ModuleType, TracebackType
from typing import Any, Callable, List, Set

ABSENT: Any = NotImplemented
_STANDARD = os.path.dirname(os.__file__) + os.sep
_SEE_AS_USERS = ("mendgym_evidence", "mendgym_lookups", "mendgym_ranking")
_PASSED_THROUGH = ("mendgym_gates", "mendgym_shapes")
_LEFT_OUT_OF_TRACES = (*_PASSED_THROUGH, "mendgym_release")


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


def frameless(function: Any) -> Any:
    """The function, whose errors come with no frame of ours in their tracebacks."""

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except BaseException as error:
            error.__traceback__ = _without_our_frames(error.__traceback__)
            raise  # which adds no frame

    return call


def _without_our_frames(trace: Any) -> Any:
    entries = []
    while trace:
        entries.append(trace)
        trace = trace.tb_next
    for entry in reversed(entries):
        if entry.tb_frame.f_globals.get("__name__") not in _LEFT_OUT_OF_TRACES:
            trace = TracebackType(trace, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return trace


class _ClassGate:
    """Each side is a descriptor, a plain value or ABSENT."""

    def __init__(self, name: str, inside: Any, outside: Any) -> None:
        self._name, self._sides = name, (inside, outside)

    @frameless
    def __get__(self, instance: Any, owner: type) -> Any:
        value = self._sides[is_user()]
        if value is ABSENT:
            what = f"type object '{owner.__qualname__}'" if instance is None else f"'{owner.__qualname__}' object"
            error: Any = AttributeError(f"{what} has no attribute '{self._name}'")
            error.name, error.obj = self._name, owner if instance is None else instance
            raise error
        return value.__get__(instance, owner) if hasattr(value, "__get__") else value


class _ModuleGate:
    """The libraries find what the module itself holds. What users find is made when one first asks."""

    def __init__(self, name: str, make: Callable[[], Any]) -> None:
        self._name, self._outside = name, functools.lru_cache(maxsize=1)(make)

    def __get__(self, module: Any, owner: type) -> Any:
        if module is None:
            return self
        value = self._outside() if is_user() else vars(module).get(self._name, ABSENT)
        if value is ABSENT:
            raise AttributeError(self._name)  # which leads to __getattr__
        return value

    def __set__(self, module: Any, value: Any) -> None:
        vars(module)[self._name] = value


def _is_gate(value: Any) -> bool:
    return type(value).__name__ in (_ClassGate.__name__, _ModuleGate.__name__)


def gated_names(holder: Any) -> Set[str]:
    """Of a class itself, or of a module."""
    kind = holder if isinstance(holder, type) else type(holder)
    return {name for name, value in vars(kind).items() if _is_gate(value)}


def real_attribute(owner: type, name: str) -> Any:
    found = next((vars(base)[name] for base in owner.__mro__ if name in vars(base)), ABSENT)
    return found._sides[0] if _is_gate(found) else found


def show_on_class(owner: type, name: str, shown: Any) -> None:
    type.__setattr__(owner, name, _ClassGate(name, real_attribute(owner, name), shown))
    _keep_dir_true()


def show_on_module(module: ModuleType, name: str, make: Callable[[], Any] = lambda: ABSENT) -> None:
    if not gated_names(module):
        module.__class__ = _gated(type(module))
    setattr(type(module), name, _ModuleGate(name, make))
    _keep_dir_true()


def _gated(base: Any) -> type:
    def find(self: ModuleType, name: str) -> Any:
        if not (name in gated_names(self) and is_user()):
            if hasattr(base, "__getattr__"):
                return base.__getattr__(self, name)
            if "__getattr__" in vars(self):
                return vars(self)["__getattr__"](name)
        raise AttributeError(f"module '{self.__name__}' has no attribute '{name}'")

    def list_names(self: ModuleType) -> Any:
        return {*base.__dir__(self), *(name for name in gated_names(self) if is_user() and hasattr(self, name))}

    members = {"__module__": base.__module__, "__getattr__": frameless(find), "__dir__": list_names}
    return type(base.__name__, (base,), members)


def _keep_dir_true() -> None:
    """`dir` would list a gate whether or not it lets the caller through."""
    plain = builtins.dir
    if not isinstance(plain, BuiltinFunctionType):
        return

    def listing(*value: Any) -> List[str]:
        if not value:
            return sorted(sys._getframe(1).f_locals)
        kind = value[0] if isinstance(value[0], type) else type(value[0])
        gated: Set[str] = set().union(*map(gated_names, kind.__mro__))
        return [name for name in plain(*value) if name not in gated or hasattr(value[0], name)]

    for attribute in functools.WRAPPER_ASSIGNMENTS:
        with contextlib.suppress(AttributeError):
            setattr(listing, attribute, getattr(plain, attribute))
    builtins.dir = listing
