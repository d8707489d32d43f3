"""Whether a repair could know, from the broken script and its trace, what a breakage took away."""

import ast
import re
from collections import Counter
from collections.abc import Iterator

from rapidfuzz import fuzz

from mendgym.drift.catalogue import catalogue
from mendgym.drift.syntax import Script

_ALIKE = 70
_FILLER = frozenset({"per", "num", "use", "to", "is", "with"})


def lost_value(working: Script, broken: Script, error: str) -> str | None:
    """The first setting that is gone for good, if any. `error` is the trace's last line."""
    gone, come = Counter(_settings(working)), Counter(_settings(broken))
    gone, come = gone - come, come - gone
    new_names, new_text = [name for name, _ in come], " ".join(f"{name} {value}" for name, value in come)
    for name, value in gone:
        if name not in new_names and name not in error and not any(_same_setting(name, other) for other in new_names):
            return f"the argument name {name}"
        for literal in _literals(value):
            if not _can_be_read(literal, new_text):
                return f"the value {literal!r} of {name}"
    return None


def _settings(script: Script) -> Iterator[tuple[str, str]]:
    """Each keyword argument that holds no other, with its value."""
    for node in script.nodes:
        if isinstance(node, ast.keyword) and node.arg:
            inner = list(ast.walk(node.value))
            reads_columns = re.search("column|field", node.arg)  # the data set still shows its columns
            nested = any(isinstance(other, ast.Call | ast.Subscript | ast.Lambda) for other in inner)
            yield node.arg, "..." if reads_columns or nested else ast.unparse(node.value)


def _literals(code: str) -> Iterator[object]:
    """A switch can be worked out from its name, and a variable is still in the script. Numbers and strings cannot."""
    for node in ast.walk(ast.parse(code, mode="eval")):
        if (
            isinstance(node, ast.Constant)
            and isinstance(node.value, str | int | float)
            and not isinstance(node.value, bool)
        ):
            yield node.value


def _can_be_read(literal: object, text: str) -> bool:
    if isinstance(literal, str):
        wanted, words = literal.lower(), re.findall(r"[\w/-]+", text.lower())
        return any(
            (len(wanted) > 2 and wanted in word) or word.startswith(wanted) or fuzz.ratio(wanted, word) >= _ALIKE
            for word in words
        )
    numbers = re.findall(r"(?<![\w.])\d+\.?\d*(?:e[-+]?\d+)?", text)
    return any(float(number) == literal for number in numbers)


def _same_setting(name: str, other: str) -> bool:
    """The two are a real rename, or share a word, or one abbreviates the other."""
    if any({name, other} == {change.now, change.before} for change in catalogue()):
        return True
    ours, theirs = (text.lower().split("_") for text in (name, other))
    initials = {"".join(word[:1] for word in words) for words in (ours, theirs) if len(words) > 1}
    return bool(set(ours) & set(theirs) - _FILLER or initials & {name, other}) or fuzz.ratio(name, other) >= _ALIKE
