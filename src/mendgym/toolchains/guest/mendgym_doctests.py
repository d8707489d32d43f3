"""Put a task's doctests back into a patched file. Grading calls this, and exported tasks carry it as a program."""

import io
import json
import re
import sys
import tokenize
from collections import defaultdict
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any, Collection, Dict, Iterator, List, NamedTuple, Optional, Tuple

PROMPT = ">>> "
_LAYOUT = (tokenize.NL, tokenize.COMMENT)


class Docstring(NamedTuple):
    """Its place in a module, in characters. Where there is none, the empty place at which it would start."""

    owner: str
    """The dotted name of its class or function, and empty for the module's own."""
    start: int
    end: int
    separator: str = ""
    """What must follow a docstring that is put in the empty place."""


class ModuleDoctests(NamedTuple):
    """The doctests that a module must have, whatever a patch did to it."""

    docstrings: Dict[str, List[str]]
    """By owner, the source text of its docstring and of its namesakes'."""
    may_stay: Dict[str, List[str]]
    """By owner, examples that are not replaced if the patch leaves them so."""
    needed: Dict[str, str]
    """By owner, the doctests that must run even if the patch takes their function away."""
    table: Dict[str, str]
    """The literals that belong in doctest's own `__test__`, by key."""

    def restored(self, module: Optional[str]) -> Optional[str]:
        if module is None:
            return None
        kept = {owner for owner, found in examples_in(module).items() if found == self.may_stay.get(owner)}
        text = with_docstrings(module, self.docstrings, kept)
        present = doctests_in(text).keys() | kept
        table = {**{owner: doctest for owner, doctest in self.needed.items() if owner not in present}, **self.table}
        if not table:
            return text
        entries = ", ".join(f"{name!r}: {literal}" for name, literal in table.items())
        return f"{text}\n__test__ = dict(globals().get('__test__') or {{}}, **{{{entries}}})\n"


class TextDoctests(NamedTuple):
    """A text file with doctests, which is put back whole."""

    text: str
    may_stay: Optional[str]
    """Another text that is as good."""

    def restored(self, text: Optional[str]) -> Optional[str]:
        return text if text and text == self.may_stay else self.text


def docstrings_by_owner(module: str) -> Dict[str, List[str]]:
    texts = defaultdict(list)
    for found in docstrings(module):
        texts[found.owner].append(module[found.start : found.end])
    return dict(texts)


def doctests_in(module: str) -> Dict[str, str]:
    """By its owner, the source text of each docstring that holds a doctest."""
    return {owner: text for owner, texts in docstrings_by_owner(module).items() for text in texts if PROMPT in text}


def examples_in(module: str) -> Dict[str, List[str]]:
    """By owner, each docstring from its first example on."""
    owned = docstrings_by_owner(module).items()
    return {owner: [text.partition(PROMPT)[2] for text in texts] for owner, texts in owned}


def with_docstrings(module: str, texts: Dict[str, List[str]], kept: Collection[str] = ()) -> str:
    """The module, with each of these docstrings that holds a doctest. Owners in `kept` get none."""
    ours: Dict[str, List[Docstring]] = defaultdict(list)
    for found in docstrings(module):
        if found.owner not in kept:
            ours[found.owner].append(found)
    edits = [edit for owner, places in ours.items() for edit in _paired(places, texts.get(owner, []))]
    for place, text in sorted(edits, key=lambda edit: edit[0].start, reverse=True):
        module = module[: place.start] + text + place.separator + module[place.end :]
    return module


def _paired(places: List[Docstring], texts: List[str]) -> List[Tuple[Docstring, str]]:
    """Namesakes are paired in order. If a patch has added or removed one, each gets the last doctest."""
    with_doctests = [text for text in texts if PROMPT in text]
    if len(places) == len(texts):
        return [(place, text) for place, text in zip(places, texts) if text in with_doctests]
    return [(place, with_doctests[-1]) for place in places] if with_doctests else []


def docstrings(module: str) -> Iterator[Docstring]:
    """One for the module, and one for each class and function. Tokens suffice, so any Python's syntax will do."""
    line_starts = [0, *accumulate(len(line) + 1 for line in module.split("\n"))]
    owners: List[Tuple[int, str]] = []  # each enclosing definition's column and name
    awaited: Optional[str] = ""  # the owner whose body starts with the next statement

    def offset(position: Tuple[int, int]) -> int:
        return line_starts[position[0] - 1] + position[1]

    def opening(owner: str, statement: List[tokenize.TokenInfo], separator: str) -> Docstring:
        start = offset(statement[0].start)
        if all(token.type == tokenize.STRING for token in statement):
            return Docstring(owner, start, offset(statement[-1].end))
        return Docstring(owner, start, start, separator)

    for statement in _statements(module):
        first, words = statement[0], [token.string for token in statement]
        if awaited is not None:
            yield opening(awaited, statement, "\n" + first.line[: first.start[1]].lstrip("\ufeff"))
        awaited = None
        owners = [(column, name) for column, name in owners if column < first.start[1]]
        header = re.match(r"(?:async def|def|class) (\w+)", " ".join(words[:3]))
        if not header:
            continue
        owners.append((first.start[1], header[1]))
        owner = ".".join(name for _, name in owners)
        body = statement[_header_length(words) :]
        if body:
            yield opening(owner, body, "; ")
        else:
            awaited = owner


def _statements(module: str) -> Iterator[List[tokenize.TokenInfo]]:
    """The tokens of each logical line, as far as the module can be read. Python would not load the rest."""
    statement: List[tokenize.TokenInfo] = []
    with suppress(tokenize.TokenError, SyntaxError):
        for token in tokenize.generate_tokens(io.StringIO(module, newline="\n").readline):
            if token.type == tokenize.NEWLINE and statement:
                yield statement
                statement = []
            elif token.type not in _LAYOUT and token.string.strip("\ufeff \t\r\n\f"):
                statement.append(token)


def _header_length(words: List[str]) -> int:
    """How many tokens a definition has up to the colon that starts its body."""
    depth = 0
    for count, word in enumerate(words, 1):
        depth += (word in ("(", "[", "{")) - (word in (")", "]", "}"))
        if word == ":" and not depth:
            return count
    return len(words)


def restore_files(fields_by_path: Dict[str, List[Any]]) -> None:
    """In the working folder. Each path has the fields of its `ModuleDoctests` or `TextDoctests`."""
    for name, fields in fields_by_path.items():
        path, doctests = Path(name), (ModuleDoctests if name.endswith(".py") else TextDoctests)(*fields)
        patched = path.read_bytes().decode("utf-8", "surrogateescape") if path.is_file() else None
        restored = doctests.restored(patched)
        if restored is not None and restored != patched:
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_symlink():
                path.unlink()
            path.write_bytes(restored.encode("utf-8", "surrogateescape"))


if __name__ == "__main__":
    restore_files(json.load(sys.stdin))
