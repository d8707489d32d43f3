"""Say what exists in place of the name, key or value at which a script failed. Only the process itself is asked."""

import ast
import builtins
import contextlib
import os
import re
import sys
import traceback
from typing import Any, Dict, Iterator, List, Optional

import mendgym_lookups as look
from mendgym_ranking import likeness, nearest

Found = Dict[str, Any]  # `wrong`, the `nearest` that exist, `notes` in words, and the `lines` in question
_QUOTED = re.compile(r"""['"`]([\w .-]+)['"`]""")
_MOST_NOTES, _MOST_LISTED = 8, 160
_MUCH_ALIKE = 0.75


class Scene:
    """The innermost frame of the project's own code, or the script's globals if nothing was raised."""

    def __init__(self, error: Optional[BaseException], script: str, names: Dict[str, Any]) -> None:
        self.error, self.message, self.line = error, str(error or ""), 0
        self.frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)] if error else []
        for frame, line in traceback.walk_tb(error.__traceback__) if error else ():
            path = os.path.relpath(frame.f_code.co_filename)
            if not path.startswith("..") and os.path.isfile(path):
                script, self.line, names = path, line, {**frame.f_globals, **frame.f_locals}
        with open(script, "rb") as file:
            self.nodes: List[Any] = list(ast.walk(ast.parse(file.read())))
        self.names = {**vars(builtins), **names}
        holding = [node for node in self.nodes if isinstance(node, ast.stmt) and self.line in _span(node)]
        self.here: List[Any] = list(ast.walk(min(holding, key=lambda node: len(_span(node))))) if holding else []

    def calls(self, nodes: List[Any]) -> Iterator[ast.Call]:
        return (node for node in nodes if isinstance(node, ast.Call))

    def strings(self) -> List[str]:
        return [node.value for node in self.nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]

    def lines_naming(self, name: str) -> List[int]:
        """As an attribute, a keyword, a variable, an imported name or a string."""
        lines = set()
        for node in self.nodes:
            if name in (getattr(node, field, None) for field in ("id", "arg", "name", "value", "module")):
                lines.add(getattr(node, "lineno", self.line))
            elif getattr(node, "attr", None) == name:
                lines.add(node.end_lineno)
        return sorted(lines)


def _span(node: Any) -> range:
    return range(node.lineno, (getattr(node, "end_lineno", None) or node.lineno) + 1)


