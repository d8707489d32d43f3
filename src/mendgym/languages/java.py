"""Java, with the assertions of JUnit and AssertJ. It has no toolchain, so its tests run by a JUnit command."""

from tree_sitter import Node

from mendgym.languages.assertions import Falsehood, call_of, negated, text_of, wrong_value
from mendgym.languages.c import CHARACTER, SLASHES, STARS
from mendgym.languages.model import Grammar, Language, Syntax


def _falsify(node: Node) -> Falsehood | None:
    if node.type != "method_invocation":
        return None
    name, arguments = text_of(node.child_by_field_name("name")), call_of(node)[1]
    if name in ("assertTrue", "assertFalse") and len(arguments) == 1:
        return negated(arguments[0])
    is_equality = (name, len(arguments)) in (("assertEquals", 2), ("isEqualTo", 1))
    return wrong_value(arguments[:1]) if is_equality else None


JAVA = Language(
    name="Java",
    suffixes=("java",),
    syntax=Syntax("Java", SLASHES, STARS, quotes='"', long_quotes=('"""',), literal=CHARACTER, blocks="braces"),
    is_library_code=True,
    grammar=Grammar(
        "tree_sitter_java",
        functions=("method_declaration",),
        branches=("if_statement", "ternary_expression", "catch_clause"),
    ),
    referred_to_by="stem",
    test_files=r"Tests?\.java$",
    falsify=_falsify,
    project_files=r"(^|/)pom\.xml$|\.gradle$",
)
