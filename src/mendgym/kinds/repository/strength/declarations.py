"""Add a fix's new names to the base code, and nothing else of the fix.

A new function, class, constant or export is copied, with the bodies of its functions emptied. A changed type is taken
whole. Whatever else the fix does outside functions, such as changing a constant, is behaviour, and is left out.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tree_sitter import Node

from mendgym.encoding import decode, encode
from mendgym.kinds.repository.strength.changes import ChangedFile
from mendgym.languages import language_of
from mendgym.languages.assertions import Edit, text_of
from mendgym.languages.functions import LEADS_IN, leading_nodes, nodes_in, parse, parts_of, shapes_of

_WRAPPERS = (
    *("decorated_definition", "export_statement", "expression_statement"),
    *("lexical_declaration", "variable_declaration", "var_declaration"),
)
_ASSIGNMENTS = ("assignment", "assignment_expression")
_NAME_FIELDS = ("name", "left", "key", "property")


class Declarations(NamedTuple):
    edits: list[Edit]
    """To the base text, in the gold's order."""
    imports: set[Edit]
    """Those of them that are wanted only where the stub uses what they bring in."""


def new_declarations(file: ChangedFile) -> Declarations:
    merger = _Merger(file)
    merger.merge(parse(file.path, file.base), parse(file.path, file.gold))
    return merger.found


def emptied(node: Node, text: str, path: str, start: int | None = None) -> str:
    """The part of a file's text from `start` to the node's end, with an empty body for each function in the node."""
    shapes, edits, waiting = shapes_of(path), [], [node]
    while waiting:
        inner = waiting.pop()
        if inner.type in shapes.functions and (body := inner.child_by_field_name("body")):
            edits.append(Edit(body.start_byte, body.end_byte, shapes.stubbing.empty_body(inner)))
        else:
            waiting += inner.named_children
    return edited(text, edits, node.start_byte if start is None else start, node.end_byte)


def edited(text: str, edits: Iterable[Edit], start: int = 0, end: int | None = None) -> str:
    """The text's bytes from `start` to `end`, edited. Insertions at one place keep their order."""
    data, pieces, done = encode(text), [], start
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        if edit.start >= done:  # otherwise an earlier edit has replaced its place
            pieces += [data[done : edit.start], encode(edit.text)]
            done = edit.end
    return decode(b"".join([*pieces, data[done:end]]))


def words_of(text: str) -> set[str]:
    return set(re.findall(r"[\w$]+", text))


