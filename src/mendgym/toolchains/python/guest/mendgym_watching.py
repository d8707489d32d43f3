"""Watch some lines of the project while a test runs: whether they run, and which values their functions are given."""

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


class LineWatch:
    """It watches from the moment that it is made."""

    def __init__(self, lines: Dict[str, List[int]], observer: Observer) -> None:
        self.has_run = False
        self._lines = {os.path.abspath(path): set(numbers) for path, numbers in lines.items()}
        self._observer = observer
        self._is_watched: Dict[CodeType, bool] = {}
        self._calls: Dict[int, int] = {}
        if lines:
            sys.settrace(self._on_call)

    def _on_call(self, frame: Any, *_: Any) -> Any:
        code = frame.f_code
        lines = self._lines.get(code.co_filename)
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
        if event == "line" and frame.f_lineno in self._lines[frame.f_code.co_filename]:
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
