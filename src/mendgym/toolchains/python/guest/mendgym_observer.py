"""Watch one test: replace one of its inputs, and note the values that its assertions see.

An input is a word or a number, written as text. The input "20" stands for 20, -20 and 20.0, and for the digits in
"20 items". It is replaced wherever it occurs, also inside lists, tuples, sets and dictionaries.
"""

import hashlib
import os
import re
import tempfile
from collections import Counter
from contextlib import contextmanager
from typing import Any, Callable, Dict, Iterator, List, Set, Tuple

Answer = Tuple[str, str]  # a value's text, and its shape

_INPUT = re.compile(r"[A-Za-z]+|(?<![A-Za-z0-9])[0-9]+|[0-9]+(?=[A-Za-z])")  # the 1 in "field1" is no number
_ADDRESS = re.compile(r"(?<=0x)[0-9a-f]{6,}|(?<=id=')\d+")
_IN_A_SHAPE = re.compile(r"\b(?:True|False|None)\b|[^\w\s.-]")
_MOST_CHECKS = 150
_MOST_INPUTS = 4_000
_MOST_ITEMS = 500
_MOST_DEPTH = 6
_SHOWN_CHARS = 60


class Observer:
    def __init__(self) -> None:
        self.answers: Dict[str, Answer] = {}
        """By site. "a.py:5 2" is how the assertion in that line ended the second time, and "a.py:5 2 0" an operand."""
        self.inputs: Dict[Tuple[str, int, str], None] = {}
        """In order: each input, how many checks had ended before it, and its role."""
        self.checks: List[str] = []
        """The sites of the assertions, in the order in which they ended."""
        self._is_on, self._is_inside, self._old, self._new = False, False, "", ""
        self._left_alone: Set[str] = set()
        self._visits: Dict[str, int] = Counter()
        self._open: List[str] = []
        self._own_folders = re.compile(rf"{re.escape(os.getcwd())}|{re.escape(tempfile.gettempdir())}(/[\w.-]+)+")

    def start(self, old: str, new: str, is_inside: bool) -> None:
        """From now on, replace the input `old` with `new`. If it is empty, note the inputs instead.

        With `is_inside` that happens only in `parameter`, and the test's own values stay as they are.
        """
        self._is_on, self._is_inside, self._old, self._new = True, is_inside, old, new

    def leave_alone(self, value: Any) -> None:
        """Count none of its words and numbers as an input."""
        self._left_alone.update(_INPUT.findall(str(value)))

    @property
    def notes_inputs(self) -> bool:
        return not self._old

    def literal(self, value: Any) -> Any:
        return value if self._is_inside else self._varied(value, "literal")

    def argument(self, value: Any) -> Any:
        return value if self._is_inside else self._varied(value, "argument")

    def parameter(self, value: Any) -> Any:
        """For a value that a function of the project is given."""
        return self._varied(value, "argument")

    def reached(self, value: Any) -> None:
        """Note a value that the watched code was given."""
        self._varied(value, "reached")

    @contextmanager
    def check(self, place: str, operands: int) -> Iterator[None]:
        """Note how an assertion ends, and let the test go on. Beyond `_MOST_CHECKS`, assertions work as ever."""
        self._visits[place] += 1
        is_noted = self._is_on and len(self.checks) < _MOST_CHECKS
        site = f"{place} {self._visits[place]}" if is_noted else ""
        self._open.append(site)
        ending = "passed"
        try:
            yield
        except BaseException as error:
            is_failure = isinstance(error, Exception) or type(error).__name__ == "Failed"  # as pytest raises
            if not (is_noted and is_failure):
                raise
            ending = raised(type(error))
        finally:
            self._open.remove(site)
        if is_noted:
            self.checks.append(site)
            for missing in (site, *(f"{site} {number}" for number in range(operands))):
                self.answers.setdefault(missing, (ending, ending))

    def seen(self, number: int, value: Any) -> Any:
        if self._open and self._open[-1]:
            self.answers[f"{self._open[-1]} {number}"] = self._answer(value)
        return value

    def _answer(self, value: Any) -> Answer:
        """The text holds nothing that differs between runs. The shape is what is left without words and numbers."""
        text = self._own_folders.sub("...", _ADDRESS.sub("", _text_of(value, _MOST_DEPTH)))
        shape = " ".join([type(value).__name__, *sorted(set(_IN_A_SHAPE.findall(text)))])
        if len(text) > _SHOWN_CHARS:
            digest = hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest()
            text = f"{text[:_SHOWN_CHARS]}... ({digest[:8]})"
        return text, shape

    def _varied(self, value: Any, role: str) -> Any:
        def note(found: str) -> str:
            if len(self.inputs) < _MOST_INPUTS and found not in self._left_alone:
                self.inputs[found, len(self.checks), role] = None
            return found

        def replace(found: str) -> str:
            return self._new if found == self._old else found

        return _with_inputs(value, note if self.notes_inputs else replace, _MOST_DEPTH) if self._is_on else value


def raised(error: type) -> str:
    return f"raises {error.__name__}"


def _with_inputs(value: Any, change: Callable[[str], str], depth: int) -> Any:
    """The value with each input changed. It is the same object if none changes, or if it can be changed in place."""
    kind = type(value)
    if kind is str or kind is bytes:
        text = value if kind is str else value.decode("latin-1")
        changed = _INPUT.sub(lambda found: change(found.group()), text) if len(text) < 20_000 else text
        return value if changed == text else changed if kind is str else changed.encode("latin-1")
    if kind is int or kind is float:
        return _with_number(value, change)
    if kind not in (list, tuple, set, frozenset, dict) or not depth or len(value) > _MOST_ITEMS:
        return value
    old = list(value.items() if kind is dict else value)
    new = [_with_inputs(item, change, depth - 1) for item in old]
    if all(before is after for before, after in zip(old, new)):
        return value
    if kind is tuple or kind is frozenset:
        return kind(new)
    value.clear()  # the test may look at it after the call has changed it
    (value.extend if kind is list else value.update)(new)
    return value


def _with_number(value: Any, change: Callable[[str], str]) -> Any:
    size = abs(value)
    if not size < 1e30:  # which includes NaN
        return value
    old = str(int(size)) if size == int(size) else repr(size)
    new = change(old)
    if new == old:
        return value
    return -type(value)(new) if value < 0 else type(value)(new)


def _text_of(value: Any, depth: int) -> str:
    """Like `repr`, without the order of sets and dictionaries or the last digits of a float."""
    kind = type(value)
    if kind is float:
        return f"{value:.9g}"
    if depth and (kind is list or kind is tuple):
        return "[" + ", ".join(_text_of(item, depth - 1) for item in value[:_MOST_ITEMS]) + "]"
    if depth and kind in (set, frozenset, dict) and len(value) <= _MOST_ITEMS:
        items = value.items() if kind is dict else value
        return "{" + ", ".join(sorted(_text_of(item, depth - 1) for item in items)) + "}"
    try:
        return repr(value)
    except Exception:
        return f"<{kind.__name__}>"
