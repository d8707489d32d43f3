"""One base model, with a LoRA adapter for each role."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model, set_peft_model_state_dict
from safetensors import SafetensorError
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig

from mendgym.errors import DataError
from mendgym.train.config import Config


def load_tokenizer(name: str) -> Any:
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left")
    except (OSError, ValueError) as error:
        raise DataError(f"model.name: the tokenizer of {name} cannot be loaded: {error}") from error
    if not tokenizer.chat_template:
        raise DataError(f"model.name: {name} has no chat template. Use an instruction-tuned model.")
    return tokenizer


def load_model(config: Config, device: Any, *, bf16: bool) -> Any:
    settings = config.model
    dtype = torch.bfloat16 if bf16 else torch.float32
    options: dict[str, Any] = {"dtype": dtype}
    try:
        if settings.load_in_4bit:
            options["device_map"] = {"": device}
            options["quantization_config"] = BitsAndBytesConfig(
                load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
            )
        base = AutoModelForCausalLM.from_pretrained(settings.name, **options)
    except (OSError, ValueError, ImportError) as error:
        raise DataError(f"model.name: {settings.name} cannot be loaded: {error}") from error
    for module in base.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):  # sampling would repack the weights, for inference only
            module.support_avx512bf16_for_cpu = False

    def lora() -> Any:
        return LoraConfig(
            r=settings.lora_rank, lora_alpha=settings.lora_alpha, target_modules="all-linear", task_type="CAUSAL_LM"
        )

    torch.manual_seed(config.seed)
    model = get_peft_model(base, lora(), adapter_name="repair")
    if config.drift:
        model.add_adapter("drift", lora())
    if start := config.warm_start.adapters:
        load_adapters(model, start, [role for role in config.roles if adapter_file(start, role).exists()])
    # The optimiser, and DDP, take only the parameters that are trainable when training starts.
    model.set_requires_grad(list(config.roles))
    return model


@contextmanager
def playing(model: Any, role: str) -> Iterator[None]:
    """The active adapter is shared state: with the wrong one left on, a step silently trains nothing."""
    before = model.active_adapter
    model.set_adapter(role)
    try:
        yield
    finally:
        model.set_adapter(before)


def adapter_file(folder: Path, role: str) -> Path:
    return folder / role / "adapter_model.safetensors"


def load_adapters(model: Any, folder: Path, roles: Iterable[str]) -> None:
    for role in roles:
        path = adapter_file(folder, role)
        try:
            set_peft_model_state_dict(model, load_file(path), adapter_name=role)
        except (OSError, SafetensorError, RuntimeError) as error:
            raise DataError(f"{path} cannot be loaded: {error}") from error
