"""Note what each call in a working script really calls, so that a change can be made to the right part of a library."""

import ast
import builtins
import enum
import inspect
import sys
import typing
from typing import Any, Dict, List, Optional

import mendgym_lookups as look
import mendgym_rewriting
from mendgym_gates import is_library_file


def install(script: str) -> Dict[str, Any]:
    """The result fills as the script runs. Its keys say where each called expression ends, as "LINE:COLUMN"."""
    found: Dict[str, Any] = {}

    def note(callee: Any, place: str) -> Any:
        if place not in found:
            found[place] = _described(callee)
        return callee

    class Calls(ast.NodeTransformer):
        def visit_Call(self, node: Any) -> Any:
            place = f"{node.func.end_lineno}:{node.func.end_col_offset}"
            self.generic_visit(node)
            node.func = mendgym_rewriting.through("_mendgym_note", node.func, place)
            return node

    vars(builtins)["_mendgym_note"] = note
    mendgym_rewriting.TRANSFORMERS.append(lambda tree, path: Calls().visit(tree) if path == script else tree)
    return found


def _described(callee: Any) -> Optional[Dict[str, Any]]:
    """None unless it is a library's."""
    receiver = getattr(callee, "__self__", None)
    if inspect.isclass(callee):
        kind, owner = "class", _library_class(callee)
    elif not inspect.isroutine(callee):
        kind, owner = "object", _library_class(type(callee))
    elif receiver is not None and not inspect.ismodule(receiver):
        kind, owner = "method", _library_class(receiver if inspect.isclass(receiver) else type(receiver))
    else:
        module = getattr(callee, "__module__", None) or ""
        kind, owner = "function", module if _is_library(module) else ""
    if not owner:
        return None
    parameters = look.parameters(callee).values()
    defaults = {p.name: repr(p.default) for p in parameters if type(p.default) in (int, float, bool, str)}
    choices = {p.name: _choices(p.annotation) for p in parameters if _choices(p.annotation)}
    return {"kind": kind, "owner": owner, "defaults": defaults, "choices": choices}


def _library_class(kind: type) -> str:
    return next((f"{base.__module__}:{base.__qualname__}" for base in kind.__mro__ if _is_library(base.__module__)), "")


def _is_library(module: str) -> bool:
    return is_library_file(getattr(sys.modules.get(module.partition(".")[0]), "__file__", None) or "")


def _choices(annotation: Any) -> List[str]:
    if isinstance(annotation, enum.EnumMeta):
        return [str(member.value) for member in annotation]  # type: ignore[var-annotated]
    parts = typing.get_args(annotation)
    return [part for part in parts if isinstance(part, str)] + [found for part in parts for found in _choices(part)]
