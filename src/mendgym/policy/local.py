"""A transformers model in this process, with an optional LoRA adapter."""

import threading
from collections.abc import Sequence

from mendgym.errors import DataError, MissingExtraError
from mendgym.patch.extract import continuing
from mendgym.policy.model import Completion, ContextOverflowError, Message, Response, Sampling, in_unicode

DEFAULT_MODEL = "Qwen/Qwen2.5-Coder-7B-Instruct"


class LocalModel:
    def __init__(self, name: str = "", adapter: str = "") -> None:
        try:
            import torch
            from peft import PeftConfig, PeftModel
            from transformers import AutoModelForCausalLM, AutoTokenizer
        except ImportError as error:
            raise MissingExtraError.of("local", "Without --base-url, running a model here") from error
        try:
            base = name or (PeftConfig.from_pretrained(adapter).base_model_name_or_path if adapter else DEFAULT_MODEL)
            self._tokenizer = AutoTokenizer.from_pretrained(base)
            # On a CPU, bfloat16 is several times slower than float32.
            on_gpu = torch.cuda.is_available()
            placement = {"dtype": "auto", "device_map": "auto"} if on_gpu else {"dtype": torch.float32}
            model = AutoModelForCausalLM.from_pretrained(base, **placement)
            self._model = (PeftModel.from_pretrained(model, adapter) if adapter else model).eval()
        except (OSError, ValueError, RuntimeError) as error:
            raise DataError(f"the model {name or adapter or DEFAULT_MODEL} cannot be loaded: {error}") from error
        if not self._tokenizer.chat_template:
            raise DataError(f"{base} has no chat template. Use an instruction-tuned model.")
        self.name = f"{base}+{adapter}" if adapter else str(base)
        self._lock = threading.Lock()

    def complete(self, messages: Sequence[Message], sampling: Sampling) -> Response:
        import torch

        with self._lock, torch.inference_mode():
            inputs = self._tokenizer.apply_chat_template(
                in_unicode(messages),
                tools=[*map(dict, sampling.tools)] or None,
                add_generation_prompt=True,
                return_tensors="pt",
                return_dict=True,
            )
            length, context = inputs["input_ids"].shape[1], getattr(self._model.config, "max_position_embeddings", None)
            if context and length + sampling.max_tokens > context:
                raise ContextOverflowError(f"{length} + {sampling.max_tokens} tokens do not fit the model's {context}.")
            torch.manual_seed(sampling.seed)
            random = {"temperature": sampling.temperature, "num_return_sequences": sampling.n}
            # As in training, whatever the model's own defaults are.
            random = random | {"top_p": 1.0, "top_k": 0, "min_p": 0.0} if sampling.temperature else {}
            rows = self._model.generate(
                **inputs.to(self._model.device),
                max_new_tokens=sampling.max_tokens,
                do_sample=bool(random),
                repetition_penalty=1.0,
                **random,
            )[:, length:].tolist()
            ends = self._model.generation_config.eos_token_id
            stops = {*(ends if isinstance(ends, list) else [ends]), self._tokenizer.eos_token_id}
            sizes = [next((at for at, token in enumerate(row) if token in stops), len(row)) for row in rows]
            asked = self._tokenizer.decode(inputs["input_ids"][0, -8:])
            completions = [
                Completion(continuing(asked, self._tokenizer.decode(row[:size])), cut_off=size == sampling.max_tokens)
                for row, size in zip(rows, sizes, strict=True)
            ]
        return Response(completions, length, sum(sizes))
