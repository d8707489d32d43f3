"""Rewards, tasks and tools for training models that repair code with patches.

The names here are the public interface. Modules below this one may change without notice.
"""

from importlib import import_module
from typing import TYPE_CHECKING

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

if TYPE_CHECKING:
    from mendgym.agents.harness import Harness
    from mendgym.agents.running import run_harness
    from mendgym.episodes.trajectory import TokenSequence, Trajectory, Turn
    from mendgym.policy.endpoint import Endpoint

# Most programs need none of these, which would add a third to the time that the import takes.
_ON_FIRST_USE = {
    "Endpoint": "policy.endpoint", "Harness": "agents.harness", "run_harness": "agents.running",
    "TokenSequence": "episodes.trajectory", "Trajectory": "episodes.trajectory", "Turn": "episodes.trajectory",
}  # fmt: skip

__version__ = "0.3.0"

__all__ = [
    "Applied", "CommandResult", "DataError", "Endpoint", "Grader", "Harness", "Limits", "MendgymError", "Outcome",
    "PatchError", "Repair", "Result", "Runtime", "Shaping", "Task", "TokenSequence", "Trajectory", "Turn", "Verdict",
    "Workspace", "apply_reply", "connect", "load_tasks", "repair_prompt", "run_harness", "score", "score_baseline",
]  # fmt: skip


def __getattr__(name: str) -> object:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'mendgym' has no attribute {name!r}")
    return getattr(import_module(f"mendgym.{_ON_FIRST_USE[name]}"), name)
