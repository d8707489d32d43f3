"""Run training scripts, with hooks that record what they do."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

from mendgym.checks.model import REMEMBERED_RUNS
from mendgym.checks.training.fingerprint import TrainingRun
from mendgym.once import Once
from mendgym.sandbox.executor import Executor
from mendgym.sandbox.model import Environment, File, Interpreter, RunResult, SandboxError

SCRIPT = "train.py"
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
    *("mendgym_report", "mendgym_warmup"),
)
_ENV = {
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HOME": "/tmp/huggingface",
    "CUDA_VISIBLE_DEVICES": "",
    # Each of these would start threads in the server, and a fork of it would hang.
    "TOKENIZERS_PARALLELISM": "false",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "JE_ARROW_MALLOC_CONF": "background_thread:false",
}
_PRINT_VERSIONS = """
import os, sys
for name in "transformers", "datasets", "trl", "peft", "accelerate":
    if name in sys.modules:
        os.write(3, f"{name} {sys.modules[name].__version__}\\n".encode())
"""


@dataclass(frozen=True)
class Probe:
    """Runs of one probe can be compared, since they share its seed."""

    executor: Executor
    seed: int = field(default_factory=lambda: secrets.randbits(62), repr=False)
    libraries: tuple[str, ...] = ()
    """Folders with other versions of the libraries."""
    _runs: Once[TrainingRun] = field(default_factory=lambda: Once(REMEMBERED_RUNS), init=False, repr=False)

    def run(self, script: str) -> TrainingRun:
        """Each script is run once."""
        return self._runs.get(script, lambda: self.run_again(script))

    def run_again(self, script: str) -> TrainingRun:
        secret = secrets.token_hex(16)
        job = json.dumps({"secret": secret, "seed": self.seed, "changed": [SCRIPT]})
        return TrainingRun.read(self._run("mendgym_training.py", File(SCRIPT, script), job), secret)

    def versions(self) -> dict[str, str]:
        printed = self._run("versions.py", File("versions.py", _PRINT_VERSIONS)).report
        return dict(line.split() for line in printed.splitlines())

    def environment(self, files: Sequence[File]) -> Environment:
        settings = self.executor.settings
        interpreter = Interpreter(settings.python, _PRELOAD, tuple(_ENV.items()), self.libraries, settings.image)
        return Environment(interpreter=interpreter, files=files, search_paths={"PYTHONPATH": (".",)})

    def _run(self, program: str, file: File, stdin: str = "") -> RunResult:
        return self.executor.run(self.environment([file]), ["python", program], stdin)

    def reference(self, script: str) -> TrainingRun:
        """Raises `SandboxError` if the script does not train here."""
        run = self.run(script)
        if run.failure or not run.steps:
            cause = run.failure[-600:] or "It takes no optimizer step."
            raise SandboxError(f'the working script does not train here. It needs the "drift" extra.\n{cause}')
        return run
