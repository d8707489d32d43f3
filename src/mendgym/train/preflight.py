"""Find what would stop a run only after its model has loaded."""

from importlib.util import find_spec
from typing import Any

from transformers import AutoConfig

from mendgym.errors import DataError
from mendgym.policy.model import user_prompt
from mendgym.train.adapters import adapter_file
from mendgym.train.config import Config
from mendgym.train.treeattention import supports_trees

_LOGGERS = {"tensorboard": ("tensorboard", "tensorboardX"), "wandb": ("wandb",), "mlflow": ("mlflow",)}


def require_fit(config: Config, options: Any, tokenizer: Any) -> None:
    """Raises `DataError`. `options` are TRL's."""
    if options.use_vllm and options.vllm_mode == "colocate":
        _require_room_in_vllm(config, options, tokenizer)
    needs = {f"trl.report_to = {name!r}": _LOGGERS[name] for name in options.report_to if name in _LOGGERS}
    needs |= {"trl.use_vllm": ("vllm",)} if options.use_vllm else {}
    needs |= {"model.load_in_4bit": ("bitsandbytes",)} if config.model.load_in_4bit else {}
    for setting, packages in needs.items():
        if not any(map(find_spec, packages)):
            raise DataError(f"{setting} needs a package that is not installed: pip install {packages[0]}")
    if config.model.share_prefixes and not supports_trees(AutoConfig.from_pretrained(config.model.name)):
        raise DataError("model.share_prefixes needs rotary positions and full attention, unlike this model.")
    if (start := config.warm_start.adapters) and not adapter_file(start, "repair").is_file():
        raise DataError(f"warm_start.adapters: {start} holds no repair adapter. Name the folder RUN/adapters.")


def _require_room_in_vllm(config: Config, options: Any, tokenizer: Any) -> None:
    template = tokenizer.apply_chat_template(user_prompt(""), add_generation_prompt=True, return_dict=False)
    needed = config.model.prompt_tokens + len(template) + options.max_completion_length
    parts = "model.prompt_tokens, the chat template and reply_tokens together"
    if config.has_several_turns and config.repair.episode_tokens > needed:
        needed, parts = config.repair.episode_tokens, "repair.episode_tokens"
    if needed > (options.vllm_max_model_length or needed):
        raise DataError(f"trl.vllm_max_model_length must be at least {needed:,}, which is {parts}.")
    if options.world_size % options.vllm_tensor_parallel_size:
        raise DataError(f"trl.vllm_tensor_parallel_size must divide the number of processes, {options.world_size}.")
