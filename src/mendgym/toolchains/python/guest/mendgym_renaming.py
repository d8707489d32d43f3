"""Rename what a test defines for itself, since such names are inputs too.

A test may declare the option "--color" for its own `def command(color)`, or load {"age": 3} into its own class with a
field `age`. The word can then change only in both places at once.
"""

import dis
import inspect
import re
from types import CodeType
from typing import Any, Iterator, List

_WORD = re.compile(r"[A-Za-z]+")
_TUPLES_OF_NAMES = ("co_names", "co_varnames", "co_freevars", "co_cellvars")


class OwnNames:
    """The names of the functions and classes inside a test function, of their parameters and of their fields."""

    def __init__(self, test: Any) -> None:
        self._function = inspect.unwrap(getattr(test, "__func__", test))
        code = getattr(self._function, "__code__", None)
        can_rename = code is not None and hasattr(code, "replace")  # since Python 3.8
        found = _defined_in(code) if can_rename else ()
        self._names = [name for name in dict.fromkeys(found) if name.isidentifier() and not name.startswith("__")]

    def words(self) -> List[str]:
        return [word for name in self._names for word in _WORD.findall(name)]

    def replace(self, old: str, new: str) -> None:
        renamed = {name: _WORD.sub(lambda word: new if word[0] == old else word[0], name) for name in self._names}

        def rename(value: Any) -> Any:
            if isinstance(value, CodeType):
                fields = {field: rename(getattr(value, field)) for field in (*_TUPLES_OF_NAMES, "co_consts", "co_name")}
                return value.replace(**fields)
            if isinstance(value, tuple):
                return tuple(map(rename, value))
            return renamed.get(value, value) if isinstance(value, str) else value

        if old in self.words():
            self._function.__code__ = rename(self._function.__code__)


def _defined_in(code: Any) -> Iterator[str]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield inner.co_name
            parameters = inner.co_varnames[: inner.co_argcount + inner.co_kwonlyargcount]
            yield from (name for name in parameters if name not in ("self", "cls"))
            if not inner.co_flags & inspect.CO_OPTIMIZED:  # a class's body
                yield from (step.argval for step in dis.get_instructions(inner) if step.opname == "STORE_NAME")
            yield from _defined_in(inner)
