"""A bug: some lines of working code, and what replaces them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from mendgym.candidates import Skip
from mendgym.languages.splices import Splice

SOURCES = ("mutation", "undo", "model")
MutationKind = Literal["condition", "boundary", "operator", "argument", "statement", "handler", "body"]
MUTATION_KINDS: tuple[str, ...] = get_args(MutationKind)


@dataclass(frozen=True)
class Bug:
    source: str
    """One of `SOURCES`."""
    kinds: tuple[str, ...]
    splices: tuple[Splice, ...]
    """In order, and without overlaps."""
    commit: str = ""
    """The one that it undoes, if any."""

    @property
    def key(self) -> object:
        return [tuple(splice) for splice in self.splices]


class Draft(NamedTuple):
    """A bug that has its task's id before it is made, so that a resumed run need not ask a model for it again."""

    id: str
    make: Callable[[], Bug | Skip]

    @classmethod
    def of(cls, task_id: str, made: Bug | Skip) -> "Draft":
        return cls(task_id, lambda: made)
