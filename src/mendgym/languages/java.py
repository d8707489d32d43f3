"""Java, with the assertions of JUnit, AssertJ, Truth and Hamcrest."""

import re

from tree_sitter import Node

from mendgym.languages.assertions import Falsehood, call_of, negated, replaced, text_of, wrong_value
from mendgym.languages.c import CHARACTER, SLASHES, STARS
from mendgym.languages.model import Grammar, Language, Syntax
from mendgym.languages.shapes import Shapes, Stubbing

_OPPOSITE_CHECKS = (
    *(("assertNull", "assertNotNull"), ("assertSame", "assertNotSame")),
    *(("isTrue", "isFalse"), ("isNull", "isNotNull"), ("isEmpty", "isNotEmpty")),
)
_OPPOSITE = {one: other for pair in _OPPOSITE_CHECKS for one, other in (pair, pair[::-1])}
_ZEROS = {"boolean": "false", **dict.fromkeys(("byte", "short", "int", "long", "char", "float", "double"), "0")}


def _falsify(node: Node) -> Falsehood | None:
    name_node = node.child_by_field_name("name") if node.type == "method_invocation" else None
    if not name_node:
        return None
    name, arguments = text_of(name_node), call_of(node)[1]
    subject = text_of(node.child_by_field_name("object"))
    if name in ("assertTrue", "assertFalse"):  # JUnit 4 takes a message first, and JUnit 5 last
        conditions = [one for one in arguments if not re.match(r'"|\(\) ->|String\.format', text_of(one))]
        return negated(conditions[0]) if len(conditions) == 1 else None
    if name in ("assertEquals", "assertArrayEquals"):
        return _wrong_side(arguments)
    if name == "assertThat" and len(arguments) == 2:
        callee, wanted = text_of(arguments[1].child_by_field_name("name")), call_of(arguments[1])[1]
        return wrong_value(wanted[:1]) if callee in ("is", "equalTo") else None
    if name in ("isEqualTo", "hasSize") and subject.startswith("assert"):
        return wrong_value(arguments[:1]) or (replaced(name_node, "isNotEqualTo") if name == "isEqualTo" else None)
    if name in _OPPOSITE and subject.startswith(("assert", "Assert")):  # so the other needs no import
        return replaced(name_node, _OPPOSITE[name])
    return None


def _wrong_side(arguments: list[Node]) -> Falsehood | None:
    """Of three arguments, a text at either end may be the message."""
    if len(arguments) == 2:
        return wrong_value(arguments)
    return wrong_value(arguments[1:2]) or wrong_value([one for one in arguments[:1] if "string" not in one.type])


def _empty_body(function: Node) -> str:
    """It returns the zero of its type. A constructor still calls the one that it must."""
    if function.type == "constructor_declaration":
        body = function.child_by_field_name("body") or function
        calls = [part for part in body.named_children if part.type == "explicit_constructor_invocation"]
        return f"{{ {' '.join(map(text_of, calls))} }}"
    result = text_of(function.child_by_field_name("type"))
    return "{}" if result == "void" else f"{{ return {_ZEROS.get(result, 'null')}; }}"


def _artifact_id(pom: str) -> str:
    own = re.sub(r"(?s)<!--.*?-->|<parent>.*?</parent>", "", pom)
    return str(re.findall(r"<artifactId>\s*([\w.-]+)", own)[0])


_SHAPES = Shapes(
    functions=("method_declaration", "constructor_declaration"),
    owners=("class_declaration", "interface_declaration", "enum_declaration", "record_declaration"),
    blocks=("block", "constructor_body"),
    operations=("binary_expression", "assignment_expression"),
    negations=("unary_expression",),
    numbers=("decimal_integer_literal",),
    members=("field_access",),
    calls=("method_invocation",),
    effects=("expression_statement", "throw_statement", "break_statement", "continue_statement"),
    tries=("try_statement",),
    opposites=(
        *(("min", "max"), ("startsWith", "endsWith"), ("toLowerCase", "toUpperCase"), ("indexOf", "lastIndexOf")),
        *(("floor", "ceil"), ("anyMatch", "allMatch"), ("getFirst", "getLast"), ("isBefore", "isAfter")),
    ),
    stub="throw new UnsupportedOperationException();",
    stubbing=Stubbing(
        empty_body=_empty_body,
        interface=re.compile(r"package\b"),
        private_import=re.compile(r"import\b"),
    ),
    assertion=re.compile(r"(Assert(ions)?\.)?(assert\w*|fail)\("),
    fence="java",
)
JAVA = Language(
    name="Java",
    suffixes=("java",),
    syntax=Syntax("Java", SLASHES, STARS, quotes='"', long_quotes=('"""',), literal=CHARACTER, blocks="braces"),
    is_library_code=True,
    grammar=Grammar(
        "tree_sitter_java",
        functions=("method_declaration",),
        branches=("if_statement", "ternary_expression", "catch_clause", "switch_block"),
    ),
    has_exceptions=True,
    shapes=_SHAPES,
    referred_to_by="stem",
    test_files=r"Tests?\.java$",
    falsify=_falsify,
    toolchain="java",
    runners=("maven", "gradle"),
    manifests=("pom.xml", "build.gradle", "build.gradle.kts"),
    read_name=_artifact_id,
    project_files=r"(^|/)(pom\.xml|gradle\.properties|libs\.versions\.toml)$|\.gradle(\.kts)?$",
    leftovers=(
        r"(^|/)(target/((test-)?classes|generated-[\w-]+|maven-status|surefire[\w-]*)|\.gradle"
        r"|build/(classes|resources|tmp|reports|test-results|libs|generated/sources))/"
    ),
)
