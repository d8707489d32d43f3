"""Rewards, tasks and tools for training models that repair code with patches.

The names here are the public interface. Modules below this one may change without notice.
"""

from mendgym.errors import DataError, MendgymError
from mendgym.grade.baselines import score_baseline
from mendgym.grade.grader import Grader
from mendgym.grade.score import score
from mendgym.kinds.repository.prompt import repair_prompt
from mendgym.patch.apply import Applied, apply_reply
from mendgym.patch.model import PatchError, Repair
from mendgym.remote.client import connect
from mendgym.sandbox.model import CommandResult, Limits
from mendgym.shaping import Shaping
from mendgym.sources.taskfile import load_tasks
from mendgym.task import Runtime, Task
from mendgym.verdict import Outcome, Result, Verdict
from mendgym.workspace.model import Workspace

__version__ = "0.2.0"

__all__ = [
    "Applied", "CommandResult", "DataError", "Grader", "Limits", "MendgymError", "Outcome", "PatchError", "Repair",
    "Result", "Runtime", "Shaping", "Task", "Verdict", "Workspace", "apply_reply", "connect", "load_tasks",
    "repair_prompt", "score", "score_baseline",
]  # fmt: skip
