"""What a generator plays against in self-play: something that works, and can be broken in many ways."""

import random
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from mendgym.task import Task


class Brief(NamedTuple):
    """What the generator is asked to break."""

    name: str
    """Of a script, or of a function in a repository."""
    category: str
    prompt: str


class Invalid(NamedTuple):
    """Why a proposal makes no task."""

    reason: str
    """malformed, off_category, no_change, implausible, does_not_break or unrecoverable."""
    detail: str


class Injector(Protocol):
    """Thread-safe. `drift/` has one for training scripts, and `factory/` one for a repository."""

    @property
    def categories(self) -> Sequence[str]:
        """The sorts of breakage that a brief can ask for."""

    @property
    def topics(self) -> Sequence[tuple[str, str]]:
        """Each name with each category that has something to act on there."""

    def brief(self, name: str, category: str) -> Brief: ...

    def draw(self, category: str, rng: random.Random) -> Brief:
        """A brief for something that the category can act on, if anything is known."""

    def has(self, brief: Brief) -> bool:
        """Whether the brief is about something of its own."""

    def inject(self, brief: Brief, reply: str) -> Task | Invalid:
        """Break it as the reply proposes, and check that by running it. May raise `SandboxError`."""

    def example(self, task: Task) -> tuple[Brief, str] | None:
        """For a task that was made from its own code without a model: a brief, and a reply that would make it."""

    def similar(self, task: Task, rng: random.Random, known: Container[str]) -> Task | None:
        """A new task with the same sort of bug, made without a model. Its id is not among the `known` ones.

        Gives None if the task is not of its own code, or if a few tries make none. May raise `SandboxError`.
        """


@dataclass(frozen=True)
class Injectors(Injector):
    """Several as one."""

    each: Sequence[Injector]

    @property
    def categories(self) -> list[str]:
        return [*dict.fromkeys(category for one in self.each for category in one.categories)]

    @property
    def topics(self) -> list[tuple[str, str]]:
        return [topic for one in self.each for topic in one.topics]

    def brief(self, name: str, category: str) -> Brief:
        return self._owner_of(Brief(name, category, "")).brief(name, category)

    def draw(self, category: str, rng: random.Random) -> Brief:
        able = [one for one in self.each if category in one.categories]
        return (rng.choice(able) if able[1:] else able[0]).draw(category, rng)

    def has(self, brief: Brief) -> bool:
        return any(one.has(brief) for one in self.each)

    def inject(self, brief: Brief, reply: str) -> Task | Invalid:
        return self._owner_of(brief).inject(brief, reply)

    def example(self, task: Task) -> tuple[Brief, str] | None:
        return next(filter(None, (one.example(task) for one in self.each)), None)

    def similar(self, task: Task, rng: random.Random, known: Container[str]) -> Task | None:
        return next(filter(None, (one.similar(task, rng, known) for one in self.each)), None)

    def _owner_of(self, brief: Brief) -> Injector:
        return next(one for one in self.each if one.has(brief))
