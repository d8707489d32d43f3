"""The ways to break a working script. In each, "old" is what the script has now, and "new" is what it gets."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points

from mendgym.drift.parameters import KINDS, value_code
from mendgym.drift.syntax import Edit, Script, callee

SUFFIX = "_DEPRECATED"
_COLUMN_ARGUMENT = re.compile(r"column|field")


@dataclass(frozen=True)
class Primitive:
    name: str
    category: str
    parameters: Mapping[str, str]
    """Each parameter's kind: name, successor, dotted, column, value or access."""
    effect: str
    """One line for the generator's prompt."""
    edit: Callable[..., str]
    """Takes the script's source and the parameters by keyword, and returns the new source."""

    def __post_init__(self) -> None:
        if unknown := set(self.parameters.values()) - KINDS.keys():
            raise ValueError(f"{self.name}: unknown parameter kind {unknown.pop()!r}; choose from {', '.join(KINDS)}")


_registered: dict[str, Primitive] = {}


def register(primitive: Primitive) -> None:
    """Add a primitive. For the command line, name it in the entry point group "mendgym.primitives" instead."""
    if _registered.setdefault(primitive.name, primitive) != primitive:
        raise ValueError(f"there is already a primitive named {primitive.name}")


def primitives() -> Mapping[str, Primitive]:
    _load_entry_points()
    return dict(_registered)


@cache
def _load_entry_points() -> None:
    for entry in entry_points(group="mendgym.primitives"):
        register(entry.load())


Edits = Callable[..., Iterable[Edit]]
EDITS: dict[str, Edits] = {}  # of the built-in primitives


def _built_in(name: str, category: str, effect: str, **parameters: str) -> Callable[[Edits], Edits]:
    def decorate(edits: Edits) -> Edits:
        def edit(source: str, **values: str) -> str:
            script = Script(source)
            return script.edited(edits(script, **values))

        register(Primitive(name, category, parameters, effect, edit))
        EDITS[name] = edits
        return edits

    return decorate


@_built_in("RenameApiCall", "api_drift", "renames a function or method call", old_name="dotted", new_name="dotted")
def _rename_call(script: Script, old_name: str, new_name: str) -> Iterator[Edit]:
    calls, new = list(script.calls(old_name)), new_name.rpartition(".")[2]
    yield from (_rename_callee(script, call, new) for call in calls)
    uses = sum(isinstance(node, ast.Name) and node.id == old_name for node in script.nodes)
    if calls and uses == len(calls):  # a library that renames a function renames its import too
        aliases = (a for node in script.nodes if isinstance(node, ast.ImportFrom) for a in node.names)
        yield from ((*script.span(alias), new) for alias in aliases if alias.name == old_name and not alias.asname)


@_built_in("DeprecateImport", "import_drift", "changes an import path", old_module="dotted", new_module="dotted")
def _move_import(script: Script, old_module: str, new_module: str) -> Iterator[Edit]:
    for node in script.nodes:
        if isinstance(node, ast.ImportFrom) and node.module == old_module and not node.level:
            start = script.data.index(old_module.encode(), script.span(node)[0] + len("from"))
            yield start, start + len(old_module), new_module
        elif isinstance(node, ast.Import) and old_module != new_module:
            for alias in (alias for alias in node.names if alias.name == old_module):
                bound = alias.asname or ("" if "." in old_module else old_module)
                yield *script.span(alias), f"{new_module} as {bound}" if bound else new_module


@_built_in(
    "ChangeArgumentSignature", "api_drift", "swaps a call's keyword argument; an empty added_value keeps its value",
    function_name="dotted", removed_arg="name", added_arg="name", added_value="value",
)  # fmt: skip
def _swap_argument(
    script: Script, function_name: str, removed_arg: str, added_arg: str, added_value: str
) -> Iterator[Edit]:
    for call in script.calls(function_name.removesuffix(".__init__")):
        yield from (_rewrite(script, word, added_arg, added_value) for word in call.keywords if word.arg == removed_arg)


@_built_in(
    "ModifyConfigField", "config_drift", "sets a config class's field, such as a strategy to a rejected spelling",
    config_class="dotted", field_name="name", new_value="value",
)  # fmt: skip
def _set_field(script: Script, config_class: str, field_name: str, new_value: str) -> Iterator[Edit]:
    for call in script.calls(config_class):
        if existing := next((word for word in call.keywords if word.arg == field_name), None):
            yield _rewrite(script, existing, field_name, new_value)
        elif new_value:
            yield _append_argument(script, call, f"{field_name}={value_code(new_value, script)}")


@_built_in(
    "RestructureDatasetSchema", "dataset_drift", "renames a column reference", old_column="column", new_column="column"
)
def _rename_column(script: Script, old_column: str, new_column: str) -> Iterator[Edit]:
    for reference in column_references(script):
        if reference.value == old_column:
            yield *script.span(reference), script.text(reference).replace(old_column, new_column)


@_built_in(
    "ChangeTokenizerBehavior", "tokenizer_drift", "changes a tokenizer call's arguments",
    old_kwarg="name", old_value="value", new_kwarg="name", new_value="value",
)  # fmt: skip
def _change_tokenizing(
    script: Script, old_kwarg: str, old_value: str, new_kwarg: str, new_value: str
) -> Iterator[Edit]:
    for word in (word for call in tokenizer_calls(script) for word in call.keywords if word.arg == old_kwarg):
        if not old_value or ast.unparse(word.value).strip("'").lower() == old_value.strip("'\"").lower():
            yield _rewrite(script, word, new_kwarg, new_value)


