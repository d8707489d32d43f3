"""Choose the wider tests for one patch: those that reach what it changed, as far as the budget goes."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from mendgym.filekinds import Kind, kind_of
from mendgym.kinds.repository.wider.index import Index, file_of
from mendgym.kinds.repository.wider.places import places_of
from mendgym.kinds.timing import limit_after
from mendgym.patch.change import FileChange
from mendgym.toolchains import toolchain_for
from mendgym.toolchains.model import Suite
from mendgym.turns import in_turns

# The index's seconds are about twice what the tests take in a verdict, since they include the cost of measuring.
_MEASURING = 2
_TIMES_THE_LISTED, _LEAST_S = 1.5, 1.0
_LOADING_A_FILE_S = 0.15


def choose_tests(index: Index, changes: Sequence[FileChange], listed: Collection[str], budget: float) -> list[str]:
    """With a `budget` of 1, running them takes about as long as running the listed tests did.

    If only files that are too slow for that reach the change, one of them is run all the same.
    """
    tests = dict.fromkeys(_candidates(index, changes))
    candidates = [test for test in tests if test not in listed and file_of(test) not in listed]
    if chosen := _affordable(candidates, index, budget):
        return chosen
    in_first_file = [test for test in candidates if file_of(test) == file_of(candidates[0])]
    return _affordable(in_first_file, replace(index, slow_files={}), budget)


def allowed_s(index: Index, budget: float) -> float:
    return budget * max(_LEAST_S, _TIMES_THE_LISTED * index.listed_s)


def suite_of(tests: Sequence[str], index: Index, listed: Suite) -> Suite:
    """These tests, to be run as the `listed` ones are."""
    runtime = listed.project.runtime
    return replace(
        listed,
        targets=toolchain_for(runtime).targets(runtime, (), tests),
        only=tuple(tests),
        listed=(),
        first=(),
        timeout_s=limit_after(index.listed_s + sum(index.seconds[test] for test in tests)),
    )


def _affordable(candidates: Sequence[str], index: Index, budget: float) -> list[str]:
    left_s = allowed_s(index, budget)
    chosen: list[str] = []
    loaded: set[str] = set()
    for test in candidates:
        file = file_of(test)
        loading_s = 0 if file in loaded else _LOADING_A_FILE_S + _MEASURING * index.slow_files.get(file, 0)
        if (cost_s := index.seconds[test] + loading_s) <= left_s:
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
