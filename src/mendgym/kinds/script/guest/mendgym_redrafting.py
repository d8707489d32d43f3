"""Rewrite a library's source so that it reads as that of a new release. Every line keeps its number."""

import ast
import inspect
import io
import re
from typing import Any, Dict, Iterator, List, Optional, Tuple

_EXPORTS = re.compile(r"(?ms)^__all__\s*=.*?[\])]")


def line_of_class(lines: List[str], name: str) -> Optional[int]:
    return next((at for at, line in enumerate(lines) if re.match(rf"\s*class {name}\b", line)), None)


def rename_definition(lines: List[str], start: int, old: str, new: str) -> None:
    """Of the function at this line, with its uses on `self`. Without a new name, it is taken out."""
    block = _block_at(lines, start)
    if not new:
        lines[start : start + len(block)] = ["\n"] * len(block)
        return
    lines[start : start + len(block)] = [re.sub(rf"(?<=\bdef ){old}\b", new, line) for line in block]
    lines[:] = [re.sub(rf"(?<=\bself\.){old}(?=\()", new, line) for line in lines]


def rename_global(lines: List[str], old: str, new: str, *, keeps_exports: bool) -> None:
    """A plain word is renamed only where it is defined, imported or listed, since it may mean anything elsewhere."""
    text = "".join(lines)
    is_plain_word = old.islower() and "_" not in old
    pattern = rf"""(?:(?<=def )|(?<=import )|(?<= as )|(?<=["'])){old}\b""" if is_plain_word else rf"\b{old}\b"
    exports = _EXPORTS.search(text) if keeps_exports else None
    kept = range(*exports.span()) if exports else range(0)
    renamed = re.sub(pattern, lambda word: old if word.start() in kept else new, text)
    lines[:] = io.StringIO(renamed).readlines()


def stop_exporting(lines: List[str], name: str) -> None:
    """Take the name out of a package's imports and lists of names."""
    item = rf"""(?:(?<![\w.]){name}(?: as {name})?|"{name}")"""
    for at, line in enumerate(lines):
        if re.fullmatch(rf"\s*(?:from \S+ import {item}|{item},)\s*(?:#.*\s)?", line):
            lines[at] = "\n"
        elif re.match(r"""\s*(?:from \S+ import |"|__all__)""", line):
            lines[at] = re.sub(rf"{item}, |, {item}(?![\w.])|{item}(?=\])", "", line)


def change_parameter(lines: List[str], start: int, change: Dict[str, Any]) -> None:
    """Give a parameter of the function at this line, or a field of the class, another name or default."""
    block = _block_at(lines, start)
    is_indented = "".join(block)[:1].isspace()
    tree = ast.parse("if True:\n" * is_indented + "".join(block))
    name = change.get("parameter") or change["old"]
    values = (change["old"], change["new"]) if change["do"] == "default" else change.get("values")
    edits = list(_new_defaults(tree, name, *values)) if values else []
    if change["do"] == "argument":
        edits += [(node, len(name), change["new"]) for node in ast.walk(tree) if _is_variable(node, name)]
    for node, width, text in sorted(edits, key=lambda edit: -edit[0].col_offset):
        at = node.lineno - 1 - is_indented
        line = block[at].encode()
        block[at] = (line[: node.col_offset] + text.encode() + line[node.col_offset + width :]).decode()
    lines[start : start + len(block)] = [_described(line, name, change) for line in block]


def _block_at(lines: List[str], start: int) -> List[str]:
    """The definition that starts there. Empty if another change has taken it out."""
    return list(inspect.getblock(lines[start:])) if lines[start].strip() else []


def _is_variable(node: ast.AST, name: str) -> bool:
    return (isinstance(node, ast.arg) and node.arg == name) or (isinstance(node, ast.Name) and node.id == name)


def _new_defaults(tree: ast.AST, name: str, old: str, new: str) -> Iterator[Tuple[Any, int, str]]:
    node: Any
    for default in _defaults(tree, name):
        for node in ast.walk(default):
            is_old = isinstance(node, ast.Constant) and repr(node.value) == old
            if is_old and node.lineno == node.end_lineno:
                yield node, node.end_col_offset - node.col_offset, new.replace("'", '"')
                return


def _defaults(tree: ast.AST, name: str) -> Iterator[ast.AST]:
    for node in ast.walk(tree):
        if isinstance(node, ast.AnnAssign) and node.value and _is_variable(node.target, name):
            yield node.value
        elif isinstance(node, ast.arguments):
            pairs = [*zip(node.args[::-1], node.defaults[::-1]), *zip(node.kwonlyargs, node.kw_defaults)]
            yield from (default for parameter, default in pairs if default and parameter.arg == name)


def _described(line: str, name: str, change: Dict[str, Any]) -> str:
    """A line of a docstring, as it would be after the change."""
    if change["do"] == "default":
        return re.sub(rf"^(\s*{name} \(.*defaults to )[^)]*", lambda found: found[1] + change["new"], line)
    return re.sub(rf"(?<=`){name}(?=`)|^(\s+){name}(?= \()", lambda found: (found[1] or "") + change["new"], line)
