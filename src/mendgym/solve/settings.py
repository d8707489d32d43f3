"""How hard the solver tries."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Settings:
    attempts: int = 6
    samples: int = 1
    test_attempts: int = 3
    memory: str = "full"
    temperature: float = 0.3
    prompt_tokens: int = 12_000
    reply_tokens: int = 4_096
    task_tokens: int = 0  # 0 is no limit
    run_tokens: int = 0
    seed: int = 0
    compact: bool = False
