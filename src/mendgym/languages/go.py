"""Go, with the assertions of `testing` and testify."""

import re

from tree_sitter import Node

from mendgym.languages.assertions import Falsehood, call_of, negated, replaced, text_of, wrong_value
from mendgym.languages.c import CHARACTER, SLASHES, STARS
from mendgym.languages.model import Grammar, Language, Syntax
from mendgym.languages.shapes import Shapes, Stubbing

_IMPORTS = re.compile(r'(?m)^import\b\s*(?:\((?://.*|[^)])*\)|.*")')
_IMPORT_SPEC = re.compile(r'(?:(?!import\b)(?P<name>\b\w+|\.) +)?"(?P<path>[^"\s]+)"')
_COMMENT_OR_STRING = re.compile(r"""//.*|/\*[\s\S]*?\*/|`[^`]*`|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""")


def _is_part_of_its_package(path: str, text: str) -> bool:
    return not re.search(r"(?m)^(package main|//go:build ignore)\b", text)


def _falsify(node: Node) -> Falsehood | None:
    condition, body = node.child_by_field_name("condition"), text_of(node.child_by_field_name("consequence"))
    if node.type == "if_statement" and condition and re.match(r"\{\s*\w+\.(Error|Fatal|Fail)", body):
        is_inequality = text_of(condition.child_by_field_name("operator")) == "!="
        wrong = wrong_value(condition.named_children) if is_inequality else None
        return wrong or negated(condition)
    callee, arguments = call_of(node)
    if re.fullmatch(r"(assert|require)\.Equal", callee) and len(arguments) > 2:
        return wrong_value(arguments[1:3]) or replaced(node.children[0], callee.replace(".", ".Not"))
    is_truth = re.fullmatch(r"(assert|require)\.(True|False)", callee) and len(arguments) > 1
    return negated(arguments[1]) if is_truth else None


def _empty_body(function: Node) -> str:
    """It returns the zero value of each result."""
    result = function.child_by_field_name("result")
    if not result:
        return "{}"
    if result.type != "parameter_list":
        return f"{{ return *new({text_of(result)}) }}"
    if any(part.child_by_field_name("name") for part in result.named_children):
        return "{ return }"
    types = filter(None, (part.child_by_field_name("type") for part in result.named_children))
    zeros = ", ".join(f"*new({text_of(found)})" for found in types)
    return f"{{ return {zeros} }}"


def _with_imports(text: str, other: str) -> str:
    """Each unused import is made blank. Those of the other text that the code now needs are added."""
    code = _COMMENT_OR_STRING.sub("", text)
    used = set(re.findall(r"(?<![\w.])(\w+)\.\w", code))
    own = {_package_name(spec) for found in _IMPORTS.findall(text) for spec in _IMPORT_SPEC.finditer(found)}
    others = (spec for found in _IMPORTS.findall(other) for spec in _IMPORT_SPEC.finditer(found))
    added = "".join(f"\nimport {spec[0]}" for spec in others if _package_name(spec) in used - own)

    def blank_if_unused(spec: re.Match[str]) -> str:
        return spec[0] if _package_name(spec) in {".", *used} else f'_ "{spec["path"]}"'

    text = _IMPORTS.sub(lambda found: _IMPORT_SPEC.sub(blank_if_unused, found[0]), text)
    return re.sub(r"(?m)^package \w+.*", lambda clause: clause[0] + added, text, count=1)


def _package_name(spec: re.Match[str]) -> str:
    """By custom, "gopkg.in/yaml.v3" is `yaml`, and "example.com/go-cmp/v2" is `cmp`."""
    last_part = re.sub(r"[/.]v\d+$", "", spec["path"]).rpartition("/")[2]
    return spec["name"] or re.sub(r"^go-|[.-]go$|-", "", last_part)


_SHAPES = Shapes(
    functions=("function_declaration", "method_declaration"),
    blocks=("statement_list",),
    operations=("binary_expression", "assignment_statement"),
    negations=("unary_expression",),
    numbers=("int_literal",),
    members=("selector_expression",),
    effects=(
        *("expression_statement", "assignment_statement", "inc_statement", "dec_statement", "defer_statement"),
        *("break_statement", "continue_statement"),
    ),
    opposites=(
        *(("min", "max"), ("HasPrefix", "HasSuffix"), ("TrimPrefix", "TrimSuffix"), ("TrimLeft", "TrimRight")),
        *(("ToLower", "ToUpper"), ("Index", "LastIndex"), ("Before", "After"), ("Floor", "Ceil")),
    ),
    error_check=re.compile(r"if [^{]*\berr != nil"),
    stub='panic("not implemented")',
    stubbing=Stubbing(
        empty_body=_empty_body,
        interface=re.compile(r"(package|type)\b"),
        groups=("const_declaration", "var_spec_list"),
        with_imports=_with_imports,
    ),
    assertion=re.compile(r"(assert|require)\.|if [^\n]*\{\s*\w+\.(Error|Fatal|Fail)"),
    fence="go",
)
GO = Language(
    name="Go",
    suffixes=("go",),
    syntax=Syntax("Go", SLASHES, STARS, quotes='"', long_quotes=("`",), literal=CHARACTER, blocks="braces"),
    is_library_code=True,
    grammar=Grammar(
        "tree_sitter_go",
        functions=("function_declaration", "method_declaration"),
        branches=("if_statement", "expression_switch_statement", "type_switch_statement", "select_statement"),
    ),
    has_backtick_strings=True,
    shapes=_SHAPES,
    is_always_loaded=_is_part_of_its_package,
    sure_test_files=r"_test\.go$",
    shared_test_files=r"\.go$",
    falsify=_falsify,
    toolchain="go",
    runners=("go",),
    manifests=("go.mod",),
    read_name=lambda manifest: re.findall(r'(?m)^\s*module\s+"?([^\s"]+)', manifest)[0],
    lock_files={"go.sum": "go.mod", "go.work.sum": "go.work"},
    project_files=r"(^|/)go\.(mod|sum|work)$",
    generated_files=r"\.pb\.go$|(^|/)go\.sum$",
)
