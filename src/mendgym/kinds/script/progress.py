"""Measure how much of a task an unfinished repair has mended.

How far a script gets says little, since a crash can be moved or hidden. So the faults that the repair leaves are mended
for it, and the completed script must train exactly as the reference does.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from mendgym.kinds.script.faults import Fault, Repair, gold_without
from mendgym.similarity.syntax import parse_python
from mendgym.verdict import Outcome


class Progress(NamedTuple):
    mended: int
    faults: int


def progress_of(broken: str, gold: str, repaired: str, judge: Callable[[str], Outcome]) -> Progress:
    """`judge` runs a script. A repair that would train wrongly once it was completed has mended nothing."""
    repair = Repair(broken, gold, repaired)
    if len(repair.faults) < 2:
        return Progress(0, len(repair.faults))

    def outcome_keeping(kept: Sequence[Fault]) -> Outcome:
        script = repair.completed(fault for fault in repair.faults if fault not in kept)
        return judge(script) if script and parse_python(script) else Outcome.UNRESOLVED

    mended = _rightly_mended([*filter(repair.attempts, repair.faults)], outcome_keeping)
    replaced = [fault for fault in mended if not repair.only_deletes(fault)]
    needed = [fault for fault in replaced if judge(gold_without(broken, gold, fault)) is not Outcome.RESOLVED]
    return Progress(len(needed), len(repair.faults))


def _rightly_mended(attempted: list[Fault], outcome_keeping: Callable[[Sequence[Fault]], Outcome]) -> list[Fault]:
    """Try the repair's answers to these faults all at once and, if that crashes, one by one."""
    outcome = outcome_keeping(attempted) if attempted else Outcome.RESOLVED
    if outcome is not Outcome.UNRESOLVED:
        return attempted if outcome is Outcome.RESOLVED else []
    mended: list[Fault] = []
    for fault in attempted:
        outcome = outcome_keeping([*mended, fault])
        if outcome is Outcome.RESOLVED:
            mended.append(fault)
        elif outcome is not Outcome.UNRESOLVED:
            return []
    return mended
