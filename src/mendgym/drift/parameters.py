"""The kinds of parameter that a primitive may take. None of them can hold a call, or any other free code."""

import ast
import keyword
import re
from collections.abc import Callable
from typing import NamedTuple

from mendgym.drift.syntax import Script

MAX_CHARS = 80
_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_DOTTED = rf"{_NAME}(\.{_NAME})*"
_STEP = rf"""(\.{_NAME}|\[-?[0-9]{{1,4}}\]|\["[A-Za-z0-9_ -]+"\]|\['[A-Za-z0-9_ -]+'\])"""
_WORDS = r"[A-Za-z0-9_][A-Za-z0-9_ ./-]*"
_JSON_CONSTANTS = {"true": "True", "false": "False", "null": "None"}


class ParameterKind(NamedTuple):
    meaning: str
    pattern: str
    check: Callable[[str], bool] = lambda text: True

    def accepts(self, text: str) -> bool:
        return len(text) <= MAX_CHARS and bool(re.fullmatch(self.pattern, text)) and self.check(text)


def _no_keywords(text: str) -> bool:
    return not any(map(keyword.iskeyword, re.sub(r"\[.*?\]", "", text).split(".")))


def _is_literal(text: str) -> bool:
    try:
        ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return False
    return "#" not in text  # a comment would swallow the rest of the line


def _is_value(text: str) -> bool:
    return not text or _is_literal(text) or bool(re.fullmatch(f"{_WORDS}|{_NAME}{_STEP}*", text))


KINDS = {
    "name": ParameterKind("an identifier", _NAME, _no_keywords),
    "successor": ParameterKind("an identifier, or empty if there is none", f"({_NAME})?", _no_keywords),
    "dotted": ParameterKind("a name, or names joined by dots", _DOTTED, _no_keywords),
    "column": ParameterKind("a column name", _WORDS),
    "value": ParameterKind("a literal, a word, a variable or an access path; may be empty", r"[ -\[\]-~]*", _is_value),
    "access": ParameterKind(
        'an access path such as .logits, [0] or ["input_ids"]', f"({_NAME})?{_STEP}*", _no_keywords
    ),
}


def value_code(text: str, script: Script) -> str:
    """A value as Python. A bare word is the script's variable if it has one, and otherwise a string."""
    text = _JSON_CONSTANTS.get(text, text).strip()
    if _is_literal(text):
        is_bare_tuple = isinstance(ast.literal_eval(text), tuple) and not text.startswith("(")
        return f"({text})" if is_bare_tuple else text
    path = re.fullmatch(f"({_NAME}){_STEP}*", text)
    return text if path and path[1] in script.names else '"' + text.replace('"', "'") + '"'
