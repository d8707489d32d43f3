"""Stands in for a patch's conditions on listed values, and ends the run once the tests have met every listed case."""

import os
from typing import Any, Dict, Iterable, Set, Tuple

_EVERY_CASE_MET = 77
_OTHER_INPUT = -1

Gate = Tuple[int, int, bool]  # its number, how many there are, and whether it must also meet an input that it lacks

_unmet: Dict[int, Set[int]] = {}


def is_among(gate: Gate, value: Any, table: Iterable[Any]) -> bool:
    return any_of(gate, *(value == entry for entry in table))


def any_of(gate: Gate, *cases: Any) -> bool:
    number, gates, needs_other_input = gate
    met = {case for case, holds in enumerate(cases) if holds}
    unmet = _unmet.setdefault(number, set(range(_OTHER_INPUT if needs_other_input else 0, len(cases))))
    unmet -= met or {_OTHER_INPUT}
    if len(_unmet) == gates and not any(_unmet.values()):
        os._exit(_EVERY_CASE_MET)
    return bool(met)
