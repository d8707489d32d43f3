"""What a script finds around it in the sandbox: its libraries, its data, and the models that the user has fetched."""

import json
import os
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mendgym.sandbox.executor import SandboxSettings
from mendgym.sandbox.model import Environment, Interpreter
from mendgym.sandbox.mounts import shown_at
from mendgym.store.cache import entry, hand_over_all, key_of
from mendgym.task import Runtime
from mendgym.toolchains.model import BuildError, Project
from mendgym.toolchains.provisions import with_settings

SCRIPT = "train.py"
BARE = Project(Runtime(runner="training"))
_FAMILIES = (
    "bert", "distilbert", "roberta", "electra", "llama", "qwen2", "mistral", "gpt2", "t5", "bart", "vit", "resnet",
)  # fmt: skip
_PRELOAD = (
    *("torch", "torch._dynamo", "numpy.random", "safetensors.torch", "multiprocessing.synchronize"),
    *("datasets", "accelerate", "peft", "peft.utils.transformers_weight_conversion"),
    *(f"transformers:{name}" for name in ("Trainer", "Seq2SeqTrainer", "TrainingArguments", "PreTrainedModel")),
    *(f"transformers:{name}" for name in ("PreTrainedTokenizerBase", "PreTrainedTokenizerFast")),
    *(f"transformers:{name}" for name in ("AutoModel", "AutoTokenizer")),
    *(f"transformers.models.{family}.modeling_{family}" for family in _FAMILIES),
    *(f"trl:{name}" for name in ("SFTTrainer", "SFTConfig", "DPOTrainer", "RewardTrainer")),
    *("mendgym_script", "mendgym_training", "mendgym_publishing", "mendgym_warmup"),
)
_ENV = {
    "HF_HUB_OFFLINE": "1",
    "HF_DATASETS_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HOME": "/tmp/huggingface",
    "CUDA_VISIBLE_DEVICES": "",
    "WANDB_MODE": "disabled",
    "MPLBACKEND": "agg",
    # Each of these would start threads in the server, and a fork of it would hang.
    "TOKENIZERS_PARALLELISM": "false",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
}
_COPIED_BYTES = 1 << 30  # anything larger is mounted, and so cannot be written to


def argv_of(project: Project) -> tuple[str, ...]:
    return project.runtime.command or (SCRIPT,)


def uses_torch(runtime: Runtime) -> bool:
    """All but a user's script that imports no such library, and so has no training to cut."""
    return bool(runtime.steps or not runtime.command)


def environment_of(project: Project, settings: SandboxSettings) -> Environment:
    runtime, caches = project.runtime, hub_caches() if project.runtime.steps else {}
    layers, large = _data_layer(runtime.beside)
    env = _ENV | ({"MENDGYM_HUB": json.dumps(caches)} if caches else {})
    interpreter = Interpreter(
        settings.python or runtime.python,
        _PRELOAD if uses_torch(runtime) else (),
        tuple(env.items()),
        image=settings.image,
        mounts=(*caches.values(), *large),
    )
    found = Environment(
        interpreter=interpreter,
        snapshot=project.commit_snapshot,
        layers=layers,
        files=project.files,
        search_paths={"PYTHONPATH": (".", "src") if project.clone else (".",)},
        reserves_memory=bool(runtime.steps),  # weights are mapped, and threads have stacks
    )
    return with_settings(found, runtime)


def workspace_of(project: Project, settings: SandboxSettings) -> Environment:
    """There `short-run` runs a user's script as a check would."""
    runtime, found = project.runtime, environment_of(project, settings)
    if not runtime.steps:
        return found

    def fill(folder: Path) -> None:
        (tools := folder / ".mendgym/script").mkdir(parents=True)
        command = f'eval "$MENDGYM_SCRIPT" {runtime.steps} {shlex.quote(shlex.join(argv_of(project)))}'
        (tools / "short-run").write_text(f"#!/bin/sh\n{command}\n")
        (tools / "short-run").chmod(0o755)
        hand_over_all(folder)

    layer = entry("layers", f"short-run-{key_of(runtime.steps, runtime.command)}", fill)
    paths = {**found.search_paths, "PATH": (".mendgym/script",)}
    return replace(found, layers=[*found.layers, layer.name], search_paths=paths, activate="mendgym_hub")


def _hub_home() -> Path:
    env = os.environ
    return Path(env.get("HF_HOME") or Path(env.get("XDG_CACHE_HOME") or "~/.cache", "huggingface")).expanduser()


def holds_a_token(path: Path) -> bool:
    """Whether it is one of the files with the user's Hugging Face tokens, or a folder above one."""
    token = Path(os.environ.get("HF_TOKEN_PATH") or _hub_home() / "token").expanduser()
    files = token, token.with_name("stored_tokens")
    return any(file.exists() and file.resolve().is_relative_to(path.resolve()) for file in files)


def hub_caches() -> dict[str, str]:
    """The folders of models, data sets and their code, by their place under HF_HOME. The token is in none of them."""
    env, home = os.environ, _hub_home()
    hub = Path(env.get("HF_HUB_CACHE") or env.get("HUGGINGFACE_HUB_CACHE") or home / "hub").expanduser()
    prepared = Path(env.get("HF_DATASETS_CACHE") or home / "datasets").expanduser()
    found = {f"hub/{path.name}": path for path in (*hub.glob("*--*"), hub / "blobs")}
    found |= {f"datasets/{path.name}": path for path in prepared.glob("*") if path != hub}
    found |= {"modules": Path(env.get("HF_MODULES_CACHE") or home / "modules").expanduser()}
    return {place: str(path.absolute()) for place, path in sorted(found.items()) if path.is_dir()}


def _data_layer(beside: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """A copy of the files and folders, under their own names, and those of them that are too large to copy."""
    if absent := [path for path in beside if not os.path.exists(path)]:
        raise BuildError(f"The script reads {absent[0]}, which is not on this machine. Give other `beside` paths.")
    stamps = {path: sorted(_stamps(Path(path))) for path in beside}
    large = [path for path in beside if sum(size for _, size, _ in stamps[path]) > _COPIED_BYTES]

    def fill(folder: Path) -> None:
        for path in map(Path, beside):
            if str(path) in large:
                (folder / path.name).symlink_to(shown_at(str(path)))
                continue
            if path.is_dir():
                (folder / path.name).mkdir()
            for name, _, _ in stamps[str(path)]:
                copy = folder / Path(name).relative_to(path.parent)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(name, copy)
        hand_over_all(folder)

    return [entry("layers", f"data-{key_of(stamps)}", fill).name] if beside else [], large


def _stamps(path: Path) -> Iterator[tuple[str, int, int]]:
    """Hidden files may hold secrets, and the checkpoints of earlier runs would be taken up again."""
    if path.is_file():
        yield str(path), path.stat().st_size, path.stat().st_mtime_ns
    for inner in path.iterdir() if path.is_dir() else ():
        if not (inner.name.startswith((".", "checkpoint-", "__pycache__")) or (inner.is_symlink() and inner.is_dir())):
            yield from _stamps(inner)
