"""Pass the project's own code through syntax transformers as it is compiled. Its lines keep their numbers."""

import ast
import os
from importlib.machinery import SourceFileLoader
from typing import Any, Callable, List

TRANSFORMERS: List[Callable[[ast.AST, str], ast.AST]] = []


def install() -> None:
    root, plain = os.getcwd() + os.sep, SourceFileLoader.source_to_code

    def source_to_code(loader: Any, data: Any, path: Any, **options: Any) -> Any:
        whole = os.path.abspath(path)
        if not whole.startswith(root) or "-packages" in whole:
            return plain(loader, data, path, **options)
        tree: Any = compile(data, path, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
        for transform in TRANSFORMERS:
            tree = transform(tree, path)
        return compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True)

    if TRANSFORMERS:
        SourceFileLoader.source_to_code = source_to_code  # type: ignore[method-assign, assignment]


def through(name: str, node: Any, *more: Any) -> Any:
    """The expression `name(node, *more)`, where `name` is a builtin of ours."""
    call = ast.Call(ast.Name(name, ast.Load()), [node, *(ast.Constant(value) for value in more)], [])
    return ast.copy_location(call, node)
