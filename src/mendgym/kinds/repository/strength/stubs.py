"""Patches that have a fix's interface and none of its behaviour. Tests that demand the behaviour reject them.

Both stubs are the base code with the fix's new names, whose functions do nothing. In the first, the functions that the
fix changes keep their old bodies, and ignore their new parameters. In the second, those functions do nothing either.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tree_sitter import Node

from mendgym.kinds.repository.strength.changes import ChangedFile, ChangedFunction
from mendgym.kinds.repository.strength.declarations import edited, emptied, new_declarations, words_of
from mendgym.languages.assertions import Edit, text_of
from mendgym.languages.functions import Function, is_docstring, nodes_in, parse, parts_of, shapes_of, statements_in

NEW_NAMES = "the base code with the fix's new names, whose functions do nothing, and with its new parameters ignored"
EMPTY_BODIES = "the functions that the fix changes or adds, with bodies that do nothing"

_WORDS_OF_IMPORTS = {"as", "const", "crate", "from", "import", "self", "static", "super", "type", "use"}
_EMPTY_VALUE = r"""None|null|undefined|nil|[Ff]alse|0(\.0)?|""|''|\(\)|\[\]|\{\}|Ok\(\(\)\)|\w+::(new|default)\(\)"""
_DOES_NOTHING = re.compile(
    rf"(pass|\.\.\.|del [\w, ]+|(let )?_ = \w+|void \w+|return|(return )?({_EMPTY_VALUE})(, ({_EMPTY_VALUE}))*"
    r"|raise NotImplementedError.*|(unimplemented|todo)!\(.*\)|throw new UnsupportedOperationException.*);?"
)


class Stub(NamedTuple):
    description: str
    texts: dict[str, str]
    """By path, the files in which it differs from the base."""


def stubs_of(files: Sequence[ChangedFile]) -> list[Stub]:
    """None if the fix is no more than a stub itself, as an export, an alias, a constant or an ignored parameter is."""
    changed = (function for file in files for function in file.functions)
    if not any(function.has_new_code and _does_something(function.new) for function in changed):
        return []
    called = _called_by_changed_code(files)
    versions = {
        NEW_NAMES: [_stub_text(file, _parameter_edits(file, called)) for file in files],
        EMPTY_BODIES: [_stub_text(file, _emptying_edits(file)) for file in files],
    }
    stubs: list[Stub] = []
    for description, version in versions.items():
        texts = {file.path: text for file, text in zip(files, version, strict=True) if text != file.base}
        if texts and all(texts != stub.texts for stub in stubs):
            stubs.append(Stub(description, texts))
    return stubs


def _does_something(function: Function) -> bool:
    body = function.body
    statements = statements_in(body, shapes_of(function.path)) or [body]
    return not all(is_docstring(statement) or _DOES_NOTHING.fullmatch(_bare(statement)) for statement in statements)


def _bare(statement: Node) -> str:
    is_empty_block = text_of(statement).startswith("{") and not parts_of(statement)
    return "{}" if is_empty_block else " ".join(text_of(statement).split())


def _called_by_changed_code(files: Sequence[ChangedFile]) -> set[str]:
    """The words in the old bodies of the changed functions."""
    old = (function.old for file in files for function in file.functions if function.old)
    return words_of(" ".join(text_of(function.body) for function in old))


def _parameter_edits(file: ChangedFile, called: set[str]) -> Iterator[Edit]:
    """In a compiled language, a function that the old code calls keeps its parameters, or nothing would compile."""
    for function in file.functions:
        if shapes_of(file.path).is_dynamic or function.new.name not in called:
            yield from _new_parameters(function)


def _emptying_edits(file: ChangedFile) -> Iterator[Edit]:
    for function in file.functions:
        if function.old and function.has_new_code:
            old = function.old.node
            yield Edit(old.start_byte, old.end_byte, emptied(function.new.node, file.gold, file.path))
        else:
            yield from _new_parameters(function)


def _stub_text(file: ChangedFile, to_functions: Iterable[Edit]) -> str:
    """The base text with these edits to its functions, the fix's new names, and the imports that both need."""
    declared = new_declarations(file)
    edits = [*declared.edits, *to_functions]
    code = [edit for edit in edits if edit not in declared.imports]
    if not code:
        return file.base
    unused = _unused_imports(file, declared.imports, code)
    text = edited(file.base, (edit for edit in edits if edit not in unused))
    with_imports = shapes_of(file.path).stubbing.with_imports
    return with_imports(text, file.gold) if with_imports else text


def _unused_imports(file: ChangedFile, imports: set[Edit], code: Sequence[Edit]) -> set[Edit]:
    """An import is used if it brings in a name which the new code has, and which the base code lacks."""
    if not imports:
        return set()
    known = {text_of(node) for node in nodes_in(parse(file.path, file.base)) if "identifier" in node.type}
    needed = words_of(" ".join(edit.text for edit in code)) - known - _WORDS_OF_IMPORTS
    return {edit for edit in imports if words_of(edit.text).isdisjoint(needed)}


def _new_parameters(function: ChangedFunction) -> Iterator[Edit]:
    """An old parameter keeps its text where it can have a default value, since a new default is behaviour."""
    old = function.old and function.old.node.child_by_field_name("parameters")
    new = function.new.node.child_by_field_name("parameters")
    if not (old and new and _count(new) > _count(old)):
        return
    kept = {}
    if shapes_of(function.new.path).is_dynamic:
        kept = {_name_of(parameter): text_of(parameter) for parameter in parts_of(old)}
    parameters = (kept.get(_name_of(parameter), text_of(parameter)) for parameter in parts_of(new))
    yield Edit(old.start_byte, old.end_byte, f"({', '.join(parameters)})")


def _count(parameters: Node) -> int:
    """In Go, several names can share one type."""
    return sum(len(part.children_by_field_name("name")) or 1 for part in parts_of(parameters))


def _name_of(parameter: Node) -> str:
    return re.split(r"[?:=]", text_of(parameter))[0].strip()
