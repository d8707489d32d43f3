"""Choose the next category of drift from how the repair agent has lately done on each."""

import json
import os
import random
from collections.abc import Iterable
from pathlib import Path

from mendgym.drift.primitives import primitives
from mendgym.errors import DataError
from mendgym.formats.versions import CURRICULUM

_WINDOW = 32  # solve rates remembered for each category
_FLOOR = 0.1
_PATIENCE = 4  # a category waits at most this many draws for each category that there is


class Curriculum:
    """Favours categories that are solved about half the time. The same seed and results give the same draws."""

    def __init__(self, categories: Iterable[str] = (), *, seed: int = 0) -> None:
        names = dict.fromkeys(categories) or dict.fromkeys(primitive.category for primitive in primitives().values())
        self._seed = seed
        self._draws = 0
        self._rates: dict[str, list[float]] = {name: [] for name in names}
        self._last_drawn = dict.fromkeys(names, 0)

    def solve_rates(self) -> dict[str, float | None]:
        """Each category's recent mean, or None before its first result."""
        return {name: sum(rates) / len(rates) if rates else None for name, rates in self._rates.items()}

    def record(self, category: str, solve_rate: float) -> None:
        if category not in self._rates or not 0 <= solve_rate <= 1:
            raise ValueError(
                f"expected one of {', '.join(self._rates)} and a rate from 0 to 1, found {category!r} and {solve_rate}"
            )
        self._rates[category] = [*self._rates[category], solve_rate][-_WINDOW:]

    def next_category(self) -> str:
        self._draws += 1
        category = min(self._last_drawn, key=self._last_drawn.__getitem__)
        # Acting one round early leaves time to serve every category that falls due together.
        if self._draws - self._last_drawn[category] <= (_PATIENCE - 1) * len(self._rates):
            weights = [_FLOOR + (1 if s is None else 4 * s * (1 - s)) for s in self.solve_rates().values()]
            (category,) = random.Random(f"{self._seed} {self._draws}").choices(list(self._rates), weights)
        self._last_drawn[category] = self._draws
        return category

    def save(self, path: str | os.PathLike[str]) -> None:
        """Atomically: a kill leaves the old state or the new one."""
        state = {"seed": self._seed, "draws": self._draws, "rates": self._rates, "last_drawn": self._last_drawn}
        partial = Path(f"{os.fspath(path)}.partial")
        partial.write_text(json.dumps(CURRICULUM.stamp(state)))
        partial.replace(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Curriculum":
        try:
            state = CURRICULUM.read(json.loads(Path(path).read_bytes()), Path(path))
            loaded = cls(state["rates"], seed=state["seed"])
            loaded._draws, loaded._rates, loaded._last_drawn = state["draws"], state["rates"], state["last_drawn"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise DataError(f"{os.fspath(path)}: not a saved curriculum ({error!r}).") from error
        return loaded
