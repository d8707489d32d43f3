"""Which tests reach which functions, and which of them are most worth running after a change there."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from mendgym.kinds.repository.record import Group
from mendgym.kinds.repository.wider.index import file_of
from mendgym.languages.functions import functions_in

_OVERHEAD_S = 0.01  # so that a test of 1 ms is not taken for five times as cheap as one of 5 ms


class Route(NamedTuple):
    """A way through one source file, and the tests that take it. It names no line, so it outlasts most commits."""

    path: str
    functions: Sequence[str]
    """Their labels."""
    tests: Sequence[str]


def routes_of(groups: Iterable[Group], tree: Mapping[str, str]) -> list[Route]:
    """Tests take the same route if they run the same lines of a file."""
    takers: dict[tuple[str, int], list[str]] = defaultdict(list)
    for group in groups:
        for path, bits in (group.lines or {}).items():
            takers[path, bits] += group.tests
    paths = {path for path, _ in takers}
    lines = {path: [(found.label, found.bits) for found in functions_in(path, tree[path])] for path in paths}
    return [
        Route(path, [label for label, own in lines[path] if own & bits], tests)
        for (path, bits), tests in takers.items()
    ]


class Ranking:
    """A place is ranked when it is first asked for, since a large project's row has room for only a few."""

    def __init__(self, seconds: Mapping[str, float], routes: Iterable[Route]) -> None:
        self.seconds = seconds
        self._files = {test: file_of(test) for test in seconds}
        self._ranked: dict[str, list[str]] = {}
        self._routes: dict[str, list[Route]] = defaultdict(list)
        for route in routes:
            for place in (route.path, *route.functions):
                self._routes[place].append(route)

    @property
    def places(self) -> list[str]:
        return sorted(self._routes)

    def tests_for(self, place: str) -> list[str]:
        if place not in self._ranked:
            self._ranked[place] = self._rank(self._routes[place])
        return self._ranked[place]

    def _rank(self, routes: Sequence[Route]) -> list[str]:
        """A test comes early if it is quick, if few before it take its route, and if its file takes many routes.

        Such a file is most likely the one that was written for this code. Few files also load sooner.
        """
        variety = Counter(file for route in routes for file in {self._files[test] for test in route.tests})
        best_first = sorted(variety, key=lambda file: (-variety[file], file))
        file_rank = {file: rank for rank, file in enumerate(best_first, 1)}

        def price(test: str) -> float:
            return file_rank[self._files[test]] * (self.seconds[test] + _OVERHEAD_S)

        weights: dict[str, float] = {}
        for route in routes:
            for turn, test in enumerate(sorted(route.tests, key=price), 1):
                weights.setdefault(test, turn * price(test))
        return sorted(weights, key=lambda test: (weights[test], test))
