"""TRL's settings for a run: our defaults, under the user's [trl] table."""

import logging
import re
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from trl import GRPOConfig

from mendgym.errors import DataError
from mendgym.tables import unknown_key
from mendgym.train.config import Config

# Settings that the run decides itself, or that would be silently ignored.
_REFUSED = {
    "it is set elsewhere in the configuration": (
        *("output_dir", "seed", "learning_rate", "num_generations", "max_completion_length", "max_steps"),
        *("num_train_epochs", "per_device_train_batch_size", "gradient_accumulation_steps", "generation_batch_size"),
        *("steps_per_generation", "model_init_kwargs", "reward_weights", "save_strategy", "save_steps"),
        *("eval_strategy", "eval_steps", "logging_steps", "resume_from_checkpoint"),
    ),
    "each role takes one on-policy step a round, at a constant rate and with no KL term": (
        *("beta", "num_iterations", "lr_scheduler_type", "warmup_steps", "sync_ref_model", "use_adaptive_entropy"),
    ),
    "samples are drawn from the whole distribution that is trained": ("top_p", "top_k", "min_p", "repetition_penalty"),
    "only data-parallel training in float32 or bfloat16 is supported": ("fsdp", "deepspeed", "fp16"),
}
_LOSSES = ("dapo", "grpo", "dr_grpo", "bnpo", "cispo", "sapo", "luspo", "vespo")
_ONE_GPU = "Only the first GPU is used. To use all, start the run with `accelerate launch -m mendgym train`."
_PLACEHOLDER = 2  # the smallest batch that TRL takes; each step brings its own


def trl_options(config: Config, folder: Path) -> Any:
    known = [field.name for field in fields(GRPOConfig) if field.init]
    for key in config.trl:
        if reason := next((reason for reason, keys in _REFUSED.items() if key in keys), None):
            raise DataError(f"trl.{key} cannot be set: {reason}.")
        if key not in known:
            raise DataError(unknown_key(f"trl.{key}", key, known) + ".")
    if (loss := config.trl.get("loss_type", "dapo")) not in _LOSSES:  # TRL would say so only at the first step
        raise DataError(f"trl.loss_type must be one of {', '.join(_LOSSES)}, not {loss!r}.")
    on_gpu = torch.cuda.is_available() and not config.trl.get("use_cpu")
    defaults = {
        "use_cpu": not on_gpu,
        "bf16": torch.cuda.is_bf16_supported() if on_gpu else config.model.cpu_bf16 and _cpu_has_bf16(),
        "activation_checkpointing": on_gpu,
        # Dividing by a group's deviation makes a small difference in a hopeless group count as much as a repair.
        "scale_rewards": "none",
        "report_to": "none",
        # vLLM gets the adapter rounded into the base weights. TRL's default would drop each reply that this moves much.
        "vllm_importance_sampling_mode": "token_truncate",
        "disable_tqdm": True,
        "ddp_find_unused_parameters": True,  # the idle role's
        "ddp_timeout": 24 * 3_600,  # the other processes wait while the first one grades
    }
    try:
        options = GRPOConfig(
            **defaults | config.trl,
            output_dir=str(folder / "trl"),
            seed=config.seed,
            max_steps=10**9,
            per_device_train_batch_size=_PLACEHOLDER,
            num_generations=_PLACEHOLDER,
            gradient_accumulation_steps=1,
            max_completion_length=max(role.reply_tokens for role in config.roles.values()),
            lr_scheduler_type="constant",
            logging_steps=1,
            save_strategy="no",
        )
    except (ValueError, TypeError) as error:
        raise DataError(f"trl: {error}") from error
    if options.n_gpu > 1:  # TRL refuses to share a process between GPUs
        logging.getLogger("mendgym.notices").warning(_ONE_GPU)
        options._n_gpu = 1
    return options


def _cpu_has_bf16() -> bool:
    """With these instructions bfloat16 is several times faster than float32, and without them many times slower."""
    return bool(re.search(r"\b(avx512|amx)_bf16\b", Path("/proc/cpuinfo").read_text()))
