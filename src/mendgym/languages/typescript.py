"""TypeScript, which is JavaScript with grammars of its own."""

from dataclasses import replace

from mendgym.languages.javascript import GRAMMAR, JAVASCRIPT, SHAPES

_PLAIN = replace(GRAMMAR, package="tree_sitter_typescript", entry_point="language_typescript")

TYPESCRIPT = replace(
    JAVASCRIPT, name="TypeScript", suffixes=("ts", "mts", "cts"), grammar=_PLAIN, shapes=replace(SHAPES, fence="ts")
)
TSX = replace(TYPESCRIPT, name="TSX", suffixes=("tsx",), grammar=replace(_PLAIN, entry_point="language_tsx"))
