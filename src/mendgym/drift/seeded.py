"""Proposals without a model: each script's own syntax suggests them, and a seed orders them."""

import ast
import random
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, zip_longest

from mendgym.drift.catalogue import catalogue, removals
from mendgym.drift.naming import with_synonyms
from mendgym.drift.primitives import column_references, primitives, result_accesses, tokenizer_calls
from mendgym.drift.proposal import Proposal
from mendgym.drift.syntax import Script, callee

_LIBRARIES = ("transformers", "datasets", "trl", "peft", "accelerate", "tokenizers")
_SUBMODULES = ("utils", "core", "legacy", "models", "training", "experimental")
_MODEL_INPUTS = ("input_ids", "attention_mask")


def seeded_proposals(scripts: Mapping[str, str], seed: int) -> Iterator[tuple[str, Proposal]]:
    """Script names with proposals for the script's side. Not all of them are valid."""
    return in_turns({name: _candidates(Script(source)) for name, source in scripts.items()}, seed)


def in_turns(by_script: Mapping[str, Iterable[tuple[str, ...]]], seed: int) -> Iterator[tuple[str, Proposal]]:
    """From a primitive's name and its parameters, to proposals that take turns among the primitives."""
    rng, by_primitive = random.Random(seed), defaultdict(list)
    for name, found in by_script.items():
        for primitive, *values in dict.fromkeys(found):
            by_primitive[primitive].append(
                (name, Proposal(primitive, dict(zip(primitives()[primitive].parameters, values, strict=True))))
            )
    for candidates in by_primitive.values():
        rng.shuffle(candidates)
    return filter(None, chain.from_iterable(zip_longest(*by_primitive.values())))


def breakable(scripts: Mapping[str, str]) -> list[tuple[str, str]]:
    """Each script's name with each category that has something to act on in it."""
    found = seeded_proposals(scripts, 0)
    return list(dict.fromkeys((name, primitives()[proposal.primitive_type].category) for name, proposal in found))


def _candidates(script: Script) -> Iterator[tuple[str, ...]]:
    imports = [node for node in script.nodes if isinstance(node, ast.ImportFrom)]
    imports = [node for node in imports if (node.module or "").startswith(_LIBRARIES)]
    library_names = {alias.name for node in imports for alias in node.names}
    for module in (node.module or "" for node in imports):
        yield from (
            ("DeprecateImport", module, moved)
            for moved in (*_real(module), *(f"{module}.{sub}" for sub in _SUBMODULES))
        )
    tokenizing = list(tokenizer_calls(script))
    for call in script.calls():
        if call in tokenizing:
            yield from _tokenizer_changes(call)
        elif script.class_of(call.func) in library_names:
            yield from _call_changes(script, call)
    for column in (str(reference.value) for reference in column_references(script)):
        if column not in _MODEL_INPUTS and re.fullmatch(r"\w+", column):
            spellings = _other_number(column), f"{column}_raw", f"input_{column}", *_reworded(column)
            yield from (("RestructureDatasetSchema", column, spelling) for spelling in spellings)
    called = {call.func for call in script.calls()}
    for call, result, access in result_accesses(script):
        path = ast.unparse(access).removeprefix(ast.unparse(result)).replace("'", '"')
        is_read = access not in called and not isinstance(getattr(access, "ctx", None), ast.Store)
        if is_read and (key := re.fullmatch(r'\.(\w+)|\["(\w+)"\]', path)) and callee(call):
            word = key[1] or key[2]
            swapped = f".{word}" if key[2] else f'["{word}"]'
            shapes = f"[0]{path}", f".output{path}", f'["result"]{path}', swapped, f".{_other_number(word)}"
            yield from (("ChangeReturnType", callee(call), path, shape) for shape in shapes)


def _call_changes(script: Script, call: ast.Call) -> Iterator[tuple[str, ...]]:
    name, owner = callee(call), script.class_of(call.func)
    yield from (("RenameApiCall", name, other) for other in _reworded(name))
    if isinstance(call.func, ast.Attribute):
        yield from (
            ("RemoveDeprecatedMethod", owner, other, name)
            for other in (*_reworded(name), f"do_{name}", f"{name}_legacy")
        )
    is_config = name.endswith(("Config", "Arguments"))
    for word in call.keywords:
        if word.arg:
            yield from (("ChangeArgumentSignature", name, word.arg, other, "") for other in _reworded(word.arg))
        if word.arg and is_config and isinstance(word.value, ast.Constant):
            yield from (("ModifyConfigField", name, word.arg, value) for value in _respelled(word.value.value))
    if name.endswith("Arguments"):
        real = (change for change in catalogue() if change.primitive == "ModifyConfigField")
        yield from (("ModifyConfigField", name, change.now, change.before) for change in real)
    for field, default in removals().parameters.get(name, {}).items():
        if re.fullmatch(r"True|False|[\d.]+|'\w+'", default):
            yield "ModifyConfigField", name, field, default.replace("'", '"')


def _tokenizer_changes(call: ast.Call) -> Iterator[tuple[str, ...]]:
    if isinstance(call.func, ast.Name):
        for method in _real("__call__"):
            yield "RemoveDeprecatedMethod", "PreTrainedTokenizerFast", method, "__call__"
    for word in call.keywords:
        if word.arg and isinstance(word.value, ast.Constant):
            old = str(word.value.value)
            for value in _respelled(word.value.value):
                yield "ChangeTokenizerBehavior", word.arg, old, word.arg, value
            yield from (("ChangeTokenizerBehavior", word.arg, old, other, old) for other in _reworded(word.arg))


def _real(now: str) -> list[str]:
    return [change.before for change in catalogue() if change.now == now]


def _reworded(name: str) -> Iterable[str]:
    """Real former names, then the name with one word swapped for a synonym."""
    yield from _real(name)
    yield from with_synonyms(name)


def _respelled(value: object) -> list[str]:
    """Spellings of a choice that a library may once have had, and that still show it."""
    if not isinstance(value, str):
        return []
    spellings = {value.replace("_", "-"), _other_number(value), f"per_{value}", f"{value}_only"} - {value}
    return [f'"{spelling}"' for spelling in sorted(spellings)]


def _other_number(word: str) -> str:
    return word.removesuffix("s") if word.endswith("s") else f"{word}s"
