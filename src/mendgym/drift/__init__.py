"""Break working training scripts the way library releases do. The names here are the public interface."""

from mendgym.drift.corpus import scripts
from mendgym.drift.curriculum import Curriculum
from mendgym.drift.lab import Lab
from mendgym.drift.primitives import Primitive, register
from mendgym.drift.prompts import generator_prompt
from mendgym.drift.reward import generator_rewards
from mendgym.injector import Invalid
from mendgym.kinds.script.prompt import repair_prompt

__all__ = [
    "Curriculum", "Invalid", "Lab", "Primitive", "generator_prompt", "generator_rewards", "register", "repair_prompt",
    "scripts",
]  # fmt: skip
