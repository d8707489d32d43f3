"""Play many episodes side by side, so that a model answers the next turn of them all in one batch."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from mendgym.episodes.model import Episode
from mendgym.episodes.trajectory import Json, Trajectory, Turn
from mendgym.policy.model import Completion
from mendgym.verdict import Verdict


class RepairEpisode(Episode, Protocol):
    def finish(self) -> Verdict:
        """The verdict on the work as it stands, whether or not the episode has come to its end."""


class Request(NamedTuple):
    """A conversation that waits for the model's reply."""

    messages: list[Json]
    previous: Turn | None = None
    """The turn that it goes on from."""


class Rollout(NamedTuple):
    trajectory: Trajectory
    verdict: Verdict


ParallelMap = Callable[[Callable[[Any], None], Sequence[Any]], object]
Sampler = Callable[[Sequence[Request]], Sequence[Turn | None]]
"""Gives the model's reply to each request, or None if a conversation has grown too long to go on."""


def rollouts(episodes: Sequence[RepairEpisode], sample: Sampler, in_parallel: ParallelMap) -> list[Rollout]:
    """Play each episode to its end. `in_parallel` does the work between the turns, such as commands and grading."""
    with ExitStack() as stack:
        for episode in episodes:
            stack.callback(episode.close)
        plays = [_Play(episode, [dict(message) for message in episode.start().prompt]) for episode in episodes]
        while waiting := [play for play in plays if not play.ending]:
            for play, turn in zip(waiting, sample([play.request for play in waiting]), strict=True):
                play.take(turn)
            in_parallel(_Play.answer, waiting)
        return [Rollout(Trajectory(turns=play.turns, ending=play.ending), play.episode.finish()) for play in plays]


def completion_of(turn: Turn) -> Completion:
    return Completion(str((turn.reply or {}).get("content", "")), cut_off=turn.finish_reason == "length")


@dataclass
class _Play:
    episode: RepairEpisode
    messages: list[Json]
    turns: list[Turn] = field(default_factory=list)
    ending: str = ""

    @property
    def request(self) -> Request:
        return Request(self.messages, self.turns[-1] if self.turns else None)

    def take(self, turn: Turn | None) -> None:
        if turn:
            self.turns.append(replace(turn, parent=len(self.turns) - 1 if self.turns else None))
        else:
            self.ending = "out_of_context"

    def answer(self) -> None:
        """Hand the last reply to the episode, and add what the model is told to the conversation."""
        if self.ending:
            self.episode.finish()
            return
        completion = completion_of(self.turns[-1])
        step = self.episode.step(completion)
        self.messages = [*self.messages, dict(completion.message), {"role": "user", "content": step.feedback}]
        if step.done:
            self.ending = "finished"
