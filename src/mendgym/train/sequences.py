"""Lay groups of episodes out as the rows that TRL trains on.

TRL takes a fixed number of rows for each group, and a row's advantage is its reward less the mean of its group. An
episode is usually one row, in which only the sampled tokens carry loss. But it has several sequences if a later prompt
did not extend an earlier one. So a group is repeated once for each sequence of its longest episode, with empty rows
wherever an episode has no more:

    episode   reward   first copy   second copy
    A          1       A1           A2
    B          0       B1           empty
    C         None     empty        empty          It could not be scored, so it leaves the group.

Every copy has the same rewards, so every sequence of an episode gets that episode's advantage.
"""

import math
from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple, Self

from mendgym.episodes.trajectory import TokenSequence
from mendgym.train.groups import Group


class Row(NamedTuple):
    """The names are those of TRL's `rollout_func`."""

    prompt_ids: list[int]
    completion_ids: list[int]
    env_mask: list[int]
    """For each id of the completion, 1 if it is the model's own, and 0 if the environment wrote it."""
    logprobs: list[float]
    """The sampler's, or NaN if it gave none. For NaN, TRL leaves out its correction for vLLM's probabilities."""
    reward: float | None

    @classmethod
    def of(cls, sequence: TokenSequence, reward: float | None) -> Self:
        first = sequence.mask.index(1)
        logprobs = sequence.logprobs or [math.nan] * len(sequence.ids)
        return cls(sequence.ids[:first], sequence.ids[first:], sequence.mask[first:], logprobs[first:], reward)

    @classmethod
    def empty(cls, reward: float | None) -> Self:
        """It holds a place in its group, and is not worth a pass through the model."""
        return cls([0], [0], [0], [math.nan], reward)

    @property
    def is_empty(self) -> bool:
        return not any(self.env_mask)


def rows_of(group: Group) -> Iterator[list[Row]]:
    """Each copy of the group."""
    rewards = [sample.reward for sample in group.samples]
    sequences = [[] if sample.reward is None else sample.trajectory.sequences() for sample in group.samples]
    for copy in zip_longest(*sequences):
        pairs = zip(copy, rewards, strict=True)
        yield [Row.of(sequence, reward) if sequence else Row.empty(reward) for sequence, reward in pairs]
