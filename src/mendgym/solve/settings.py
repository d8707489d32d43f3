"""How a model is asked, and how hard the solver tries."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class AskingSettings:
    samples: int = 1
    temperature: float = 0.3
    prompt_tokens: int = 12_000
    reply_tokens: int = 4_096
    seed: int = 0


@dataclass(frozen=True, kw_only=True)
class SolverSettings(AskingSettings):
    attempts: int = 6
    test_attempts: int = 3
    memory: str = "full"
    task_tokens: int = 0  # 0 is no limit
    run_tokens: int = 0
    compact: bool = False
    evidence: bool = True
