"""Share a small budget among several lists."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import TypeVar

Item = TypeVar("Item")


def in_turns(groups: Iterable[Iterable[Item]]) -> Iterator[Item]:
    """The first of each group, then the second of each, and so on."""
    return (item for turn in zip_longest(*groups) for item in turn if item is not None)
