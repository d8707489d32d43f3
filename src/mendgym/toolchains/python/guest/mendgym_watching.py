"""Trace the project while a test runs: watch some of its lines, and vary what some of its functions are given."""

import dis
import gc
import os
import sys
from collections import deque
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, Dict, List, Set

from mendgym_observer import Observer

_CALLS_PER_CHECK = 8
_MOST_OBJECTS = 150  # of one call
_NO_DATA = (type, ModuleType, FunctionType, CodeType, FrameType)


def trace(watch: "LineWatch", functions: List[List[str]], observer: Observer) -> None:
    """From now on. `functions` holds the path and the name of each function whose parameters the observer may vary."""
    varied = {(os.path.abspath(path), name) for path, name in functions}

    def on_call(frame: Any, *_: Any) -> Any:
        if (frame.f_code.co_filename, frame.f_code.co_name) in varied:
            _vary_parameters(frame.f_locals, observer)
        return watch.on_call(frame)

    if varied or watch.lines:
        sys.settrace(on_call)


def _vary_parameters(variables: Any, observer: Observer) -> None:
    """An object's own attributes count too. Python takes over what a trace function writes to a frame's variables."""
    for name, value in list(variables.items()):
        variables[name] = observer.parameter(value)
        if not issubclass(type(value), _NO_DATA) and type(value).__dictoffset__:
            attributes = object.__getattribute__(value, "__dict__")
            attributes.update({key: observer.parameter(held) for key, held in attributes.items()})


class LineWatch:
    """Notes whether any of some lines runs, and which values reach their functions."""

    def __init__(self, lines: Dict[str, List[int]], observer: Observer) -> None:
        self.has_run = False
        self.lines = {os.path.abspath(path): set(numbers) for path, numbers in lines.items()}
        self._observer = observer
        self._is_watched: Dict[CodeType, bool] = {}
        self._calls: Dict[int, int] = {}

    def on_call(self, frame: Any) -> Any:
        code = frame.f_code
        lines = self.lines.get(code.co_filename)
        if not lines:
            return None
        if code not in self._is_watched:
            self._is_watched[code] = any(line in lines for _, line in dis.findlinestarts(code))
        if not self._is_watched[code]:
            return None
        checks = len(self._observer.checks)
        self._calls[checks] = self._calls.get(checks, 0) + 1
        if self._calls[checks] <= _CALLS_PER_CHECK and self._observer.notes_inputs:
            self._note_values(list(frame.f_locals.values()))
        return None if self.has_run else self._on_line

    def _on_line(self, frame: Any, event: str, _: Any) -> Any:
        if event == "line" and frame.f_lineno in self.lines[frame.f_code.co_filename]:
            self.has_run = True
        return None if self.has_run else self._on_line

    def _note_values(self, arguments: List[Any]) -> None:
        """Note the strings and numbers in the arguments, the nearest first. No code of theirs runs for that."""
        waiting = deque(arguments)
        visited: Set[int] = set()
        while waiting and len(visited) < _MOST_OBJECTS:
            value = waiting.popleft()
            kind = type(value)
            if id(value) in visited or issubclass(kind, _NO_DATA):
                continue
            visited.add(id(value))
            if kind in (str, bytes, int, float):
                self._observer.reached(value)
            else:
                parts = [*value.values(), *value] if kind is dict else gc.get_referents(value)
                waiting.extend(parts[:_MOST_OBJECTS])
