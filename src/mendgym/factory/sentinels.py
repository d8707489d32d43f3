"""The tests that every task of a repository lists, so that a patch which does damage far from its bug is caught."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from mendgym.kinds.repository.record import Group
from mendgym.languages.functions import Function

_FEW_TESTS, _FEW_GROUPS, _MOST_SENTINELS = 100, 30, 200
_LISTED_SINGLY, _MOST_OF_A_GROUP = 10, 40


def choose_sentinels(groups: Sequence[Group], functions: Sequence[Function], reached: Mapping[str, int]) -> list[Group]:
    """Together they reach all these functions and, up to a limit, all the `reached` lines.

    A heavy test is taken only for a function that no other reaches. Of a small suite, or of one whose coverage is not
    known, all tests are taken.
    """
    is_small = sum(len(group.tests) for group in groups) <= _FEW_TESTS or len(groups) <= _FEW_GROUPS
    if is_small or any(group.lines is None for group in groups):
        return list(groups)
    numbered: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for at, function in enumerate(functions):
        numbered[function.path].append((at, function.bits))

    def functions_of(lines: Mapping[str, int]) -> int:
        return sum(1 << at for path in lines for at, bits in numbered[path] if lines[path] & bits)

    def lines_of(lines: Mapping[str, int]) -> int:
        """Those of all files, in one number."""
        found = 0
        for path, bits in reached.items():
            found = (found << bits.bit_length()) | lines.get(path, 0)
        return found

    of_all = [group.lines or {} for group in groups]
    of_light = [{} if group.is_heavy else lines for group, lines in zip(groups, of_all, strict=True)]
    for_functions = _cover([*map(functions_of, of_all)], _cover([*map(functions_of, of_light)], ()))
    chosen = _cover([*map(lines_of, of_light)], for_functions)[: max(_MOST_SENTINELS, len(for_functions))]
    return [groups[at] for at in sorted(chosen)]


def ids_of(groups: Iterable[Group]) -> list[str]:
    """The ids by which a task lists these tests. A large group goes by its name or, if it has none, is thinned out."""
    ids: list[str] = []
    for group in groups:
        if group.name and len(group.tests) > _LISTED_SINGLY:
            ids.append(group.name)
        else:
            ids += group.tests[:: math.ceil(len(group.tests) / _MOST_OF_A_GROUP)]
    return ids


def _cover(sets: Sequence[int], chosen: Sequence[int]) -> list[int]:
    """`chosen`, and then again and again the position of the set with the most bits that none so far has."""
    chosen, covered = list(chosen), 0
    for at in chosen:
        covered |= sets[at]
    waiting = [(-bits.bit_count(), at) for at, bits in enumerate(sets)]
    heapq.heapify(waiting)
    while waiting:
        hoped, at = heapq.heappop(waiting)
        gain = (sets[at] & ~covered).bit_count()
        if gain and gain == -hoped:
            chosen.append(at)
            covered |= sets[at]
        elif gain:
            heapq.heappush(waiting, (-gain, at))
    return chosen
