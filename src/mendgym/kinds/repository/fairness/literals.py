"""The texts that a fix writes, each with the whole expression that builds it and the way that it comes out."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from mendgym.filekinds import is_code
from mendgym.kinds.repository.fairness.edits import nodes_on, parsed
from mendgym.languages.assertions import text_of
from mendgym.patch.text import Text

_STRING = re.compile(r"(concatenated_|template_)?string|\w*string_literal")
_QUOTED = re.compile(r"""(?s)[a-zA-Z]{0,2}#*("{3}|'{3}|["'`])(.*)\1#*""")
# In `{%s}` the braces are part of the text.
_PLACEHOLDER = re.compile(r"\$?\{(?!%)[^{}]*\}|%(?:\(\w+\))?[-+#.\d]*[a-zA-Z]")
_QUOTING_PLACEHOLDER = re.compile(r"%[qr]|\{[^{}]*!r\}")
_BUILDS_TEXT = re.compile(r"binary_(operator|expression)|parenthesized_expression")
_FORMATS = re.compile(
    r"(?s)((\w+\.)?(Sprintf|Errorf|Printf|Fprintf)|(format|write|writeln|panic)!|\w*log\w*\.\w+)\(|.*\.format\("
)
_STATEMENT = re.compile(r".*(statement|declaration|_item|_definition)|match_arm|block|module|program")
_BRANCHES = re.compile(r"(if|for|while|\w*switch)_")  # a text in the head of one is an input
_RAISES = re.compile(r"\b(?:raise|throw new|throw) ([\w.]*[A-Z]\w*)")
_REPORTS = re.compile(r"(?i)\b(raise|throw|panic|print\w*|echo|\w*err(or)?f?|\w*warn\w*|log\w*|\w*msg|\w*message)\b")
_NOT_OUTPUT = re.compile(r"(import|from|use|export .* from) |.*\b(re\.\w+|require|regexp\.\w+|RegExp|Regex::new)\(")
_MOST_SHOWN_CHARS = 600


class Literal(NamedTuple):
    path: str
    template: str
    """What stands between its quotes."""
    shown: str
    """The expression that builds the whole text."""
    statement: str
    """The code around it."""

    @property
    def pieces(self) -> list[str]:
        """Its fixed parts, between the placeholders."""
        return [piece for piece in with_values_as("\0", self.template).split("\0") if piece.strip()]

    @property
    def is_message(self) -> bool:
        return bool(_REPORTS.search(self.statement.replace(self.shown, "")) or re.match(r"\S*Errorf", self.shown))

    @property
    def exception(self) -> str:
        found = _RAISES.match(self.statement)
        return found[1] if found else ""


def literals_on(rows: set[int], path: str, source: Text) -> Iterator[Literal]:
    """In a file that is not code, such as a template or a table of messages, each line is a text."""
    root = parsed(path, source)
    if root is None:
        for line in (source.lines[row].strip() for row in sorted(rows)):
            texts = re.findall(r'"((?:\\.|[^"\\])+)"', line) if is_code(path) else [line]
            yield from (Literal(path, text, text, "") for text in texts)
        return
    end_of_last = 0
    for node in nodes_on(rows, root):
        if node.start_byte < end_of_last or not _STRING.fullmatch(node.type) or not _content(node):
            continue
        end_of_last = node.end_byte
        around = _statement_around(node)
        statement = "" if _BRANCHES.match(around.type) else _one_line(around)
        is_docstring = around.byte_range == node.byte_range and around.type == "expression_statement"
        if not (is_docstring or _NOT_OUTPUT.match(statement)):
            yield Literal(path, _content(node), _one_line(_whole_text(node)), statement)


def exceptions_raised(code: str) -> list[str]:
    return [name.rpartition(".")[2] for name in _RAISES.findall(code)]


def with_values_as(mark: str, template: str) -> str:
    """With the mark for each placeholder."""
    return _PLACEHOLDER.sub(mark, with_quotes_spelled(template))


def with_quotes_spelled(template: str) -> str:
    """A placeholder such as `%q` puts quotes around its value."""
    return _QUOTING_PLACEHOLDER.sub("'%s'", template)


def _content(string: Node) -> str:
    if string.type == "concatenated_string":
        return "".join(map(_content, string.named_children))
    found = _QUOTED.fullmatch(text_of(string))
    return found[2] if found else ""


def _whole_text(string: Node) -> Node:
    """The expression that joins the string with others, or fills it in."""
    whole = node = string
    while (parent := node.parent) and not _STATEMENT.fullmatch(parent.type):
        if len(text_of(parent)) > _MOST_SHOWN_CHARS:
            break
        is_joined = _BUILDS_TEXT.fullmatch(parent.type) and text_of(parent.child_by_field_name("operator")) in "+%"
        if is_joined and node == whole:
            whole = parent
        elif re.match("call|macro_invocation", parent.type):
            is_filled_in = _FORMATS.match(text_of(parent)) and not _RAISES.match(text_of(parent))
            starts_with_it = parent.start_byte == whole.start_byte or ".format(" not in text_of(parent)
            return parent if is_filled_in and starts_with_it else whole
        node = parent
    return whole


def _statement_around(node: Node) -> Node:
    while node.parent and not _STATEMENT.fullmatch(node.type):
        node = node.parent
    return node


def _one_line(node: Node) -> str:
    """A line break inside a string is written as an escape."""
    if _STRING.fullmatch(node.type) and node.type != "concatenated_string":
        return re.sub(r"\\\r?\n\s*", "", text_of(node)).replace("\r", "").replace("\n", "\\n")
    joined = re.sub(r"\\\r?\n\s*|(?<=\()\s*\n\s*|,?\s*\n\s*(?=\))", "", text_of(node))
    return re.sub(r"\s*\n\s*", " ", joined)
