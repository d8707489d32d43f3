"""From a task, a harness and an endpoint to a verdict and a trajectory."""

import os
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace

from mendgym.agents.episode import HarnessEpisode, HarnessSettings
from mendgym.agents.harness import Harness, load_harness
from mendgym.episodes.agent_prompt import harness_prompt
from mendgym.episodes.trajectory import Trajectory
from mendgym.grade.blame import fault_verdict
from mendgym.grade.model import Grading
from mendgym.grade.settings import Settings
from mendgym.kinds import problem_of
from mendgym.policy.endpoint import Endpoint
from mendgym.remote.client import grader_for
from mendgym.task import Task
from mendgym.verdict import Verdict

_DEFAULT = HarnessSettings()


def run_harness(
    task: Task,
    harness: Harness | str | os.PathLike[str],
    endpoint: Endpoint,
    *,
    grader: Grading | None = None,
    sampling: Mapping[str, object] = _DEFAULT.sampling,
    turns: int = _DEFAULT.turns,
    episode_tokens: int = _DEFAULT.episode_tokens,
    episode_timeout: float = _DEFAULT.episode_timeout,
    context_tokens: int = _DEFAULT.context_tokens,
) -> tuple[Verdict, Trajectory]:
    """Let an agent's own program work on the task, and grade the files that it leaves. Thread-safe.

    `harness` may be a name such as "codex", or a TOML file. `grader` may come from `connect`; pass one to keep its
    sandboxes warm. If the endpoint, the sandbox or the harness's start fails, the verdict's `reward` is None.
    """
    settings = HarnessSettings(
        turns=turns,
        episode_tokens=episode_tokens,
        episode_timeout=episode_timeout,
        context_tokens=context_tokens,
        sampling=dict(sampling),
    )
    harness = harness if isinstance(harness, Harness) else load_harness(harness)
    episode = HarnessEpisode(harness, endpoint, settings)
    try:
        with nullcontext(grader) if grader else grader_for(Settings()) as used:
            return play_and_grade(episode, task, used), episode.trajectory
    except Exception as error:  # not even a bug of ours may cost the rest of the batch
        return fault_verdict(task, error), replace(episode.trajectory, ending="error")


def play_and_grade(episode: HarnessEpisode, task: Task, grader: Grading) -> Verdict:
    """Raises `MendgymError` at a failure that is not the model's."""
    if grader.settings.run:
        grader.require_fit(task)  # before a token is spent
    with grader.workspace(task, episode.harness.program) as workspace:
        episode.play(workspace, harness_prompt(problem_of(grader.settings.prepared(task))))
        return workspace.grade()