@_built_in(
    "RemoveDeprecatedMethod", "api_drift", "calls the removed method_name where the script calls its replacement",
    class_name="dotted", method_name="name", replacement="successor",
)  # fmt: skip
def _call_removed(script: Script, class_name: str, method_name: str, replacement: str) -> Iterator[Edit]:
    for call in script.calls():
        receiver = call.func.value if isinstance(call.func, ast.Attribute) else call.func
        if not _is_instance(script, receiver, class_name.rpartition(".")[2]):
            continue
        if receiver is not call.func and callee(call) in (replacement, method_name):
            yield _rename_callee(script, call, method_name + SUFFIX)
        elif receiver is call.func and replacement == "__call__" and callee(call) not in script.imported:
            yield script.span(receiver)[1], script.span(receiver)[1], f".{method_name}{SUFFIX}"


@_built_in(
    "ChangeReturnType", "api_drift", "reads a call's result in another shape",
    function_name="dotted", old_access="access", new_access="access",
)  # fmt: skip
def _reshape_result(script: Script, function_name: str, old_access: str, new_access: str) -> Iterator[Edit]:
    old, new = _as_path(old_access), _as_path(new_access)
    for call, result, access in result_accesses(script):
        if call in script.calls(function_name) and ast.unparse(access) == ast.unparse(result) + old.replace('"', "'"):
            yield script.span(result)[1], script.span(access)[1], new


def _as_path(access: str) -> str:
    path = re.sub(r"^\w+(?=[.\[])", "", access)  # without a leading variable
    return f".{path}" if path[:1].isalpha() else path


def steps_of(access: str) -> list[list[str | int]]:
    """Each as ["attribute", name] or ["item", key]."""
    steps = re.findall(r"\.(\w+)|\[(.*?)\]", _as_path(access))
    return [["attribute", name] if name else ["item", ast.literal_eval(key)] for name, key in steps]


def column_references(script: Script) -> Iterator[ast.Constant]:
    """The strings that read a column. Those that define one are left alone, or a rename would break nothing."""
    for node in script.nodes:
        holders: list[ast.expr] = []
        if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
            holders = [node.slice]
        elif isinstance(node, ast.keyword) and _COLUMN_ARGUMENT.search(node.arg or ""):
            holders = [node.value]
        elif isinstance(node, ast.Call) and _COLUMN_ARGUMENT.search(callee(node)):
            holders = node.args[:1]
        for holder in holders:
            items = holder.elts if isinstance(holder, ast.List | ast.Tuple) else [holder]
            yield from (item for item in items if isinstance(item, ast.Constant) and isinstance(item.value, str))


def tokenizer_calls(script: Script) -> Iterator[ast.Call]:
    for call in script.calls():
        receiver = call.func.value if isinstance(call.func, ast.Attribute) else call.func
        is_variable = isinstance(receiver, ast.Name) and receiver.id not in script.imported
        if is_variable and re.search(
            r"tokenizer|^tok$", f"{script.class_of(receiver)}\n{ast.unparse(receiver)}", re.I | re.M
        ):
            yield call


def result_accesses(script: Script) -> Iterator[tuple[ast.Call, ast.expr, ast.expr]]:
    """Each call whose result is read, the expression that holds the result, and the read."""
    made_by = [(name, value) for name, value in script.assignments if isinstance(value, ast.Call)]
    for access in script.nodes:
        result = access
        while isinstance(result, ast.Attribute | ast.Subscript) and isinstance(access, ast.expr):
            result = result.value
            if isinstance(result, ast.Call):
                yield result, result, access
            elif isinstance(result, ast.Name):
                yield from ((call, result, access) for name, call in made_by if name == result.id)


def _is_instance(script: Script, receiver: ast.expr, class_name: str) -> bool:
    """Loosely: "Trainer" covers SFTTrainer, and "PreTrainedModel" covers whatever the script calls its model."""
    wanted = re.sub(r"^(pretrained|auto)|(fast|base)$", "", class_name.lower())
    known = f"{script.class_of(receiver)} {receiver.id if isinstance(receiver, ast.Name) else ''}".lower()
    return bool(wanted) and wanted in known


def _rename_callee(script: Script, call: ast.Call, name: str) -> Edit:
    end = script.span(call.func)[1]
    return end - len(callee(call).encode()), end, name


def _rewrite(script: Script, word: ast.keyword, name: str, value: str) -> Edit:
    start, end = script.span(word)
    if not value:
        return start, start + len((word.arg or "").encode()), name
    return start, end, f"{name}={value_code(value, script)}"


def _append_argument(script: Script, call: ast.Call, argument: str) -> Edit:
    """On a line of its own if the other arguments have theirs."""
    arguments: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
    if not arguments:
        return script.span(call)[1] - 1, script.span(call)[1] - 1, argument
    start, end = max(map(script.span, arguments))
    gap = re.search(rb"\r?\n[ \t]*\Z", script.data[:start])
    return end, end, f",{gap[0].decode() if gap else ' '}{argument}"
