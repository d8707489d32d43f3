"""What a source file defines for other code to use, and how each is declared. No body is ever part of that."""

import inspect
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from tree_sitter import Node

from mendgym.encoding import decode
from mendgym.kinds.repository.fairness.edits import nodes_on, parsed, touches
from mendgym.languages import language_of
from mendgym.languages.assertions import text_of
from mendgym.languages.functions import LEADS_IN, leading_nodes, parts_of
from mendgym.patch.text import Text

# The grammars name their nodes alike, so these serve all of them.
_DEFINES = re.compile(
    r".*(_definition|_declaration|_declarator|_item|_spec|_signature)|enum_variant|enum_constant|method_elem|type_alias|pair"
    r"|assignment(_expression)?"
)
_DEFINES_NOTHING = re.compile(r"string|binary|boolean|ternary|member_expression|^attribute")  # and may nest deeply
_NAME_FIELDS = ("name", "left", "key", "property")
_HOLDS_MEMBERS = re.compile(
    r".*(class|interface|struct|enum|impl|trait|record)_(definition|declaration|item)|type_spec"
)
_WRAPS = re.compile(r"export_statement|decorated_definition|expression_statement|(lexical|type|var|const)_declaration")
_TELLING_DECORATOR = re.compile(r"@(\w*property|\w+\.setter|(static|class)method|[\w.]*contextmanager)$")
_COMMENT_MARKS = re.compile(r"(?m)^\s*(/\*\*?|\*/|\*(?= |$)|//[/!]?|#:?) ?|\s*\*/$")
_CONSTRUCTORS = ("__init__", "__new__", "constructor")


class Parameter(NamedTuple):
    name: str
    is_by_position: bool
    """Whether it takes one argument by its position, as `*rest`, `**options` and those after them do not."""


@dataclass(frozen=True)
class Definition:
    path: str
    owner: str
    """The class or type that it is a member of, if any."""
    name: str
    node: Node
    function: Node | None = None
    """The node with the parameters, if it is a function."""
    is_prescribed: bool = False
    """Whether the language or a trait says how it is to be declared."""

    @property
    def key(self) -> tuple[str, str]:
        return self.owner, self.name

    @property
    def called_as(self) -> str:
        return self.owner if self.name in _CONSTRUCTORS else self.name

    @property
    def header(self) -> str:
        """Its declaration on one line, without a body, or any value but a plain default."""
        rest = _field(self.function or self.node, "body", "value", "right")
        is_whole = self.node.type == "enum_variant" or re.fullmatch("(?i)true|false", text_of(rest))
        end = rest.start_byte if rest and not is_whole else self.node.end_byte
        holder = self.node.parent
        whole = holder if holder and holder.type in ("field_declaration", "constant_declaration") else self.node  # Java
        text = _on_one_line(decode((whole.text or b"")[: end - whole.start_byte]))
        text = re.sub(r"(?<= struct) ?\{.*|\s*(=>|[=:;,])$|^(self|this)\.", "", text)
        decorators = filter(_TELLING_DECORATOR.match, map(text_of, leading_nodes(self.node)))
        keyword = [self.node.type.removesuffix("_spec")] if self.node.type.endswith("_spec") else []  # Go's
        return " ".join([*decorators, *keyword, text])

    @property
    def parameters(self) -> list[Parameter]:
        listed = _field(self.function, "parameters") if self.function else None
        found, is_by_position = [], True
        for node in parts_of(listed) if listed else ():
            text = text_of(node)
            is_by_position = is_by_position and not text.startswith(("*", "..."))
            names = [*map(text_of, node.children_by_field_name("name"))] or re.findall(r"\w+", text)[:1]
            if not re.match(r"(&(mut )?|mut )?(self|cls|this)\b", text):
                found += [Parameter(name, is_by_position) for name in names]
        return found

    @property
    def result_type(self) -> str:
        declared = _field(self.function, "return_type", "result", "type") if self.function else None
        return " ".join(text_of(declared).lstrip(": ").split())

    @property
    def body(self) -> Node | None:
        return _field(self.function or self.node, "body")

    @property
    def code(self) -> str:
        """Its body, without the docstring."""
        return text_of(self.body).removeprefix(self._docstring)

    @property
    def documentation(self) -> str:
        """Its docstring, or the comment just above it."""
        if self._docstring:
            return inspect.cleandoc(self._docstring.lstrip("ru").strip("\"'")).strip()
        node = self.node
        while node.parent and _WRAPS.fullmatch(node.parent.type) and not node.prev_named_sibling:
            node = node.parent
        comments: list[str] = []
        while (above := node.prev_named_sibling) and node.start_point.row - above.end_point.row <= 1:
            if "comment" in above.type:
                comments.insert(0, text_of(above).rstrip())
            elif above.type not in LEADS_IN:
                break
            node = above
        return _COMMENT_MARKS.sub("", "\n".join(comments)).strip()

    @property
    def _docstring(self) -> str:
        first = text_of(self.body.named_children[0]) if self.body and self.body.named_children else ""
        return first if language_of(self.path).syntax.pythonic and re.match(r"""[ru]?["']""", first) else ""