def _title(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", "it"))


def _missing_import(scene: Scene) -> Optional[Found]:
    statement = scene.here[0] if scene.here else None
    if not isinstance(scene.error, ImportError) or not isinstance(statement, ast.ImportFrom) or not statement.module:
        return None
    path, names = statement.module, [alias.name for alias in statement.names]
    module, package = sys.modules.get(path), path.partition(".")[0]
    absent = [name for name in names if look.attribute(module, name) is look.UNKNOWN] if module else names
    homes = look.exporters(absent, package) if absent else []
    notes = [f"{', '.join(absent)} can be imported from {' or '.join(homes)}."] if homes else []
    if module and absent and not any(home.partition(".")[0] == package for home in homes):
        found = _missing_member(scene, module, absent[0])
        return {**found, "notes": notes + found["notes"], "lines": sorted({*found["lines"], statement.lineno})}
    lines = [node.lineno for node in scene.nodes if isinstance(node, ast.ImportFrom) and node.module == path]
    return {"wrong": path, "nearest": homes, "notes": notes, "lines": lines} if homes else None


def _missing_attribute(scene: Scene) -> Optional[Found]:
    name = getattr(scene.error, "name", None) if isinstance(scene.error, AttributeError) else None
    if not any(isinstance(node, ast.Attribute) and node.attr == name for node in scene.here):
        return None
    return _missing_member(scene, getattr(scene.error, "obj", None), str(name))


def _missing_member(scene: Scene, holder: Any, wrong: str) -> Found:
    call = next((call for call in scene.calls(scene.here + scene.nodes) if _title(call) == wrong), None)
    kind = getattr(holder, "__name__", type(holder).__name__)
    notes = [note for note in look.release_notes(holder) if f"`{wrong}`" in note]
    if notes:
        names = []
    elif call:
        names = nearest(wrong, look.public(holder), lambda n: look.fit_for_call(look.attribute(holder, n), call, wrong))
        notes += filter(None, (look.signature(name, look.attribute(holder, name)) for name in names[:2]))
        notes += _all_of(f"{kind} offers", look.public(holder), wrong, names)
        if callable(holder) and not isinstance(holder, type):
            notes.append(f"A {kind} can itself be called.")
    else:
        own = look.fields(holder) or [
            name for name in look.public(holder) if not callable(look.attribute(holder, name))
        ]
        names = nearest(wrong, own, lambda name: 0.5 * _is_read_next(scene, wrong, name))
        notes += _contents(kind, holder, own)
    return {"wrong": wrong, "nearest": names, "notes": notes, "lines": scene.lines_naming(wrong)}


def _all_of(lead: str, names: List[str], wrong: str, best: List[str]) -> List[str]:
    """Spelling is no guide if the best name is not much like the wrong one."""
    is_clear = best and likeness(wrong, best[0]) > _MUCH_ALIKE
    return [f"{lead}: {', '.join(names)}."] if len(best) < len(names) <= _MOST_LISTED and not is_clear else []


def _is_read_next(scene: Scene, wrong: str, name: str) -> bool:
    return any(getattr(node, "attr", None) == name and getattr(node.value, "attr", "") == wrong for node in scene.here)


def _contents(kind: str, holder: Any, names: List[str]) -> List[str]:
    """One level deeper too, if there is little at the first."""
    shown = []
    for name in names[:12]:
        inner = holder[name] if isinstance(holder, dict) else look.attribute(holder, name)
        deeper = look.fields(inner) if len(names) < 3 and inner is not look.UNKNOWN else []
        shown.append(f"{name} (which has {', '.join(deeper[:8])})" if deeper else name)
    if type(holder) is tuple:
        return [f"It is a tuple of {', '.join(type(item).__name__ for item in holder[:8])}."]
    return [f"The {kind} has {', '.join(shown)}."] if shown and len(names) <= 12 else []


def _missing_variable(scene: Scene) -> Optional[Found]:
    quoted = _QUOTED.search(scene.message)
    if not isinstance(scene.error, NameError) or not quoted:
        return None
    names = nearest(quoted.group(1), (name for name in scene.names if not name.startswith("_")))
    return {"wrong": quoted.group(1), "nearest": names, "notes": [], "lines": scene.lines_naming(quoted.group(1))}


def _not_callable(scene: Scene) -> Optional[Found]:
    for call in scene.calls(scene.here) if "is not callable" in scene.message else ():
        callee = look.value_of(call.func, scene.names)
        if f"'{type(callee).__name__}'" in scene.message:

            def fit(name: str) -> float:
                return 5 * look.fit_for_call(look.attribute(callee, name), call, "")  # noqa: B023

            lines = [other.func.lineno for other in scene.calls(scene.nodes) if _title(other) == _title(call)]
            names = nearest("", look.public(callee), fit)
            notes = _all_of(f"{type(callee).__name__} offers", look.public(callee), "", names)
            return {"wrong": "__call__", "nearest": names, "notes": notes, "lines": lines}
    return None


def _unknown_keyword(scene: Scene) -> Optional[Found]:
    is_about_one = isinstance(scene.error, (TypeError, ValueError)) and "is not a valid" not in scene.message
    named = _QUOTED.findall(scene.message) if is_about_one else []
    for call in scene.calls(scene.here + scene.nodes):
        for keyword in call.keywords:
            callee = look.value_of(call.func, scene.names)
            if keyword.arg in named and keyword.arg not in look.parameters(callee):
                return _other_keywords(scene, call, keyword, callee)
    return None


def _other_keywords(scene: Scene, call: ast.Call, keyword: Any, callee: Any) -> Found:
    found = look.parameters(callee)
    given = {*list(found)[: len(call.args)], *(other.arg for other in call.keywords), "args", "kwargs"}
    value = keyword.value.value if isinstance(keyword.value, ast.Constant) else None

    def fit(name: str) -> float:
        default = found[name].default
        return 0.3 * (default is found[name].empty) + 0.1 * (value is not None and type(default) is type(value))

    names = nearest(keyword.arg, found.keys() - given, fit)
    notes = [*filter(None, [look.signature(_title(call), callee)])]
    notes = notes or _all_of(f"{_title(call)} takes", list(found), keyword.arg, names)
    return {"wrong": keyword.arg, "nearest": names, "notes": notes, "lines": scene.lines_naming(keyword.arg)}


def _missing_key(scene: Scene) -> Optional[Found]:
    strings = scene.strings()
    named = [word for word in _QUOTED.findall(scene.message) + re.findall(r"\w+", scene.message) if word in strings]
    if not (isinstance(scene.error, KeyError) or re.search(r"(?i)column|key\b", scene.message)):
        return None
    read = [look.value_of(node.value, scene.names) for node in scene.here if isinstance(node, ast.Subscript)]
    inner = [value for frame in reversed(scene.frames) for value in frame.f_locals.values()]
    holders = [*read, *(value for value in inner if type(value).__module__.startswith(("datasets", "pandas")))]
    for holder in (holder for holder in holders if holder is not look.UNKNOWN):
        own = look.fields(holder)
        wrong = next((word for word in named if word not in own), None)
        if own and wrong:
            names = nearest(wrong, own, lambda name: 0.3 * (strings.count(name) < 2))
            notes = _contents(type(holder).__name__, holder, own)
            return {"wrong": wrong, "nearest": names, "notes": notes, "lines": scene.lines_naming(wrong)}
    return None


def _rejected_value(scene: Scene) -> Optional[Found]:
    """The message names a value that the script passes, and lists others."""
    for call in scene.calls(scene.here + scene.nodes):
        for keyword in (keyword for keyword in call.keywords if isinstance(keyword.value, ast.Constant)):
            wrong = str(keyword.value.value)  # type: ignore[attr-defined]
            is_string = isinstance(keyword.value.value, str)  # type: ignore[attr-defined]
            is_named = re.search(rf"(?<![\w-]){re.escape(wrong)}(?![\w-])", scene.message)
            if wrong and is_named and (is_string or f"valid {keyword.arg}" in scene.message):
                names = nearest(wrong, set(_QUOTED.findall(scene.message)) - {keyword.arg})
                lines = sorted({*scene.lines_naming(str(keyword.arg))} & {*scene.lines_naming(keyword.value.value)})  # type: ignore[attr-defined]
                return {"wrong": wrong, "nearest": names, "notes": [], "lines": lines or [keyword.value.lineno]}
    return None


def _doubts(scene: Scene) -> Iterator[Found]:
    """What is amiss in any call, whether or not it has been reached."""
    for call in sorted(scene.calls(scene.nodes), key=lambda call: call.lineno):
        callee = look.value_of(call.func, scene.names)
        found = look.parameters(callee)
        if not found:
            continue
        for note in look.release_notes(callee):
            if not any(f"`{keyword.arg}`" in note for keyword in call.keywords):
                yield {"wrong": "", "nearest": [], "notes": [f"{_title(call)}: {note}"], "lines": list(_span(call))}
        for keyword in (keyword for keyword in call.keywords if keyword.arg):
            parameter, line = found.get(keyword.arg or ""), keyword.value.lineno
            if not parameter and not look.may_take(callee, str(keyword.arg)):
                other = _other_keywords(scene, call, keyword, callee)
                near = ", ".join(other["nearest"][:3])
                if near:
                    yield {**other, "notes": [f"{_title(call)} names no `{keyword.arg}` (line {line}), but {near}."]}
            elif parameter and _is_mistyped(keyword.value, parameter):
                note = f"`{keyword.arg}` (line {line}) has a default of the type {type(parameter.default).__name__}."
                yield {"wrong": "", "nearest": [], "notes": [note], "lines": [line]}


def _is_mistyped(node: Any, parameter: Any) -> bool:
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str) and "str" not in str(parameter.annotation)
    is_list = isinstance(node, ast.List) and "list" not in str(parameter.annotation).lower()
    return type(parameter.default) in (int, float, bool) and (is_text or is_list)


_LOOKUPS = (
    *(_missing_import, _missing_attribute, _missing_variable, _not_callable),
    *(_unknown_keyword, _missing_key, _rejected_value),
)


def gather(error: Optional[BaseException], script: str, names: Dict[str, Any]) -> Found:
    """Looking into a library's objects can raise anything, and then that lookup finds nothing."""
    found: List[Found] = []
    with contextlib.suppress(Exception):
        scene = Scene(error, script, names)
        for lookup in _LOOKUPS if error else ():
            with contextlib.suppress(Exception):
                found = found or list(filter(None, [lookup(scene)]))
        if error and not found:  # a doubt may explain it, but the failing statement stays in question
            found = [{"wrong": "", "nearest": [], "notes": [], "lines": []}]
        found += [doubt for doubt in _doubts(scene) if not (found and doubt["wrong"] == found[0]["wrong"] != "")]
    if not found:
        return {}
    if not found[0]["lines"] and found[1:]:
        lines = {*_span(scene.here[0]), *(line for doubt in found for line in doubt["lines"])} if scene.here else ()
        found[0] = {**found[1], "lines": sorted(lines)}
    return {**found[0], "notes": list(dict.fromkeys(note for part in found for note in part["notes"]))[:_MOST_NOTES]}
