"""Retry prompts: what the solver would ask after a failed reply."""

from collections.abc import Callable

from mendgym.errors import MendgymError
from mendgym.grade.bench import Bench
from mendgym.grade.intent import Rig
from mendgym.policy.model import Completion
from mendgym.solve.checks import Checker
from mendgym.solve.problem import from_task
from mendgym.solve.settings import Settings
from mendgym.solve.solver import retry_prompt
from mendgym.task import Task
from mendgym.train.config import Model
from mendgym.train.groups import Prompt, Reply


def retry_prompter(model: Model, bench: Bench) -> Callable[[Task, Reply], Prompt | None]:
    """The feedback comes from checks that the solver can see, so hidden tests never enter a prompt."""
    checker = Checker(bench, Rig(bench, seed=0))  # a fixed seed keeps the feedback the same when a run resumes
    settings = Settings(prompt_tokens=model.prompt_tokens, compact=model.compact, test_attempts=0)

    def prompt(task: Task, reply: Reply) -> Prompt | None:
        try:
            return retry_prompt(from_task(task), Completion(reply.text, cut_off=reply.cut_off), checker, settings)
        except MendgymError:  # a fresh task takes its place
            return None

    return prompt