def definitions_on(rows: set[int], path: str, text: Text) -> list[Definition]:
    """Those that touch any of the rows."""
    root = parsed(path, text) if rows else None
    return [*_definitions(path, root, rows, "", is_prescribed=False)] if root else []


def _definitions(path: str, holder: Node, rows: set[int], owner: str, *, is_prescribed: bool) -> Iterator[Definition]:
    for node in holder.named_children:
        if not touches(rows, node):
            continue
        names = _names(node)
        function = _function_of(node)
        own = _receiver(node) or owner
        for name in names:
            is_special = name.startswith("__") and name.endswith("__") and name not in _CONSTRUCTORS
            overrides = text_of(node).startswith("@Override")
            yield Definition(path, own, name, node, function, is_prescribed or is_special or overrides)
        if function and names:
            yield from _attributes(path, function, rows, own)
        elif _HOLDS_MEMBERS.fullmatch(node.type):
            trait = node.child_by_field_name("trait")
            name = text_of(_field(node, "name", "type")).partition("<")[0]
            if trait:
                yield Definition(path, name, text_of(trait).partition("<")[0].rpartition(":")[2], node)
            yield from _definitions(path, node, rows, name, is_prescribed=bool(trait))
        elif not _DEFINES_NOTHING.search(node.type):
            yield from _definitions(path, node, rows, owner, is_prescribed=is_prescribed)


def _names(node: Node) -> list[str]:
    if not _DEFINES.fullmatch(node.type) or re.match("import|package|extern_crate|.*parameter", node.type):
        return []
    names = (text_of(name) for field in _NAME_FIELDS for name in node.children_by_field_name(field))
    return [name.rpartition(".")[2] for name in names if re.fullmatch(r"[\w.$#]+", name)]


def _function_of(node: Node) -> Node | None:
    """The node itself, or the function that it assigns to a name."""
    candidates = (node, _field(node, "value", "right"))
    return next((one for one in candidates if one and _field(one, "parameters", "parameter")), None)


def _attributes(path: str, function: Node, rows: set[int], owner: str) -> Iterator[Definition]:
    """Those that a method sets on its own object."""
    for node in nodes_on(rows, function):
        if node.type.startswith("assignment") and re.match(r"(self|this)\.\w+$", text_of(_field(node, "left"))):
            yield from (Definition(path, owner, name, node) for name in _names(node))


def _receiver(node: Node) -> str:
    """The type of a Go method, or the constructor whose prototype gets a JavaScript one."""
    found = re.search(r"(\w+)(\[.*\]\)$|\)$|\.prototype\.)", text_of(_field(node, "receiver", "left")))
    return found[1] if found else ""


def _on_one_line(code: str) -> str:
    words = re.sub(r"\s(#|///?) .*", "", code).split()
    return re.sub(r"(?<=[(\[]) |,? (?=[)\]])", "", " ".join(words))


def _field(node: Node, *names: str) -> Node | None:
    return next(filter(None, map(node.child_by_field_name, names)), None)