class _Merger:
    def __init__(self, file: ChangedFile) -> None:
        self._file, self._shapes = file, shapes_of(file.path)
        self.found = Declarations([], set())

    def merge(self, base: Node, gold: Node) -> None:
        """Go through the members of a file, a class or a group. A new one goes after the same member as in the gold."""
        old_members, new_members = _members(base), _members(gold)
        old_by_text = {member.text: member for member in old_members}
        new_texts = {member.text for member in new_members}
        unpaired = [member for member in old_members if member.text not in new_texts]
        previous = None
        for member in new_members:
            old = old_by_text.get(member.text)
            if not old and (old := self._counterpart(member, unpaired)):
                unpaired.remove(old)
                self._update(old, member)
            elif not old and self._is_wanted(member, gold):
                self._add(member, self._insertion(member, base, previous))
            previous = old or previous

    def _counterpart(self, member: Node, candidates: Sequence[Node]) -> Node | None:
        """The base's member of the same name, or else the import or export to which this one only adds names."""
        alike = [other for other in candidates if _core(other).type == _core(member).type]
        if not self._is_import(member) and (name := _name_of(member)):
            return next((other for other in candidates if _name_of(other) == name), None)
        words = words_of(text_of(member))
        return next((other for other in alike if words_of(text_of(other)) <= words), None)

    def _update(self, old: Node, new: Node) -> None:
        if self._is_import(new) or self._is_interface(new):
            self._add(new, Edit(_start_of(old), old.end_byte, self._stub_of(new)))
            return
        old_holder, new_holder = self._holder_in(old), self._holder_in(new)
        if old_holder and new_holder:
            self.merge(old_holder, new_holder)

    def _is_wanted(self, member: Node, holder: Node) -> bool:
        """The entries of an object are behaviour, unless they are functions or names that it exports."""
        if holder.type == "object":
            has_function = any(node.type in self._shapes.functions for node in nodes_in(member))
            return has_function or "identifier" in (member.child_by_field_name("value") or member).type
        return self._is_import(member) or self._is_interface(member) or bool(_name_of(member))

    def _insertion(self, member: Node, base: Node, previous: Node | None) -> Edit:
        line_start = encode(self._file.gold)[: member.start_byte].rpartition(b"\n")[2]
        indentation = decode(line_start) if line_start.isspace() else ""
        separator = f"{',' if base.type == 'object' else ''}\n{indentation}"
        if previous:
            return Edit(previous.end_byte, previous.end_byte, separator + self._stub_of(member))
        opening = _opening_of(base)
        start = opening.end_byte if opening else base.start_byte
        return Edit(start, start, self._stub_of(member) + separator)

    def _stub_of(self, member: Node) -> str:
        return emptied(member, self._file.gold, self._file.path, _start_of(member))

    def _holder_in(self, member: Node) -> Node | None:
        """The node that holds its own members, if it is a class or a group."""
        core = _core(member)
        value = core.child_by_field_name("value") or core.child_by_field_name("right") or core
        if value.type not in (*self._shapes.owners, *self._shapes.stubbing.groups):
            return None
        return value.child_by_field_name("body") or (value if _opening_of(value) else None)

    def _add(self, member: Node, edit: Edit) -> None:
        """What a package's own file imports, it also exports."""
        exports_all = self._file.path.rpartition("/")[2] == language_of(self._file.path).folder_file
        self.found.edits.append(edit)
        if self._is_import(member) and not (exports_all or self._is_interface(member)):
            self.found.imports.add(edit)

    def _is_import(self, member: Node) -> bool:
        pattern = self._shapes.stubbing.private_import
        return bool(pattern and pattern.match(text_of(member)))

    def _is_interface(self, member: Node) -> bool:
        return bool(self._shapes.stubbing.interface.match(text_of(member)))


def _members(holder: Node) -> list[Node]:
    return [part for part in parts_of(holder) if part.type not in LEADS_IN]


def _opening_of(holder: Node) -> Node | None:
    return next((child for child in holder.children if child.type in ("{", "(")), None)


def _start_of(member: Node) -> int:
    return [*leading_nodes(member), member][0].start_byte


def _core(member: Node) -> Node:
    """The declaration inside whatever exports or decorates it."""
    while member.type in _WRAPPERS and (inner := _members(member)):
        if member.type == "expression_statement" and inner[0].type not in _ASSIGNMENTS:
            break
        member = inner[0]
    return member


def _name_of(member: Node) -> str:
    """What it declares. Empty for a statement that only does something. A Go group goes by its first name."""
    core = _core(member)
    if core.type in ("const_declaration", "var_spec_list", "type_declaration"):
        return next(map(_name_of, parts_of(core)), "")
    if declarator := core.child_by_field_name("declarator"):  # a field in Java
        return _name_of(declarator)
    if core.type in ("method_declaration", "constructor_declaration") and not core.child_by_field_name("receiver"):
        types = (
            text_of(part.child_by_field_name("type")) for part in nodes_in(core) if part.type == "formal_parameter"
        )
        return f"{text_of(core.child_by_field_name('name'))}({', '.join(types)})"  # which tells overloads apart
    if core.type == "package_declaration":
        return "package"
    if core.type == "impl_item":
        return " for ".join(text_of(core.child_by_field_name(field)) for field in ("trait", "type"))
    if core.type == "shorthand_property_identifier":
        return text_of(core)
    if text_of(member).startswith("export default"):
        return "default"
    if core.type.startswith("for_"):  # its `left` is the loop's variable
        return ""
    name = next(filter(None, map(core.child_by_field_name, _NAME_FIELDS)), None)
    receiver_type = re.findall(r"\w+", text_of(core.child_by_field_name("receiver")))[-1:]
    return ".".join([*receiver_type, text_of(name)])
