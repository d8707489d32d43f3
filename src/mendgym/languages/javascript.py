"""JavaScript, with the assertions of Jest, vitest, Chai, AVA, tape, supertest and Node."""

import json
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from tree_sitter import Node

from mendgym.languages.assertions import WRONG_TEXT, Falsehood, call_of, negated, replaced, wrong_value
from mendgym.languages.c import SLASHES, STARS
from mendgym.languages.model import Grammar, Language, Syntax
from mendgym.languages.shapes import Shapes, Stubbing

_REGEX = (
    r"(?:(?<=[=(,:!&|?\[])|(?<=[=(,:&|?] )|(?<=return )|(?<==> ))/(?![/*>])(?:\\.|\[(?:\\.|[^\]\\])*+\]|[^/\\\[])++/"
)
_RELATIVE_IMPORT = re.compile(r"""\b(?:from|import|require)[\s(]*["'](\.[^"'\n]*)["']""")
_IMPORTABLE = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")
_EQUALITY = re.compile(
    r"(?i:(to|deep|strict)*(equals?|eql|eq|same))|toBe|is|toHaveLength|toMatchObject|toMatchInlineSnapshot"
)


def _imports(path: str, text: str) -> Iterator[str]:
    for name in _RELATIVE_IMPORT.findall(text):
        stem = posixpath.normpath(posixpath.join(posixpath.dirname(path), re.sub(r"\.[cm]?[jt]sx?$", "", name)))
        yield from (stem + index + ending for index in ("", "/index") for ending in _IMPORTABLE)


def _falsify(node: Node) -> Falsehood | None:
    callee, arguments = call_of(node)
    subject, _, method = callee.rpartition(".")
    is_chained = subject.startswith(("expect(", "await expect(")) or ".should" in subject
    if re.search(r"\.not\b[.\w]*$", subject):
        return replaced(node.children[0], re.sub(r"\.not\b(?=[.\w]*$)", "", callee)) if is_chained else None
    compared = 1 if is_chained else 2  # as in `expect(a).toBe(b)` and `assert.equal(a, b)`
    if _EQUALITY.fullmatch(method) and len(arguments) >= compared:
        wrong = wrong_value(reversed(arguments[:compared]))
        return wrong or replaced(arguments[compared - 1], f'"{WRONG_TEXT}"', changes_value=True)
    if is_chained and method.startswith("to") and "Snapshot" not in method:
        return replaced(node.children[0], f"{subject}.not.{method}")
    if method == "expect" and subject:  # supertest
        return wrong_value(arguments[:1])
    if callee in ("assert", "assert.ok", "t.ok", "t.true", "assert.isTrue") and arguments:
        return negated(arguments[0])
    return replaced(node.children[0], "assert.doesNotThrow") if callee == "assert.throws" else None


def read_manifest(text: str) -> dict[str, Any] | None:
    """What a package.json holds. None if that is not a JSON object."""
    with suppress(ValueError):
        if isinstance(found := json.loads(text.removeprefix("\ufeff") or "{}"), dict):
            return found
    return None


def manifest_table(text: str, name: str) -> dict[str, str]:
    table = (read_manifest(text) or {}).get(name)
    return {key: str(value) for key, value in table.items()} if isinstance(table, dict) else {}


def scripts_of(tree: Mapping[str, str], folder: str = "") -> dict[str, str]:
    return manifest_table(tree.get(posixpath.join(folder, "package.json"), ""), "scripts")


GRAMMAR = Grammar(
    "tree_sitter_javascript",
    functions=("function_declaration",),
    branches=("if_statement", "switch_statement", "ternary_expression", "catch_clause"),
)
SHAPES = Shapes(
    functions=(
        *("function_declaration", "generator_function_declaration", "method_definition"),
        *("function_expression", "arrow_function"),
    ),
    owners=("class_declaration", "abstract_class_declaration", "class"),
    blocks=("statement_block", "switch_case"),
    operations=("binary_expression", "augmented_assignment_expression"),
    negations=("unary_expression",),
    numbers=("number",),
    members=("member_expression",),
    effects=("expression_statement", "throw_statement", "break_statement", "continue_statement"),
    tries=("try_statement",),
    opposites=(
        *(("min", "max"), ("some", "every"), ("startsWith", "endsWith"), ("trimStart", "trimEnd"), ("floor", "ceil")),
        *(("toLowerCase", "toUpperCase"), ("indexOf", "lastIndexOf"), ("push", "unshift"), ("pop", "shift")),
        *(("keys", "values"), ("padStart", "padEnd")),
    ),
    is_dynamic=True,
    stub='throw new Error("not implemented");',
    stubbing=Stubbing(
        empty_body=lambda _: "{}",
        interface=re.compile(r"export\s*(type\s*)?[{*]|(export )?(declare |const )*(type|interface|enum)\s+\w"),
        private_import=re.compile(r"import\b(?!\s*[(.])|(const|let|var)\s*\{[^=]*=\s*require\("),
        groups=("object",),
    ),
    assertion=re.compile(
        r"(await )?(expect|assert|t\.(assert|is|ok|true|false|same|throws|\w*[eE]qual))\b|[^\n]*\.should\b"
    ),
    fence="js",
)
JAVASCRIPT = Language(
    name="JavaScript",
    suffixes=("js", "jsx", "mjs", "cjs"),
    syntax=Syntax(
        "JavaScript", SLASHES, STARS, long_quotes=("`",), literal=_REGEX, blocks="braces", runs_on_import=True
    ),
    is_library_code=True,
    grammar=GRAMMAR,
    has_backtick_strings=True,
    has_exceptions=True,
    shapes=SHAPES,
    imports=_imports,
    referred_to_by="import",
    sure_test_files=r"\.(test|spec)\.[cm]?[jt]sx?$",
    inline_tests=re.compile(r"^[ \t]*if \(import\.meta\.vitest\)", re.M),
    tests_have_titles=True,
    falsify=_falsify,
    toolchain="node",
    runners=("vitest", "jest", "mocha", "node", "tap"),
    manifests=("package.json",),
    read_name=lambda manifest: json.loads(manifest)["name"],
    lock_files=dict.fromkeys(("package-lock.json", "pnpm-lock.yaml", "yarn.lock"), "package.json"),
    project_files=r"(^|/)(package\.json|tsconfig[^/]*)$",
    generated_files=r"\.min\.js$|(^|/)(package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml)$",
    leftovers=r"(^|/)(node_modules|\.nyc_output)/",
)
