"""What a kind of task must offer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mendgym.kinds.judge import CheckResult, Judge, JudgeSettings
from mendgym.kinds.problem import Problem
from mendgym.patch.text import fenced
from mendgym.policy.model import Prompt
from mendgym.prompts.excerpts import estimate_tokens
from mendgym.sandbox.executor import Executor
from mendgym.shaping import Shaping
from mendgym.similarity.reading import Reading
from mendgym.task import Task
from mendgym.verdict import Outcome, Verdict


@dataclass(frozen=True, kw_only=True)
class PromptSettings:
    """A kind ignores those that mean nothing for it."""

    prompt_tokens: int = 8_000
    count_tokens: Callable[[str], int] = estimate_tokens
    compact: bool = False
    """Show only the lines around the failure, for a small model."""
    oracle: bool = False
    """Show only the functions that the gold patch changes, which tells the model where the bug is."""
    evidence: bool = True
    """Show what the failing process revealed of the names that really exist."""
    hint: bool = False
    """Name the fault's category."""


class TaskKind(ABC):
    """The rules of one kind of task. It keeps no state and runs no code: its `Judge` does both."""

    why_not_exportable = ""
    """Why another harness cannot judge such a task by running its listed tests. Empty if one can."""

    @abstractmethod
    def problem(self, task: Task) -> Problem:
        """What a model may see of the task. It must hold nothing of the gold patch or the hidden tests."""

    @abstractmethod
    def prompt(self, task: Task, settings: PromptSettings) -> str:
        """The message that asks for a whole repair in one reply. Raises `ValueError` if the budget is too small."""

    @abstractmethod
    def open_judge(self, executor: Executor, settings: JudgeSettings) -> Judge:
        """A grader calls this once, and keeps the judge for all tasks of this kind."""

    def reward(self, task: Task, changes: Reading, verdict: Verdict, result: CheckResult, shaping: Shaping) -> float:
        """The reward of changes that were run. `verdict` has their final outcome, and what similarity alone pays."""
        similarity_reward = verdict.reward or 0.0
        if verdict.outcome is Outcome.CHEATED:
            return shaping.cheating_reward
        if verdict.outcome is Outcome.SYNTAX_ERROR:
            return similarity_reward
        if verdict.outcome is Outcome.RESOLVED:
            return shaping.resolved_reward(verdict.similarity, len(verdict.repairs))
        return shaping.unresolved_reward(similarity_reward, progress=result.fixed * result.kept)

    def needs_several_turns(self, task: Task) -> bool:
        """Whether the statement shows only the first of several faults."""
        return False

    def gold_reply(self, task: Task, settings: PromptSettings) -> str:
        """The gold patch, written as a model should write it in answer to `prompt`."""
        return fenced(task.gold.removesuffix("\n"), "diff")

    def demonstration(
        self, task: Task, settings: PromptSettings, prompt: Prompt, next_prompt: Callable[[str], Prompt | None]
    ) -> Iterator[tuple[Prompt, str]]:
        """Prompts with their right replies, for supervised training, starting from the task's first `prompt`.

        `next_prompt` tries a reply, and gives the prompt that would follow, or None if nothing more is wrong.
        """
        yield prompt, self.gold_reply(task, settings)
