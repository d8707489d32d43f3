"""Changes to a library without a model: what a script really calls suggests them, and a seed names them."""

import ast
import random
import re
from collections.abc import Iterator

from mendgym.drift.library import Usage
from mendgym.drift.naming import fresh_names
from mendgym.drift.primitives import column_references, result_accesses, tokenizer_calls
from mendgym.drift.syntax import callee

Values = tuple[str, ...]  # a primitive's name, and its parameters in order

_LIBRARIES = ("transformers", "datasets", "trl", "peft", "accelerate", "tokenizers", "torch")
_SUBMODULES = ("api", "core", "public", "stable", "v2", "toolkit", "components", "runtime", "building", "base")
_SETS_TRAINING = re.compile(r"dropout|decay|eps|beta|norm$|smoothing|warmup|scheduler_type|range|alpha|momentum|act$")
_NEEDED = ("train", "map", "save_pretrained", "save_model", "predict", "generate", "train_test_split", "shuffle")
_SWITCHES = {True: ("on", "enabled", "always"), False: ("off", "disabled", "never")}
_WORDINGS = {"no": "never off", "none": "off nowhere", "longest": "batch_longest", "pt": "torch pytorch"}
_WRAPPERS = (".output", ".result", ".data_", '["output"]', '["result"]', '["value"]', ".outputs", ".payload")


def library_changes(usage: Usage, rng: random.Random) -> Iterator[Values]:
    script = usage.script
    for node in script.nodes:
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith(_LIBRARIES):
            yield from (("DeprecateImport", str(node.module), f"{node.module}.{s}") for s in rng.sample(_SUBMODULES, 3))
    tokenizing = list(tokenizer_calls(script))
    for call in script.calls():
        if usage.about(call).get("owner", "").startswith(_LIBRARIES):
            yield from _of_tokenizing(call, rng) if call in tokenizing else _of_a_call(usage, call, rng)
    for column in dict.fromkeys(str(reference.value) for reference in column_references(script)):
        if re.fullmatch(r"\w+", column) and column not in ("input_ids", "attention_mask", "train", "test"):
            yield from (("RestructureDatasetSchema", column, name) for name in fresh_names(column, "column", rng))
    called = {call.func for call in script.calls()}
    for call, result, access in result_accesses(script):
        path = ast.unparse(access).removeprefix(ast.unparse(result)).replace("'", '"')
        if access not in called and usage.about(call) and (key := re.fullmatch(r'\.(\w+)|\["(\w+)"\]', path)):
            word = key[1] or key[2]
            shapes = [path.replace(word, name) for name in fresh_names(word, "column", rng, 4)]
            shapes += [wrapper + path for wrapper in rng.sample(_WRAPPERS, 4)]
            yield from (("ChangeReturnType", callee(call), path, shape) for shape in shapes)


def _of_a_call(usage: Usage, call: ast.Call, rng: random.Random) -> Iterator[Values]:
    name, about = callee(call), usage.about(call)
    if about["kind"] != "object" and about["owner"] != "torch:Tensor":
        yield from (("RenameApiCall", name, other) for other in fresh_names(name, "call", rng, 2))
    if about["kind"] == "method" and (owner := usage.script.class_of(call.func)):
        others = *fresh_names(name, "call", rng, 2), *([""] if name in _NEEDED else [])
        yield from (("RemoveDeprecatedMethod", owner, name, other) for other in others)
    is_in_rust = about["kind"] == "class" and about["owner"].startswith("tokenizers")
    for word in (word for word in call.keywords if word.arg and about["kind"] != "object" and not is_in_rust):
        for other in fresh_names(str(word.arg), "argument", rng, 1):
            yield "ChangeArgumentSignature", name, str(word.arg), other, ""
        for value in _wordings(word.value, rng) if about["kind"] == "class" else ():
            yield "ModifyConfigField", name, str(word.arg), value
    unset = about["defaults"].keys() - {word.arg for word in call.keywords} if about["kind"] == "class" else ()
    for field in sorted(filter(_SETS_TRAINING.search, unset)):
        if value := _other_default(ast.literal_eval(about["defaults"][field]), field, rng):
            yield "ModifyConfigField", name, field, value


def _of_tokenizing(call: ast.Call, rng: random.Random) -> Iterator[Values]:
    for word in (word for word in call.keywords if word.arg):
        name = str(word.arg)
        yield from (("ChangeTokenizerBehavior", name, "", other, "") for other in fresh_names(name, "argument", rng))
        yield from (("ChangeTokenizerBehavior", name, "", name, value) for value in _wordings(word.value, rng))


def _wordings(node: ast.expr, rng: random.Random) -> list[str]:
    """Other spellings of a switch or of one of a few choices."""
    value = node.value if isinstance(node, ast.Constant) else None
    if isinstance(value, bool):
        return [f'"{rng.choice(_SWITCHES[value])}"']
    if value in ("steps", "epoch"):
        return [f'"{rng.choice(("every", "per", "by"))}_{value}"']
    if value == "max_length":
        return [f'"{rng.choice(("to_max_length", "fixed_length"))}"']
    return [f'"{rng.choice(_WORDINGS[value].split())}"'] if isinstance(value, str) and value in _WORDINGS else []


def _other_default(value: object, field: str, rng: random.Random) -> str:
    if isinstance(value, str):
        return {"linear": '"cosine"', "gelu": '"relu"', "silu": '"gelu"'}.get(value, "")
    if isinstance(value, bool) or not isinstance(value, int | float):
        return ""
    if not value:
        return rng.choice(("1", "2") if "warmup" in field else ("0.05", "0.1", "0.2"))
    if isinstance(value, int):
        return str(2 * value)
    factor = rng.choice((100, 1_000) if value < 1e-4 else (0.5, 0.75, 0.9))
    return f"{value * factor:.4g}"
