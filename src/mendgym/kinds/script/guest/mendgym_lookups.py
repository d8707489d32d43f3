"""What a programmer would look up in a process that has just failed. Nothing here calls the script's functions."""

import ast
import inspect
import re
import sys
from types import ModuleType
from typing import Any, Dict, Iterable, Iterator, List

from mendgym_ranking import words

UNKNOWN: Any = object()
_LIBRARIES = ("transformers", "datasets", "trl", "peft", "accelerate", "tokenizers", "torch", "numpy")
_NOTE = re.compile(r"(?m)^\s*((?:Changed|Removed) in .*)$")
_SIGNATURE_CHARS = 600


def value_of(node: Any, names: Dict[str, Any]) -> Any:
    """Of a name or a chain of attributes. A method of a call's result is taken from what the call was made on."""
    if isinstance(node, ast.Name):
        return names.get(node.id, UNKNOWN)
    if isinstance(node, ast.Attribute):
        holder = node.value
        while isinstance(holder, ast.Call):
            holder = holder.func.value if isinstance(holder.func, ast.Attribute) else holder.func
        return attribute(value_of(holder, names), node.attr)
    return UNKNOWN


def attribute(holder: Any, name: str) -> Any:
    try:
        return UNKNOWN if holder is UNKNOWN else getattr(holder, name)
    except Exception:
        return UNKNOWN


def public(holder: Any) -> List[str]:
    return [name for name in dir(holder) if not name.startswith("_")]


def fields(holder: Any) -> List[str]:
    """A data set's columns, a mapping's keys or a named tuple's fields."""
    found = attribute(holder, "column_names")
    if not isinstance(found, list) and not inspect.isclass(holder):
        keys = attribute(holder, "keys")
        found = list(keys()) if callable(keys) else attribute(holder, "_fields")
    return [name for name in found if isinstance(name, str)][:200] if isinstance(found, (list, tuple)) else []


def parameters(callee: Any) -> Dict[str, inspect.Parameter]:
    """Empty if it has no signature."""
    try:
        return dict(inspect.signature(callee).parameters)
    except (TypeError, ValueError):
        return {}


def signature(name: str, callee: Any) -> str:
    """Without annotations. Empty if it would be too long to help."""
    shown = []
    for parameter in parameters(callee).values():
        is_plain = type(parameter.default) in (int, float, bool, str, type(None))
        bare = parameter.replace(annotation=parameter.empty, default=parameter.default if is_plain else parameter.empty)
        shown.append(str(bare))
    text = f"{name}({', '.join(shown)})"
    return text if shown and len(text) < _SIGNATURE_CHARS else ""


def fit_for_call(callee: Any, call: ast.Call, wrong: str) -> float:
    """Whether it can take the call's arguments, names its keywords, and is described by the wrong name's words."""
    if callee is UNKNOWN or not callable(callee):
        return -1.0
    keywords = {keyword.arg: None for keyword in call.keywords if keyword.arg}
    try:
        inspect.signature(callee).bind(*call.args, **keywords)
    except TypeError:
        return -0.3
    except ValueError:
        return 0.0
    named = len(keywords.keys() & parameters(callee).keys()) / max(1, len(keywords))
    summary = set(words((inspect.getdoc(callee) or "").partition("\n\n")[0]))
    return 0.4 * named + 0.15 * len(summary.intersection(words(wrong))) / max(1, len(words(wrong)))


def exporters(names: Iterable[str], package: str) -> List[str]:
    """The loaded modules that have all these names, the likeliest first."""
    wanted, found = list(names), []
    for path, module in list(sys.modules.items()):
        root = path.partition(".")[0]
        if root in (package, *_LIBRARIES) and "._" not in path and isinstance(module, ModuleType):
            held = vars(module).keys() | vars(type(module)).keys()
            is_listed = path == root or held.issuperset(wanted)
            if is_listed and all(attribute(module, name) is not UNKNOWN for name in wanted):
                found.append(path)
    own = [path for path in found if path.partition(".")[0] == package]
    return sorted(own or found, key=lambda path: (path.count("."), len(path), path))[:3]


def may_take(callee: Any, name: str) -> bool:
    """Of a keyword that its signature lacks. A class may keep whatever it is given, as configs do."""
    # Configs take more than their signatures say, and loading and saving pass keywords on.
    if hasattr(callee, "attribute_map") or getattr(callee, "__name__", "").endswith("_pretrained"):
        return True
    is_described = inspect.isclass(callee) or re.search(rf"\b{name}\b", inspect.getdoc(callee) or name)
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters(callee).values())
    return takes_any and bool(is_described)


def release_notes(value: Any) -> Iterator[str]:
    text = attribute(value, "__doc__")
    return iter(_NOTE.findall(text) if isinstance(text, str) else ())
