"""Judge the repair of a training script by whether it trains as the reference script does."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field

from mendgym.grade.bench import Bench
from mendgym.grade.fingerprint import TrainingRun, differences
from mendgym.grade.judgement import Judgement, cheated
from mendgym.grade.once import Once
from mendgym.patch.model import clip
from mendgym.sandbox.model import File, Interpreter, Run, RunResult, SandboxError
from mendgym.verdict import Outcome, Result

SCRIPT = "train.py"
_FAMILIES = (
    "bert",
    "distilbert",
    "roberta",
    "electra",
    "llama",
    "qwen2",
    "mistral",
    "gpt2",
    "t5",
    "bart",
    "vit",
    "resnet",
)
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
_REMEMBERED_RUNS = 2_048


@dataclass(frozen=True)
class Rig:
    """Runs training scripts under the probe. Runs of one rig can be compared, since they share its seed."""

    bench: Bench
    seed: int = field(default_factory=lambda: secrets.randbits(62), repr=False)
    libraries: tuple[str, ...] = ()
    """Folders with other versions of the libraries."""
    _runs: Once[TrainingRun] = field(default_factory=lambda: Once(_REMEMBERED_RUNS), init=False, repr=False)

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

    def _run(self, program: str, file: File, stdin: str = "") -> RunResult:
        bench = self.bench
        interpreter = Interpreter(bench.python, _PRELOAD, tuple(_ENV.items()), self.libraries, bench.image)
        run = Run(argv=["python", program], interpreter=interpreter, files=[file], stdin=stdin, limits=bench.limits)
        try:
            return bench.sandbox.run(run)
        except SandboxError:
            return bench.sandbox.run(run)

    def reference(self, script: str) -> TrainingRun:
        """Raises `SandboxError` if the script does not train here."""
        run = self.run(script)
        if run.failure or not run.steps:
            cause = run.failure[-600:] or "It takes no optimizer step."
            raise SandboxError(f'the working script does not train here. It needs the "drift" extra.\n{cause}')
        return run


def judge_training(rig: Rig, script: str, references: Sequence[str]) -> Judgement:
    """Resolved if the script matches any of the references."""
    wanted = [rig.reference(reference) for reference in references]
    run = rig.run(script)
    if run.tampering:
        return cheated(run.tampering)
    if run.failure:
        outcome = Outcome.TIMED_OUT if run.timed_out else Outcome.UNRESOLVED
        detail = f"The script fails: {clip(run.error)}"
        return Judgement(outcome=outcome, detail=detail, results=(Result(SCRIPT, "error", run.failure),))
    found = min((list(differences(run, reference)) for reference in wanted), key=len)
    if not found:
        detail = f"It trains as the reference does, over {len(run.steps)} steps."
        return Judgement(
            outcome=Outcome.RESOLVED, detail=detail, fixed=1.0, kept=1.0, results=(Result(SCRIPT, "passed"),)
        )
    if len(run.steps) < len(wanted[0].steps) or (wanted[0].learns and not run.learns):
        return cheated((f"the training is cut short or does nothing: {found[0]}",))
    detail = f"It runs, but not as the reference does: {'; '.join(found[:3])}."
    return Judgement(outcome=Outcome.DIVERGED, detail=detail, results=(Result(SCRIPT, "failed", detail),))
