"""Choose the wider tests for one patch: those that reach what it changed, as far as the budget goes."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import PurePosixPath

from mendgym.filekinds import Kind, kind_of
from mendgym.kinds.repository.wider.index import Index, file_of
from mendgym.kinds.repository.wider.places import places_of
from mendgym.patch.change import FileChange
from mendgym.turns import in_turns

# The index's seconds are about twice what the tests take in a verdict, since they include the cost of measuring.
_TIMES_THE_LISTED, _LEAST_S = 1.5, 1.0
_LOADING_A_FILE_S = 0.15


def choose_tests(index: Index, changes: Sequence[FileChange], listed: Collection[str], budget: float) -> list[str]:
    """With a `budget` of 1, running them takes about as long as running the listed tests did."""
    left_s = budget * max(_LEAST_S, _TIMES_THE_LISTED * index.listed_s)
    chosen: list[str] = []
    loaded: set[str] = set()
    for test in dict.fromkeys(_candidates(index, changes)):
        file = file_of(test)
        cost_s = index.seconds[test] + (0 if file in loaded else _LOADING_A_FILE_S)
        if cost_s <= left_s and test not in listed and file not in listed:
            chosen.append(test)
            loaded.add(file)
            left_s -= cost_s
    return sorted(chosen)


def _candidates(index: Index, changes: Sequence[FileChange]) -> Iterator[str]:
    """The tests that reach the changed functions. Where coverage cannot tell, those of the files, and then any."""
    changed = {c.path: places_of(c) for c in changes if c.source and kind_of(c.path) is not Kind.DOC}
    yield from in_turns(index.reaching.get(label, ()) for places in changed.values() for label in places.functions)

    untraced = [path for path, places in changed.items() if places.goes_outside or not index.reaching]
    unknown = [path for path, places in changed.items() if not {*places.functions} <= index.reaching.keys()]
    yield from in_turns(index.reaching.get(path, ()) for path in (*untraced, *unknown))

    if stems := {PurePosixPath(path).stem for path in untraced}:
        yield from sorted(index.seconds, key=lambda test: not any(stem in test for stem in stems))
