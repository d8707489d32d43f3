"""Join bugs from different functions into one, so that a task takes edits in several places."""

import random
from collections.abc import Iterator, Sequence

from mendgym.factory.bugs import Bug
from mendgym.factory.codebase import Codebase
from mendgym.factory.trials import Case

_JOINED_PER_BUG = 1 / 3
_THREE_PARTS = 0.25  # of the joined bugs


def combinations(cases: Sequence[Case], codebase: Codebase) -> Iterator[Case]:
    """Each part fails a test that the others do not, so no part can be left unfixed. No bug is a part twice.

    Bugs that the same tests reach go together where they can, since one feature then seems to be broken.
    """
    rng = random.Random(ascii((codebase.seed, [case.bug for case in cases])))
    left = rng.sample(cases, len(cases))
    reaching = {case: {group.tests for group in case.reaching} for case in cases}
    wanted = round(len(cases) * _JOINED_PER_BUG)
    while left and wanted:
        parts, size = [first := left.pop()], 3 if rng.random() < _THREE_PARTS else 2
        for other in sorted(left, key=lambda other: reaching[first].isdisjoint(reaching[other])):
            if len(parts) < size and _go_together([*parts, other], codebase):
                parts.append(other)
        if len(parts) > 1:
            left, wanted = [case for case in left if case not in parts], wanted - 1
            kinds = tuple(kind for part in parts for kind in part.bug.kinds)
            splices = tuple(sorted(splice for part in parts for splice in part.bug.splices))
            joined = Bug(first.bug.source, kinds, splices)
            yield Case(codebase.id_for(joined.key), joined, parts)


def _go_together(parts: Sequence[Case], codebase: Codebase) -> bool:
    places = [{f.label for splice in part.bug.splices for f in codebase.functions_at(splice)} for part in parts]
    failing = [{failure.id for failure in part.failures} for part in parts]
    has_own_failure = (own.difference(*failing[:at], *failing[at + 1 :]) for at, own in enumerate(failing))
    return sum(map(len, places)) == len(set().union(*places)) and all(has_own_failure)
