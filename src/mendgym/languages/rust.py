"""Rust, with the assertions of its standard library."""

import re
import tomllib
from collections.abc import Sequence
from itertools import groupby

from tree_sitter import Node

from mendgym.encoding import decode
from mendgym.languages.assertions import Edit, Falsehood, replaced, text_of, wrong_value
from mendgym.languages.c import CHARACTER, SLASHES, STARS
from mendgym.languages.model import Grammar, Language, Syntax
from mendgym.languages.shapes import Shapes, Stubbing

_HAS_DEFAULT = re.compile(
    r"bool|char|[iuf](\d+|size)|String|&('\w+ )?(str|\[.*\])|\(\)|Duration|PathBuf"
    r"|(Option|Vec|VecDeque|(Hash|BTree)(Map|Set))<.*>|Cow<('\w+, )?str>"
)
_RESULT = re.compile(r"(?:\w+::)*Result(?:<((?:[^,<]|<.*?>)+?)(?:,.*)?>)?")


def _falsify(node: Node) -> Falsehood | None:
    name = text_of(node.children[0]) if node.type == "macro_invocation" else ""
    if name not in ("assert", "assert_eq", "assert_ne"):
        return None
    tokens = node.children[-1].children[1:-1]  # the grammar leaves a macro's arguments as bare tokens
    arguments = [[*group] for is_comma, group in groupby(tokens, lambda token: token.type == ",") if not is_comma]
    if name == "assert" and arguments:
        first = arguments[0]
        return Falsehood(Edit(first[0].start_byte, first[-1].end_byte, f"!({_span(node, first)})"))
    if name != "assert_eq":
        return replaced(node.children[0], "assert_eq")
    for argument in reversed(arguments[:2]):
        has_call = re.search(r"\b[a-z_]\w*\(", re.sub(r'"[^"]*"', "", _span(node, argument)))
        if not has_call and (wrong := wrong_value(argument)):
            return wrong
    return replaced(node.children[0], "assert_ne")


def _span(holder: Node, nodes: Sequence[Node]) -> str:
    start, end = nodes[0].start_byte - holder.start_byte, nodes[-1].end_byte - holder.start_byte
    return decode((holder.text or b"")[start:end])


def _empty_body(function: Node) -> str:
    """It returns a default value if its type is sure to have one, and otherwise panics."""
    returned = " ".join(text_of(function.child_by_field_name("return_type")).split())
    if not returned:
        return "{}"
    result = _RESULT.fullmatch(returned)
    value_type = (result[1] or "()") if result else returned
    is_const = any(part.type == "function_modifiers" and "const" in text_of(part) for part in function.children)
    if is_const or not _HAS_DEFAULT.fullmatch(value_type):
        return "{ unimplemented!() }"
    return "{ Ok(Default::default()) }" if result else "{ Default::default() }"


_SHAPES = Shapes(
    functions=("function_item",),
    owners=("impl_item", "trait_item"),
    blocks=("block",),
    operations=("binary_expression", "compound_assignment_expr", "range_expression"),
    negations=("unary_expression",),
    numbers=("integer_literal",),
    members=("field_expression", "scoped_identifier"),
    effects=("expression_statement",),
    branches=("if_expression",),
    opposites=(
        *(("min", "max"), ("any", "all"), ("starts_with", "ends_with"), ("trim_start", "trim_end"), ("find", "rfind")),
        *(("first", "last"), ("is_some", "is_none"), ("is_ok", "is_err"), ("checked_add", "checked_sub")),
        *(("saturating_add", "saturating_sub"), ("to_lowercase", "to_uppercase"), ("strip_prefix", "strip_suffix")),
    ),
    error_check=re.compile(r"(?s)if [^{]*\{\s*return Err\(|.*\?;$"),
    stub="unimplemented!()",
    stubbing=Stubbing(
        empty_body=_empty_body,
        interface=re.compile(r"pub(\(.*?\))? use\b|(pub(\(.*?\))? )?(struct|enum|union|type|extern crate)\b"),
        private_import=re.compile(r"use\b"),
        groups=("mod_item",),
    ),
    assertion=re.compile(r"(debug_)?assert\w*!?\("),
    fence="rust",
)
RUST = Language(
    name="Rust",
    suffixes=("rs",),
    syntax=Syntax("Rust", SLASHES, STARS, quotes="", long_quotes=('"',), literal=CHARACTER, blocks="braces"),
    is_library_code=True,
    grammar=Grammar("tree_sitter_rust", functions=("function_item",), branches=("if_expression", "match_expression")),
    shapes=_SHAPES,
    referred_to_by="stem",
    is_always_loaded=lambda path, _: path == "build.rs",
    folder_file="build.rs",
    inline_tests=re.compile(r"^[ \t]*#\[(cfg\((all\()?test\b|(\w+::)?test\b)", re.M),
    ids_name_the_file=False,
    falsify=_falsify,
    toolchain="rust",
    runners=("cargo",),
    manifests=("Cargo.toml",),
    read_name=lambda manifest: tomllib.loads(manifest)["package"]["name"],
    lock_files={"Cargo.lock": "Cargo.toml"},
    project_files=r"(^|/)Cargo\.(toml|lock)$",
    leftovers=r"(^|/)target/(debug|release)/",
)
